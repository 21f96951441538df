"""A reply that is still arriving, whatever its wire format."""

import json
from abc import ABC, abstractmethod
from io import StringIO
from typing import Any

from orchestrator.domain.chat import Activity, Usage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.faults import Failure

# About ten times what a model with an output limit of 128,000 tokens can write.
MOST_REPLY_BYTES = 5_000_000
# What a small object takes in memory beyond its JSON.
_BYTES_PER_PART = 300


def too_large(limit: int) -> Failure:
    return Failure(
        ProviderFault.REFUSED,
        f"The response is larger than the limit of {limit / 1e6:g} MB; check the base_url, or "
        "use another model.",
    )


class Draft(ABC):
    """Puts a stream's events together into the body that an unstreamed reply would have."""

    def __init__(self) -> None:
        self.activity: Activity | None = None
        self.is_whole = False
        """The model has finished. The token counts may still follow."""
        self.is_closed = False
        """The last event has come."""
        self.bytes_written = 0
        """Of the text, reasoning and arguments."""
        self._bytes_kept = 0

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...

    def usage_so_far(self) -> Usage:
        """The counts that came before the end, in a format that sends any."""
        return Usage()

    def close(self) -> None:
        """The server sent `[DONE]`."""
        self.is_closed = True

    def append(self, holder: Json, field: str, text: Any) -> None:
        """Adds to a text field, which `joined` makes a string again."""
        if not isinstance(text, str) or not text:
            return
        if not isinstance(start := holder.get(field), StringIO):
            holder[field] = StringIO()
            holder[field].write(start if isinstance(start, str) else "")
        holder[field].write(text)
        self.count(text)

    def count(self, text: str) -> None:
        self.bytes_written += len(text.encode(errors="replace"))
        if self.bytes_written > MOST_REPLY_BYTES:
            raise too_large(MOST_REPLY_BYTES)

    def kept(self, part: Json) -> Json:
        """Counts a part that came whole towards the limit."""
        self._bytes_kept += len(json.dumps(part)) + _BYTES_PER_PART
        if self._bytes_kept > MOST_REPLY_BYTES:
            raise too_large(MOST_REPLY_BYTES)
        return part


def joined(part: Json) -> Json:
    # JSON can spell one character as two halves, and a server can put them in two events.
    return {
        field: value.getvalue().encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if isinstance(value, StringIO)
        else value
        for field, value in part.items()
    }
