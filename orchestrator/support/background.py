"""Work that may outlast the call that started it, because that call must be answered soon."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")


class Background(Generic[T]):
    """Starts at once. An exception in it reaches whoever waits, and no other task."""

    def __init__(self, tasks: TaskGroup, work: Callable[[], Awaitable[T]]) -> None:
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self._result: T | None = None
        self._error: Exception | None = None
        tasks.start_soon(self._run, work)

    async def result_by(self, deadline: float) -> T | None:
        """None if it still runs at that time of anyio's clock. Cancelling the wait cancels it."""
        try:
            with anyio.CancelScope(deadline=deadline):
                await self._ended.wait()
        except anyio.get_cancelled_exc_class():
            self._scope.cancel()
            with anyio.CancelScope(shield=True):
                await self._ended.wait()
            raise
        if self._error:
            raise self._error
        return self._result

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            with self._scope:
                self._result = await work()
        except Exception as error:
            self._error = error
        finally:
            self._ended.set()
