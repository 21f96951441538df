"""HTTP to an `ssh://` engine through the user's own `ssh`, as the `docker` command does it. Blocks.

The SDK's transports do not serve: one ends every container's streams with the client that started
it and reads little of ~/.ssh/config, and the other gives a socket that cannot time out.
"""

import functools
import shlex
import socket
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

from orchestrator.domain.errors import SandboxError
from orchestrator.support.text import clamp_tail, one_line

_OPTIONS = (
    "BatchMode=yes",  # nobody is there to type a password, or to accept a new host's key
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    # What the user set up for a session of their own is not for the engine.
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "RemoteCommand=none",
)
_IDLE_CONNECTIONS = 8
_TIME_TO_EXIT_S = 5


def ssh_command(address: str) -> list[str]:
    """For `ssh://[USER@]HOST[:PORT][/SOCKET]`."""
    try:
        parts = urlsplit(address)
        if not parts.hostname or parts.password is not None or parts.query or parts.fragment:
            raise ValueError
        port = ["-p", str(parts.port)] if parts.port else []
    except ValueError:
        raise SandboxError(
            "An engine's ssh:// address is wrong; write ssh://[USER@]HOST[:PORT][/SOCKET], "
            "with no password."
        ) from None
    user = ["-l", unquote(parts.username)] if parts.username else []
    # `hostname` is in lower case, which would miss an entry of ~/.ssh/config that is not.
    start = parts.netloc.lower().rindex(parts.hostname.lower(), parts.netloc.rfind("@") + 1)
    host = parts.netloc[start : start + len(parts.hostname)]
    engine = ["--host", f"unix://{unquote(parts.path)}"] if parts.path.strip("/") else []
    remote = shlex.join(["docker", *engine, "system", "dial-stdio"])
    return ["ssh", "-T", *(f"-o{each}" for each in _OPTIONS), *user, *port, "--", host, remote]


class SshAdapter(HTTPAdapter):
    """Closing it closes no connection: a login is slow, so the next client uses them again."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._pool = _pool_for(address)

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> HTTPConnectionPool:
        return self._pool

    def request_url(self, request: PreparedRequest, proxies: object) -> str:
        return request.path_url


@functools.cache
def _pool_for(address: str) -> HTTPConnectionPool:
    return _Pool("localhost", maxsize=_IDLE_CONNECTIONS, address=address)


class _Connection(HTTPConnection):
    """One `ssh` process at the far end of a socket pair. It ends with ours, also if we die."""

    def __init__(self, *arguments: Any, address: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._address = address
        self._complaint: Future[str] = Future()

    def connect(self) -> None:
        command = ssh_command(self._address)
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    start_new_session=True,  # Ctrl-C is for us: the patch must still be copied out
                )
        except OSError as error:
            ours.close()
            raise SandboxError(
                f"The container engine at {self._address} needs `ssh`, which does not start "
                f"({error.strerror}); install OpenSSH's client."
            ) from error
        self._complaint = Future()
        threading.Thread(target=_await_end, args=(process, self._complaint), daemon=True).start()
        ours.settimeout(self.timeout if isinstance(self.timeout, int | float) else None)
        self.sock = ours

    def request(self, *arguments: Any, **options: Any) -> None:
        with self._explained():
            super().request(*arguments, **options)

    def getresponse(self) -> Any:
        with self._explained():
            return super().getresponse()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ConnectionError as error:
            said = ""
            with suppress(TimeoutError):
                said = self._complaint.result(_TIME_TO_EXIT_S)
            if not said:
                raise
            raise SandboxError(
                f"The container engine at {self._address} cannot be reached ({said}); check that "
                f"`docker --host {self._address} info` works, and asks for nothing."
            ) from error


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


def _await_end(process: subprocess.Popen[bytes], complaint: Future[str]) -> None:
    said = process.communicate()[1].decode(errors="replace")
    complaint.set_result(clamp_tail(one_line(said), 300).rstrip(".") if process.returncode else "")
