"""A streamed reply in Anthropic's Messages."""

from orchestrator.domain.chat import Activity, Usage
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.draft import Draft, joined
from orchestrator.providers.formats.messages import THINKING_BLOCKS, read_usage
from orchestrator.providers.formats.wire import as_count, as_object, as_text

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


class MessagesDraft(Draft):
    """A call's input stays the text that came, so that one which was cut off stays invalid."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}
        self._stop_reason = ""

    def add(self, event: Json) -> None:
        index, delta = as_count(event.get("index")), as_object(event.get("delta"))
        match event.get("type"):
            case "message_start":
                self._add_usage(as_object(event.get("message")))
            case "content_block_start":
                block = self._blocks[index] = self.kept(as_object(event.get("content_block")))
                is_thinking = block.get("type") in THINKING_BLOCKS
                self.activity = Activity.THINKING if is_thinking else Activity.WRITING
            case "content_block_delta" if index in self._blocks:
                for field in _GROWING_FIELDS:
                    self.append(self._blocks[index], field, delta.get(field))
            case "message_delta":
                self._add_usage(event)
                self._stop_reason = as_text(delta.get("stop_reason")) or self._stop_reason
                self.is_whole = bool(self._stop_reason)
            case "message_stop":
                self.is_closed = True

    def body(self) -> Json:
        content = list(map(joined, self._blocks.values()))
        return {"content": content, "stop_reason": self._stop_reason, "usage": self._usage}

    def usage_so_far(self) -> Usage:
        return read_usage(self._usage)

    def _add_usage(self, holder: Json) -> None:
        """Later counts are totals, and replace the earlier ones."""
        usage = as_object(holder.get("usage"))
        self._usage |= {name: usage[name] for name in _COUNTS if usage.get(name)}
