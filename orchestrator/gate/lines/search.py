"""Spending the budget: coverage of the likeliest tests first, then one undoing after another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from orchestrator.domain.test_results import End
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.lines.budget import Budget
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.order import Step, by_likelihood, by_program, first_few
from orchestrator.gate.lines.outcomes import passing_tests
from orchestrator.gate.lines.switches import Switches
from orchestrator.gate.lines.targets import Target, by_scope
from orchestrator.gate.lines.trials import Trials
from orchestrator.gate.lines.workers import Workers
from orchestrator.toolchains.coverage.tool import ANY_TEST, Coverage, Wanted

_COVERAGE_FACTOR = 1.3


@dataclass(frozen=True, slots=True)
class Covered:
    """What a step has shown."""

    step: Step
    coverage: Coverage
    passed: frozenset[str]
    exit_only: frozenset[str]
    seconds: float
    tests_per_second: float
    is_complete: bool

    @property
    def job(self) -> Job:
        return self.step.job


@dataclass(slots=True, kw_only=True)
class Search:
    """What it finds goes into the targets at once, so it can be cancelled at any time."""

    first: Trials
    """The worker that also measures the coverage."""
    workers: Workers[Trials]
    switches: Switches
    known: KnownTests
    budget: Budget
    may_test: Callable[[Job, str], bool]
    """Whether a command may depend on a file, for where coverage says nothing."""
    _noticing: set[str] = field(default_factory=set)

    async def cover(self, step: Step, wanted: Wanted, *, is_shared: bool = True) -> Covered:
        """`is_shared` says that `undo` will follow, for which the other workers get ready."""
        if is_shared:
            self.workers.prepare(lambda trials: trials.run_step(step))
        left_s = self.budget.left_s
        # Half of a suite that will not end in time is worth more if some of it can be tried.
        needed_s = self.known.seconds.get(step.job.name, 0) * _COVERAGE_FACTOR
        fits = not step.is_whole or needed_s < left_s
        limit_s = left_s * (0.9 if fits else 0.5)
        report, coverage = await self.first.session.cover(
            step.job, step.tests, wanted, limit_s, is_whole=step.is_whole
        )
        self.first.passing[step] = passed = frozenset(passing_tests(report) - self.known.flaky)
        missed = (report.cases.get(test) for test in step.tests - self.known.flaky)
        return Covered(
            step=step,
            coverage=coverage,
            passed=passed,
            exit_only=frozenset(test for test in passed if report.cases[test].exit_only),
            seconds=report.duration_ms / 1000,
            tests_per_second=len(passed) / max(report.seconds_without_build, 0.001),
            is_complete=report.end is End.COMPLETE
            and all(case is None or case.exit_only or not case.outcome.red for case in missed),
        )

    def note(self, covered: Covered, targets: Iterable[Target]) -> None:
        tests_of = by_scope(covered.passed)
        for target in targets:
            if (scopes := target.scopes(covered.coverage)) is not None:
                target.is_counted = True
                target.is_run |= bool(scopes)
                target.note_lines(covered.coverage)
                is_any = covered.exit_only and scopes
                for scope in [ANY_TEST] if is_any else scopes:
                    target.reaching |= tests_of.get(scope, set())
            elif self.may_test(covered.job, target.path):
                # An exit status would also change for an undoing that does not compile.
                target.reaching |= covered.passed - covered.exit_only

    async def undo(self, covered: Covered, targets: Sequence[Target]) -> None:
        """First a few tests for each statement, since most that are held fail one of those."""
        # A deletion marks no line, and what is not known to run may have no test at all.
        ordered = sorted(
            targets,
            key=lambda each: (not each.is_run, self.needs_build(each), not each.statement.lines),
        )

        def unsettled() -> list[Target]:
            return [each for each in ordered if not each.noticing and each.untried & covered.passed]

        for only_a_few in (True, False):
            await self.workers.share(unsettled(), partial(self._undo, covered, only_a_few))
        await self.workers.on_each(lambda trials: trials.run_controls(covered.job))
        # Some tests pass only in the first container, or only outside the shared build.
        for target in unsettled():
            await self._undo(covered, False, self.first, target)
        await self.first.run_controls(covered.job)

    async def undo_without_coverage(self, step: Step, targets: Sequence[Target]) -> None:
        """For statements in the shared build. Coverage needs a build of its own, and can wait."""
        paths = [target.path for target in targets]
        for tests, is_likely in by_program(step.tests - self.known.flaky, paths, self.known):
            waiting = [t for t in targets if not t.noticing and not self.needs_build(t)]
            if not waiting or not (is_likely or self.budget.left_s > self.budget.seconds / 2):
                return
            await self._undo_with(Step(step.job, tests, is_whole=False), waiting)

    async def _undo_with(self, step: Step, targets: Sequence[Target]) -> None:
        self.workers.prepare(lambda trials: trials.run_step(step))
        before_s = self.budget.left_s
        await self.first.run_step(step)
        usual_s = before_s - self.budget.left_s

        async def undo(trials: Trials, target: Target) -> None:
            await trials.undo(step.job, target, step.tests & trials.passing[step], usual_s)

        await self.workers.share(targets, undo)
        await self.workers.on_each(lambda trials: trials.run_controls(step.job))

    async def try_others(self, covered: Covered, target: Target) -> None:
        """For a statement that the patch's own tests hold: whether another test does too."""
        tests = [test for test in self._choose(covered, target) if test not in self.known.own]
        await self.first.undo(covered.job, target, tests, covered.seconds)
        await self.first.run_controls(covered.job)

    async def _undo(
        self, covered: Covered, only_a_few: bool, trials: Trials, target: Target
    ) -> None:
        passing = trials.passing[covered.step]
        tests: Sequence[str] = [each for each in self._choose(covered, target) if each in passing]
        if only_a_few:
            tests = first_few(tests, target.path, covered.tests_per_second)
        await trials.undo(covered.job, target, tests, covered.seconds)
        self._noticing |= target.noticing

    def needs_build(self, target: Target) -> bool:
        return not any(self.switches.build_for((target.path, each)) for each in target.variants)

    def _choose(self, covered: Covered, target: Target) -> list[str]:
        tests = target.untried & covered.passed
        return by_likelihood(tests, target.path, self.known, self._noticing)
