"""A running container, as the `Sandbox` that the rest of the product uses."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import anyio

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.tools import CommandResult, ToolOutcome
from orchestrator.sandbox.channel import Channel, ResidentReply
from orchestrator.support.text import without_escapes
from orchestrator.support.threads import off_loop
from sandbox_tools.signatures import SIGNATURES, ToolError
from sandbox_tools.transfer import BATCH_LIMIT, BadTransfer, Receiver, Sender, TooMuch

_BATCH_TIMEOUT_S = 300
DEFAULT_TIMEOUT_S = 120
MAX_TIMEOUT_S = 3600

_OUTPUT_FOR_MODEL = 12_000
_OUTPUT_FOR_CODE = 2 << 20
_REPLY_LIMIT = 4 << 20
_PATIENCE_S = 120
_STOP_TIMEOUT_S = 20
_TIMED_OUT = 124
_WRITING_TOOLS = ("edit_file", "write_file")


class CopiedTree:
    """A worktree on an engine that cannot see our files: it goes in, and its changes come out."""

    def __init__(self, root: Path, channel: Channel, disk_mb: int) -> None:
        self._root = str(root)
        self._channel = channel
        self._disk_mb = disk_mb
        self._receiver = Receiver(self._root, disk_mb << 20)
        self._fetching = anyio.Lock()
        self._is_behind = False
        """The last transfer was not saved whole."""

    async def put(self) -> None:
        batches = Sender(self._root).batches()
        while True:
            try:
                batch = await off_loop(lambda: next(batches, b""))
            except OSError as error:
                raise SandboxError(f"The worktree cannot be read ({error}); try again.") from error
            await self._channel.request("put", {}, data=batch, timeout=_BATCH_TIMEOUT_S)
            if not batch:
                return

    async def fetch(self) -> None:
        try:
            async with self._fetching:
                with SpooledTemporaryFile(BATCH_LIMIT, dir=self._root) as waiting:
                    await self._fetch_through(waiting)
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

    async def _fetch_through(self, waiting: IO[bytes]) -> None:
        """Nothing is written until all has come: half of a move would lose the files moved."""
        sizes: list[int] = []
        again, self._is_behind = self._is_behind, True
        while batch := await self._next_batch(first=not sizes, again=again):
            sizes.append(await off_loop(waiting.write, batch))
            # Each but the last holds a megabyte or more.
            if max(len(sizes) - 1, waiting.tell() / 2**20) > self._disk_mb:
                break
        if sizes:
            await off_loop(self._take, waiting, sizes)
        if batch:
            raise TooMuch
        self._is_behind = False

    def _take(self, waiting: IO[bytes], sizes: list[int]) -> None:
        waiting.seek(0)
        self._receiver.begin()
        for size in sizes:
            self._receiver.take(waiting.read(size))

    async def _next_batch(self, *, first: bool, again: bool) -> bytes:
        reply = await self._channel.request(
            "changes", {"first": first, "again": again}, timeout=_BATCH_TIMEOUT_S, limit=BATCH_LIMIT
        )
        return reply.data


class Container:
    """Runs commands and tools in one container, and notes the limits that they reach."""

    def __init__(
        self,
        container_id: str,
        channel: Channel,
        settings: SandboxSettings,
        copy: CopiedTree | None,
    ) -> None:
        self.id = container_id
        self.stopped = False
        """Whether it is certain that no command is left."""
        self._ever_reached: set[str] = set()
        self._copy = copy
        self._channel = channel
        self._limits = {
            "memory": f"A process was killed at the memory limit of {settings.memory_mb} MB",
            "processes": f"The limit of {settings.processes} processes and threads was reached",
            "disk": f"Commands were killed at the disk limit of {settings.disk_mb} MB",
        }

    @property
    def overflowed(self) -> bool:
        return "disk" in self._ever_reached

    @property
    def limits_reached(self) -> list[str]:
        return [f"{said}." for limit, said in self._limits.items() if limit in self._ever_reached]

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        if tool == "run":
            return await self._run_for_model(arguments)
        request = {"tool": tool, "arguments": dict(arguments)}
        reply = await self._channel.request(
            "call", request, timeout=_PATIENCE_S, limit=_REPLY_LIMIT
        )
        if tool in _WRITING_TOOLS:
            await self._sync_after(reply)
        return ToolOutcome(self._text(reply), self._channel.field(reply, "ok", bool))

    async def run(
        self,
        command: str,
        timeout: float,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> CommandResult:
        return await self._run(command, timeout, env or {}, _OUTPUT_FOR_CODE, on_output)

    async def read(self, path: str, limit: int) -> bytes | None:
        request = {"path": path, "limit": limit}
        reply = await self._channel.request("read", request, timeout=_PATIENCE_S, limit=limit)
        return reply.data if self._channel.field(reply, "found", bool) else None

    async def variables(self) -> dict[str, str]:
        """Those that a command starts with."""
        listing = (await self.run("cat /proc/$$/environ; true", 30)).output
        return dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)

    async def sync(self) -> None:
        if self._copy:
            await self._copy.fetch()

    async def stop(self) -> bool:
        """Kills every command. Whether it is certain that none is left."""
        with anyio.move_on_after(_STOP_TIMEOUT_S) as waiting:  # for a request that is under way
            reply = await self._channel.request("stop", {}, timeout=_STOP_TIMEOUT_S)
        if waiting.cancelled_caught:
            return False
        await self.sync()
        return self._channel.field(reply, "quiet", bool)

    async def _sync_after(self, reply: ResidentReply) -> None:
        if "disk" not in self._reached(reply):  # leaves the chance to delete the excess
            await self.sync()

    async def _run_for_model(self, arguments: Mapping[str, Any]) -> ToolOutcome:
        try:
            bound = SIGNATURES["run"].bind(arguments)
        except ToolError as error:
            return ToolOutcome(str(error), ok=False)
        timeout = min(bound.get("timeout") or DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S)
        result = await self._run(bound["command"], timeout, {}, _OUTPUT_FOR_MODEL)
        ending = f"[exit code {result.exit_code}]"
        if result.timed_out:
            ending = f"[killed after {timeout} s; give a longer timeout if it needs one]"
        output = without_escapes(result.output).rstrip()
        return ToolOutcome(f"{output}\n{ending}".lstrip("\n"), result.exit_code == 0)

    async def _run(
        self,
        command: str,
        timeout: float,
        env: Mapping[str, str],
        keep: int,
        on_output: Callable[[bytes], None] | None = None,
    ) -> CommandResult:
        started = time.monotonic()
        request = {"command": command, "timeout": timeout, "env": dict(env), "keep": keep}
        reply = await self._channel.request(
            "run", request, timeout=timeout + _PATIENCE_S, limit=_REPLY_LIMIT, on_interim=on_output
        )
        duration_ms = round((time.monotonic() - started) * 1000)
        await self._sync_after(reply)
        timed_out = reply.fields.get("code") is None
        return CommandResult(
            exit_code=_TIMED_OUT if timed_out else self._channel.field(reply, "code", int),
            output=self._text(reply),
            timed_out=timed_out,
            duration_ms=duration_ms,
            limits=self._reached(reply),
        )

    def _reached(self, reply: ResidentReply) -> tuple[str, ...]:
        named = self._channel.field(reply, "limits", list)
        reached = tuple(limit for limit in self._limits if limit in named)
        self._ever_reached.update(reached)
        return reached

    def _text(self, reply: ResidentReply) -> str:
        notes = "".join(f"\n[{self._limits[limit]}.]" for limit in self._reached(reply))
        return reply.data.decode(errors="replace") + notes
