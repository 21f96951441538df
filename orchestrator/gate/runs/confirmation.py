"""Each test that is to prove or fail a patch is run afresh on the base before it counts."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from orchestrator.domain.test_results import End, Outcome
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.comparison import ResultDiff, align, compare, disagreements
from orchestrator.gate.verdict.evidence import Reports, Run
from orchestrator.support.threads import off_loop


@dataclass(frozen=True, slots=True)
class Side:
    """A run, and the way to have it again."""

    spec: RunSpec
    run: Run


@dataclass(frozen=True, slots=True, kw_only=True)
class Confirmed:
    """What the comparison of two sides can rely on."""

    baseline: Run
    """With today's results where the stored ones were out of date."""
    flaky: frozenset[str]
    newly_flaky: frozenset[str]


def changed_since(before: Reports, *, new_too: bool = False) -> Callable[[Reports], Selection]:
    def select(after: Reports) -> Selection:
        return {
            suite: diff.changed | (diff.new_passing.keys() if new_too else set())
            for suite, diff in _diffs(before, after).items()
        }

    return select


async def confirm(
    runner: TestRunner, baselines: Baselines, base: Side, patched: Side, *, is_stored: bool
) -> Confirmed:
    """`is_stored`: the baseline is not from just now, so a test that is red in it may not be."""
    diffs = await off_loop(_diffs, base.run.reports, patched.run.reports)
    deciding = {suite: _deciding(diff, patched.run, suite) for suite, diff in diffs.items()}
    only = {
        suite: tests | (_red_on_both(diffs[suite], base.run) if is_stored else set())
        for suite, tests in deciding.items()
    }
    wanted = {test for tests in only.values() for test in tests}
    on_base, unsteady = base.run.flaky, base.run.inconsistent & wanted
    if wanted:
        spec = replace(
            base.spec,
            only=only,
            linters=(),
            repeats_failures=False,
            doubted=patched.run.inconsistent,
        )
        repeated = {suite: only[suite] for suite in only if deciding[suite]}
        if base.run.has_few_repeats and any(diff.fixed for diff in diffs.values()):
            repeated = {suite: deciding[suite] for suite in repeated}
            # A slow test that fails by chance must not prove a patch.
            spec = replace(spec, repeats_failures=True, may_prove=True)
        fresh = await runner.run(spec, lambda _: repeated)
        on_base |= fresh.flaky | (_unconfirmed_fixes(diffs, fresh.reports) & wanted)
        unsteady |= fresh.inconsistent | disagreements(base.run.reports, fresh.reports, wanted)
    changed = {test for diff in diffs.values() for test in diff.changed}
    with_patch, baseline = patched.run.flaky, base.run
    # Such a test may depend on those before it, or on what its first run left behind. A patch
    # can break a test in just that way, so whole runs in fresh containers decide.
    if suspects := (unsteady | (patched.run.inconsistent & changed)) - on_base - with_patch:
        second, third = [await _whole_run(runner, base, base.run, seed) for seed in (2, 3)]
        on_base |= disagreements(second, third, suspects)
        on_base |= _unconfirmed_fixes(diffs, second) & suspects
        late = _cut_off(suspects, base.run.reports, second)
        on_base |= disagreements(base.run.reports, third, _with(Outcome.FAILED, late, third))
        if outdated := disagreements(base.run.reports, second, suspects) - on_base:
            baseline = _updated(base.run, second, outdated)
            await baselines.forget(base.spec)
        left = suspects - on_base - disagreements(base.run.reports, baseline.reports, changed)
        with_patch |= await _unsteady_with_patch(runner, base, patched, left)
    failed_on_base = {t for t in with_patch if (case := baseline.find(t)) and case.fails}
    return Confirmed(
        baseline=baseline,
        flaky=on_base | with_patch,
        newly_flaky=with_patch - on_base - unsteady - failed_on_base,
    )


async def _unsteady_with_patch(
    runner: TestRunner, base: Side, patched: Side, suspects: frozenset[str]
) -> frozenset[str]:
    """Where a suite is too long for any whole run to get to a test, its own repeats decide."""
    first, found = _as_on(base.run, patched.run), frozenset[str]()
    too_long = {suite: each for suite, each in first.items() if each.end is End.INTERRUPTED}
    unreached = suspects & patched.run.inconsistent
    for seed in (2, 3):
        if left := suspects - found:
            again = await _whole_run(runner, patched, base.run, seed)
            # Failing in one run and being skipped or missing in the next excuses no test.
            passed = {*_with(Outcome.PASSED, left, first), *_with(Outcome.PASSED, left, again)}
            found |= disagreements(first, again, passed | (left & first.keys()))
            unreached = _cut_off(unreached, too_long, again)
    return found | unreached


def _unconfirmed_fixes(diffs: Mapping[str, ResultDiff], on_base: Reports) -> frozenset[str]:
    """Those for which that run had no time. One that is broken in another suite still counts."""
    broken = {test for diff in diffs.values() for test in (*diff.broken, *diff.vanished)}
    return frozenset(
        test
        for suite, diff in diffs.items()
        if (report := on_base.get(suite)) and report.end is End.INTERRUPTED
        for test in diff.fixed.keys() - broken
        if not report.find(test)
    )


def _with(outcome: Outcome, tests: Collection[str], reports: Reports) -> set[str]:
    cases = ((test, report.find(test)) for report in reports.values() for test in tests)
    return {test for test, case in cases if case and case.outcome is outcome}


def _cut_off(tests: Collection[str], first: Reports, again: Reports) -> frozenset[str]:
    """Those that have a result in `first`, and for which `again` had no time."""
    return frozenset(
        test
        for suite, report in again.items()
        if report.end is End.INTERRUPTED and suite in first
        for test in tests
        if first[suite].find(test) and not report.find(test)
    )


def _diffs(before: Reports, after: Reports) -> dict[str, ResultDiff]:
    return {suite: compare(before, {suite: report}) for suite, report in after.items()}


def _deciding(diff: ResultDiff, patched: Run, suite: str) -> set[str]:
    """The tests that only did not get their turn after a crash decide nothing by themselves."""
    unreached = diff.vanished.keys() if patched.reports[suite].end is End.CRASHED else set()
    return diff.changed - diff.new_failing.keys() - unreached


def _red_on_both(diff: ResultDiff, baseline: Run) -> set[str]:
    red = {test for test, case in diff.still_failing.items() if not case.group}
    return red - baseline.inconsistent - diff.failing_without_baseline.keys()


async def _whole_run(runner: TestRunner, side: Side, baseline: Run, hash_seed: int) -> Reports:
    return _as_on(baseline, await runner.run(replace(side.spec, linters=(), hash_seed=hash_seed)))


def _as_on(baseline: Run, run: Run) -> Reports:
    return {suite: align(baseline.reports[suite], report) for suite, report in run.reports.items()}


def _updated(baseline: Run, fresh: Reports, tests: Collection[str]) -> Run:
    """Only those tests: any other difference has not been confirmed."""
    reports = dict(baseline.reports)
    for suite, report in fresh.items():
        old = reports[suite]
        if disagreements({suite: old}, {suite: report}, tests):
            groups = {case.id for test in tests if (case := old.find(test))}
            kept = {test: case for test, case in old.cases.items() if test not in groups}
            today = {t: c for t, c in report.cases.items() if t in tests or t not in kept}
            reports[suite] = replace(report, cases=kept | today)
    return replace(baseline, reports=reports)
