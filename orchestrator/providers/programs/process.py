"""A program's process: in an empty folder, without a terminal, and never outliving this one."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import as_object, parsed
from orchestrator.providers.programs.catalogue import Installation, unusable
from orchestrator.support.text import clamp_tail, one_line, without_escapes
from orchestrator.support.threads import off_loop

_LONGEST_LINE = 16 * 2**20
_SHORT_COMMAND_S = 60
# Killed outright in the middle of renewing its login, a program would lose that.
_GRACE_S = 2
# Its input ends without a line only if we died, which closes the pipe even after kill -9.
_WATCHER = f'read _ || {{ kill -TERM -"$1"; sleep {_GRACE_S}; kill -KILL -"$1"; rm -rf "$2"; }}'


class Channel:
    """The lines of JSON that go to and from a running program."""

    def __init__(self, name: str, process: Process, errors: Path) -> None:
        assert process.stdin and process.stdout
        self._name, self._process, self._errors = name, process, errors
        self._input, self._output = process.stdin, BufferedByteReceiveStream(process.stdout)

    async def send(self, message: Json) -> None:
        with suppress(anyio.BrokenResourceError, OSError):  # `receive` says why it ended
            await self._input.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json:
        try:
            return as_object(parsed(await self._output.receive_until(b"\n", _LONGEST_LINE)))
        except anyio.DelimiterNotFound:
            problem = f"sent a message of over {_LONGEST_LINE >> 20} MiB"
        except anyio.IncompleteRead:
            problem = f"ended early: {await self.complaint()}"
        raise ProviderError(ProviderFault.TRANSPORT, f"`{self._name}` {problem}.")

    async def everything(self) -> tuple[int, str]:
        """Its exit status and its output, for a command that ends by itself."""
        await self._input.aclose()
        output = b"".join([chunk async for chunk in self._output])
        return await self._process.wait(), output.decode(errors="replace")

    async def complaint(self) -> str:
        said = (await off_loop(self._errors.read_bytes)).decode(errors="replace")
        return clamp_tail(one_line(without_escapes(said[-4_000:])), 400).rstrip(".") or "no reason"


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """For the files of one run. Only its `empty` is shown to the program."""
    folder = await off_loop(
        tempfile.TemporaryDirectory, prefix="expert-council-", ignore_cleanup_errors=True
    )
    try:
        await off_loop(Path(folder.name, "empty").mkdir)
        yield Path(folder.name)
    finally:
        await off_loop(folder.cleanup)


@asynccontextmanager
async def started(
    installation: Installation,
    arguments: Sequence[str],
    scratch: Path,
    variables: Mapping[str, str] | None = None,
) -> AsyncIterator[Channel]:
    name, errors = installation.program.command, scratch / "errors"
    command = [await off_loop(installation.locate), *arguments]
    environment = {**installation.environment, **(variables or {})}
    try:
        with await off_loop(errors.open, "wb") as log, anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                command, stderr=log, cwd=scratch / "empty", env=environment, start_new_session=True
            )
    except OSError as error:
        raise unusable(f"`{name}` could not be started: {error}.") from error
    watcher = None
    try:
        with anyio.CancelScope(shield=True):
            watcher = await anyio.open_process(
                ["/bin/sh", "-c", _WATCHER, "sh", str(process.pid), str(scratch)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        yield Channel(name, process, errors)
    finally:
        with anyio.CancelScope(shield=True):
            await _end(process)
            if watcher and watcher.stdin:
                with suppress(anyio.BrokenResourceError, OSError):
                    await watcher.stdin.send(b"\n")
                await watcher.aclose()


async def output_of(installation: Installation, *arguments: str) -> tuple[int, str, str]:
    """The exit status, the output and the last complaint of a short command."""
    async with scratch_folder() as scratch, started(installation, arguments, scratch) as channel:
        with anyio.move_on_after(_SHORT_COMMAND_S):
            return *await channel.everything(), await channel.complaint()
    line = " ".join([installation.program.command, *arguments])
    raise unusable(f"`{line}` did not end within {_SHORT_COMMAND_S} s; try it in a terminal.")


async def _end(process: Process) -> None:
    """With all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
    with anyio.move_on_after(_GRACE_S):
        await process.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.aclose()
