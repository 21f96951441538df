"""Anthropic's SDK, for Messages."""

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
        unread: bool = True  # as a literal, it would be typed as the SDK's own stream
        response: object
        try:
            if content is None:
                response = await self.get(
                    path, cast_to=httpx2.Response, options=options, stream=unread
                )
            else:
                response = await self.post(
                    path, cast_to=httpx2.Response, content=content, options=options, stream=unread
                )
        except anthropic.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
        assert isinstance(response, httpx2.Response)
        return response
