"""Made-up evidence, for the pure rules of the verdict."""

from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import AcceptanceRuns, Edits, Evidence, Run

OUTCOMES = {"+": Outcome.PASSED, "-": Outcome.FAILED, "~": Outcome.SKIPPED, "!": Outcome.ERROR}
EDITED = Edits(tests=frozenset({"t.py"}))


def run(tests, end=End.COMPLETE, detail="", **more):
    """`+a -b ~c` passes, fails and skips those tests of t.py; `!u.py` did not load."""
    cases = {}
    detail = detail or "assert 0 == 1"
    for sign, name in ((word[0], word[1:]) for word in tests.split()):
        test = name if ".py" in name else f"t.py::{name}"
        file = test.partition("::")[0]
        cases[test] = Case(test, OUTCOMES[sign], file, detail, group=test == file)
    return Run({"suite": SuiteReport(cases, end, output="the runner's output")}, **more)


def decision(baseline, original, own=None, **more):
    runs = [run(each) if isinstance(each, str) else each for each in (baseline, original, own)]
    return decide(Evidence(baseline=runs[0], original=runs[1], own=runs[2], **more))


def exiting(status, tests, output=""):
    report = run(tests).reports["suite"]
    return Run({"suite": replace(report, exit_code=status, output=output)})


def with_status_only(status, name="suite", detail=""):
    case = Case(name, Outcome.FAILED if status else Outcome.PASSED, None, detail, exit_only=True)
    return Run({name: replace(SuiteReport.of([case]), exit_code=status)})


def check(before, after, own=None, own_on_base=None, command="pytest", **more):
    sides = {"before": before, "after": after, "own": own, "own_on_base": own_on_base}
    runs = {name: run(each) if isinstance(each, str) else each for name, each in sides.items()}
    return AcceptanceRuns(**runs, command=command, **more)
