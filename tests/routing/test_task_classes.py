import pytest

from orchestrator.config.routing import ClassificationSettings
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import TaskClass
from orchestrator.routing.task_classes import classify, team


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("Rename the variable", "tiny"),
        ("Update the prefix and the trace", "tiny"),
        ("Implement paging", "normal"),
        ("Fix the login bug", "normal"),
        ("ＦＩＸ the login", "normal"),
        ("Fix the race in the distributed lock", "complex-debugging"),
        ("Refactor the cross-package imports", "complex-feature"),
        ("Add " + "more " * 34, "complex-feature"),
        ("Do a design review of the failing cache", "architecture"),
        ("Fix the typo in docs/architecture.md", "normal"),
        ("Shorten ARCHITECTURE.md", "tiny"),
        ("Please fix the crash when the CPU architecture is arm64", "normal"),
        ("Review the architecture.", "architecture"),
        ("Compare design/architecture options", "architecture"),
        ("改一下标题", "tiny"),
        ("实现分页功能", "normal"),
        ("登录有个bug", "normal"),
        ("修复分布式锁的死锁", "complex-debugging"),
        ("重构跨模块的依赖", "complex-feature"),
        ("把" + "这个" * 30, "complex-feature"),
        ("评估系统架构", "architecture"),
        ("Where is the retry limit set?", "question"),
        ("\ufeffwhy does the build crash\r\n", "question"),
        ("How do I fix the race in the distributed lock?", "question"),
        ("Is the cache thread-safe?", "question"),
        ("Can you explain the parser", "question"),
        ("Explain how we add and remove users", "question"),
        ("How do the read and write locks interact?", "question"),
        ("为什么登录会失败？", "question"),
        ("这个函数是做什么的", "question"),
        ("Can you fix the login bug?", "normal"),
        ("Could you bump the version?", "tiny"),
        ("Could you sort the imports?", "tiny"),
        ("Why does it crash? Fix it.", "normal"),
        ("Explain the crash and fix it", "normal"),
        ("When the user logs out, the app shows a crash", "normal"),
        ("能帮我修复登录吗？", "normal"),
        ("问题是登录会崩溃", "normal"),
    ],
)
def test_a_task_is_classified(task, expected):
    assert classify(task, ClassificationSettings()) == expected


@pytest.mark.parametrize(
    ("task", "limit", "expected"),
    [
        ("Rename the variable", {"tinyMaxWords": 2}, "normal"),
        ("Rename the variable", {"complexMinWords": 3}, "complex-feature"),
        ("改一下标题", {"tinyMaxCjkChars": 4}, "normal"),
        ("改一下标题", {"complexMinCjkChars": 5}, "complex-feature"),
        ("Refactor it", {"complexSignalThreshold": 1}, "complex-feature"),
    ],
)
def test_each_threshold_has_an_effect(task, limit, expected):
    assert classify(task, ClassificationSettings()) == "tiny"
    assert classify(task, ClassificationSettings.model_validate(limit)) == expected


@pytest.mark.parametrize("task_class", TaskClass)
@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_a_team_of_any_size_keeps_its_writer_and_a_question_has_none(task_class, size):
    roles = team(task_class, size)
    only_reads = task_class in (TaskClass.QUESTION, TaskClass.ARCHITECTURE)
    assert 1 <= len(roles) <= size
    assert sum(role.writes for role in roles) == (0 if only_reads else 1)


def test_a_smaller_team_keeps_its_working_order():
    assert team(TaskClass.COMPLEX_DEBUGGING, 3) == (Role.SCOUT, Role.DEBUGGER, Role.VERIFIER)
