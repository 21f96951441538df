"""Each test that is to prove or fail a patch is run afresh on the base before it counts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from orchestrator.domain.test_results import End
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict import reruns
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
    unconfirmed: frozenset[str]
    """Failing in the baseline, and in no further run of the base."""

    def now_failing(self, tests: Collection[str], earlier: Run) -> frozenset[str]:
        """Those that passed on the base in `earlier`, and fail there today."""
        passed = reruns.passing(tests, earlier.reports)
        return frozenset(t for t in passed if (case := self.baseline.find(t)) and case.fails)


def changed_since(before: Reports, *, new_too: bool = False) -> Callable[[Reports], Selection]:
    def select(after: Reports) -> Selection:
        return {
            suite: diff.changed | (diff.new_passing.keys() if new_too else set())
            for suite, diff in _diffs(before, after).items()
        }

    return select


@dataclass(frozen=True, slots=True)
class _Rerun:
    """What a run of only the deciding tests on the base says of them."""

    flaky: frozenset[str]
    unsteady: frozenset[str] = frozenset()
    """They ended otherwise than in the baseline."""
    not_failing: Selection = field(default_factory=dict)
    """They fail in the baseline, and this run does not confirm that."""


async def confirm(
    runner: TestRunner, baselines: Baselines, base: Side, patched: Side, *, is_stored: bool
) -> Confirmed:
    """`is_stored`: the baseline is not from just now, so a test that is red in it may not be."""
    diffs = await off_loop(_diffs, base.run.reports, patched.run.reports)
    rerun = await _rerun_on_base(runner, base, patched.run, diffs, is_stored=is_stored)
    on_base, unsteady, whole_runs = rerun.flaky, rerun.unsteady, list[Reports]()
    unloaded_in = {
        suite: reruns.unloaded_for_another_cause(diffs[suite], report)
        for suite, report in base.run.reports.items()
        if is_stored and suite in diffs
    }
    unloaded = frozenset[str]().union(*unloaded_in.values())
    changed = _changed(diffs)
    with_patch, baseline, seen_once = patched.run.flaky, base.run, frozenset[str]()
    # Such a test may depend on those before it, or on what its first run left behind. A patch
    # can break a test in just that way, so whole runs in fresh containers decide.
    suspects = (unsteady | unloaded | (patched.run.inconsistent & changed)) - on_base - with_patch
    if suspects:
        whole_runs = [await _whole_run(runner, base, base.run, seed) for seed in (2, 3)]
        (second, third), first_with_patch = whole_runs, _as_on(base.run, patched.run)
        on_base |= reruns.flaky_on_base(second, third, first_with_patch, suspects)
        baseline = reruns.brought_up_to_date(base.run, second, third, suspects - on_base)
        baseline = reruns.stopping_as_today(baseline, second, third, first_with_patch)
        if baseline is not base.run:
            await baselines.forget(base.spec)
            diffs = await off_loop(_diffs, baseline.reports, patched.run.reports)
            outdated = disagreements(base.run.reports, baseline.reports, changed)
            unsteady -= reruns.passing(outdated, baseline.reports)
        for whole in whole_runs:
            on_base |= reruns.unconfirmed_fixes(diffs, whole, suspects)
        left = suspects - unloaded - on_base - (changed - _changed(diffs))
        flaky, seen_once = await _whole_runs_with_patch(runner, base, patched, left)
        with_patch |= flaky | seen_once
    failed_on_base = {t for t in with_patch if (case := baseline.find(t)) and case.fails}
    newly_flaky = with_patch - on_base - unsteady - failed_on_base
    newly_flaky |= seen_once - reruns.passing(seen_once, patched.run.reports)
    return Confirmed(
        baseline=baseline,
        flaky=on_base | with_patch,
        newly_flaky=newly_flaky,
        unconfirmed=frozenset(
            test
            for suite, tests in (*rerun.not_failing.items(), *unloaded_in.items())
            for test in reruns.unconfirmed(
                tests, baseline.reports[suite], *(whole[suite] for whole in whole_runs)
            )
        ),
    )


async def _rerun_on_base(
    runner: TestRunner, base: Side, patched: Run, diffs: reruns.Diffs, *, is_stored: bool
) -> _Rerun:
    deciding = {suite: _deciding(diff, patched, suite) for suite, diff in diffs.items()}
    only = {
        suite: tests | (_red_on_both(diffs[suite], base.run) if is_stored else set())
        for suite, tests in deciding.items()
    }
    wanted = {test for tests in only.values() for test in tests}
    if not wanted:
        return _Rerun(base.run.flaky)
    spec = replace(
        base.spec, only=only, linters=(), repeats_failures=False, doubted=patched.inconsistent
    )
    repeated = {suite: only[suite] for suite in only if deciding[suite]}
    if base.run.has_few_repeats and any(diff.fixed for diff in diffs.values()):
        repeated = {suite: deciding[suite] for suite in repeated}
        # A slow test that fails by chance must not prove a patch.
        spec = replace(spec, repeats_failures=True, may_prove=True)
    fresh = await runner.run(spec, lambda _: repeated)
    flaky = fresh.flaky | (reruns.fixes_without_time(diffs, fresh.reports) & wanted)
    unsteady = (base.run.inconsistent | reruns.fixes_not_failing(diffs, fresh.reports)) & wanted
    unsteady |= fresh.inconsistent | disagreements(base.run.reports, fresh.reports, wanted)
    by_chance = base.run.flaky | fresh.flaky
    not_failing = {
        suite: reruns.not_failing_again(only[suite] - by_chance, base.run.reports[suite], report)
        for suite, report in _as_on(base.run, fresh).items()
    }
    for suite, tests in not_failing.items():
        if fresh.reports[suite].end is not End.INTERRUPTED:  # else whole runs have no time either
            unsteady |= tests
    return _Rerun(base.run.flaky | flaky, unsteady, not_failing)


async def _whole_runs_with_patch(
    runner: TestRunner, base: Side, patched: Side, suspects: frozenset[str]
) -> tuple[frozenset[str], frozenset[str]]:
    """Gives the flaky tests, and those whose first result no repeat and no whole run gave again."""
    first, flaky = _as_on(base.run, patched.run), frozenset[str]()
    seen_once = suspects & patched.run.inconsistent
    for seed in (2, 3):
        if left := suspects - flaky:
            again = await _whole_run(runner, patched, base.run, seed)
            # Failing in one run and being skipped or missing in the next excuses no test.
            passed = reruns.passing(left, first) | reruns.passing(left, again)
            flaky |= disagreements(first, again, passed | (left & first.keys()))
            seen_once = reruns.cut_off(seen_once, first, again)
    return flaky, seen_once


def _diffs(before: Reports, after: Reports) -> dict[str, ResultDiff]:
    return {suite: compare(before, {suite: report}) for suite, report in after.items()}


def _changed(diffs: reruns.Diffs) -> set[str]:
    return {test for diff in diffs.values() for test in diff.changed}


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
