"""Anthropic's SDK, for Messages."""

import anthropic
import httpx2

from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.sdk.http import client_options, headers_of


class AnthropicClient(anthropic.AsyncAnthropic):
    """Takes nothing from the environment, and hands no prompt to a tracer."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._own_headers = headers_of(endpoint)
        super().__init__(open_telemetry=False, **client_options(endpoint))

    @property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        return {"Authorization": anthropic.omit, **self._own_headers}

    async def begin(
        self, path: str, content: bytes | None, timeout: httpx2.Timeout
    ) -> httpx2.Response:
        headers = {"Authorization": self._own_headers.get("Authorization", anthropic.omit)}
        options = anthropic.RequestOptions(timeout=timeout, headers=headers)
        try:
            if content is None:
                response = await self.get(
                    path, cast_to=httpx2.Response, options=options, stream=True
                )
            else:
                response = await self.post(
                    path, cast_to=httpx2.Response, content=content, options=options, stream=True
                )
        except anthropic.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
        assert isinstance(response, httpx2.Response)
        return response
