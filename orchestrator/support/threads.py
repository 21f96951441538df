"""Running blocking work off the event loop. Each function has threads of its own, so that a
backlog of one kind of work never holds up another.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
from anyio.lowlevel import RunVar

P = ParamSpec("P")
T = TypeVar("T")

_LIMITERS = RunVar[dict[str, anyio.CapacityLimiter]]("limiters")


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For git, files and parsing. It is never skipped or abandoned, even when cancelled."""
    return await _to_the_end(partial(function, *args, **kwargs), _limiter("files", 40))


async def off_loop_quick(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `off_loop`, for what takes milliseconds: SQLite, routing and small files."""
    return await _to_the_end(partial(function, *args, **kwargs), _limiter("quick", 16))


async def off_loop_cancellable(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For waiting on Docker or another program. When cancelled, the thread goes on unobserved."""
    job, limiter = partial(function, *args, **kwargs), _limiter("waiting", math.inf)
    return await anyio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=limiter)


async def _to_the_end(job: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
    with anyio.CancelScope(shield=True):
        return await anyio.to_thread.run_sync(job, limiter=limiter)
    raise AssertionError("nothing cancels this scope")


def _limiter(name: str, threads: float) -> anyio.CapacityLimiter:
    limiters = _LIMITERS.get({})
    if name not in limiters:
        limiters[name] = anyio.CapacityLimiter(threads)
        _LIMITERS.set(limiters)
    return limiters[name]
