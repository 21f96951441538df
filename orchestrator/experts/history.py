"""A conversation that keeps within the model's context window and never loses its task.

It only grows at its end, which is what prompt caches need, until it is too large. Then it
shrinks by much at once, so that this happens seldom.
"""

import json
import re
from dataclasses import replace
from functools import cache
from importlib.resources import files

from orchestrator.domain.chat import (
    AssistantMessage,
    ChatRequest,
    Message,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from orchestrator.support.text import clamp, even_cap, first_bytes, last_bytes
from sandbox_tools.read_tools import whole_words

_BYTES_PER_MESSAGE = 40
_SHRINK_TO = 0.6
_SMALLEST_TEXT = 300
_SMALLEST_ANSWER_TOKENS = 1_024
_REMEMBERED_CALLS = 10
_CUT = "\n[... cut to fit the context window ...]\n"
_REMOVED = "[Removed to fit the context window; repeat the call if you still need this.]"
_DROPPED = "[Earlier steps were removed to fit the context window. Their last calls:]"
_STATED_WINDOW = re.compile(
    r"(?:context (?:length|size|window)[ (a-z]{0,12}|read only |tokens > )(\d{3,})"
)


class History:
    """The messages so far. `opening` holds the system prompt, tools and sampling settings."""

    def __init__(self, opening: ChatRequest, task: str, background: str, window: int | None):
        self.opening = opening
        self.background_was_cut = False
        self._task = task
        self._background = background
        self._window = window
        self._bytes_per_token = 3.5
        self._rounds: list[list[Message]] = []
        self._dropped_calls: list[str] = []
        self._postscript = ""

    def add(self, message: AssistantMessage | ToolMessage) -> None:
        if isinstance(message, AssistantMessage):
            self._rounds.append([])
        self._rounds[-1].append(message)

    def tell(self, text: str) -> None:
        """Joins the last message if that is ours, as some endpoints want strict turns."""
        if not self._rounds:
            self._postscript = text
        elif isinstance(last := self._rounds[-1][-1], AssistantMessage):
            self._rounds[-1].append(UserMessage(text))
        else:
            self._rounds[-1][-1] = replace(last, text=f"{last.text}\n\n{text}")

    def request(self) -> ChatRequest:
        """The next request, compacted first if it would leave too little room for an answer."""
        wanted = self.opening.max_output_tokens
        if self._window:
            reserved = min(self._window // 4, wanted or 16_000)
            self._compact(int((self._window - reserved) * self._bytes_per_token))
            free = self._window - int(self._tokens() * 1.2)
            wanted = wanted and min(wanted, max(free, reserved, _SMALLEST_ANSWER_TOKENS))
        return replace(self.opening, messages=self._messages(), max_output_tokens=wanted)

    def calibrate(self, input_tokens: int) -> None:
        """Learns from the count for the request just sent. Some servers count too few."""
        if input_tokens:
            self._bytes_per_token = min(max(self._size() / input_tokens, 1.5), 4)

    def overflowed(self, complaint: str) -> None:
        """The endpoint refused the last request as too long, and may have named its limit."""
        match = _STATED_WINDOW.search(complaint)
        stated = int(match[1]) if match else None
        if stated and (self._window is None or stated < self._window):
            self._window = stated
        else:
            self._window = int(self._tokens() * 0.8)

    def _messages(self) -> list[Message]:
        dropped = self._dropped_calls and "\n".join([_DROPPED, *self._dropped_calls])
        parts = (self._task, self._background, dropped, self._postscript)
        first = UserMessage("\n\n".join(part for part in parts if part))
        return [first, *(message for messages in self._rounds for message in messages)]

    def _size(self) -> int:
        tools = json.dumps([(t.name, t.description, t.parameters) for t in self.opening.tools])
        return _bytes(self.opening.system) + len(tools) + sum(map(_weight, self._messages()))

    def _tokens(self) -> float:
        return self._size() / self._bytes_per_token

    def _compact(self, limit: int) -> None:
        if self._size() <= limit:
            return
        target = limit * _SHRINK_TO
        for messages in self._rounds[:-1]:
            if self._size() > target:
                messages[:] = map(_emptied, messages)
        while len(self._rounds) > 1 and self._size() > target:
            self._drop(self._rounds.pop(0)[0])
        if self._size() > limit:
            self._cut_what_is_left(limit)

    def _drop(self, message: Message) -> None:
        if isinstance(message, AssistantMessage):
            self._dropped_calls += [
                clamp(f"{c.name} {c.arguments}", 80) for c in message.tool_calls
            ]
            del self._dropped_calls[:-_REMEMBERED_CALLS]

    def _cut_what_is_left(self, limit: int) -> None:
        latest = self._rounds[-1] if self._rounds else []
        latest[:1] = map(_emptied, latest[:1])
        sizes = [_bytes(self._background), *(_bytes(message.text) for message in latest)]
        cap = max(even_cap(sizes, limit - self._size() + sum(sizes)), _SMALLEST_TEXT)
        self.background_was_cut |= sizes[0] > cap
        self._background = both_ends(self._background, cap)
        latest[:] = [replace(message, text=both_ends(message.text, cap)) for message in latest]


def both_ends(text: str, limit: int) -> str:
    """At most `limit` bytes, of whole characters, with a mark where the middle was."""
    if _bytes(text) <= limit:
        return text
    tail = (limit - len(_CUT)) // 3
    start, end = first_bytes(text, 2 * tail), last_bytes(text, tail)
    return whole_words(start) + _CUT + whole_words(end[::-1])[::-1]


def _emptied(message: Message) -> Message:
    if isinstance(message, ToolMessage) and len(message.text) > _SMALLEST_TEXT:
        return replace(message, text=_REMOVED)
    if isinstance(message, AssistantMessage):
        return replace(message, tool_calls=tuple(map(_with_short_arguments, message.tool_calls)))
    return message


def _with_short_arguments(call: ToolCall) -> ToolCall:
    if len(call.arguments) <= _SMALLEST_TEXT:
        return call
    arguments = {
        name: both_ends(value, _SMALLEST_TEXT) if isinstance(value, str) else value
        for name, value in json.loads(call.arguments).items()
    }
    return replace(call, arguments=json.dumps(arguments))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _weight(message: Message) -> int:
    size = _BYTES_PER_MESSAGE + _bytes(message.text)
    if isinstance(message, AssistantMessage):
        size += sum(_BYTES_PER_MESSAGE + _bytes(c.name + c.arguments) for c in message.tool_calls)
        size += _bytes(message.reasoning) if message.replay else 0
    return size


@cache
def prompt(*names: str) -> str:
    """A system prompt, put together from these Markdown files in prompts/."""
    folder = files("orchestrator.experts") / "prompts"
    return "\n\n".join((folder / f"{name}.md").read_text("utf-8").strip() for name in names)
