"""A container's attached streams, which the engine sends as frames on one socket. Blocks."""

import socket
import struct
from contextlib import suppress
from typing import Any

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.channel import Oversized

_FRAME = struct.Struct(">BxxxI")  # a stream's number and a length
_STDOUT = 1
_CHUNK = 256 << 10


class DockerStdio:
    """`Stdio` over what the SDK's `attach_socket` returns."""

    def __init__(self, attached: Any) -> None:
        self._attached = attached
        self._socket = getattr(attached, "_sock", attached)
        self._frames = bytearray()

    def send(self, data: bytes, timeout: float) -> None:
        self._socket.settimeout(timeout)
        self._socket.sendall(data)

    def receive(self, timeout: float) -> tuple[bytes, bytes]:
        self._socket.settimeout(timeout)
        try:
            chunk = self._socket.recv(_CHUNK)
        except TimeoutError:
            return b"", b""
        if not chunk:
            raise ConnectionResetError
        self._frames += chunk
        stdout, stderr = bytearray(), bytearray()
        while len(self._frames) >= _FRAME.size:
            stream, size = _FRAME.unpack_from(self._frames)
            if size > 16 * _CHUNK:
                raise Oversized
            if len(self._frames) < (end := _FRAME.size + size):
                break
            (stdout if stream == _STDOUT else stderr).extend(self._frames[_FRAME.size : end])
            del self._frames[:end]
        return bytes(stdout), bytes(stderr)

    def shut_down(self) -> None:
        with suppress(OSError):
            # A TLS socket's own method would let another thread's `send` go on unencrypted.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def release(self) -> None:
        with suppress(OSError, ValueError):
            self._attached._response.close()
            self._socket.close()

    def explain(self, said: str, *, ended: bool) -> SandboxError | None:
        return None  # the container removes itself, and the cause of its end with it
