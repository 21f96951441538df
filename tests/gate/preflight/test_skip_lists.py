"""Leaving out tests with `python_skip_tests`, as `check` proposes it."""

import json
import random

import pytest

from orchestrator.domain.requests import Checks
from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.environments.plans.skipped_tests import still_skipped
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
    ],
)
def test_the_list_is_as_short_as_it_can_be(failing, entries):
    assert skip_list(failing, run_of(["t/a.py::good[1]"], failing)) == entries


def test_a_list_of_over_100_entries_is_no_remedy():
    failing, passing = ([f"a.py::{name}{n}" for n in range(101)] for name in ("bad", "good"))
    assert skip_list(failing, run_of(passing, failing)) == []


def test_no_folder_is_left_out_after_a_run_that_was_cut_short():
    run = run_of(["t/a.py::good"], ["t/web/a.py::one"], End.INTERRUPTED)
    assert skip_list(["t/web/a.py::one"], run) == ["t/web/a.py"]


def test_leaving_out_every_test_is_no_remedy():
    assert skip_list(["a.py::one"], run_of([], ["a.py::one"])) == []


def test_nor_is_leaving_out_nearly_all():
    failing = [f"t/a.py::test_{number}" for number in range(40)]
    assert skip_list(failing, run_of(["b.py::one"], failing)) == []
    assert skip_list(failing, run_of(["b.py::one", "b.py::two"], failing)) == ["t"]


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
        {
            "a_test.py": PASSING + each_with("raise OSError('Run playwright install')", "a"),
            "b_test.py": each_with("__import__('socket').gethostbyname('a.invalid')", "a"),
            "c_test.py": "1 / 0",
            ".expert-council.yaml": "python_skip_tests: c_test.py, ./c_test.py",
        },
        DJANGO,
        {
            "a_test.py": PASSING + each_with("assert 0", "ab"),
            "b_test.py": "1 / 0",
            "tox.ini": "[testenv]\ncommands = pytest a_test.py b_test.py\n",
        },
    ],
    ids=[
        "browser",
        "crash",
        "unknown causes",
        "several causes",
        "Django's runner",
        "named in the command",
    ],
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
        "rate.py": "def rate():\n    return 0\n",
        "test_sum.py": PASSING,
        "test_rate.py": "from rate import rate\n" + each_with("assert rate() == 7", "a"),
    }
    check = "python -m pytest test_rate.py test_sum.py"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        wrong = await judge.judge(
            {"rate.py": "def rate():\n    return 6\n"}, acceptance_command=check
        )
        right = await judge.measure(
            {"rate.py": "def rate():\n    return 7\n"}, acceptance_command=check
        )

    assert (wrong.verdict, right.verdict) == ("failed", "proven")
    assert right.lines.held == 1


@pytest.mark.parametrize(
    ("changed", "named", "lifted"),
    [
        (["shop.py", "web.py"], ["t/b.py", "t/a.py::test_y"], []),
        (["web/test_new.py"], [], ["web"]),
        (["t/a.py"], [], ["t/a.py::Cart", "t/a.py::test_x[1]"]),
        ([], ["test_new.py", "t/new.py::test_x"], []),
        ([], ["web/test_new.py", "a.py::Cart.test_z"], ["web", "t/a.py::Cart"]),
        ([], ["./t/a.py"], ["t/a.py::Cart", "t/a.py::test_x[1]"]),
        ([], ["t/a.py::Cart::test_z"], ["t/a.py::Cart"]),
        ([], ["test_y"], ["web", "t/a.py::Cart"]),
        ([], ["t.a.test_x"], ["web", "t/a.py::Cart", "t/a.py::test_x[1]"]),
        ([], ["t/"], ["web", "t/a.py::Cart", "t/a.py::test_x[1]"]),
    ],
)
def test_which_entries_give_way(changed, named, lifted):
    entries = ["web", "t/a.py::Cart", "t/a.py::test_x[1]"]
    kept = still_skipped(entries, changed, named, {"t/a.py", "t/b.py"})
    assert [entry for entry in entries if entry not in kept] == lifted


@pytest.mark.anyio
@pytest.mark.docker
async def test_no_entry_hides_a_test_that_is_named_or_added(tmp_path):
    files = {
        ".expert-council.yaml": "python_skip_tests: [test_rate.py::test_b, web]",
        "rate.py": "A, B = 0, 0\n",
        "test_sum.py": PASSING,
        "test_rate.py": "import rate\n"
        + each_with("assert rate.A", "a")
        + each_with("assert rate.B", "b"),
        "web/test_old.py": each_with("assert 0", "c"),
    }
    half, whole = {"rate.py": "A, B = 1, 0\n"}, {"rate.py": "A, B = 1, 1\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        half_done = await judge.judge(half, must_pass=["test_rate.py"])
        done = await judge.judge(whole, must_pass=["test_rate.py::test_b"])
        with_red_test = await judge.judge(whole | {"web/test_new.py": each_with("assert 0", "d")})
        browsing = each_with("raise OSError('Run playwright install')", "d")
        with_browser = await judge.judge(whole | {"web/test_new.py": browsing})
        as_a_first_test = await judge.gate.judge(
            judge.tree({"test_new.py": browsing}),
            Checks(),
            judge.log,
            print,
            goal="failing-test",
        )

    remarks = [flag for flag in done.flags if "python_skip_tests" in flag]
    assert remarks[0] == "`python_skip_tests` leaves out web."
    assert "does not hold for test_rate.py::test_b" in remarks[1]
    assert as_a_first_test.verdict == "failed"
    assert (half_done.verdict, done.verdict) == ("needs-review", "proven")
    assert (with_red_test.verdict, with_browser.verdict) == ("failed", "needs-review")
    assert "a browser" in with_browser.reason


@pytest.mark.docker
def test_the_terminal_shows_every_remedy_of_the_project_in_one_piece(product):
    tests = "".join(each_with(f"assert 0, {n}", [f"{n}_" + "long_" * 30]) for n in range(8))
    write_files(product.project, {"test_many.py": PASSING + tests})
    lines = product.cli("check").stdout.splitlines()
    (key,) = (line for line in lines if line.startswith("python_skip_tests: "))
    write_files(product.project, {".expert-council.yaml": key.replace("[", "[gone.py, ", 1)})

    after = json.loads(product.cli("check", "--json").stdout)

    assert after["failing"] == []
    assert [each["cause"] for each in after["problems"]] == [
        "`python_skip_tests` names what the project lacks: gone.py."
    ]
