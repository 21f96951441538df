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


@dataclass(frozen=True, slots=True)
class _Today:
    """What whole runs of the base say of the suspects."""

    baseline: Run
    whole_runs: tuple[Reports, ...] = ()
    flaky: frozenset[str] = frozenset()
    now_passing: frozenset[str] = frozenset()
    """They pass today, and did not in the baseline."""
    now_unchanged: frozenset[str] = frozenset()
    """They end today as they do with the patch."""


async def confirm(
    runner: TestRunner, baselines: Baselines, base: Side, patched: Side, *, is_stored: bool
) -> Confirmed:
    """`is_stored`: the baseline is not from just now, so a test that is red in it may not be."""
    diffs = await off_loop(_diffs, base.run.reports, patched.run.reports)
    rerun = await _rerun_on_base(runner, base, patched.run, diffs, is_stored=is_stored)
    unloaded_in = _unloaded_for_another_cause(diffs, base.run) if is_stored else {}
    unloaded = frozenset[str]().union(*unloaded_in.values())

    # A suspect may depend on the tests before it, or on what its first run left behind. A patch
    # can break a test in just that way, so whole runs in fresh containers decide.
    suspects = rerun.unsteady | unloaded | (patched.run.inconsistent & _changed(diffs))
    suspects -= rerun.flaky | patched.run.flaky
    today = await _whole_runs_on_base(runner, base, patched.run, diffs, suspects)
    if today.baseline is not base.run:
        await baselines.forget(base.spec)
    suspects -= unloaded | today.flaky | today.now_unchanged
    flaky, seen_once = await _whole_runs_with_patch(runner, base, patched, suspects)

    flaky_on_base = rerun.flaky | today.flaky
    flaky_with_patch = patched.run.flaky | flaky | seen_once
    was_unreliable = flaky_on_base | (rerun.unsteady - today.now_passing)
    was_unreliable |= {t for t in flaky_with_patch if (c := today.baseline.find(t)) and c.fails}
    failed_once = seen_once - reruns.passing(seen_once, patched.run.reports)
    return Confirmed(
        baseline=today.baseline,
        flaky=flaky_on_base | flaky_with_patch,
        newly_flaky=(flaky_with_patch - was_unreliable) | failed_once,
        unconfirmed=_unconfirmed(rerun.not_failing, today) | _unconfirmed(unloaded_in, today),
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


async def _whole_runs_on_base(
    runner: TestRunner, base: Side, patched: Run, diffs: reruns.Diffs, suspects: frozenset[str]
) -> _Today:
    if not suspects:
        return _Today(base.run)
    second, third = [await _whole_run(runner, base, base.run, seed) for seed in (2, 3)]
    with_patch, changed = _as_on(base.run, patched), _changed(diffs)
    flaky = reruns.flaky_on_base(second, third, with_patch, suspects)
    baseline = reruns.brought_up_to_date(base.run, second, third, suspects - flaky)
    baseline = reruns.stopping_as_today(baseline, second, third, with_patch)
    if baseline is not base.run:
        diffs = await off_loop(_diffs, baseline.reports, patched.reports)
    for whole in (second, third):
        flaky |= reruns.unconfirmed_fixes(diffs, whole, suspects)
    outdated = disagreements(base.run.reports, baseline.reports, changed)
    return _Today(
        baseline,
        whole_runs=(second, third),
        flaky=flaky,
        now_passing=reruns.passing(outdated, baseline.reports),
        now_unchanged=frozenset(changed - _changed(diffs)),
    )


async def _whole_runs_with_patch(
    runner: TestRunner, base: Side, patched: Side, suspects: frozenset[str]
) -> tuple[frozenset[str], frozenset[str]]:
    """Gives the flaky tests, and those whose first result no repeat and no whole run gave again."""
    if not suspects:
        return frozenset(), frozenset()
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


def _unloaded_for_another_cause(diffs: reruns.Diffs, baseline: Run) -> Selection:
    return {
        suite: reruns.unloaded_for_another_cause(diffs[suite], report)
        for suite, report in baseline.reports.items()
        if suite in diffs
    }


def _unconfirmed(failing: Selection, today: _Today) -> frozenset[str]:
    return frozenset(
        test
        for suite, tests in failing.items()
        for test in reruns.unconfirmed(
            tests, today.baseline.reports[suite], *(whole[suite] for whole in today.whole_runs)
        )
    )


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
