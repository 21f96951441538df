"""Waiting for room in the namespace's quota."""

from collections.abc import Awaitable, Callable

import anyio

from orchestrator.domain.events import Notify
from orchestrator.domain.wire import Json
from orchestrator.sandbox.kubernetes.client import ClusterRefusal

_POLL_S = 2


async def within_quota(create: Callable[[], Awaitable[Json]], notify: Notify) -> Json:
    """Tries again for as long as a quota refuses the object."""
    told = None
    while True:
        try:
            return await create()
        except ClusterRefusal as refusal:
            _, is_quota, said = refusal.said.partition("exceeded quota: ")
            if not is_quota and "status unknown for quota" not in refusal.said:
                raise
            if said != told:
                notify(f"Waiting for room in the namespace's quota {(told := said)}")
        await anyio.sleep(_POLL_S)
