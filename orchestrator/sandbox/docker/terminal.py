"""An interactive shell in a running container, on this process's terminal. Blocks."""

import os
import select
import shutil
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from orchestrator.sandbox.docker.client import unless_status
from orchestrator.sandbox.raw_terminal import STDIN, STDOUT, raw_terminal

if TYPE_CHECKING:
    from docker import APIClient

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
    with raw_terminal():
        while True:
            if (now := shutil.get_terminal_size()) != size:
                size = now
                with unless_status(404, 409, 500):  # the shell has not begun, or has ended
                    api.exec_resize(session, height=size.lines, width=size.columns)
            sources = [link.fileno(), *([STDIN] if typing else [])]
            ready, _, _ = select.select(sources, [], [], 0.2)
            if STDIN in ready:
                keys = os.read(STDIN, 4096)
                typing = bool(keys)
                link.sendall(keys or b"\nexit\n")
            if link.fileno() in ready:
                if not (shown := link.recv(65536)):
                    break
                os.write(STDOUT, shown)
    return int(api.exec_inspect(session)["ExitCode"] or 0)
