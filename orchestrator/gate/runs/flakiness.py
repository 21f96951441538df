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
    """Runs on the base, now, each test that would prove or fail the patch.

    The baseline may be a day old, and a test can depend on the date or on the machine's load.
    """
    diffs = {suite: compare(baseline.reports, {suite: r}) for suite, r in after.reports.items()}
    only = {s: tests for s, diff in diffs.items() if (tests := {*diff.broken, *diff.fixed})}
    if not only:
        return baseline.inconsistent
    broken = {suite: diff.broken.keys() for suite, diff in diffs.items() if diff.broken}
    again = await run(replace(run_spec, only=only, linters=()), lambda _: broken)
    differing = {
        test
        for suite, tests in only.items()
        for test in disagreements({suite: baseline.reports[suite]}, again.reports, tests)
    }
    return baseline.inconsistent | again.inconsistent | differing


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
