"""Requests to one container's resident, over its attached stdio. No reply is trusted."""

import copy
import json
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeVar

import anyio
import anyio.to_thread

from orchestrator.domain.errors import SandboxError
from orchestrator.support.text import clamp_tail, one_line
from sandbox_tools.messages import LENGTHS, encode

T = TypeVar("T")

_FIELDS_LIMIT = 64 << 10
_POLL_S = 0.05
_GRACE_S = 15


@dataclass(frozen=True, slots=True)
class ResidentReply:
    """What the program inside a container answered to one request."""

    fields: Mapping[str, Any]
    data: bytes


class Oversized(Exception):
    """The engine announced more output at once than any reply needs."""


class Stdio(Protocol):
    """A container's attached streams. Blocks, and raises OSError once they have ended."""

    def send(self, data: bytes, timeout: float) -> None: ...

    def receive(self, timeout: float) -> tuple[bytes, bytes]:
        """What has arrived on stdout and on stderr, which may be nothing."""

    def shut_down(self) -> None:
        """Ends the container's input. Any thread may call it, also during `receive`."""

    def release(self) -> None:
        """Frees the connection, once nobody reads it."""

    def explain(self, said: str, *, ended: bool) -> SandboxError | None:
        """Why the streams ended or fell silent, if the engine can tell. `said` was on stderr."""


class Channel:
    """One exchange at a time, each on one worker thread, since TLS sockets cannot be shared."""

    def __init__(self, stdio: Stdio, greeting: bytes = b"") -> None:
        self._stdio = stdio
        self._greeting = greeting
        self._key = ""
        """The first request's id. No command has seen it, and every reply's id begins with it."""
        self._reply_id = ""
        self._lock = threading.Lock()
        self._workers = anyio.CapacityLimiter(1)  # a long command must not use up the shared pool
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._failure: SandboxError | None = None

    async def request(
        self,
        op: str,
        fields: Mapping[str, Any],
        *,
        data: bytes = b"",
        timeout: float,
        limit: int = 0,
        on_interim: Callable[[bytes], None] | None = None,
    ) -> ResidentReply:
        """`limit` bounds the reply's data. If the caller is cancelled, so is the command.

        `on_interim` gets a command's output so far, every few seconds, in a worker thread.
        """
        cancelled = threading.Event()
        message = {**fields, "op": op, "id": secrets.token_hex(8), "interim": bool(on_interim)}
        try:
            return await anyio.to_thread.run_sync(
                lambda: self._exchange(message, data, timeout, limit, cancelled, on_interim),
                abandon_on_cancel=True,
                limiter=self._workers,
            )
        finally:
            cancelled.set()

    def field(self, reply: ResidentReply, name: str, kind: type[T]) -> T:
        value = reply.fields.get(name)
        if not isinstance(value, kind):
            self.reject("a malformed reply")
        return value

    def reject(self, what: str) -> NoReturn:
        message = f"The sandbox sent {what} and is no longer trusted; run the task again."
        self._fail(SandboxError(message))

    def close(self) -> None:
        """Ends the resident's input, and with it the container. A waiting request then fails."""
        self._failure = self._failure or SandboxError("The sandbox has been closed; open another.")
        self._stdio.shut_down()
        if self._lock.acquire(blocking=False):  # else its descriptor is still being read
            self._stdio.release()
            self._lock.release()

    def _fail(self, error: SandboxError) -> NoReturn:
        self._failure = self._failure or error
        self.close()
        raise copy.copy(self._failure)

    def _exchange(
        self,
        message: Mapping[str, Any],
        data: bytes,
        timeout: float,
        limit: int,
        cancelled: threading.Event,
        on_interim: Callable[[bytes], None] | None,
    ) -> ResidentReply:
        with self._lock:
            if self._failure:
                raise copy.copy(self._failure)
            if cancelled.is_set():
                return ResidentReply({}, b"")
            try:
                self._send(self._greeting + encode(message, data))
                self._greeting = b""
                self._reply_id = self._key + message["id"]
                self._key = self._key or message["id"]
                deadline = time.monotonic() + timeout
                reply = self._await_reply(message["id"], deadline, limit, cancelled)
                while on_interim and reply.fields.get("interim") and time.monotonic() < deadline:
                    if not cancelled.is_set():
                        on_interim(reply.data)
                    reply = self._await_reply(message["id"], deadline, limit, cancelled)
            except OSError:
                self._died()
            if self._stdout or reply.fields.get("interim"):
                self.reject("a reply that was not asked for")
            return reply

    def _await_reply(
        self, request_id: str, deadline: float, limit: int, cancelled: threading.Event
    ) -> ResidentReply:
        told = False
        while (reply := self._take_reply(limit)) is None:
            if cancelled.is_set() and not told:
                self._send(encode({"op": "cancel", "id": request_id}))
                deadline, told = min(deadline, time.monotonic() + _GRACE_S), True
            if time.monotonic() > deadline:
                silent = "The sandbox stopped answering; check the engine, then run it again."
                self._fail(self._stdio.explain("", ended=False) or SandboxError(silent))
            self._receive()
        if reply.fields.get("id") != self._reply_id:
            self.reject("a reply that was not asked for")
        return reply

    def _send(self, data: bytes) -> None:
        self._stdio.send(data, 4 * _GRACE_S)

    def _receive(self) -> None:
        try:
            stdout, stderr = self._stdio.receive(_POLL_S)
        except Oversized:
            self.reject("more than a reply may hold")
        self._stdout += stdout
        self._stderr += stderr
        if len(self._stderr) > _FIELDS_LIMIT:
            self.reject("a flood of errors")

    def _take_reply(self, limit: int) -> ResidentReply | None:
        if len(self._stdout) < LENGTHS.size:
            return None
        text_size, data_size = LENGTHS.unpack_from(self._stdout)
        if text_size > _FIELDS_LIMIT or data_size > limit:
            self.reject("more than a reply may hold")
        middle = LENGTHS.size + text_size
        if len(self._stdout) < (end := middle + data_size):
            return None
        try:
            fields = json.loads(self._stdout[LENGTHS.size : middle])
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            self.reject("a malformed reply")
        reply = ResidentReply(fields, bytes(self._stdout[middle:end]))
        del self._stdout[:end]
        return reply

    def _died(self) -> NoReturn:
        said = clamp_tail(one_line(self._stderr.decode(errors="replace")), 400)
        cause = said or "it was killed, ran out of memory, or lost its engine"
        ended = SandboxError(f"The sandbox's container ended ({cause}); run the task again.")
        self._fail(self._failure or self._stdio.explain(said, ended=True) or ended)
