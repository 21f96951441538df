"""Anthropic's SDK, for Messages."""

from collections.abc import Awaitable, Callable
from functools import partial

import anthropic
import httpx2

from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.sdk.http import client_options


class AnthropicClient(anthropic.AsyncAnthropic):
    """Takes nothing from the environment, and hands no prompt to a tracer."""

    broken_connection: type[Exception] = anthropic.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(open_telemetry=False, **client_options(endpoint))

    async def begin(
        self, path: str, content: bytes | None, timeout: httpx2.Timeout
    ) -> httpx2.Response:
        options = anthropic.RequestOptions(timeout=timeout)
        # The SDK's own types allow a stream only as its own class.
        send: Callable[..., Awaitable[httpx2.Response]] = self.get
        if content is not None:
            send = partial(self.post, content=content)
        try:
            return await send(path, cast_to=httpx2.Response, options=options, stream=True)
        except anthropic.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
