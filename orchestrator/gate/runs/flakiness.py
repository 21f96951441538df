"""A test that changed state is run again on both sides before it counts."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace

from orchestrator.gate.runs.test_runner import RunSpec, Selection
from orchestrator.gate.verdict.comparison import align, compare, disagreements
from orchestrator.gate.verdict.evidence import Reports, Run

Runner = Callable[[RunSpec, Callable[[Reports], Selection] | None], Awaitable[Run]]

_TIE_BREAKS = 2


def changed_since(before: Reports, *, new_too: bool = False) -> Callable[[Reports], Selection]:
    def select(after: Reports) -> Selection:
        shifts = {suite: compare(before, {suite: report}) for suite, report in after.items()}
        return {
            suite: shift.changed | (shift.new_passing.keys() if new_too else set())
            for suite, shift in shifts.items()
        }

    return select


async def inconsistent_on_base(
    run: Runner, run_spec: RunSpec, baseline: Run, after: Run
) -> frozenset[str]:
    """The baseline has run its failures again. Here it is the turn of what the patch broke."""
    only = {
        suite: tests
        for suite, report in after.reports.items()
        if (tests := compare(baseline.reports, {suite: report}).broken.keys())
    }
    if not only:
        return baseline.inconsistent
    again = await run(replace(run_spec, only=only, linters=()), lambda _: only)
    broken = {test for tests in only.values() for test in tests}
    return (
        baseline.inconsistent
        | again.inconsistent
        | disagreements(baseline.reports, again.reports, broken)
    )


async def find_flaky(
    run: Runner, suspects: Collection[str], sides: Sequence[tuple[RunSpec, Run]], baseline: Run
) -> frozenset[str]:
    """Those that also change their result between whole runs in fresh containers.

    The others only depend on the tests before them, or on what their first run left behind. A
    patch can break a test in just that way, so their change counts.
    """
    left = set(suspects)
    for run_spec, first in [*sides] * _TIE_BREAKS:
        if left:
            fresh = await run(replace(run_spec, linters=()), None)
            left -= disagreements(_as_on(baseline, first), _as_on(baseline, fresh), left)
    return frozenset(suspects) - left


def _as_on(baseline: Run, run: Run) -> Reports:
    return {suite: align(baseline.reports[suite], report) for suite, report in run.reports.items()}
