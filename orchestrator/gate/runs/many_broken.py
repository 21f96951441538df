"""Where a patch breaks many tests of a slow suite, a sample of them is enough to fail it."""

from dataclasses import replace
from itertools import chain

from orchestrator.domain.test_results import Outcome
from orchestrator.gate.runs.confirmation import Side
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import TestRunner
from orchestrator.gate.verdict.comparison import compare, disagreements
from orchestrator.gate.verdict.evidence import Reports, Run

_MANY = 30
_SAMPLE = 10
_SLOW_SUITE_MS = 20_000
"""Below this, repeating all of them takes no longer than the sample's own container."""


def sample_of_broken(before: Reports, after: Reports) -> Selection:
    """Spread over the suite with the most. Empty if all are to be repeated."""
    broken = {
        suite: sorted(
            test
            for test, case in compare(before, {suite: report}).broken.items()
            if test in report.cases and not (case.group or case.exit_only)
        )
        for suite, report in after.items()
        if report.duration_ms >= _SLOW_SUITE_MS
    }
    suite, tests = max(broken.items(), key=lambda each: len(each[1]), default=("", []))
    if len(tests) < _MANY:
        return {}
    return {suite: [tests[at * len(tests) // _SAMPLE] for at in range(_SAMPLE)]}


async def confirmed_among(
    sample: Selection, runner: TestRunner, base: Side, patched: Side
) -> frozenset[str]:
    """Those that always fail with the patch and pass without it. None, unless most do."""

    async def afresh(side: Side) -> Run:
        spec = replace(side.spec, only=sample, linters=())
        return await runner.run(spec, lambda _: sample)

    with_patch, without = await afresh(patched), await afresh(base)
    # Where one test is unsteady, the others may have been steady by luck.
    if with_patch.inconsistent or without.inconsistent or patched.run.inconsistent:
        return frozenset()
    confirmed = frozenset(
        test
        for tests in sample.values()
        for test in tests
        if (new := with_patch.find(test)) and new.outcome.red
        if (old := without.find(test)) and old.outcome is Outcome.PASSED
    )
    return confirmed if 2 * len(confirmed) > _SAMPLE else frozenset()


async def with_repeats(selection: Selection, runner: TestRunner, side: Side) -> Side:
    """Makes up for the repeats that were left out for a sample which then decided nothing.

    They follow a whole run, as they would have, since a test may need what another leaves behind.
    """
    run, tests = side.run, set(chain.from_iterable(selection.values()))
    fresh = await runner.run(replace(side.spec, linters=(), doubted=tests), lambda _: selection)
    changed = disagreements(run.reports, fresh.reports, tests)
    repeated = replace(
        run,
        inconsistent=run.inconsistent | changed | fresh.inconsistent,
        flaky=run.flaky | fresh.flaky,
        has_few_repeats=fresh.has_few_repeats,
    )
    return replace(side, run=repeated)
