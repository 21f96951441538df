"""Reading the events of one streamed reply. The first event shows which wire format they have."""

from collections.abc import Callable

from orchestrator.domain.chat import Activity, Usage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.faults import Failure, error_in
from orchestrator.providers.formats.chat_draft import ChatDraft
from orchestrator.providers.formats.draft import Draft
from orchestrator.providers.formats.messages_draft import MessagesDraft
from orchestrator.providers.formats.responses_draft import ResponsesDraft
from orchestrator.providers.formats.wire import as_object, as_text, parsed


class ReplyStream:
    """Gives a reply only once all of it has come, so that no half of a tool call is ever run."""

    def __init__(self, on_activity: Callable[[Activity], None] = lambda _: None) -> None:
        self._on_activity = on_activity
        self._draft: Draft | None = None
        self._is_damaged = False

    @property
    def has_begun(self) -> bool:
        return self._draft is not None

    @property
    def is_whole(self) -> bool:
        return self._draft is not None and self._draft.is_whole

    @property
    def is_closed(self) -> bool:
        return self._draft is not None and self._draft.is_closed

    @property
    def bytes_written(self) -> int:
        return self._draft.bytes_written if self._draft else 0

    def usage_so_far(self) -> Usage:
        return self._draft.usage_so_far() if self._draft else Usage()

    def add(self, name: str, data: str) -> Json | None:
        """Takes one server-sent event. Returns the body of an error, if it reports one."""
        whole = parsed(data)
        if name == "error":
            return as_object(whole) or {"message": data}
        # Without blank lines between them, several events read as one.
        lines = data.split("\n") if whole is None else [data]
        for line in map(str.strip, lines):
            event = parsed(line) if whole is None else whole
            if error := _error_in(as_object(event)):
                return error
            if isinstance(event, dict):
                self._add(event)
            elif line == "[DONE]" and self._draft:
                self._draft.close()
            elif line.startswith("{") and not self.is_whole:
                self._is_damaged = True
        return None

    def body(self) -> Json:
        if self._draft is None or not self._draft.is_whole or self._is_damaged:
            message = "The streamed reply ended early, or a part of it was lost; try again."
            raise Failure(ProviderFault.TRANSPORT, message)
        return self._draft.body()

    def _add(self, event: Json) -> None:
        self._draft = self._draft or _draft_for(event)
        if self._draft and not self._draft.is_closed:
            before = self._draft.activity
            self._draft.add(event)
            if self._draft.activity and self._draft.activity is not before:
                self._on_activity(self._draft.activity)


def _draft_for(event: Json) -> Draft | None:
    kind = as_text(event.get("type"))
    if kind.startswith("response."):
        return ResponsesDraft()
    if kind.startswith(("message_", "content_block_")):
        return MessagesDraft()
    return ChatDraft() if "choices" in event else None


def _error_in(event: Json) -> Json | None:
    if error_in(event) or event.get("type") == "error":
        return event
    holders = (as_object(event.get(name)) for name in ("response", "x_groq"))
    return next((holder for holder in holders if error_in(holder)), None)
