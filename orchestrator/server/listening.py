"""What the MCP server and the page share: a socket, and the names that it goes by."""

import errno
import ipaddress
import re
import socket
from collections.abc import Mapping
from contextlib import nullcontext
from urllib.parse import urlsplit

import uvicorn

from orchestrator.domain.errors import ConfigError, UsageError

HOSTS = "EXPERT_COUNCIL_HTTP_HOSTS"
EVERY_INTERFACE = frozenset({"0.0.0.0", "::"})
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_HOST_NAME = re.compile(r"[\w.:-]+", re.ASCII)


def accepted_hosts(host: str, environ: Mapping[str, str]) -> frozenset[str]:
    """The names that a request to a listener on `host` may give in its Host header."""
    return _LOOPBACK | _named_hosts(environ) | ({host} - EVERY_INTERFACE)


class Server(uvicorn.Server):
    """Leaves signals to its caller, which may have running work to store."""

    def capture_signals(self) -> nullcontext[None]:  # type: ignore[override]
        return nullcontext()


def host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _named_hosts(environ: Mapping[str, str]) -> set[str]:
    hosts = set()
    for entry in environ.get(HOSTS, "").replace(",", " ").split():
        is_bare_ipv6 = entry.count(":") > 1 and not {"[", "/"} & set(entry)
        host = entry.lower() if is_bare_ipv6 else host_of(entry if "//" in entry else f"//{entry}")
        if not _HOST_NAME.fullmatch(host):
            raise ConfigError(
                f"{HOSTS} holds {entry!r}, which is not one host; list each name or address."
            )
        hosts.add(host)
    return hosts


def listen(host: str, port: int, flag: str) -> socket.socket:
    """`flag` is what an error tells the user to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        where = joined(host, port)
        if error.errno == errno.EADDRINUSE:
            problem = f"{where} is in use; stop what listens there, or give {flag} another port."
        else:
            problem = (
                f"Cannot listen on {where} ({error.strerror}); "
                "give an address of this machine and a port above 1023."
            )
        raise UsageError(problem) from error
    # With the protocol named, asyncio turns off Nagle's algorithm, which delays small replies.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


def joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
