"""Reading what a checker or a test command left behind."""

import pytest

from orchestrator.domain.test_results import End
from orchestrator.domain.tools import CommandResult
from orchestrator.gate.runs.test_runner import read_lint, read_report
from orchestrator.gate.verdict.evidence import NO_LINE
from orchestrator.toolchains.reports import Output
from tests.support.trees import project_plan

FINDING = "src/a.py:3: error: bad type"


@pytest.mark.parametrize(
    ("status", "text", "findings"),
    [
        (1, f"{FINDING}\nsrc/a.py:3: note: see the docs\nFound 1 error", (FINDING,)),
        (2, "src/a.ts(3,7): error TS2322: no", ("src/a.ts(3,7): error TS2322: no",)),
        (1, "would reformat src/a.py", (NO_LINE,)),
        (2, "Traceback (most recent call last):\nTimeoutError", ()),
        (127, "sh: 1: mypy: not found", ()),
        (137, FINDING, ()),
    ],
)
def test_a_checkers_own_crash_is_no_finding(status, text, findings):
    assert read_lint(CommandResult(status, ""), text).findings == findings


def test_without_a_report_a_known_runner_crashed_and_a_script_is_judged_by_its_status():
    drawn = project_plan({"test_a.py": ""})
    silent = Output("", 0, "", {})
    assert read_report(drawn.suites[0], silent).end is End.CRASHED
    assert read_report(drawn.own_command("./check"), silent).cases["./check"].outcome == "passed"
