"""Spending the budget: coverage of the likeliest tests first, then one undoing after another."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from orchestrator.domain.test_results import End, Outcome
from orchestrator.environments.project_plan import Job
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.outcomes import Effect, Trial, passing_tests, read_trial
from orchestrator.gate.lines.session import LineSession
from orchestrator.gate.lines.targets import Target, by_scope
from orchestrator.toolchains.coverage.tool import ANY_TEST, Coverage, Wanted

_SHORT_SUITE = 1 / 6
"""Of the budget. A longer suite starts with its likeliest tests."""
_FEW_TESTS, _FEW_SECONDS = 10, 0.5
_HANG_FACTOR, _HANG_GRACE = 3, 1 / 10
"""A run is stopped after so many times its usual length, and this share of the budget."""
_CONTROL_FACTOR = 1.3


@dataclass(frozen=True, slots=True)
class Step:
    """One run with coverage."""

    job: Job
    tests: frozenset[str]
    is_whole: bool


@dataclass(frozen=True, slots=True)
class Covered:
    """What a step has shown."""

    job: Job
    coverage: Coverage
    passed: frozenset[str]
    exit_only: frozenset[str]
    seconds: float
    is_complete: bool


@dataclass(slots=True)
class _Control:
    """Undoings that count once the same tests have passed without them."""

    seconds: float
    noticed: list[tuple[Target, frozenset[str]]] = field(default_factory=list)


def plan_steps(
    jobs: Sequence[Job], known: KnownTests, paths: Iterable[str], budget_s: float
) -> list[Step]:
    """`paths` are the changed source files."""
    words, likely = _words(paths), known.own | known.fixed
    early, whole = [], []
    for job in jobs:
        tests = known.passing.get(job.name, frozenset())
        is_long = known.seconds.get(job.name, 0) > budget_s * _SHORT_SUITE
        near = frozenset(test for test in tests if _is_near(test, words)) if is_long else None
        # A suite may find the caller's files only when it is told of them.
        first = tests & (likely if is_long else known.checked)
        for chosen in (first, near and near - first):
            if chosen and chosen != tests:
                early.append(Step(job, chosen, is_whole=False))
        whole += [Step(job, tests, is_whole=True)] if tests else []
    return [*early, *whole]


@dataclass(slots=True, kw_only=True)
class Search:
    """What it finds goes into the targets at once, so it can be cancelled at any time."""

    session: LineSession
    known: KnownTests
    deadline: float
    budget_s: float
    may_test: Callable[[Job, str], bool]
    """Whether a command may depend on a file, for where coverage says nothing."""
    _controls: dict[frozenset[str], _Control] = field(default_factory=dict)
    _seconds: dict[frozenset[str], float] = field(default_factory=dict)
    _last_s: float = 0

    @property
    def left_s(self) -> float:
        """Without what the controls will need."""
        needed = sum(control.seconds for control in self._controls.values())
        return self.deadline - time.monotonic() - _CONTROL_FACTOR * needed

    async def cover(self, step: Step, wanted: Wanted) -> Covered:
        # Half of a suite that will not end in time is worth more if some of it can be tried.
        fits = not step.is_whole or self.known.seconds.get(step.job.name, 0) < 2 * self.left_s
        limit_s = self.left_s * (0.9 if fits else 0.5)
        report, coverage = await self.session.cover(
            step.job, step.tests, wanted, limit_s, is_whole=step.is_whole
        )
        passed = frozenset(passing_tests(report) - self.known.flaky)
        missed = (report.cases.get(test) for test in step.tests - self.known.flaky)
        return Covered(
            job=step.job,
            coverage=coverage,
            passed=passed,
            exit_only=frozenset(test for test in passed if report.cases[test].exit_only),
            seconds=report.duration_ms / 1000,
            is_complete=report.end is End.COMPLETE
            and all(case is None or case.exit_only or not case.outcome.red for case in missed),
        )

    def note(self, covered: Covered, targets: Iterable[Target]) -> None:
        tests_of = by_scope(covered.passed)
        for target in targets:
            if (scopes := target.scopes(covered.coverage)) is not None:
                target.is_counted = True
                target.is_run |= bool(scopes)
                is_any = covered.exit_only and scopes
                for scope in [ANY_TEST] if is_any else scopes:
                    target.reaching |= tests_of.get(scope, set())
            elif self.may_test(covered.job, target.path):
                # An exit status would also change for an undoing that does not compile.
                target.reaching |= covered.passed - covered.exit_only

    async def undo(self, covered: Covered, targets: Sequence[Target]) -> None:
        """First a few tests for each statement, since most that are held fail one of those."""
        few = max(_FEW_TESTS, int(len(covered.passed) * _FEW_SECONDS / max(covered.seconds, 0.01)))
        for most in (few, None):
            for target in sorted(targets, key=lambda each: not each.is_run):
                if not target.holders:
                    await self._try(covered, target, self._choose(covered, target)[:most])
            await self._run_controls(covered.job)

    async def try_others(self, covered: Covered, target: Target) -> None:
        """For a statement that the patch's own tests hold: whether another test does too."""
        tests = [test for test in self._choose(covered, target) if test not in self.known.own]
        await self._try(covered, target, tests)
        await self._run_controls(covered.job)

    def _choose(self, covered: Covered, target: Target) -> list[str]:
        known, words = self.known, _words([target.path])
        return sorted(
            target.untried & covered.passed,
            key=lambda t: (t not in known.fixed, t not in known.own, not _is_near(t, words), t),
        )

    async def _try(self, covered: Covered, target: Target, chosen: Collection[str]) -> None:
        tests = frozenset(chosen)
        while tests and target.variants and not target.is_unclear:
            if self.left_s < (1 + _CONTROL_FACTOR) * self._last_s:
                return
            usual_s = self._seconds.get(tests, covered.seconds)
            limit_s = min(_HANG_GRACE * self.budget_s + _HANG_FACTOR * usual_s, self.left_s * 0.8)
            report = await self.session.run(
                covered.job,
                tests,
                {target.path: target.variants[0]},
                limit_s,
                # After one of the patch's own, it still matters whether another fails.
                stops_early=tests.isdisjoint(self.known.own),
            )
            trial = read_trial(report, tests, self._mended_names(target))
            if trial.effect is not Effect.INVALID:
                self._record(target, tests, trial, report.duration_ms / 1000)
                return
            del target.variants[0]
            target.unaffected.clear()

    def _mended_names(self, target: Target) -> set[str]:
        """Undefined names that were the very fault, and that the statement does not define."""
        lines = self.session.tree.text(target.path).split("\n")
        text = "\n".join(lines[target.statement.start - 1 : target.statement.end])
        return {name for name in self.known.old_errors if name not in text}

    def _record(self, target: Target, tests: frozenset[str], trial: Trial, seconds: float) -> None:
        if trial.effect is Effect.HUNG:
            # It holds nothing: the tests may only have been slow, and would have passed.
            target.is_unclear = target.has_hung = True
            return
        self._last_s = min(seconds, self._last_s * 2 or seconds)
        if trial.effect is Effect.NOTICED:
            control = self._controls.setdefault(trial.ran, _Control(seconds))
            control.noticed.append((target, trial.failed))
            target.unaffected |= trial.ran - trial.failed
        elif trial.effect is Effect.UNNOTICED:
            target.unaffected |= tests
        else:
            target.is_unclear = True
        if trial.effect is Effect.UNNOTICED or trial.ran == tests:
            self._seconds[tests] = seconds

    async def _run_controls(self, job: Job) -> None:
        """They come last, so they also catch what an undoing left behind."""
        controls, self._controls = self._controls, {}
        for tests, control in sorted(controls.items(), key=lambda pair: -len(pair[1].noticed)):
            report = await self.session.run(job, tests, {}, self.left_s)
            if report.end is End.INTERRUPTED:
                return
            passed = {t for t, case in report.cases.items() if case.outcome is Outcome.PASSED}
            for target, failed in control.noticed:
                target.holders |= failed & passed
                target.is_unclear = failed.isdisjoint(passed)


def _words(paths: Iterable[str]) -> set[str]:
    """What the ids of a file's tests usually hold: its name, or for Go its package's."""
    files = map(PurePosixPath, paths)
    is_general = ("__init__", "index", "mod")
    return {
        (file.parent.name if file.suffix == ".go" or file.stem in is_general else file.stem)
        .strip("_")
        .lower()
        for file in files
    } - {""}


def _is_near(test: str, words: Collection[str]) -> bool:
    place = test.lower().rpartition("::")[0] or test.lower()
    return any(word in place for word in words)
