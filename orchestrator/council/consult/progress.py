"""Progress of a consultation: at each model call, not only when a consultant is done."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio

from orchestrator.domain.chat import Usage
from orchestrator.domain.events import Event
from orchestrator.domain.interactions import Answer, Question
from orchestrator.domain.supervision import Supervisor, Tally

_log = logging.getLogger(__name__)

OnProgress = Callable[[float, int, str], Awaitable[None]]
"""Takes done, total and a line of text. The whole part of `done` counts finished consultants."""


@contextmanager
def sparing_answers(warning: str) -> Iterator[None]:
    """For a side job, whose failure is logged and must not cost answers that were paid for."""
    try:
        yield
    except Exception:
        _log.warning(warning, exc_info=True)


class Progress:
    def __init__(self, total: int, notify: OnProgress | None) -> None:
        self._total = total
        self._notify = notify
        self._finished = self._steps = 0
        self._in_order = anyio.Lock(fast_acquire=True)

    async def step(self, text: str, *, finished: bool = False) -> None:
        if self._notify is None:
            return
        async with self._in_order:
            self._finished += finished
            self._steps = 0 if finished else self._steps + 1
            # MCP wants each value to be larger than the one before.
            done = self._finished + self._steps / (self._steps + 20)
            with sparing_answers("Progress could not be reported"):
                await self._notify(done, self._total, text)


@dataclass(frozen=True, slots=True)
class Narrator:
    """A supervisor that also reports progress."""

    supervisor: Supervisor
    progress: Progress
    label: str
    tally: Tally

    async def before_call(self) -> None:
        await self.supervisor.before_call()
        rounds = self.tally.tool_rounds
        after = f" after tool round {rounds}" if rounds else ""
        await self.progress.step(f"{self.label} is thinking{after}")

    async def after_call(self, usage: Usage) -> None:
        with sparing_answers("A model call could not be charged"):
            await self.supervisor.after_call(usage)

    async def ask(self, question: Question) -> Answer | None:
        return await self.supervisor.ask(question)

    def emit(self, event: Event) -> None:
        self.supervisor.emit(event)
