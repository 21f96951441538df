"""The transport for an engine that cannot see our files: the tree goes in, its changes come out."""

from pathlib import Path

import anyio
import anyio.to_thread

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.channel import Channel
from sandbox_tools.transfer import BATCH_LIMIT, BadTransfer, Receiver, Sender, TooMuch

_BATCH_TIMEOUT_S = 300


class CopiedTree:
    def __init__(self, root: Path, channel: Channel, disk_mb: int) -> None:
        self._root = str(root)
        self._channel = channel
        self._disk_mb = disk_mb
        self._receiver = Receiver(self._root, disk_mb << 20)
        self._fetching = anyio.Lock()

    async def put(self) -> None:
        batches = Sender(self._root).batches()
        while True:
            try:
                batch = await anyio.to_thread.run_sync(next, batches, b"")
            except OSError as error:
                raise SandboxError(f"The worktree cannot be read ({error}); try again.") from error
            await self._channel.request("put", {}, data=batch, timeout=_BATCH_TIMEOUT_S)
            if not batch:
                return

    async def fetch(self) -> None:
        async with self._fetching:
            self._receiver.begin()
            batch = await self._next_batch(first=True)
            while batch:
                await self._take(batch)
                batch = await self._next_batch(first=False)

    async def _next_batch(self, *, first: bool) -> bytes:
        reply = await self._channel.request(
            "changes", {"first": first}, timeout=_BATCH_TIMEOUT_S, limit=BATCH_LIMIT
        )
        return reply.data

    async def _take(self, batch: bytes) -> None:
        try:
            await anyio.to_thread.run_sync(self._receiver.take, batch)
        except BadTransfer as error:
            self._channel.reject(str(error))
        except TooMuch as error:
            raise SandboxError(
                f"The sandbox's changes are over the disk limit of {self._disk_mb} MB; "
                "raise sandbox.disk_mb if the task needs that much."
            ) from error
        except (OSError, RecursionError) as error:
            cause = getattr(error, "strerror", "its folders are nested too deeply")
            raise SandboxError(
                f"The sandbox's changes cannot be saved ({cause}); check the data directory's disk."
            ) from error
