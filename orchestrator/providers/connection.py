"""One endpoint's connections: a request gives JSON or a classified failure."""

import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.endpoints import BUILT_IN_ADDRESSES, Endpoint, is_self_hosted
from orchestrator.providers.faults import Failure
from orchestrator.providers.formats.streams import ReplyStream
from orchestrator.providers.masks import Redactor
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

if TYPE_CHECKING:
    from orchestrator.providers.sdk.exchange import Client

_MESSAGE_LIMIT = 800
_GET_TIMEOUT_S = 15
_IDLE_S = 300
# Without a graphics card, reading a long prompt alone takes many minutes.
_SELF_HOSTED_IDLE_S = 900
_SHORTEST_HIDDEN_VALUE = 4


class Connection:
    """Requests to one endpoint, over a client that is opened at the first of them."""

    def __init__(self, endpoint: Endpoint, redact: Redactor) -> None:
        self.endpoint = endpoint
        self._redact = redact
        self._client: Client | None = None
        self._opening = anyio.Lock()
        self._never_streams = False

    async def post(self, path: str, body: Json, stream: ReplyStream) -> Any:
        """The whole reply, whether or not it came as a stream."""
        content = self._encoded(body)
        client = await self._open()
        reply = await client.exchange(path, content, stream, self._idle_seconds(body))
        self._never_streams = not stream.has_begun
        return reply

    async def get(self, path: str) -> Any:
        client = await self._open()
        with anyio.move_on_after(_GET_TIMEOUT_S):
            return await client.exchange(path, None, ReplyStream(), None)
        raise self.silence(_GET_TIMEOUT_S, ProviderFault.TRANSPORT)

    async def get_beside_v1(self, path: str) -> Any:
        """From a local server's own API."""
        url = urlsplit(self.endpoint.base_url)
        address = url._replace(path=url.path.removesuffix("/v1") + path, query="")
        return await self.get(address.geturl())

    def silence(self, seconds: float, fault: ProviderFault) -> Failure:
        message = f"No answer came from {self.endpoint.address} in {seconds:.0f} s; try later."
        return Failure(fault, message)

    def explain(self, failure: Failure, requests: int = 1, model_id: str = "") -> ProviderError:
        """The failure as callers may see it. Keys go before the cut, which could split one."""
        status = f"HTTP {failure.status}: " if failure.status else ""
        message = self._redact(status + failure.message)
        for _, value in self.endpoint.headers:
            if len(value) >= _SHORTEST_HIDDEN_VALUE:
                message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "[redacted]", message)
        message = clamp(one_line(message), _MESSAGE_LIMIT)
        if failure.status == 404 and self.endpoint.is_bare_host:
            message += " (The base_url has no path; it may need to end in /v1.)"
        elif failure.status == 404:
            message += " (Check the model_id, and the path of the base_url.)"
        return ProviderError(
            failure.fault,
            message,
            retry_after=failure.retry_after,
            requests=requests,
            about_one_model=bool(model_id) and failure.names_model(model_id),
        )

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    def _encoded(self, body: Json) -> bytes:
        """A file that a model reads, such as a host's mcp.json, can hold another provider's key.

        What the user configured goes as it is: a header may well repeat the model's name.
        """
        extra, redact, fields = self.endpoint.extra_body, self._redact.for_prompts(), []
        for name, value in _overlaid(body, extra).items():
            text = json.dumps({name: value}, ensure_ascii=False, separators=(",", ":"))[1:-1]
            fields.append(text if name == "model" or name in extra else redact(text))
        return f"{{{','.join(fields)}}}".encode(errors="replace")

    def _idle_seconds(self, body: Json) -> float | None:
        """A reply that comes whole is silent until then, so only the caller's deadline ends it."""
        if self.endpoint.idle_timeout_s or self._never_streams or not body.get("stream"):
            return self.endpoint.idle_timeout_s
        return _SELF_HOSTED_IDLE_S if is_self_hosted(self.endpoint) else _IDLE_S

    async def _open(self) -> "Client":
        if self.endpoint.switched_off:
            raise Failure(
                ProviderFault.REFUSED,
                f"{BUILT_IN_ADDRESSES} is off; set providers.{self.endpoint.provider}.base_url.",
            )
        if self._client is None:
            async with self._opening:
                if self._client is None:
                    self._client = await off_loop_cancellable(self._build)
        return self._client

    def _build(self) -> "Client":
        from orchestrator.providers.sdk.exchange import Client

        try:
            return Client(self.endpoint)
        except Exception as error:  # each wrong variable raises another type
            raise Failure(
                ProviderFault.REFUSED,
                f"No connection to {self.endpoint.address} could be set up ({error}); check the "
                "address, and the proxy and certificate variables.",
            ) from None


def _overlaid(body: Json, extra: Json) -> Json:
    merged = dict(body)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            merged[name] = _overlaid(body[name], value)
        else:
            merged[name] = value
    return merged
