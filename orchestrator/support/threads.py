"""Running blocking work off the event loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import anyio

if TYPE_CHECKING:
    pass


P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs blocking work in a thread. It is never skipped or abandoned, even when cancelled."""
    with anyio.CancelScope(shield=True):
        return await anyio.to_thread.run_sync(lambda: function(*args, **kwargs))
    raise AssertionError("nothing cancels this scope")
