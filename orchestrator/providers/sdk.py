"""The OpenAI SDK, kept to carrying bytes. Importing this takes about a second."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from orchestrator.domain.errors import ProviderFault
from orchestrator.providers.endpoints import Endpoint, has_local_host
from orchestrator.providers.faults import Failure

_CONNECT_TIMEOUT_S = 10


class Client(openai.AsyncOpenAI):
    """Sends this endpoint's key, follows no redirect and never retries."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        url = urlsplit(endpoint.base_url)
        super().__init__(
            base_url=url._replace(query="").geturl(),
            default_query=dict(parse_qsl(url.query)),
            # Left empty, the SDK would take OPENAI_API_KEY instead.
            api_key=endpoint.api_key or "none",
            admin_api_key="",
            max_retries=0,
            # Keep-alive bytes defeat a read timeout, so the caller sets an overall deadline.
            timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                # A proxy from the environment could not reach a local host, nor may it see its key.
                trust_env=url.scheme == "https" or not has_local_host(endpoint),
            ),
        )

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Replaces the SDK's, which carry OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like."""
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "expert-council",
            **dict(self._endpoint.quirks.extra_headers),
        }

    async def exchange(
        self, path: str, content: bytes | None
    ) -> tuple[int, Mapping[str, str], str]:
        """Status, headers and text of a POST, or of a GET if there is no content."""
        try:
            if content is None:
                response = await self.get(path, cast_to=httpx2.Response)
            else:
                response = await self.post(path, cast_to=httpx2.Response, content=content)
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            raise Failure(
                ProviderFault.TRANSPORT,
                f"No answer came from {self._endpoint.address} "
                f"({str(cause) or type(cause).__name__}); check the address and that it is up.",
            ) from None
        return response.status_code, response.headers, response.text
