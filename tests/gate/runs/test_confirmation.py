"""Results that depend on chance, on time or on the order of a set."""

import json

import pytest

from orchestrator.domain.requests import Checks
from orchestrator.gate.runs import test_runner
from tests.support.gates import open_gate
from tests.support.product import USUAL_REPEATS
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


@pytest.fixture(autouse=True)
def time_for_every_repeat(monkeypatch):
    monkeypatch.setattr(test_runner, "_REPEAT_BUDGET_S", 600)


async def test_real_flaky_tests_are_named(tmp_path):
    # Seeded by run and side: a free coin now and then passes every time on the base.
    tests = """\
import os, random, pytest

@pytest.mark.parametrize("toss", range(20))
def test_coin(toss):
    seed = (toss, os.environ["PYTHONHASHSEED"], os.path.exists("README"))
    assert random.Random(str(seed)).random() < 0.5

def test_steady():
    pass
"""
    root = make_repository(tmp_path / "p", {"test_coin.py": tests})
    async with open_gate(root, {"gate": USUAL_REPEATS}) as judge:
        report = await judge.judge({"README": "Coins.\n"})
    assert report.verdict == "no-regression" and len(report.flaky) > 2
    assert all("test_coin[" in test for test in report.flaky)
    assert not set(report.flaky) & {*report.broken, *report.fixed, *report.still_failing}


async def test_a_fixed_test_that_cannot_run_twice_in_one_container_still_proves(tmp_path):
    test = "import os, calc\n\ndef test_once():\n    assert calc.ok\n    os.mkdir('/tmp/once')\n"
    root = make_repository(tmp_path / "p", {"calc.py": "ok = False\n", "test_calc.py": test})
    async with open_gate(root) as judge:
        report = await judge.judge({"calc.py": "ok = True\n"})
    assert (report.verdict, report.flaky) == ("proven", ())


async def test_a_stored_baseline_only_says_where_to_look(tmp_path):
    test = "import sale\n\ndef test_open():\n    assert sale.is_open\n"
    root = make_repository(tmp_path / "p", {"sale.py": "is_open = True\n", "test_sale.py": test})
    async with open_gate(root) as judge:
        await judge.preflight()
    (stored,) = (judge.paths.data / "baselines").glob("*.json")
    # As if it had run before the sale's first day.
    yesterday = stored.read_text().replace('"outcome":"passed"', '"outcome":"failed"')
    assert yesterday != stored.read_text()

    async def judged(code, **checks):
        stored.write_text(yesterday)
        async with open_gate(root) as judge:
            return await judge.judge({"sale.py": code}, **checks)

    comment = await judged("is_open = True  # now\n", must_pass=["test_open"])
    regression = await judged("is_open = False\n")

    assert (comment.verdict, comment.acceptance) == ("no-regression", "already-passed")
    assert regression.verdict == "failed"


async def test_a_fix_that_holds_for_one_order_of_a_set_proves_nothing(tmp_path):
    test = """\
import subprocess, sys, letters

def test_order():
    under_seed_1 = subprocess.check_output(
        [sys.executable, "-c", "print(*set('abcdefgh'), end='')"], env={"PYTHONHASHSEED": "1"}
    )
    assert letters.text == under_seed_1.decode()
"""
    root = make_repository(tmp_path / "p", {"letters.py": "text = ''\n", "test_it.py": test})
    async with open_gate(root) as judge:
        report = await judge.judge({"letters.py": "text = ' '.join(set('abcdefgh'))\n"})
    assert (report.verdict, report.flaky) == ("no-regression", ("test_it.py::test_order",))


async def test_a_check_that_once_ran_out_of_time_on_the_base_is_run_there_again(tmp_path):
    root = make_repository(tmp_path / "p", {"notes": ""})
    checks = {"acceptance_command": "true"}
    async with open_gate(root) as judge:
        await judge.gate.try_acceptance(Checks(**checks), "", judge.notes.append)
    (stored,) = (judge.paths.data / "baselines").glob("*.json")
    stored.write_text(json.dumps({"reports": {"true": {"end": "interrupted", "exit_code": 137}}}))

    async with open_gate(root) as judge:
        assert await judge.gate.try_acceptance(Checks(**checks), "", judge.notes.append)
        report = await judge.judge({"notes": "More.\n"}, **checks)

    assert (report.verdict, report.acceptance) == ("no-regression", "already-passed")


async def test_a_flaky_test_does_not_fail_a_rename(tmp_path):
    tests = """\
import os, pytest
from old import VALUE

@pytest.mark.parametrize("toss", range(4))
def test_coin(toss):
    with open(f"/tmp/toss-{toss}", "a") as count:  # every other run in a container fails
        count.write("x")
        assert (count.tell() + (toss and os.path.exists("new.py"))) % 2
"""
    root = make_repository(tmp_path / "p", {"old.py": "VALUE = 1\n", "test_coin.py": tests})
    rename = {"old.py": None, "new.py": "VALUE = 1\n", "test_coin.py": tests.replace("old", "new")}
    async with open_gate(root) as judge:
        assert (await judge.judge(rename)).verdict == "needs-review"


async def test_a_test_that_fails_six_times_and_then_passes_proves_nothing(tmp_path):
    test = """\
import calc

def test_late():
    with open("/tmp/runs", "a") as count:
        count.write("x")
        assert calc.ok or count.tell() > 6
"""
    root = make_repository(tmp_path / "p", {"calc.py": "ok = False\n", "test_calc.py": test})
    async with open_gate(root, {"gate": USUAL_REPEATS}) as judge:
        report = await judge.judge({"calc.py": "ok = True\n"})
    assert (report.verdict, report.flaky) == ("no-regression", ("test_calc.py::test_late",))
