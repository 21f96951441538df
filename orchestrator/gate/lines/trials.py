"""The runs in one container with a statement undone, and the control runs that confirm them.

A control runs the same tests with nothing undone. A failure counts only if they pass there.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.domain.test_results import End, Outcome
from orchestrator.environments.project_plan import Job
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.outcomes import Effect, Trial, read_trial
from orchestrator.gate.lines.session import Files, LineSession
from orchestrator.gate.lines.switches import Build, Switches
from orchestrator.gate.lines.targets import Target

_HANG_FACTOR, _HANG_GRACE = 3, 1 / 10
"""A run is stopped after so many times its usual length, and this share of the budget."""
_START_S = 0.6
"""About what it takes to start tests that are compiled already."""


class _Selection(NamedTuple):
    """Tests, and the shared build that they run on, if any."""

    tests: frozenset[str]
    build: Build | None

    @property
    def unchanged(self) -> Files:
        """What its control runs on, so that the variant is all that differs."""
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
    deadline: float
    budget_s: float
    _controls: dict[_Selection, _Control] = field(default_factory=dict)
    _seconds: dict[_Selection, float] = field(default_factory=dict)
    _last_s: float = 0

    @property
    def _left_s(self) -> float:
        """Without what the controls will need."""
        needed = sum(control.seconds for control in self._controls.values())
        return self.deadline - time.monotonic() - needed

    async def compile(self, job: Job, test: str) -> None:
        """Builds what later runs will need, and finds the variants that do not compile."""
        while True:
            build = self.switches.build
            report = await self.session.run(job, [test], build.files, self._left_s)
            is_invalid = read_trial(report, [test], ()).effect is Effect.INVALID
            if not (is_invalid and self.switches.drop_errors(build, report.output)):
                return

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
            if trial.effect is not Effect.INVALID:
                return
            if build is None:
                switches.invalid.add(variant)
            elif not switches.drop_errors(build, output):
                switches.set_apart(variant)

    async def run_controls(self, job: Job) -> None:
        """They come last, so they also catch what an undoing left behind."""
        controls, self._controls = self._controls, {}

        def rank(selection: _Selection) -> tuple[bool, bool, int]:
            needs_build = selection.unchanged != self.session.swapped
            return needs_build, selection.build is None, -len(controls[selection].noticed)

        for selection in sorted(controls, key=rank):
            control = controls[selection]
            report = await self.session.run(job, control.ran, selection.unchanged, self._left_s)
            if report.end is End.INTERRUPTED:
                return
            passed = {t for t, case in report.cases.items() if case.outcome is Outcome.PASSED}
            for target, failed in control.noticed:
                target.holders |= failed & passed
                target.is_unclear = failed.isdisjoint(passed)

    async def _run(
        self, job: Job, target: Target, selection: _Selection, usual_s: float
    ) -> tuple[Trial, str] | None:
        """With the first of its variants. Also gives the output. None if time is too short."""
        (tests, build), content = selection, target.variants[0]
        if self._left_s < self._last_s * (1 if selection in self._controls else 2):
            return None
        compiles_once = build is not None and build.files != self.session.swapped
        if not compiles_once:
            usual_s = self._seconds.get(selection, usual_s)
        patience_s = _HANG_FACTOR * usual_s + _HANG_GRACE * self.budget_s
        limit_s, started = min(patience_s, self._left_s), time.monotonic()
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
            if compiles_once:  # later runs will be quicker
                seconds = min(seconds, report.seconds_without_build + _START_S)
            self._record(target, selection, trial, seconds)
        return trial, report.output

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
        if trial.effect is Effect.NOTICED:
            # Each of these runs stopped at some point of the same order of tests.
            control = self._controls.setdefault(selection, _Control())
            control.seconds, control.ran = max(control.seconds, seconds), control.ran | trial.ran
            control.noticed.append((target, trial.failed))
            target.unaffected |= trial.ran - trial.failed
            target.noticing |= trial.failed
        elif trial.effect is Effect.UNNOTICED:
            target.unaffected |= selection.tests
        else:
            target.is_unclear = True
