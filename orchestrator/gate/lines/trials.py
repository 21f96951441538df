"""The runs in one container with a statement undone, and the control runs that confirm them.

A control runs the same tests with nothing undone. A failure counts only if they pass there.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field

from orchestrator.domain.test_results import End, Outcome
from orchestrator.environments.project_plan import Job
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.outcomes import Effect, Trial, read_trial
from orchestrator.gate.lines.session import LineSession
from orchestrator.gate.lines.targets import Target

_HANG_FACTOR, _HANG_GRACE = 3, 1 / 10
"""A run is stopped after so many times its usual length, and this share of the budget."""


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
    known: KnownTests
    deadline: float
    budget_s: float
    _controls: dict[frozenset[str], _Control] = field(default_factory=dict)
    _seconds: dict[frozenset[str], float] = field(default_factory=dict)
    _last_s: float = 0

    @property
    def _left_s(self) -> float:
        """Without what the controls will need."""
        needed = sum(control.seconds for control in self._controls.values())
        return self.deadline - time.monotonic() - needed

    async def undo(self, job: Job, target: Target, chosen: Collection[str], usual_s: float) -> None:
        """`usual_s` is what a run of these tests and maybe more has taken."""
        tests = frozenset(chosen)
        while tests and target.variants and not target.is_unclear:
            if self._left_s < self._last_s * (1 if tests in self._controls else 2):
                return
            patience_s = _HANG_FACTOR * self._seconds.get(tests, usual_s)
            patience_s += _HANG_GRACE * self.budget_s
            limit_s, started = min(patience_s, self._left_s), time.monotonic()
            report = await self.session.run(
                job,
                tests,
                {target.path: target.variants[0]},
                limit_s,
                # After one of the patch's own, it still matters whether another fails.
                stops_early=tests.isdisjoint(self.known.own),
            )
            trial = read_trial(report, tests, self._mended_names(target))
            if trial.effect is Effect.HUNG and limit_s < patience_s:
                return  # it was the budget that ended
            if trial.effect is not Effect.INVALID:
                self._record(target, tests, trial, time.monotonic() - started)
                return
            del target.variants[0]
            target.unaffected.clear()

    async def run_controls(self, job: Job) -> None:
        """They come last, so they also catch what an undoing left behind."""
        controls, self._controls = self._controls, {}
        for control in sorted(controls.values(), key=lambda each: -len(each.noticed)):
            report = await self.session.run(job, control.ran, {}, self._left_s)
            if report.end is End.INTERRUPTED:
                return
            passed = {t for t, case in report.cases.items() if case.outcome is Outcome.PASSED}
            for target, failed in control.noticed:
                target.holders |= failed & passed
                target.is_unclear = failed.isdisjoint(passed)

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
            # Each of these runs stopped at some point of the same order of tests.
            control = self._controls.setdefault(tests, _Control())
            control.seconds, control.ran = max(control.seconds, seconds), control.ran | trial.ran
            control.noticed.append((target, trial.failed))
            target.unaffected |= trial.ran - trial.failed
            target.noticing |= trial.failed
        elif trial.effect is Effect.UNNOTICED:
            target.unaffected |= tests
        else:
            target.is_unclear = True
        if trial.effect is Effect.UNNOTICED or trial.ran == tests:
            self._seconds[tests] = seconds
