"""The container's first process. It answers the host over stdio, and ends when the host does.

Being first means that no command can kill it, that every orphan comes to it, and that nothing
outlives it. No other process holds its stdio, and it cannot be inspected through /proc.

gVisor lets a command kill it and open its stdio, though not its memory. So a reply's id begins with
that of the first request: a command that takes a later request from stdin still cannot answer it.
"""

from __future__ import annotations

import ctypes
import json
import os
import queue
import signal
import stat
import sys
import threading

from sandbox_tools import processes
from sandbox_tools.limits import DiskLimit, KernelLimits, ProcessLimit
from sandbox_tools.messages import LENGTHS, encode
from sandbox_tools.processes import BoundedOutput, Runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from sandbox_tools.scrambler import Scrambler
    from sandbox_tools.toolset import Tool
    from sandbox_tools.transfer import Receiver

    Fields = dict[str, Any]
    Reply = tuple[Fields, bytes]

_PR_SET_DUMPABLE = 4
_RLIMIT_CORE = 4


class Resident:
    """Carries out the host's requests, one at a time."""

    def __init__(self) -> None:
        self._root = os.getcwd()
        self._runner = Runner()
        self._kernel = KernelLimits()
        self._requests: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._cancelled: str | None = None
        self._tools: dict[str, Tool] = {}
        self._receiver: Receiver | None = None
        self._scrambler: Scrambler | None = None
        self._processes: ProcessLimit | None = None

    def listen(self) -> None:
        """On a thread of its own, so that the host's death is noticed whatever else is going on."""
        source = sys.stdin.buffer
        key = ""  # the first request's id, which no command can have seen
        try:
            while len(lengths := source.read(LENGTHS.size)) == LENGTHS.size:
                text, data = (source.read(size) for size in LENGTHS.unpack(lengths))
                request = json.loads(text)
                request["id"] = key + request["id"]
                key = key or request["id"]
                if request["op"] == "cancel":
                    self._cancelled = request["id"]
                    self._runner.wake()
                else:
                    self._requests.put((request, data))
        finally:
            os._exit(0)

    def serve(self) -> None:
        operations: dict[str, Callable[[Fields, bytes], Reply]] = {
            "start": self._start,
            "call": self._call,
            "run": self._run,
            "read": self._read,
            "put": self._put,
            "changes": self._changes,
            "stop": self._stop,
        }
        while True:
            request, data = self._requests.get()
            fields, data = operations[request["op"]](request, data)
            self._reply(request, fields, data)

    def _start(self, request: Fields, _: bytes) -> Reply:
        """Every thread starts here, since later there may be no room for one."""
        self._setup = request
        if key := request.get("output_key"):
            from sandbox_tools.scrambler import Scrambler

            self._scrambler = Scrambler(key)
        if most := request.get("process_limit"):
            self._processes = ProcessLimit(most)
            _in_background(self._processes.watch)
        self._env = _overlay(dict(os.environ), request["env"])
        for path, text in request["files"].items():
            with open(path, "w", encoding="latin-1") as file:
                file.write(text)
        self._disk = DiskLimit(
            request["watched"],
            request["disk_limit"],
            lambda: _end("it went on writing past its disk limit, sandbox.disk_mb"),
        )
        if not request["copied"]:
            self._disk.count_from_now()
        _in_background(self._disk.watch)
        lifetime = threading.Timer(
            request["lifetime"], _end, ["it reached the end of its life, sandbox.lifetime_ms"]
        )
        lifetime.daemon = True
        lifetime.start()
        return {}, b""

    def _call(self, request: Fields, _: bytes) -> Reply:
        from pathlib import Path

        from sandbox_tools import toolset
        from sandbox_tools.secret_files import SecretFiles

        if not self._tools:
            root, secrets = Path(self._root), SecretFiles(*self._setup["secrets"])
            self._tools = toolset.read_tools(root, secrets, self._setup["ripgrep"])
            self._tools |= toolset.write_tools(root, secrets, self._env)
        try:
            text, ok = toolset.invoke(self._tools, request["tool"], request["arguments"])
        except (RuntimeError, MemoryError) as error:  # commands have used up threads or memory
            text, ok = f"The tool failed ({error!r}); stop what runs in the background.", False
        return {"ok": ok, "limits": self._limits_reached()}, text.encode()

    def _run(self, request: Fields, _: bytes) -> Reply:
        output = BoundedOutput(request["keep"])

        def report() -> None:
            self._reply(request, {"interim": True}, output.kept())

        code = self._runner.run(
            request["command"],
            _overlay(self._env, request["env"]),
            request["timeout"],
            output,
            lambda: self._cancelled == request["id"],
            report if request.get("interim") else None,
        )
        return {"code": code, "limits": self._limits_reached()}, output.kept()

    def _read(self, request: Fields, _: bytes) -> Reply:
        try:
            descriptor = os.open(request["path"], os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError):
            return {"found": False}, b""
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_size <= request["limit"]:
                with open(descriptor, "rb", closefd=False) as file:
                    return {"found": True}, file.read(status.st_size)
        except OSError:
            pass
        finally:
            os.close(descriptor)
        return {"found": False}, b""

    def _put(self, _: Fields, batch: bytes) -> Reply:
        """An empty batch is the last."""
        from sandbox_tools.transfer import Receiver, Sender

        self._receiver = self._receiver or Receiver(self._root, sys.maxsize)
        self._receiver.take(batch)
        if not batch:
            self._sender = Sender(self._root)
            self._sender.skip_what_is_there()
            self._disk.count_from_now()
        return {}, b""

    def _changes(self, request: Fields, _: bytes) -> Reply:
        if request["first"]:
            self._batches = self._sender.batches(again=request["again"])
        return {}, next(self._batches, b"")

    def _stop(self, _: Fields, __: bytes) -> Reply:
        return {"quiet": processes.kill_all_but(set())}, b""

    def _limits_reached(self) -> list[str]:
        counted = self._processes.newly_reached() if self._processes else []
        return self._kernel.newly_reached() + self._disk.newly_reached() + counted

    def _reply(self, request: Fields, fields: Fields, data: bytes) -> None:
        message = encode({"id": request["id"], **fields}, data)
        sys.stdout.buffer.write(self._scrambler.apply(message) if self._scrambler else message)
        sys.stdout.buffer.flush()


def _overlay(env: dict[str, str], extra: dict[str, str]) -> dict[str, str]:
    path = extra.get("PATH", "$PATH").replace("$PATH", env.get("PATH", os.defpath))
    return {**env, **extra, "PATH": path}


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _end(reason: str) -> NoReturn:
    os.write(2, reason.encode())
    os._exit(1)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # gVisor delivers them even to a first process
    resident = Resident()
    libc = ctypes.CDLL(None)
    # Not left to the engine: a pod has no such setting, and Podman would drop its own defaults.
    libc.setrlimit(_RLIMIT_CORE, (ctypes.c_ulong * 2)(0, 0))
    if libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0) != 0:
        _end("its runtime cannot shield the resident from commands")
    _in_background(resident.listen)
    try:
        resident.serve()
    except Exception as error:
        _end(f"its resident failed with {error!r}")
