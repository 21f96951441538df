"""Doing work again whose container was taken away, as a cluster may do at any time."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from orchestrator.domain.errors import SandboxLost
from orchestrator.domain.events import Notify

T = TypeVar("T")

_PAUSES_S = (0, 0, 1, 2, 4, 8, 16, 32)
"""One after each loss. Several in a row are more likely an outage than evictions."""


async def again_if_lost(work: Callable[[], Awaitable[T]], notify: Notify | None = None) -> T:
    """`work` opens its own container, and must be safe to start over."""
    for pause_s in _PAUSES_S:
        try:
            return await work()
        except SandboxLost:
            if notify:
                notify("A sandbox was lost, so another is started")
        await anyio.sleep(pause_s)
    return await work()
