"""What a run takes from the run that it is compared with, which may still be under way."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

import anyio

from orchestrator.gate.verdict.evidence import Reports

Selection = Mapping[str, Collection[str]]
"""Test ids by the suite's name."""
Again = Callable[[Reports], Selection]
"""Picks the tests to run once more. It may block."""


class Terms:
    """How long each suite may take, and which tests are repeated."""

    def __init__(self, patience_s: Mapping[str, float]) -> None:
        self.patience_s = patience_s
        self.first_pass_ended = anyio.Event()
        self._again: Again | None = None
        self._given = anyio.Event()
        self._running: tuple[str, float, anyio.CancelScope] | None = None

    def give(self, patience_s: Mapping[str, float], again: Again | None) -> None:
        if self._running and patience_s != self.patience_s:
            suite, started, scope = self._running
            scope.deadline = started + patience_s.get(suite, math.inf)
        self.patience_s, self._again = patience_s, again
        self._given.set()

    async def again(self) -> Again | None:
        """Waits until it is given."""
        self.first_pass_ended.set()
        await self._given.wait()
        return self._again

    @contextmanager
    def running(self, suite: str) -> Iterator[None]:
        """The block is left early if a patience that is given meanwhile runs out."""
        with anyio.CancelScope() as scope:
            self._running = (suite, anyio.current_time(), scope)
            try:
                yield
            finally:
                self._running = None
