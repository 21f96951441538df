"""Lines from stdin without ever blocking, whether it is a terminal, a pipe or closed."""

import os
import select
import sys
import threading
from concurrent.futures import Future

_CHUNK = 4096


class Keyboard:
    """Reads only while it is asked for a line."""

    def __init__(self) -> None:
        self._typed = b""
        self._reading: Future[bytes] | None = None
        self.is_open = sys.stdin is not None

    def next_line(self) -> str | None:
        if b"\n" not in self._typed and self.is_open and (chunk := self._arrived()) is not None:
            self.is_open = bool(chunk)
            self._typed += chunk or (b"\n" if self._typed else b"")
        if b"\n" not in self._typed:
            return None
        first, _, self._typed = self._typed.partition(b"\n")
        return first.decode(errors="replace").strip()

    def _arrived(self) -> bytes | None:
        """None if nothing has come yet, and empty once the input has ended."""
        if sys.platform != "win32":
            is_ready = select.select([sys.stdin], [], [], 0)[0]
            return os.read(sys.stdin.fileno(), _CHUNK) if is_ready else None
        # Windows can only `select` sockets.
        if self._reading is None:
            self._reading = Future()
            threading.Thread(target=_read_into, args=[self._reading], daemon=True).start()
        if not self._reading.done():
            return None
        chunk, self._reading = self._reading.result(), None
        return chunk


def _read_into(result: Future[bytes]) -> None:
    try:
        result.set_result(os.read(sys.stdin.fileno(), _CHUNK))
    except OSError:
        result.set_result(b"")
