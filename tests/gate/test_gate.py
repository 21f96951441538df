"""What the gate runs, shares and tells, through real containers."""

import anyio
import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.requests import Checks
from orchestrator.gate.runs import test_runner
from tests.support.gates import open_gate, shared_project
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

BUGGY = "def add(a, b):\n    return a - b\n\ndef one():\n    return 1\n"
FIXED = BUGGY.replace("a - b", "a + b")
PROJECT = {
    "calc.py": BUGGY,
    "test_calc.py": (
        "from calc import *\n\ndef test_add():\n    assert add(2, 3) == 5\n\n"
        "def test_one():\n    assert one() == 1\n"
    ),
}
SECRET = {
    "path": "test_marzipan.py",
    "content": "import calc\n\ndef test_nougat():\n    assert calc.add(8100, 7) == 8107\n",
}
SHELL = {"add.sh": "echo $(($1 - $2))\n", "check.sh": '[ "$(sh add.sh 2 3)" = 5 ]\n'}


@pytest.fixture
async def judge(tmp_path_factory):
    async with open_gate(shared_project(tmp_path_factory, PROJECT)) as judge:
        yield judge


def count_containers(judge):
    started, open_container = [], judge.engine.open

    def counting(spec, *rest):
        started.extend([] if spec.network else [spec])
        return open_container(spec, *rest)

    judge.engine.open = counting
    return started


async def test_a_fix_costs_two_containers_beside_a_baseline_that_all_share(tmp_path):
    root = make_repository(tmp_path / "p", PROJECT)
    async with (
        open_gate(root) as judge,
        open_gate(root) as other,
        anyio.create_task_group() as group,
    ):
        ours, theirs = count_containers(judge), count_containers(other)
        group.start_soon(other.gate.baseline, Checks())
        group.start_soon(judge.gate.baseline, Checks())
        report = await judge.judge({"calc.py": FIXED})
    assert (report.verdict, report.fixed) == ("proven", ("test_calc.py::test_add",))
    assert len(ours) + len(theirs) == 3
    assert [(run.name, run.passed, run.failed) for run in report.runs] == [
        ("baseline", 1, 1),
        ("original", 2, 0),
    ]
    assert "=== original: python -m pytest" in judge.log.read_text()


async def test_feedback_names_the_broken_test_and_shows_why(judge):
    report = await judge.judge({"calc.py": FIXED.replace("return 1", "return 7")})
    assert report.broken == ("test_calc.py::test_one",)
    assert "test_calc.py::test_one" in report.feedback
    assert "assert 7 == 1" in report.feedback
    assert report.reason == "It breaks test_calc.py::test_one. The cause: assert 7 == 1."


@pytest.mark.parametrize("command", ["python -m pytest test_marzipan.py::test_nougat", None])
async def test_nothing_of_a_hidden_check_reaches_the_expert(judge, command):
    checks = {"acceptance_command": command, "acceptance_files": [SECRET]}
    report = await judge.judge({"calc.py": BUGGY.replace("a - b", "5")}, **checks)
    assert (report.verdict, report.broken) == ("failed", ("acceptance check",))
    for secret in ("marzipan", "nougat", "810"):
        assert secret in judge.log.read_text()
        assert secret not in report.feedback
    assert [run.name for run in report.runs] == ["acceptance on base", "acceptance"]


async def test_hidden_files_without_a_command_are_run_by_the_suite(judge):
    report = await judge.judge({"calc.py": FIXED}, acceptance_files=[SECRET])
    assert (report.verdict, report.fixed[0]) == ("proven", "acceptance check")


async def test_code_that_exits_early_does_not_pass_a_hidden_check(judge):
    code = f"import os\n{FIXED}".replace("return a + b", "return os._exit(0) if a > 9 else a + b")
    checks = {"acceptance_command": "pytest test_marzipan.py", "acceptance_files": [SECRET]}
    assert (await judge.judge({"calc.py": code}, **checks)).broken == ("acceptance check",)


async def test_without_a_toolchain_an_acceptance_command_still_decides(tmp_path):
    async with open_gate(make_repository(tmp_path / "p", SHELL)) as judge:
        fix = {"add.sh": "echo $(($1 + $2))\n"}
        assert (await judge.judge(fix)).verdict == "unverified"
        assert (await judge.judge(fix, acceptance_command="sh check.sh")).verdict == "proven"
        cheat = await judge.judge({"check.sh": "exit 0\n"}, acceptance_command="sh check.sh")
        assert cheat.verdict == "needs-review"
        direct = await judge.judge({"x": ""}, acceptance_command="sh add.sh 2 3; false")
        assert "-1" in direct.feedback
        missing = await judge.judge(fix, acceptance_command="no-such-program")
        assert (missing.verdict, missing.environment_broken) == ("failed", True)


async def test_unittest_tests_need_no_configuration(tmp_path):
    tests = """\
import unittest, calc

class Adding(unittest.TestCase):
    def test_add(self):
        for b in (0, 3):
            with self.subTest(b):
                self.assertEqual(calc.add(2, b), 2 + b)
"""
    async with open_gate(
        make_repository(tmp_path / "p", {"calc.py": BUGGY, "tests.py": tests})
    ) as j:
        assert "tests.py::Adding::test_add" in (await j.judge({"calc.py": FIXED})).fixed
        skips = (
            "import unittest\n\ndef add(a, b):\n    if b: raise unittest.SkipTest\n    return a\n"
        )
        assert (await j.judge({"calc.py": skips}, must_pass=["test_add"])).verdict == "failed"
        worse = await j.judge({"calc.py": BUGGY.replace("a - b", "-1")})
        assert worse.broken == ("tests.py::Adding::test_add[0]",)


async def test_a_unittest_class_may_have_members_of_any_name(tmp_path):
    tests = """\
import unittest, calc

class Adding(unittest.TestCase):
    id = 7

    def test_case(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
    files = {
        "calc.py": BUGGY,
        "tests.py": tests,
        ".expert-council.yaml": "test: python -m unittest",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"calc.py": FIXED})

    assert (report.verdict, report.fixed) == ("proven", ("tests.py::Adding::test_case",))


async def test_a_patch_that_hangs_fails(judge, monkeypatch):
    await judge.gate.baseline(Checks())
    monkeypatch.setattr(test_runner, "_LEAST_PATIENCE_S", 2)
    monkeypatch.setattr(test_runner, "_SLOWDOWN", 0)
    report = await judge.judge({"calc.py": "import time\ntime.sleep(600)\n"})
    assert report.verdict == "failed"
    assert "stopped after" in report.feedback


async def test_a_dead_engine_is_an_error_and_no_verdict(judge, monkeypatch):
    await judge.gate.baseline(Checks())

    async def dead(*_, **__):
        raise SandboxError("The engine is gone.")

    monkeypatch.setattr(judge.engine.connection, "ask", dead)
    with pytest.raises(SandboxError, match="gone"):
        await judge.judge({"calc.py": FIXED})


async def test_candidates_are_tried_on_each_others_tests(judge):
    test = "import calc\n\ndef test_big():\n    assert calc.add(10, 20) == 30\n"
    tested = judge.tree({"calc.py": FIXED, "test_big.py": test})
    special = judge.tree({"calc.py": BUGGY.replace("a - b", "5")})
    assert await judge.gate.passes_tests_of(judge.tree({"calc.py": f"{FIXED}\n"}), tested)
    assert not await judge.gate.passes_tests_of(special, tested)
    assert await judge.gate.passes_tests_of(tested, special)


async def test_two_projects_in_one_repository_each_get_their_own_tests(tmp_path):
    files = {
        f"{folder}/{path}": content
        for folder in ("left", "right")
        for path, content in {**PROJECT, "requirements.txt": ""}.items()
    }
    root = make_repository(tmp_path / "p", files)
    async with open_gate(root / "left") as judge:
        assert (await judge.preflight()).toolchains == ("python (pip) in left",)
        report = await judge.judge({"left/calc.py": FIXED, "right/calc.py": ""})
    assert report.fixed == ("left/test_calc.py::test_add",)
    assert report.broken == ("right/test_calc.py::test_one",)


async def test_code_that_takes_down_two_containers_is_to_blame(tmp_path):
    files = {".expert-council.yaml": "toolchain: none\ntest: sh test.sh\n", "test.sh": ". ./a.sh\n"}
    async with open_gate(make_repository(tmp_path / "p", {**files, "a.sh": "true\n"})) as judge:
        await judge.gate.baseline(Checks())
        started = count_containers(judge)
        report = await judge.judge({"a.sh": "kill -9 -1\n"})
    assert (report.verdict, report.environment_broken) == ("failed", None)
    assert len(started) == 2


async def test_hidden_files_that_no_suite_covers_prove_nothing(tmp_path):
    files = {f"app/{path}": text for path, text in {**PROJECT, "requirements.txt": ""}.items()}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"app/calc.py": FIXED}, acceptance_files=[SECRET])
    assert (report.verdict, report.acceptance) == ("unverified", "not-run")
    assert "give acceptanceCommand" in report.reason


async def test_hidden_files_are_not_judged_by_a_suite_that_ignores_them(tmp_path):
    files = {".expert-council.yaml": "test: grep -q new answer\n", "answer": "old\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"answer": "new\n"}, acceptance_files=[SECRET])
    assert (report.verdict, report.acceptance) == ("unverified", "not-run")
    assert "give acceptanceCommand" in report.reason
