"""A project whose own code fails on today's releases, and so is tested on older ones. Pure."""

from orchestrator.domain.test_results import Outcome
from orchestrator.gate.runs.errors import mostly_passes
from orchestrator.gate.verdict.evidence import Run


def breaks_tests_on_both(baseline: Run, on_older: Run, on_todays: Run) -> bool:
    """Whether a patch that works on both breaks a test on both. `baseline` is on the older ones.

    On today's releases that test fails without the patch too, so there it would not count.
    """
    broken = _passing(baseline) - _passing(on_older) - _passing(on_todays)
    return mostly_passes(on_older) and bool(broken)


def _passing(run: Run) -> set[str]:
    return {test for test, case in run.cases.items() if case.outcome is Outcome.PASSED}
