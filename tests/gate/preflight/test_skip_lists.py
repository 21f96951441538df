"""Leaving out tests with `python_skip_tests`, as `check` proposes it."""

import random

import pytest

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.preflight.skip_lists import skip_list
from orchestrator.gate.verdict.evidence import Run
from orchestrator.toolchains.python.scripts.council_report import Selection
from tests.support.gates import open_gate
from tests.support.projects import make_repository, write_files


def run_of(passing, failing, end=End.COMPLETE):
    cases = [Case(test, Outcome.PASSED) for test in passing]
    cases += [Case(test, Outcome.FAILED) for test in failing]
    return Run({"suite": SuiteReport({case.id: case for case in cases}, end)})


@pytest.mark.parametrize(
    ("failing", "entries"),
    [
        (["t/web/a.py::one", "t/web/b.py"], ["t/web"]),
        (["t/b.py::A::one", "t/b.py::two"], ["t/b.py"]),
        (["t/a.py::A::one", "t/a.py::two[1]", "t/a.py::two[2]"], ["t/a.py::A", "t/a.py::two"]),
        (["t/a.py::good[x/y]"], ["t/a.py::good[x/y]"]),
        (["t/a.py::good", "t/a.py::good[2]"], ["t/a.py::good"]),  # a test and its subtest
        (["src/lib.rs::tests::one"], []),
        ([f"t/a.py::test_{number}" for number in range(101)], []),
    ],
)
def test_the_list_is_as_short_as_it_can_be(failing, entries):
    assert skip_list(failing, run_of(["t/a.py::good[1]"], failing)) == entries


def test_no_folder_is_left_out_after_a_run_that_was_cut_short():
    run = run_of(["t/a.py::good"], ["t/web/a.py::one"], End.INTERRUPTED)
    assert skip_list(["t/web/a.py::one"], run) == ["t/web/a.py"]


def test_leaving_out_every_test_is_no_remedy():
    assert skip_list(["a.py::one"], run_of([], ["a.py::one"])) == []


@pytest.mark.parametrize("seed", range(30))
def test_the_runner_then_leaves_out_those_tests_and_no_others(seed):
    chance = random.Random(seed)
    parts = (
        ("t/", "t2/", "t/in/"),
        ("a.py", "ab.py"),
        ("::A", ""),
        ("::x[1]", "::x[1::2]", "::xy"),
    )
    tests = sorted({"".join(map(chance.choice, parts)) for _ in range(20)})
    failing = set(chance.sample(tests, chance.randrange(1, len(tests))))

    selection = Selection([], skip_list(failing, run_of({*tests} - failing, failing)))

    assert {test for test in tests if not selection.wants(test)} == failing


PASSING = "def test_sum():\n    assert 1 + 1 == 2\n"
DJANGO = {
    "requirements.txt": "django\n",
    "manage.py": "import os, sys\nos.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\n"
    "from django.core.management import execute_from_command_line\n"
    "execute_from_command_line(sys.argv)\n",
    "settings.py": "SECRET_KEY = 'x'\n",
    "test_shop.py": "import unittest\n\nclass Shop(unittest.TestCase):\n"
    "    def test_sum(self): self.assertEqual(1 + 1, 2)\n"
    + "".join(f"    def test_{name}(self): self.fail('{name}')\n" for name in "abc"),
}


def each_with(body, names):
    return "".join(f"def test_{name}():\n    {body}\n" for name in names)


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(
    "files",
    [
        {"a_test.py": PASSING + each_with("raise OSError('Run playwright install')", "abc")},
        {"a_test.py": PASSING, "in b/b_test.py": each_with("__import__('os').abort()", "a")},
        {"a_test.py": PASSING + each_with("assert 0", "ab"), "more/b_test.py": "1 / 0"},
        DJANGO,
    ],
    ids=["browser", "crash", "unknown causes", "Django's runner"],
)
async def test_the_pasted_remedy_leaves_a_suite_that_passes(tmp_path, files):
    root = make_repository(tmp_path / "p", {"requirements.txt": "", **files})
    async with open_gate(root) as judge:
        first = await judge.preflight()
    (remedy,) = (each.remedy for each in first.problems if "this key: " in each.remedy)
    write_files(root, {".expert-council.yaml": remedy.partition("this key: ")[2]})
    async with open_gate(root) as judge:
        second = await judge.preflight()

    assert (second.ok, second.problems, second.parts[0].passed) == (True, (), 1)
    assert any("`python_skip_tests` leaves out" in risk for risk in second.risks)


@pytest.mark.anyio
@pytest.mark.docker
async def test_an_acceptance_check_runs_a_test_that_is_otherwise_left_out(tmp_path):
    files = {
        ".expert-council.yaml": "python_skip_tests: ./test_rate.py",
        "rate.py": "RATE = 0\n",
        "test_sum.py": PASSING,
        "test_rate.py": "from rate import RATE\n" + each_with("assert RATE == 7", "a"),
    }
    check = "python -m pytest test_rate.py test_sum.py"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        wrong = await judge.judge({"rate.py": "RATE = 6\n"}, acceptance_command=check)
        right = await judge.judge({"rate.py": "RATE = 7\n"}, acceptance_command=check)

    assert (wrong.verdict, right.verdict) == ("failed", "proven")
