"""OpenAI's SDK, for Chat Completions and Responses."""

from collections.abc import Awaitable, Callable
from functools import partial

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
        # The SDK's own types allow a stream only as its own class.
        send: Callable[..., Awaitable[httpx2.Response]] = self.get
        if content is not None:
            send = partial(self.post, content=content)
        try:
            return await send(path, cast_to=httpx2.Response, options=options, stream=True)
        except openai.APIConnectionError as error:
            raise (error.__cause__ or httpx2.TransportError(str(error))) from None
