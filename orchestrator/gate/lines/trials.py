"""The runs in one container with a statement undone, and the control runs that confirm them.

A control runs the same tests with nothing undone. A failure counts only if they pass there.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from orchestrator.domain.test_results import End, Outcome
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.lines.budget import Budget
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.order import Step
from orchestrator.gate.lines.outcomes import Effect, Trial, passing_tests, read_trial
from orchestrator.gate.lines.session import Files, LineSession
from orchestrator.gate.lines.switches import Build, Switches
from orchestrator.gate.lines.targets import Target
from orchestrator.gate.verdict.ids import function_of
from orchestrator.support.threads import off_loop

_HANG_FACTOR, _HANG_GRACE = 3, 1 / 10
"""A run is stopped after so many times its usual length, and this share of the budget."""
_START_S = 0.6
"""About what it takes to start tests that are compiled already."""


class _Selection(NamedTuple):
    """Tests, and the shared build that they run on, if any."""

    tests: frozenset[str]
    build: Build | None

    @property
    def control_files(self) -> Files:
        """The same as the variant's run has, so that only the number differs."""
        return self.build.files if self.build else {}


@dataclass(slots=True)
class _Control:
    """For all undoings that one selection of tests has noticed."""

    seconds: float = 0
    ran: frozenset[str] = frozenset()
    noticed: list[tuple[Target, frozenset[str]]] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Trials:
    """What it finds goes into the targets at once, so it can be cancelled at any time."""

    session: LineSession
    switches: Switches
    known: KnownTests
    budget: Budget
    asserts_nothing: Callable[[str], bool]
    """Of a test, by its id. Blocks."""
    passing: dict[Step, frozenset[str]] = field(default_factory=dict)
    """The tests of each step that have passed here with nothing undone. No others are tried."""
    _controls: dict[_Selection, _Control] = field(default_factory=dict)
    _seconds: dict[_Selection, float] = field(default_factory=dict)
    _last_s: float = 0

    async def run_step(self, step: Step) -> None:
        """Once in each container, since a test may need what others leave behind.

        It also compiles the shared build, and finds the variants that do not compile.
        """
        while step not in self.passing:
            build, limit_s = self.switches.build, self.budget.free_s
            tests = () if step.is_whole else step.tests
            report = await self.session.run(step.job, tests, build.files, limit_s, variant=0)
            is_invalid = read_trial(report, step.tests, ()).effect is Effect.INVALID
            if not (is_invalid and self._drop_errors(step.job, build, report.output)):
                self.passing[step] = frozenset(passing_tests(report))

    async def undo(self, job: Job, target: Target, chosen: Collection[str], usual_s: float) -> None:
        """`usual_s` is what a run of these tests and maybe more has taken, with its build."""
        tests, switches = frozenset(chosen), self.switches
        while tests and target.variants and not target.is_unclear:
            variant = target.path, target.variants[0]
            if variant in switches.invalid:
                del target.variants[0]
                target.unaffected.clear()
                continue
            build = switches.build_for(variant)
            if (ran := await self._run(job, target, _Selection(tests, build), usual_s)) is None:
                return
            trial, output = ran
            if trial.effect is Effect.NOTICED and not trial.failed:  # a later test may assert
                tests -= target.unaffected
                continue
            if trial.effect is not Effect.INVALID:
                return
            if build is None:
                switches.invalid.add(variant)
            elif not self._drop_errors(job, build, output):
                switches.set_apart(variant)

    async def run_controls(self, job: Job) -> None:
        """They come last, so they also catch what an undoing left behind."""
        controls, self._controls = self._controls, {}
        self.budget.reserve(self.session.sandbox.id, 0)

        def rank(selection: _Selection) -> tuple[bool, bool, int]:
            needs_build = selection.control_files != self.session.swapped
            return needs_build, selection.build is None, -len(controls[selection].noticed)

        for selection in sorted(controls, key=rank):
            control, files = controls[selection], selection.control_files
            report = await self.session.run(job, control.ran, files, self.budget.left_s)
            if report.end is End.INTERRUPTED:
                return
            passed = {t for t, case in report.cases.items() if case.outcome is Outcome.PASSED}
            for target, failed in control.noticed:
                target.holders |= failed & passed
                if selection.build and failed.isdisjoint(passed):
                    # A test may count lines or stack frames, which the shared build moves.
                    self.switches.set_apart((target.path, target.variants[0]))
                    target.noticing -= failed
                else:
                    target.is_unclear = failed.isdisjoint(passed)

    async def _run(
        self, job: Job, target: Target, selection: _Selection, usual_s: float
    ) -> tuple[Trial, str] | None:
        """With the first of its variants. Also gives the output. None if time is too short."""
        (tests, build), content = selection, target.variants[0]
        if self.budget.free_s < self._last_s * (1 if selection in self._controls else 2):
            return None
        needs_compiling = build is not None and build.files != self.session.swapped
        if not needs_compiling:
            usual_s = self._seconds.get(selection, usual_s)
        patience_s = _HANG_FACTOR * usual_s + _HANG_GRACE * self.budget.seconds
        limit_s, started = min(patience_s, self.budget.free_s), time.monotonic()
        report = await self.session.run(
            job,
            tests,
            build.files if build else {target.path: content},
            limit_s,
            # After one of the patch's own, it still matters whether another fails.
            stops_early=tests.isdisjoint(self.known.own),
            variant=build.numbers[target.path, content] if build else 0,
        )
        trial = read_trial(report, tests, self._mended_names(target))
        if trial.effect is Effect.HUNG and limit_s < patience_s:
            return None
        if trial.effect is not Effect.INVALID:
            seconds = time.monotonic() - started
            if trial.effect is Effect.UNNOTICED or trial.ran == tests:
                self._seconds[selection] = seconds
            if needs_compiling:  # later runs will be quicker
                seconds = min(seconds, report.seconds_without_build + _START_S)
            trial = await self._without_weak_tests(trial, target, tests)
            self._record(target, selection, trial, seconds)
        return trial, report.output

    async def _without_weak_tests(
        self, trial: Trial, target: Target, tests: Collection[str]
    ) -> Trial:
        """That a test which asserts nothing no longer crashes says nothing of the result."""
        unsure = {function_of(test) for test in trial.failed - trial.asserting}
        weak = await off_loop(lambda: set(filter(self.asserts_nothing, unsure))) if unsure else ()
        ignored = {test for test in tests if function_of(test) in weak}
        target.fails_without_assertion |= bool(ignored)
        target.unaffected |= ignored
        return replace(trial, failed=trial.failed - ignored)

    def _drop_errors(self, job: Job, build: Build, output: str) -> bool:
        """A command that a person wrote may compile in any folder, so its paths say nothing."""
        return job.compiles and self.switches.drop_errors(build, output, job.folder)

    def _mended_names(self, target: Target) -> set[str]:
        """Undefined names that were the very fault, and that the statement does not define."""
        lines = self.session.tree.text(target.path).split("\n")
        text = "\n".join(lines[target.statement.start - 1 : target.statement.end])
        return {name for name in self.known.old_errors if name not in text}

    def _record(self, target: Target, selection: _Selection, trial: Trial, seconds: float) -> None:
        if trial.effect is Effect.HUNG:
            # It holds nothing: the tests may only have been slow, and would have passed.
            target.is_unclear = target.has_hung = True
            return
        self._last_s = min(seconds, self._last_s * 2 or seconds)
        if trial.effect is Effect.NOTICED and not trial.failed:
            target.unaffected |= trial.ran
        elif trial.effect is Effect.NOTICED:
            # Each of these runs stopped at some point of the same order of tests.
            control = self._controls.setdefault(selection, _Control())
            control.seconds, control.ran = max(control.seconds, seconds), control.ran | trial.ran
            needed_s = sum(each.seconds for each in self._controls.values())
            self.budget.reserve(self.session.sandbox.id, needed_s)
            control.noticed.append((target, trial.failed))
            target.unaffected |= trial.ran - trial.failed
            target.noticing |= trial.failed
        elif trial.effect is Effect.UNNOTICED:
            target.unaffected |= selection.tests
        else:
            target.is_unclear = True
