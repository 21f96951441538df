"""One request and its response, which may be a JSON document or a stream of events."""

import re
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any, Protocol

import anyio
import httpx2

from orchestrator.domain.errors import ProviderFault
from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.faults import Failure, classify, error_in
from orchestrator.providers.formats.draft import MOST_REPLY_BYTES, too_large
from orchestrator.providers.formats.streams import ReplyStream
from orchestrator.providers.formats.wire import parsed
from orchestrator.providers.sdk.http import CONNECT_TIMEOUT_S, ErrorResponse

_MOST_LISTING_BYTES = 20_000_000
_BOM = b"\xef\xbb\xbf"
# Servers label their responses wrongly in both directions, so the first bytes decide.
_EVENT_STREAM = re.compile(rb"(data|event|id|retry)?:")
_TELLING_BYTES = len("event:")
# Some servers leave the connection open after the end of a reply.
_WAIT_FOR_USAGE_S = 5
_WAIT_FOR_CLOSE_S = 0.1
_BROKEN = (httpx2.HTTPError, httpx2.StreamError, ssl.SSLError, anyio.EndOfStream)


class SdkClient(Protocol):
    """Either SDK. Their own stream readers are not used: they pass off half a call as whole."""

    broken_connection: type[Exception]
    """What it may raise while a response is being read."""

    async def begin(
        self, path: str, content: bytes | None, timeout: httpx2.Timeout
    ) -> httpx2.Response:
        """The unread response to a POST, or to a GET if there is no content."""
        ...

    async def close(self) -> None: ...


class Client:
    """Gives the body of a response as JSON, or raises a classified Failure."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sdk = _sdk_for(endpoint)
        self._breaks = (*_BROKEN, self._sdk.broken_connection)

    async def exchange(
        self, path: str, content: bytes | None, stream: ReplyStream, idle_s: float | None
    ) -> Any:
        """Events, if the response has any, go through `stream`."""
        timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S, read=idle_s)
        limit = _MOST_LISTING_BYTES if content is None else MOST_REPLY_BYTES
        try:
            response = await self._sdk.begin(path, content, timeout)
            try:
                return await self._read(response, stream, limit)
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
        except ErrorResponse as refusal:
            return self._document(refusal.status, refusal.headers, refusal.body)
        except self._breaks as error:
            raise self._broken(error, stream, idle_s) from None

    async def close(self) -> None:
        await self._sdk.close()

    async def _read(self, response: httpx2.Response, stream: ReplyStream, limit: int) -> Any:
        chunks, body = response.aiter_bytes(), bytearray()
        async for chunk in chunks:
            body += chunk
            if len(body) == len(chunk) or len(body) < len(chunk) + _TELLING_BYTES:
                body = body.removeprefix(_BOM).lstrip()
                if _EVENT_STREAM.match(body):
                    await self._read_events(response, _joined(bytes(body), chunks), stream)
                    return stream.body()
            if len(body) > limit:
                raise too_large(limit)
        return self._document(response.status_code, response.headers, body)

    async def _read_events(
        self, response: httpx2.Response, content: AsyncIterator[bytes], stream: ReplyStream
    ) -> None:
        labelled = httpx2.Response(
            200,
            headers={"content-type": "text/event-stream; charset=utf-8"},
            content=content,
            request=response.request,
        )
        try:
            with anyio.CancelScope() as reading:
                async for event in httpx2.EventSource(labelled, MOST_REPLY_BYTES):
                    if error := stream.add(event.event, event.data):
                        raise classify(200, response.headers, error, "", self._endpoint.quirks)
                    if stream.is_whole:
                        wait_s = _WAIT_FOR_CLOSE_S if stream.is_closed else _WAIT_FOR_USAGE_S
                        reading.deadline = min(reading.deadline, anyio.current_time() + wait_s)
        except httpx2.SSEError:
            raise too_large(MOST_REPLY_BYTES) from None
        except self._breaks:
            if not stream.is_whole:
                raise

    def _document(self, status: int, headers: Mapping[str, str], data: bytes | bytearray) -> Any:
        text = data.decode("utf-8-sig", errors="replace")
        body = parsed(text)
        if status >= 300 or body is None or error_in(body):
            raise classify(status, headers, body, text, self._endpoint.quirks)
        return body

    def _broken(self, error: Exception, stream: ReplyStream, idle_s: float | None) -> Failure:
        if isinstance(error.__cause__, httpx2.HTTPError):
            error = error.__cause__
        address, cause = self._endpoint.address, str(error) or type(error).__name__
        if isinstance(error, httpx2.ReadTimeout) and idle_s:
            return Failure(
                ProviderFault.TRANSPORT if stream.has_begun else ProviderFault.HUNG,
                f"Nothing came from {address} for {idle_s:g} s; try later, or raise its "
                "provider's idle_timeout.",
            )
        if stream.has_begun:
            message = f"The reply from {address} broke off ({cause}); try again."
        else:
            message = (
                f"No answer came from {address} ({cause}); check the address and that it is up."
            )
        return Failure(ProviderFault.TRANSPORT, message)


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk
    yield b"\n\n"  # some servers leave out the blank line that ends their last event


def _sdk_for(endpoint: Endpoint) -> SdkClient:
    if endpoint.quirks.api == "messages":
        from orchestrator.providers.sdk.anthropic_client import AnthropicClient

        return AnthropicClient(endpoint)
    from orchestrator.providers.sdk.openai_client import OpenAIClient

    return OpenAIClient(endpoint)
