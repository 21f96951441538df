"""OpenAI's SDK, for Chat Completions and Responses."""

import httpx2
import openai

from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.sdk.http import client_options, headers_of


class OpenAIClient(openai.AsyncOpenAI):
    """Takes nothing from the environment."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._own_headers = headers_of(endpoint)
        super().__init__(admin_api_key="", **client_options(endpoint))

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return dict(self._own_headers)

    async def begin(
        self, path: str, content: bytes | None, timeout: httpx2.Timeout
    ) -> httpx2.Response:
        # The SDK adds its own Authorization to each request, unless that is given or omitted here.
        headers = {"Authorization": self._own_headers.get("Authorization", openai.omit)}
        options = openai.RequestOptions(timeout=timeout, headers=headers)
        try:
            if content is None:
                response = await self.get(
                    path, cast_to=httpx2.Response, options=options, stream=True
                )
            else:
                response = await self.post(
                    path, cast_to=httpx2.Response, content=content, options=options, stream=True
                )
        except openai.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
        assert isinstance(response, httpx2.Response)
        return response
