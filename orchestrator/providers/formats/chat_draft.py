"""A streamed reply in Chat Completions, as its many imitators send it."""

from typing import Any

from orchestrator.domain.chat import Activity
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.draft import Draft, joined
from orchestrator.providers.formats.tool_call_repair import arguments_text
from orchestrator.providers.formats.wire import as_object, as_objects, as_text, parsed

_GROWING_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ChatDraft(Draft):
    """Bears with calls that have no index, share one, or repeat their id and name."""

    def __init__(self) -> None:
        super().__init__()
        self._head: Json = {}
        self._message: Json = {}
        self._thinking_parts: Json = {}
        self._in_think_tag = False
        self._calls: list[Json] = []
        self._call_at: dict[int, Json] = {}
        self._details: list[Json] = []
        self._finish_reason: str | None = None

    def add(self, event: Json) -> None:
        choice = next(iter(as_objects(event.get("choices"))), {})
        for holder in (as_object(event.get("x_groq")), choice, event):
            self._head |= {f: holder[f] for f in ("usage", "system_fingerprint") if holder.get(f)}
        delta = as_object(choice.get("delta"))
        if not (delta or self.bytes_written):  # a gateway may send the whole reply as one event
            delta = as_object(choice.get("message"))
        self._add_reasoning(delta)
        self._add_text(delta)
        for place, piece in enumerate(as_objects(delta.get("tool_calls"))):
            self._add_call(piece, place)
        if reason := as_text(choice.get("finish_reason")):
            self._finish_reason, self.is_whole = reason, True

    def close(self) -> None:
        """A gateway sends `[DONE]` also when its supplier broke off in the middle of a call."""
        super().close()
        arguments = (joined(call).get("arguments", "") for call in self._calls)
        self.is_whole |= all(parsed(text) is not None for text in arguments)

    def body(self) -> Json:
        message = joined(self._message)
        if self._thinking_parts:
            text = {"type": "text", "text": message.get("content", "")}
            message["content"] = [joined(self._thinking_parts), text]
        message["reasoning_details"] = list(map(joined, self._details))
        message["tool_calls"] = [call | {"function": call} for call in map(joined, self._calls)]
        choice = {"message": message, "finish_reason": self._finish_reason}
        return self._head | {"choices": [choice]}

    def _add_reasoning(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if delta.get(field):
                self.append(self._message, field, delta[field])
                self.activity = Activity.THINKING
        for detail in as_objects(delta.get("reasoning_details")):
            self._add_detail(detail)
            self.activity = Activity.THINKING

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a block in pieces, but its signature is for the whole of it."""
        last = self._details[-1] if self._details else {}
        field = _GROWING_DETAILS.get(as_text(detail.get("type")))
        goes_on = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field is None or not goes_on or (last.get("signature") and detail.get(field)):
            self._details.append(self.kept(detail))
            return
        self.append(last, field, detail.get(field))
        if added := {
            key: v for key, v in detail.items() if v and key != field and not last.get(key)
        }:
            last |= self.kept(added)

    def _add_text(self, delta: Json) -> None:
        content: Any = delta.get("content")
        for part in as_objects(content):  # Mistral's thinking
            if part.get("thinking"):
                self.append(self._thinking_parts, "thinking", as_text(part["thinking"]))
                self.activity = Activity.THINKING
        text = content if isinstance(content, str) else as_text(content)
        if text:
            self._in_think_tag = (
                self._in_think_tag or "<think>" in text
            ) and "</think>" not in text
            self.activity = Activity.THINKING if self._in_think_tag else Activity.WRITING
        self.append(self._message, "content", text)
        self.append(self._message, "refusal", delta.get("refusal"))

    def _add_call(self, piece: Json, place: int) -> None:
        function = as_object(piece.get("function"))
        index = piece["index"] if isinstance(piece.get("index"), int) else None
        latest = self._calls[-1] if self._calls and not place else None
        call = latest if index is None else self._call_at.get(index)
        if call is None or _begins_another(call, piece.get("id"), function):
            self._calls.append(call := self.kept({}))
        if index is not None:
            self._call_at[index] = call
        given = {
            "id": piece.get("id"),
            "name": function.get("name"),
            "extra_content": piece.get("extra_content"),
        }
        if added := {key: value for key, value in given.items() if value and not call.get(key)}:
            call |= self.kept(added)
        if (arguments := function.get("arguments")) is not None:
            text = arguments if isinstance(arguments, str) else arguments_text(arguments)
            self.append(call, "arguments", text)
        self.activity = Activity.WRITING


def _begins_another(call: Json, call_id: Any, function: Json) -> bool:
    if not (function.get("name") and call.get("name")):
        return False
    if function["name"] != call["name"] or (call_id and call.get("id") not in (None, call_id)):
        return True
    # With nothing else to tell two calls apart, the first has ended once its arguments have.
    arguments = function.get("arguments")
    opens = isinstance(arguments, dict) or as_text(arguments).lstrip().startswith("{")
    return opens and isinstance(parsed(joined(call).get("arguments", "")), dict)
