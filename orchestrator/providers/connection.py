"""One endpoint's connections: a request gives JSON or a classified failure."""

import json
from typing import TYPE_CHECKING, Any

import anyio

from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.endpoints import BUILT_IN_ADDRESSES, Endpoint
from orchestrator.providers.faults import Failure, classify, error_in
from orchestrator.providers.masks import Redactor
from orchestrator.providers.wire import parsed
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

if TYPE_CHECKING:
    from orchestrator.providers.sdk import Client

_MESSAGE_LIMIT = 800
_GET_TIMEOUT_S = 15


class Connection:
    """Requests to one endpoint, over a client that is opened at the first of them."""

    def __init__(self, endpoint: Endpoint, redact: Redactor) -> None:
        self.endpoint = endpoint
        self._redact = redact
        self._client: Client | None = None
        self._opening = anyio.Lock()

    async def post(self, path: str, body: Json) -> Any:
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        # A file that a model reads, such as a host's mcp.json, can hold another provider's key.
        text = self._redact.for_prompts()(text)
        return await self._send(await self._open(), path, text.encode(errors="replace"))

    async def get(self, path: str) -> Any:
        client = await self._open()
        with anyio.move_on_after(_GET_TIMEOUT_S):
            return await self._send(client, path, None)
        raise self.silence(_GET_TIMEOUT_S)

    def silence(self, seconds: float) -> Failure:
        message = f"No answer came from {self.endpoint.address} in {seconds:.0f} s; try later."
        return Failure(ProviderFault.TRANSPORT, message)

    def explain(self, failure: Failure, requests: int = 1) -> ProviderError:
        """The failure as callers may see it. Keys go before the cut, which could split one."""
        status = f"HTTP {failure.status}: " if failure.status else ""
        message = clamp(one_line(self._redact(status + failure.message)), _MESSAGE_LIMIT)
        if failure.status == 404 and self.endpoint.is_bare_host:
            message += " (The base_url has no path; it may need to end in /v1.)"
        elif failure.status == 404:
            message += " (Check the model_id, and the path of the base_url.)"
        return ProviderError(
            failure.fault, message, retry_after=failure.retry_after, requests=requests
        )

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _send(self, client: "Client", path: str, content: bytes | None) -> Any:
        status, headers, text = await client.exchange(path, content)
        body = parsed(text.removeprefix("\ufeff"))
        if status >= 300 or body is None or error_in(body):
            raise classify(status, headers, body, text, self.endpoint.quirks)
        return body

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
        from orchestrator.providers.sdk import Client

        try:
            return Client(self.endpoint)
        except Exception as error:  # each wrong variable raises another type
            raise Failure(
                ProviderFault.REFUSED,
                f"No connection to {self.endpoint.address} could be set up ({error}); check the "
                "address, and the proxy and certificate variables.",
            ) from None
