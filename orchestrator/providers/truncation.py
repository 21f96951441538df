"""Local servers that cut a long prompt without saying so: avoiding that, and noticing it."""

from dataclasses import replace

from orchestrator.domain.chat import AssistantMessage, ChatRequest, UserMessage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.models import ModelSpec
from orchestrator.providers.connection import Connection
from orchestrator.providers.faults import Failure
from orchestrator.providers.formats.wire import as_count, as_object, as_objects
from orchestrator.providers.vendors import TruncatingServer

_USUAL_BYTES_PER_TOKEN = 3.5
# Prose and code take three to five characters a token, so twice that means that text is missing.
_MOST_LETTERS_PER_TOKEN = 8
# Less is proof enough if the count is also that of a usual window.
_MOST_CHARACTERS_PER_TOKEN = 4.5
_SMALLEST_WINDOW = 256
_USUAL_WINDOWS = tuple(2**power for power in range(9, 19))
_TEMPLATE_TOKENS = 8
# The path that lists the loaded models, the list's key, and that of an entry's context size.
_LOADED_MODELS = {
    "ollama": ("/api/ps", "models", "context_length"),
    "lmstudio": ("/api/v0/models", "data", "loaded_context_length"),
}
_REMEDIES = {
    "ollama": "restart it with a larger OLLAMA_CONTEXT_LENGTH",
    "lmstudio": "load the model with a larger context length",
}


class TruncationWatch:
    """Follows one conversation. Its overflows name the window, so that the history can fit it."""

    def __init__(self, model: ModelSpec, connection: Connection) -> None:
        self._model, self._connection = model, connection
        self._window: int | None = None
        self._times_asked = 0
        self._last: tuple[ChatRequest, int] | None = None

    async def check_request(self, request: ChatRequest, server: TruncatingServer) -> None:
        await self._ask_for_window(server)
        per_token = _USUAL_BYTES_PER_TOKEN
        if self._last:
            per_token = min(max(_size(self._last[0]) / self._last[1], 1.5), 4)
        if self._window and _size(request) / per_token > self._window:
            cause = f"The prompt is too long for the server's context size of {self._window} tokens"
            raise _overflow(cause, server)

    async def check_reply(self, request: ChatRequest, read: int, server: TruncatingServer) -> None:
        """`read` is the server's count of the prompt's tokens."""
        if read < _SMALLEST_WINDOW:
            return
        await self._ask_for_window(server)
        if (
            self._is_full(request, read)
            or _lacks_much(request, read)
            or self._shrank(request, read)
        ):
            raise _overflow(f"The server read only {read} tokens of a longer prompt", server)
        self._last = replace(request, messages=tuple(request.messages)), read

    async def _ask_for_window(self, server: TruncatingServer) -> None:
        """Twice at most: a model may be loaded only by the first request."""
        if self._window or self._times_asked == 2:
            return
        self._times_asked += 1
        path, entries, size = _LOADED_MODELS[server]
        try:
            body = as_object(await self._connection.get_beside_v1(path))
        except Failure:  # an old version, or a proxy that serves only /v1
            return
        names = (self._model.model_id, f"{self._model.model_id}:latest")
        for entry in as_objects(body.get(entries)):
            if (entry.get("name") or entry.get("id")) in names:
                self._window = as_count(entry.get(size)) or None

    def _is_full(self, request: ChatRequest, read: int) -> bool:
        if self._window and 0 <= self._window - read <= _TEMPLATE_TOKENS:
            return True
        is_a_window = any(abs(read - window) <= _TEMPLATE_TOKENS for window in _USUAL_WINDOWS)
        if not is_a_window:
            return False
        characters = sum(len(" ".join(text.split())) for text in _texts(request))
        return characters > read * _MOST_CHARACTERS_PER_TOKEN

    def _shrank(self, request: ChatRequest, read: int) -> bool:
        if self._last is None:
            return False
        last, last_read = self._last
        # Templates drop old thinking once the user speaks again, which shortens a prompt honestly.
        added = request.messages[len(last.messages) :]
        grew = bool(added) and not any(isinstance(message, UserMessage) for message in added)
        same_start = tuple(request.messages[: len(last.messages)]) == last.messages
        same_frame = (request.system, request.tools) == (last.system, last.tools)
        return grew and same_start and same_frame and read < last_read


def _overflow(cause: str, server: TruncatingServer) -> Failure:
    remedy = f"{_REMEDIES[server]}, and give the model that context_window"
    return Failure(ProviderFault.CONTEXT_OVERFLOW, f"{cause}; {remedy}.")


def _lacks_much(request: ChatRequest, read: int) -> bool:
    # A run of spaces or rule characters is one token, however long.
    letters = sum(sum(map(str.isalnum, text)) for text in _texts(request))
    return letters > read * _MOST_LETTERS_PER_TOKEN


def _texts(request: ChatRequest) -> list[str]:
    texts = [request.system, *(tool.description for tool in request.tools)]
    for message in request.messages:
        texts.append(message.text)
        if isinstance(message, AssistantMessage):
            texts += [call.arguments for call in message.tool_calls]
    return texts


def _size(request: ChatRequest) -> int:
    schemas = sum(len(str(tool.parameters)) for tool in request.tools)
    return schemas + sum(len(text.encode(errors="replace")) for text in _texts(request))
