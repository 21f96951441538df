"""Work that goes on beside the call that started it, or outlasts it."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar, cast

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")


@asynccontextmanager
async def side_tasks() -> AsyncIterator[TaskGroup]:
    """They are cancelled when the block ends. Its exception is raised as it is, in no group."""
    failure: Exception | None = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except Exception as error:
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure


class Background(Generic[T]):
    """Starts at once. An exception in it reaches whoever waits, and no other task."""

    def __init__(self, tasks: TaskGroup, work: Callable[[], Awaitable[T]]) -> None:
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self._result: T | None = None
        self._error: Exception | None = None
        tasks.start_soon(self._run, work)

    async def stop(self) -> None:
        self._scope.cancel()
        await self._ended.wait()

    async def result(self) -> T:
        """Of work that was not stopped."""
        return cast(T, await self.result_by(math.inf))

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
