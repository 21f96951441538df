"""What kind of task a text describes, and the team that it needs."""

import re
import unicodedata

from orchestrator.config.routing import ClassificationSettings
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import TaskClass


def _terms(english: str, chinese: str) -> str:
    # Not \b, which sees no boundary between a Chinese character and an English word.
    return rf"(?<![a-z0-9_])(?:{english})(?![a-z0-9_])|{chinese}"


_ARCHITECTURE = _terms(
    "architect|architecture|design review|migration strategy", "架构|设计评审|设计审查|迁移策略"
)
_DEBUGGING = _terms(
    "bugs?|debug|race|deadlocks?|crash(?:es)?|failures?|failing|regressions?|fix",
    "缺陷|调试|竞态|死锁|崩溃|故障|失败|回归|修复|报错",
)
_FEATURE = _terms("implement|build|feature|integrate|develop", "实现|构建|功能|集成|开发")
_COMPLEXITY = (
    _terms("distributed", "分布式"),
    _terms("concurrency|concurrent|deadlock|race", "并发|死锁|竞态"),
    _terms("security boundary", "安全边界"),
    _terms("cross[- ](?:package|service|module)", "跨包|跨服务|跨模块"),
    _terms("migrate|migration|refactor", "迁移|重构"),
    _terms("repository[- ]wide|multiple packages", "全仓库|整个仓库|多个包"),
    _terms("complex|difficult|large[- ]scale", "复杂|困难|大规模"),
)

_CJK = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_POLITE = (
    r"(?:(?:please|now|also|just|(?:can|could|would|will) (?:you|we)|help me|let's|i need you to) "
    r"|请你?|帮我|帮忙|麻烦你?|你?能不能|你?能否|你?可以|你?能)*"
)
_ASKS = (
    rf"^{_POLITE}(?:(?:what|why|how|where|which|who|explain|describe|summari[sz]e|tell me)\b"
    r"|问(?!题)|解释|说明|介绍|总结|为什么|为何|如何|怎么|什么|哪)|(?:\?|吗|呢|什么的?|在哪里?)\W*$"
)
_ORDERS = (
    r"(?:can|could|would|will) you (?:please )?+"
    r"(?!explain|describe|summari|tell|show|list|find|check|review|say)|"
    rf"{_POLITE}(?:(?:add|build|bump|change|convert|correct|create|debug|delete|develop|document"
    r"|drop|edit|extract|fix|handle|implement|improve|integrate|make|migrate|modify|move"
    r"|optimi[sz]e|patch|port|refactor|remove|rename|repair|replace|resolve|rewrite|split|support"
    r"|update|upgrade|write)\b"
    r"|把|将|修|改|实现|添加|增加|新增|加上|删除|移除|重构|重命名|更新|升级|编写|写|创建|开发|迁移|优化)"
)
_REPAIRS = rf"{_POLITE}(?:(?:fix|repair|correct)\b|修复)"
# With an extension or two slashes, unlike "design/architecture".
_PATH = r"(?<![a-z0-9_./-])(?![a-z]++/[a-z]++(?![./][a-z]))[a-z0-9_-]++(?:[./][a-z0-9_-]++)++"
# "And fix it" starts a clause; the "and" of "read and write locks" does not.
_CLAUSE_END = r"[.?!;:,\n。]|\b(?:and|then|so) (?=\w+ (?:it|them|the|an?|this|that)\b)|并且?|然后"

# Each team in working order, then the order in which a smaller one gives up its members.
_PAIR = (Role.WORKER, Role.VERIFIER), (Role.VERIFIER,)
_TEAMS: dict[TaskClass, tuple[tuple[Role, ...], tuple[Role, ...]]] = {
    TaskClass.QUESTION: ((Role.SCOUT,), ()),
    TaskClass.TINY: ((Role.WORKER,), ()),
    TaskClass.NORMAL: _PAIR,
    TaskClass.ARCHITECTURE: ((Role.ORACLE, Role.REVIEWER), (Role.REVIEWER,)),
    TaskClass.COMPLEX_DEBUGGING: (
        (Role.SCOUT, Role.DEBUGGER, Role.ORACLE, Role.VERIFIER),
        (Role.ORACLE, Role.SCOUT, Role.VERIFIER),
    ),
    TaskClass.COMPLEX_FEATURE: (
        (Role.PLANNER, Role.WORKER, Role.REVIEWER, Role.VERIFIER),
        (Role.REVIEWER, Role.PLANNER, Role.VERIFIER),
    ),
}


def classify(task: str, limits: ClassificationSettings) -> TaskClass:
    text = unicodedata.normalize("NFKC", task).lower().strip("\ufeff \t\r\n")
    words = sum(1 for word in re.sub(_CJK, " ", text).split() if any(map(str.isalnum, word)))
    cjk = len(re.findall(_CJK, text))
    is_complex = (
        sum(1 for signal in _COMPLEXITY if re.search(signal, text))
        >= limits.complex_signal_threshold
        or words >= limits.complex_min_words
        or cjk >= limits.complex_min_cjk_chars
    )
    if re.search(_ARCHITECTURE, re.sub(_PATH, " ", text)) and not re.match(_REPAIRS, text):
        return TaskClass.ARCHITECTURE
    if _only_asks(text):
        return TaskClass.QUESTION
    if re.search(_DEBUGGING, text):
        return TaskClass.COMPLEX_DEBUGGING if is_complex else TaskClass.NORMAL
    if is_complex:
        return TaskClass.COMPLEX_FEATURE
    is_short = words <= limits.tiny_max_words and cjk <= limits.tiny_max_cjk_chars
    return TaskClass.TINY if is_short and not re.search(_FEATURE, text) else TaskClass.NORMAL


def team(task_class: TaskClass, max_experts: int) -> tuple[Role, ...]:
    roles, shed = _TEAMS[task_class]
    dropped = shed[: max(len(roles) - max_experts, 0)]
    return tuple(role for role in roles if role not in dropped)


def _only_asks(text: str) -> bool:
    clauses = (clause.strip(" \t\r-*") for clause in re.split(_CLAUSE_END, text))
    return bool(re.search(_ASKS, text)) and not any(re.match(_ORDERS, c) for c in clauses)
