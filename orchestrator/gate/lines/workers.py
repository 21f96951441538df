"""Sharing the statements among several containers, each of which tries one at a time."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Generic, TypeVar

import anyio

from orchestrator.domain.errors import CouncilError
from orchestrator.support.background import Background, side_tasks

W = TypeVar("W")
T = TypeVar("T")
_log = logging.getLogger(__name__)


class Workers(Generic[W]):
    """The first is there from the start. Others join as they become ready, or never."""

    def __init__(self, first: W) -> None:
        self._free = [first]
        self._room = anyio.Semaphore(1)
        self._has_failed = False

    async def join(self, opening: Callable[[], AbstractAsyncContextManager[W]]) -> None:
        """Keeps one more open until it is cancelled."""
        try:
            async with opening() as worker:
                self._give_back(worker)
                await anyio.sleep(math.inf)
        except (CouncilError, OSError) as error:
            _log.info("Line evidence goes on without a further container: %s", error)

    async def share(self, items: Iterable[T], work: Callable[[W, T], Awaitable[None]]) -> None:
        """Starts them in order, each with a free worker. None starts after one has raised."""
        async with side_tasks() as tasks:
            started = []
            for item in items:
                await self._room.acquire()
                if self._has_failed:
                    break
                started.append(Background(tasks, partial(self._do, work, self._free.pop(0), item)))
            for each in started:
                await each.result()

    async def on_each(self, work: Callable[[W], Awaitable[None]]) -> None:
        """Between two calls of `share`."""
        async with side_tasks() as tasks:
            for each in [Background(tasks, partial(work, worker)) for worker in self._free]:
                await each.result()

    async def _do(self, work: Callable[[W, T], Awaitable[None]], worker: W, item: T) -> None:
        try:
            await work(worker, item)
        except Exception:
            self._has_failed = True
            raise
        finally:
            self._give_back(worker)

    def _give_back(self, worker: W) -> None:
        self._free.append(worker)
        self._room.release()
