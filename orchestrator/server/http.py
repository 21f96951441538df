"""The server over HTTP: its address and token, and who is let in."""

import hmac
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.council.services import Services
from orchestrator.domain.errors import ConfigError, UsageError
from orchestrator.domain.tool_arguments import ToolList
from orchestrator.server.lifecycle import Transport, assemble
from orchestrator.server.listening import (
    HOSTS,
    Server,
    accepted_hosts,
    host_of,
    is_loopback,
    joined,
    listen,
)

TOKEN = "EXPERT_COUNCIL_HTTP_TOKEN"

_log = logging.getLogger(__name__)
_ADDRESS = re.compile(r"(?:(?P<host>[\w.-]+|\[[0-9a-f:.]+\])?:)?(?P<port>\d{1,5})", re.A | re.I)
_SHORTEST_TOKEN = 16
_NEW_TOKEN = "such as the output of `openssl rand -hex 32`"


def over_http(address: str, environ: Mapping[str, str], *, has_root: bool) -> Transport:
    """Takes the port at once, so that a wrong set-up fails before any state is touched."""
    host, port = _parse(address)
    token = _token(environ)
    hosts = accepted_hosts(host, environ)
    if not has_root and not is_loopback(host):
        raise UsageError(
            f"Other machines could reach {joined(host, port)}, and name any folder of this one; "
            "add --root with the folder that holds your projects."
        )
    listener = listen(host, port, "--http")

    async def transport(services: Services, listed: ToolList) -> None:
        # We check Host and Origin; FastMCP's refusals would name its own settings.
        app = assemble(services, listed).http_app(path="/mcp", host_origin_protection=False)
        config = uvicorn.Config(
            _AccessCheck(app, hosts, token),
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
        )
        _log.info("Serving at http://%s/mcp", joined(host, listener.getsockname()[1]))
        await Server(config).serve([listener])

    return transport


@dataclass(frozen=True, slots=True)
class _AccessCheck:
    app: ASGIApp
    hosts: frozenset[str]
    token: str = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._own_answer(scope) if scope["type"] == "http" else None
        await (answer or self.app)(scope, receive, send)

    def _own_answer(self, scope: Scope) -> Response | None:
        if scope["path"] == "/health":  # under any name, since a probe uses the bare address
            return JSONResponse({"status": "ok"})
        headers = Headers(scope=scope)
        if host_of("//" + headers.get("host", "")) not in self.hosts:
            return _refusal(421, f"The server does not go by this name; add it to {HOSTS}.")
        if "origin" in headers and host_of(headers["origin"]) not in self.hosts:
            return _refusal(403, f"Pages of this origin are refused; add its host to {HOSTS}.")
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(offered.strip().encode(), self.token.encode())
        if scheme.lower() != "bearer" or not is_right:
            message = f"The token is missing or wrong; send `Authorization: Bearer` and {TOKEN}."
            return _refusal(401, message, {"WWW-Authenticate": "Bearer"})
        return None


def _refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"status": "error", "message": message}, status, headers)


def _parse(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match["port"]) > 65_535:
        raise UsageError(
            f"--http {address!r} is not [HOST:]PORT; write it like 8765 or 0.0.0.0:8765."
        )
    return (match["host"] or "127.0.0.1").strip("[]").lower(), int(match["port"])


def _token(environ: Mapping[str, str]) -> str:
    token = environ.get(TOKEN, "").strip()
    if not token:
        raise ConfigError(f"Serving over HTTP needs a token; set {TOKEN} to a secret {_NEW_TOKEN}.")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError(f"{TOKEN} holds a character that HTTP cannot send; use one {_NEW_TOKEN}.")
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"{TOKEN} is short enough to guess; use {_SHORTEST_TOKEN} characters or more, "
            f"{_NEW_TOKEN}."
        )
    return token
