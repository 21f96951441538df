"""Doing work again whose container was taken away, as a cluster may do at any time."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from orchestrator.domain.errors import SandboxLost
from orchestrator.domain.events import Notify

T = TypeVar("T")

_MOST_LOSSES = 8


async def again_if_lost(work: Callable[[], Awaitable[T]], notify: Notify | None = None) -> T:
    """`work` opens its own container, and must be safe to start over."""
    for _ in range(_MOST_LOSSES):
        try:
            return await work()
        except SandboxLost:
            if notify:
                notify("A sandbox was lost, so another is started")
    return await work()
