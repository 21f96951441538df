"""An interactive shell in a running container, on this process's terminal. Blocks."""

import os
import select
import shutil
import socket
import termios
import tty
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from orchestrator.sandbox.docker.client import unless_status

if TYPE_CHECKING:
    from docker import APIClient

_STDIN, _STDOUT = 0, 1
_SHELL = "command -v bash >/dev/null && exec bash -i; exec sh -i"


def interact(api: "APIClient", container_id: str, env: Mapping[str, str]) -> int:
    """Gives the shell's exit code."""
    session = api.exec_create(
        container_id,
        # The pause is for the SDK, which loses what arrives together with the response's headers.
        ["/bin/sh", "-c", f"sleep 0.1; {_SHELL}"],
        stdin=True,
        tty=True,
        environment={**env, "TERM": os.environ.get("TERM", "xterm")},
    )["Id"]
    attached: Any = api.exec_start(session, tty=True, socket=True)
    link: socket.socket = getattr(attached, "_sock", attached)
    size, typing = None, True
    with _raw_terminal():
        while True:
            if (now := shutil.get_terminal_size()) != size:
                size = now
                with unless_status(404, 409, 500):  # the shell has not begun, or has ended
                    api.exec_resize(session, height=size.lines, width=size.columns)
            sources = [link.fileno(), *([_STDIN] if typing else [])]
            ready, _, _ = select.select(sources, [], [], 0.2)
            if _STDIN in ready:
                keys = os.read(_STDIN, 4096)
                typing = bool(keys)
                link.sendall(keys or b"\nexit\n")
            if link.fileno() in ready:
                if not (shown := link.recv(65536)):
                    break
                os.write(_STDOUT, shown)
    return int(api.exec_inspect(session)["ExitCode"] or 0)


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not os.isatty(_STDIN):
        yield
        return
    before = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)
