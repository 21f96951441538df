"""Sharing the statements among several containers, each of which tries one at a time."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count
from typing import Generic, TypeVar

import anyio

from orchestrator.support.background import Background, side_tasks

W = TypeVar("W")
T = TypeVar("T")
_log = logging.getLogger(__name__)


class Workers(Generic[W]):
    """The first is there from the start. Others join as they become ready, or never."""

    def __init__(self, first: W) -> None:
        self._first, self._free = first, [first]
        self._preparations: list[Callable[[W], Awaitable[None]]] = []
        self._has_more = anyio.Event()
        self._room = anyio.Semaphore(1)
        self._has_failed = False

    async def join(self, opening: Callable[[], AbstractAsyncContextManager[W]]) -> None:
        """Keeps one more open until it is cancelled."""
        try:
            async with opening() as worker:
                for done in count():
                    if done == len(self._preparations):
                        self._give_back(worker)
                        await self._has_more.wait()
                    await self._preparations[done](worker)
        except Exception as error:  # it must not end the others
            _log.info("Line evidence goes on without a further container: %s", error)

    def prepare(self, work: Callable[[W], Awaitable[None]]) -> None:
        """Each but the first does this before it takes another item. Not while `share` runs."""
        self._preparations.append(work)
        self._free, self._room = [self._first], anyio.Semaphore(1)
        self._has_more.set()
        self._has_more = anyio.Event()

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
        """On those that are ready. Not while `share` runs."""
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
