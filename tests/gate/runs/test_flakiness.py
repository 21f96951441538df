import pytest

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.gate.runs.flakiness import find_flaky
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


def run_with(**passes):
    cases = (Case(name, Outcome.PASSED if ok else Outcome.FAILED) for name, ok in passes.items())
    return Run({"suite": SuiteReport.of(cases)})


async def test_only_a_test_that_wavers_between_fresh_containers_is_flaky():
    base, patched = run_with(coin=True, order=True), run_with(coin=False, order=False)
    fresh = {"patched": [patched, run_with(coin=True, order=False)], "base": [base, base]}

    async def run(run_spec, _):
        return fresh[run_spec.tree].pop(0)

    sides = [(RunSpec(None, "patched", ()), patched), (RunSpec(None, "base", ()), base)]
    assert await find_flaky(run, {"coin", "order"}, sides, base) == {"coin"}


async def test_real_flaky_tests_are_named(tmp_path):
    tests = """\
import os, pytest

@pytest.mark.parametrize("toss", range(40))
def test_coin(toss):
    assert os.urandom(1)[0] < 128

def test_steady():
    pass
"""
    async with open_gate(make_repository(tmp_path / "p", {"test_coin.py": tests})) as judge:
        report = await judge.judge({"README": "Coins.\n"})
    assert len(report.flaky) > 10
    assert all("test_coin[" in test for test in report.flaky)
    assert not set(report.flaky) & {*report.broken, *report.fixed, *report.still_failing}


async def test_a_fixed_test_that_cannot_run_twice_in_one_container_still_proves(tmp_path):
    test = "import os, calc\n\ndef test_once():\n    assert calc.ok\n    os.mkdir('/tmp/once')\n"
    root = make_repository(tmp_path / "p", {"calc.py": "ok = False\n", "test_calc.py": test})
    async with open_gate(root) as judge:
        report = await judge.judge({"calc.py": "ok = True\n"})
    assert (report.verdict, report.flaky) == ("proven", ())
