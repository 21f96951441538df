"""Runs of one verdict that go on at the same time."""

import os

import anyio
import pytest

from orchestrator.domain.requests import Checks
from orchestrator.gate.runs import suite_runs, test_runner
from orchestrator.gate.runs.terms import Terms
from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

CALC = "def add(a, b):\n    return a + b\n"
TEST = "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
SCRIPT = {".expert-council.yaml": "toolchain: none\ntest: sh test.sh\n", "test.sh": "true\n"}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def trees_run(monkeypatch):
    """For each run: its tree, and how many runs were under way once it had begun."""
    begun, running, run_on = [], [], test_runner.TestRunner.run_on

    async def recording(self, spec, terms):
        running.append(spec)
        begun.append((spec.tree, len(running)))
        try:
            return await run_on(self, spec, terms)
        finally:
            running.pop()

    monkeypatch.setattr(test_runner.TestRunner, "run_on", recording)
    return begun


@pytest.mark.parametrize(("overlap", "at_once"), [(True, 2), (False, 1)])
async def test_the_two_sides_run_at_once(tmp_path, monkeypatch, overlap, at_once):
    begun = trees_run(monkeypatch)
    root = make_repository(tmp_path / "p", SCRIPT)
    async with open_gate(root, {"gate": {"overlap": overlap}}) as judge:
        assert (await judge.judge({"notes": ""})).verdict == "no-regression"
    assert [count for _, count in begun] == [1, at_once]


async def test_a_patch_that_hangs_beside_the_base_is_stopped_by_the_bases_time(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(test_runner, "_LEAST_PATIENCE_S", 2)
    monkeypatch.setattr(test_runner, "_SLOWDOWN", 2)
    files = {**SCRIPT, "test.sh": ". ./a.sh\n", "a.sh": "true\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"a.sh": "sleep 600\n"})
    assert report.verdict == "failed" and "stopped after" in report.feedback


async def test_a_base_that_was_red_only_beside_the_patch_excuses_nothing(tmp_path, monkeypatch):
    """Its first run is made to fail, as a test with a deadline may on a busy machine."""
    root = make_repository(tmp_path / "p", {**SCRIPT, "test.sh": ". ./a.sh\n", "a.sh": "true\n"})
    execute, spoilt = test_runner._Session._execute, []

    async def crowded(self, job, command, env, limit_s):
        if not spoilt and self._run_spec.tree == judge.snapshot.tree:
            spoilt.append(command := "false")
        return await execute(self, job, command, env, limit_s)

    monkeypatch.setattr(test_runner._Session, "_execute", crowded)
    async with open_gate(root) as judge:
        report = await judge.judge({"a.sh": "false\n"})
    assert spoilt and report.verdict == "failed"


async def test_a_long_suite_tells_of_a_failure_early_and_lints_beside_its_tests(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(suite_runs, "_WORTH_A_CONTAINER_MS", 0)
    files = {
        ".expert-council.yaml": "lint: '! grep -Hn TODO calc.py'\n",
        "calc.py": CALC,
        "test_calc.py": TEST,
    }
    told, again = anyio.Event(), Terms.again

    async def outlasting_the_word(terms):
        if not terms._given.is_set():
            await told.wait()
        return await again(terms)

    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        await judge.gate.baseline(Checks())
        monkeypatch.setattr(Terms, "again", outlasting_the_word)
        patch = {
            "calc.py": CALC.replace("a + b", "a + b + 1  # TODO"),
            "test_calc.py": f"{TEST}\ndef test_more():\n    pass\n".replace("== 5", "> 0 > 1"),
        }

        def notify(line):
            if line == "Failing with the patch, not yet confirmed: test_calc.py::test_add":
                told.set()

        report = await judge.gate.judge(judge.tree(patch), Checks(), judge.log, notify)
    assert report.verdict == "failed" and "test_calc.py::test_add" in report.broken
    failing = {run.name for run in report.runs if run.failed}
    assert failing == {"original", "original lint", "own", "own lint"}
