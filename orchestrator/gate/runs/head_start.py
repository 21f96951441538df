"""A run that begins before the one that it is compared with has ended."""

import re
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from orchestrator.domain.errors import SandboxError
from orchestrator.gate.runs.terms import Again, Terms
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.evidence import Run
from orchestrator.support.background import Background

_KILLED = 137
_NO_MEMORY = re.compile(r"SIGKILL|signal: killed|MemoryError|[Oo]ut of memory|Cannot allocate")
_MOST_SLOWDOWN = 3
_SOON_S = 60


class HeadStart:
    """It runs its suites at once, and keeps its container until it is told what to repeat."""

    def __init__(self, tasks: TaskGroup, runner: TestRunner, spec: RunSpec) -> None:
        self._runner, self._spec, self._terms = runner, spec, Terms(spec.patience_s)
        self._is_dropped = False
        self._work = Background(tasks, self._run)

    async def pause(self) -> None:
        """Returns once it no longer takes processor time from other runs."""
        await self._terms.first_pass_ended.wait()

    async def drop(self) -> None:
        """`finish` then makes the run anew."""
        self._is_dropped = True
        await self._work.stop()

    async def first_pass(self) -> Run | None:
        """With no repeat, and None unless it ends soon. It can then only be dropped."""
        with anyio.move_on_after(_SOON_S):
            await self.pause()
        if not self._terms.first_pass_ended.is_set():
            return None
        self._terms.give(self._spec.patience_s, None)
        try:
            return await self._work.result()
        except SandboxError:  # it may well run by itself
            return None

    async def finish(self, spec: RunSpec, again: Again, earlier: Run) -> Run:
        """It is made anew, by itself, if it was dropped or lacked room. `spec` adds patience."""
        if not self._is_dropped:
            self._terms.give(spec.patience_s, again)
            run = await self._work.result()
            is_tight = duration_ms(earlier) * _MOST_SLOWDOWN > self._runner.budget_s * 1000
            if not (may_have_lacked_room(run) or (is_tight and run.is_cut_off)):
                return run
        return await self._runner.run(replace(spec, lints_apart=False), again)

    async def _run(self) -> Run:
        try:
            return await self._runner.run_on(self._spec, self._terms)
        finally:
            self._terms.first_pass_ended.set()


def may_have_lacked_room(run: Run) -> bool:
    """Two containers together may need more memory or time than there is."""
    return any(lint.crashed for lint in run.lints.values()) or any(
        report.exit_code == _KILLED or (report.exit_code and _NO_MEMORY.search(report.output))
        for report in run.reports.values()
    )


def duration_ms(run: Run) -> int:
    return sum(report.duration_ms for report in run.reports.values())
