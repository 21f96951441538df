"""What the scripted model receives and sends."""

import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from orchestrator.domain.wire import Json


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    """A request that the scripted model received."""

    path: str
    headers: Mapping[str, str]
    """With lower-case names."""
    body: Json
    size: int
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set when the client goes away before it is answered, or the server stops."""

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def messages(self) -> list[Json]:
        return list(self.body.get("messages", ()))


@dataclass(frozen=True)
class Call:
    """A tool call that the scripted model makes."""

    name: str
    arguments: str


@dataclass(frozen=True)
class Completion:
    """A scripted reply of the model."""

    text: str
    calls: tuple[Call, ...]
    finish_reason: str
    usage: Json
    reasoning: str = ""


@dataclass(frozen=True)
class Response:
    """A scripted HTTP response, sent as it is."""

    status: int
    body: bytes
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Stream:
    """A scripted response that is sent piece by piece. A `ConnectionError` in it cuts the line."""

    pieces: Iterable[bytes]
    content_type: str = "text/event-stream"


def event(data: Json | str, name: str = "") -> bytes:
    """One server-sent event."""
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
    return (f"event: {name}\n{line}" if name else line).encode()


def halves(text: str) -> list[str]:
    """Text as a stream delivers it: in pieces that mean nothing alone."""
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]
