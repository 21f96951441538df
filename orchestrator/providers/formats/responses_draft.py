"""A streamed reply in Responses, whose last event holds all of it."""

from orchestrator.domain.chat import Activity
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.draft import Draft
from orchestrator.providers.formats.wire import as_object, as_text

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesDraft(Draft):
    """Keeps each finished item too, since some servers leave them out of the last event."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, event: Json) -> None:
        kind, item = as_text(event.get("type")), as_object(event.get("item"))
        if kind == "response.output_item.added" or kind.endswith(".delta"):
            is_thinking = "reasoning" in kind or item.get("type") == "reasoning"
            self.activity = Activity.THINKING if is_thinking else Activity.WRITING
            self.count(as_text(event.get("delta")))
        elif kind == "response.output_item.done":
            self._items.append(self.kept(item))
        elif kind in _ENDINGS:
            self._response = {"status": kind.partition(".")[2], **as_object(event.get("response"))}
            self.is_whole = self.is_closed = True

    def body(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}
