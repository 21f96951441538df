"""OpenAI's SDK, for Chat Completions and Responses."""

import httpx2
import openai

from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.sdk.http import client_options


class OpenAIClient(openai.AsyncOpenAI):
    """Takes nothing from the environment."""

    broken_connection: type[Exception] = openai.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(admin_api_key="", **client_options(endpoint))

    async def begin(
        self, path: str, content: bytes | None, timeout: httpx2.Timeout
    ) -> httpx2.Response:
        options = openai.RequestOptions(timeout=timeout)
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
        except openai.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
        assert isinstance(response, httpx2.Response)
        return response
