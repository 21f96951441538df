"""A scripted reply in the Chat Completions wire format."""

import itertools
import json
from collections.abc import Iterator

from orchestrator.demo.exchanges import Completion, HttpRequest, event, halves
from orchestrator.domain.wire import Json

_CHARACTERS_PER_TOKEN = 4
_call_numbers = itertools.count(1)


def whole(turn: Completion, request: HttpRequest) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{next(_call_numbers)}",
                "type": "function",
                "function": {"name": made.name, "arguments": made.arguments},
            }
            for made in turn.calls
        ]
    prompt = request.size // _CHARACTERS_PER_TOKEN
    written = len(json.dumps(message)) // _CHARACTERS_PER_TOKEN
    usage = {"prompt_tokens": prompt, "completion_tokens": written} | turn.usage
    usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
    choice = {"index": 0, "message": message, "finish_reason": turn.finish_reason}
    head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": request.model}
    return head | {"choices": [choice], "usage": usage}


def events(body: Json, request: HttpRequest) -> Iterator[bytes]:
    """The same reply as a stream. As at OpenAI, it has usage only if the request asks for it."""
    (choice,) = body["choices"]
    head = {name: body[name] for name in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for delta in _deltas(choice["message"]):
        yield event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield event(head | {"choices": [last]})
    if request.body.get("stream_options", {}).get("include_usage"):
        yield event(head | {"choices": [], "usage": body["usage"]})
    yield event("[DONE]")


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    for field in ("reasoning_content", "content"):
        yield from ({field: piece} for piece in halves(message.get(field) or ""))
    for index, made in enumerate(message.get("tool_calls", ())):
        opening = made | {"index": index, "function": made["function"] | {"arguments": ""}}
        yield {"tool_calls": [opening]}
        for piece in halves(made["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
