"""The HTTP client that both SDKs are given."""

import socket
from base64 import b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from orchestrator.providers.endpoints import Endpoint, has_local_host

CONNECT_TIMEOUT_S = 10
_FRAMING = ("Host", "Content-Length", "Accept-Encoding", "Connection")
_MOST_ERROR_BYTES = 1_000_000
# A router may forget a connection that is silent for some minutes, and tell neither side.
# macOS calls the first of these TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


class ErrorResponse(Exception):
    """A response with a status of 300 or more, and the start of its body."""

    def __init__(self, response: httpx2.Response, body: bytes) -> None:
        self.status, self.headers, self.body = response.status_code, response.headers, body


def client_options(endpoint: Endpoint) -> dict[str, Any]:
    """For either SDK: send this endpoint's key, follow no redirect and never retry."""
    url, own_headers = urlsplit(endpoint.base_url), _headers_of(endpoint)

    async def prepare(request: httpx2.Request) -> None:
        # An SDK's own headers carry OPENAI_ORG_ID, ANTHROPIC_CUSTOM_HEADERS and the like.
        framing = {name: request.headers[name] for name in _FRAMING if name in request.headers}
        request.headers = httpx2.Headers(framing)
        request.headers.update(own_headers)
        # Socket options would need a transport of our own, which ignores the proxy variables.
        request.extensions["trace"] = _keep_alive

    return {
        "base_url": url._replace(query="").geturl(),
        "default_query": dict(parse_qsl(url.query)),
        # Left empty, an SDK would look for a key in the environment.
        "api_key": endpoint.api_key or "none",
        "max_retries": 0,
        "http_client": httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
            # A proxy from the environment could not reach a local host, nor may it see its key.
            trust_env=url.scheme == "https" or not has_local_host(endpoint),
            event_hooks={"request": [prepare], "response": [_raise_on_error]},
        ),
    }


def _headers_of(endpoint: Endpoint) -> dict[str, str]:
    key, quirks = endpoint.api_key, endpoint.quirks
    headers = {
        "Accept": "application/json",
        "Content-Type": "application/json",
        "User-Agent": "expert-council",
        "Authorization": f"Bearer {key or 'none'}",
        **dict(quirks.extra_headers),
    }
    # A JSON web token, such as one from Entra ID, is good only as a bearer token.
    if key and quirks.key_header and not key.startswith("eyJ"):
        headers[quirks.key_header] = key
    if endpoint.headers and not key:
        del headers["Authorization"]  # the user's own headers hold the credentials
    if (url := httpx2.URL(endpoint.base_url)).username:
        password = b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers["Authorization"] = f"Basic {password}"
    return {name.title(): value for name, value in (*headers.items(), *endpoint.headers)}


async def _keep_alive(event: str, details: dict[str, Any]) -> None:
    if event.endswith(".connect_tcp.complete"):
        connection = details["return_value"].get_extra_info("socket")
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                if hasattr(socket, name):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _raise_on_error(response: httpx2.Response) -> None:
    """The SDKs would read an error's body to its end, however long."""
    if response.status_code >= 300:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MOST_ERROR_BYTES:
                break
        raise ErrorResponse(response, bytes(body))
