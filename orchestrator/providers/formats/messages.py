"""Anthropic's Messages wire format, with its prompt cache."""

import json
import re

from orchestrator.domain.chat import (
    AssistantMessage,
    ChatRequest,
    Message,
    Replay,
    Reply,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.formats import wire
from orchestrator.providers.formats.tool_call_repair import read_call, resendable
from orchestrator.providers.formats.wire import as_count, as_object, as_objects, as_text
from orchestrator.providers.vendors import Quirks

PATH = "/messages"
THINKING_BLOCKS = ("thinking", "redacted_thinking")

_OUTPUT_TOKENS = 32_000  # this API needs a limit
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
# Models before 4.6 take a number of tokens to think for, and later ones a level of effort.
_TAKES_A_BUDGET = re.compile(r"claude-(3|[a-z]+-4([-.][0-5])?(?![-.]?\d{1,2}\b))")
_BUDGETS = {"low": 2_048, "medium": 8_192, "high": 16_000}
_SMALLEST_BUDGET = 1_024
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def encode(request: ChatRequest, model: ModelSpec, quirks: Quirks) -> Json:
    """Without a temperature, which current models refuse."""
    limit = wire.output_tokens(request, quirks, _OUTPUT_TOKENS) or _OUTPUT_TOKENS
    turns = _turns(request, model)
    body: Json = {"model": model.model_id, "max_tokens": limit, "messages": turns}
    if request.system:
        body["system"] = [{"type": "text", "text": request.system}]
    if request.tools:
        functions = (wire.function_of(tool, quirks) for tool in request.tools)
        body["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in functions
        ]
        # Writing to the cache costs extra, and without tools no second turn would read it.
        if "cache_control" not in quirks.refused_parameters:
            _set_breakpoints(body)
    options = _reasoning(request, model, quirks, limit) | wire.stream_option(quirks)
    return body | wire.accepted(options, quirks)


def decode(body: Json, model: ModelSpec) -> Reply | None:
    if not isinstance(body.get("content"), list):
        return None
    blocks = as_objects(body["content"])
    stop_reason = as_text(body.get("stop_reason"))
    finish = _FINISH_REASONS.get(stop_reason, stop_reason) or None
    calls = [
        _call(block, is_cut=block is blocks[-1] and finish in ("length", "content_filter"))
        for block in blocks
        if block.get("type") == "tool_use"
    ]
    thinks = any(block.get("type") in THINKING_BLOCKS for block in blocks)
    message = AssistantMessage(
        text=_text_of(blocks),
        tool_calls=tuple(calls),
        reasoning="".join(as_text(block.get("thinking")) for block in blocks),
        replay=Replay(model.key, {"blocks": blocks}) if thinks else None,
    )
    return Reply(message, finish, read_usage(as_object(body.get("usage"))))


def _call(block: Json, *, is_cut: bool) -> ToolCall:
    arguments = block.get("partial_json") or block.get("input")
    # The input of a call that was cut off is made into valid JSON, with its last values missing.
    if is_cut and "partial_json" not in block:
        arguments = "{"
    return read_call(block.get("id"), {"name": block.get("name"), "arguments": arguments})


def read_usage(usage: Json) -> Usage:
    read = as_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input_tokens=as_count(usage.get("input_tokens")) + read + written,
        output_tokens=as_count(usage.get("output_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _reasoning(request: ChatRequest, model: ModelSpec, quirks: Quirks, limit: int) -> Json:
    level = quirks.level(request.reasoning_level)
    if level is None or model.reasons is False:
        return {}
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    level = "low" if level == "minimal" else level
    by_its_name = "enabled" if _TAKES_A_BUDGET.search(model.model_id) else "adaptive"
    if (quirks.thinking_type or by_its_name) == "adaptive":
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    budget = min(_BUDGETS.get(level, _BUDGETS["high"]), limit // 2)
    thinking = {"type": "enabled", "budget_tokens": budget}
    return {"thinking": thinking} if budget >= _SMALLEST_BUDGET else {}


def _set_breakpoints(body: Json) -> None:
    """After the system prompt, after this request, and where the last request ended.

    The cache is searched only 20 blocks back from a breakpoint, and one round can add more.
    """
    from_user = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    for blocks in filter(None, (body.get("system"), *from_user[-2:])):
        blocks[-1] = blocks[-1] | _BREAKPOINT


def _turns(request: ChatRequest, model: ModelSpec) -> list[Json]:
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message, model)
    return turns


def _blocks(message: Message, model: ModelSpec) -> list[Json]:
    text = message.text if message.text.strip() else wire.NO_TEXT
    if isinstance(message, UserMessage):
        return [{"type": "text", "text": text}]
    if isinstance(message, ToolMessage):
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": text}]
    calls: list[Json] = [
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": json.loads(resendable(call.arguments)),
        }
        for call in message.tool_calls
    ]
    received = wire.own_replay(message, model).get("blocks", [])
    said = [{"type": "text", "text": text}] if message.text.strip() or not calls else []
    if not message.text.strip() or _text_of(received) != message.text:
        received = [block for block in received if block.get("type") != "text"]
        first_call = next((i for i, b in enumerate(received) if b.get("type") == "tool_use"), None)
        place = len(received) if first_call is None else first_call
        received[place:place] = said
    return _in_order(received, calls)


def _in_order(received: list[Json], calls: list[Json]) -> list[Json]:
    """Thinking is checked against its signature, so it goes back unchanged and in its place."""
    blocks, waiting = [], iter(calls)
    for block in received:
        if block.get("type") in THINKING_BLOCKS:
            blocks.append(block)
        elif block.get("type") == "text" and as_text(block.get("text")).strip():
            blocks.append({"type": "text", "text": as_text(block["text"])})
        elif block.get("type") == "tool_use" and (call := next(waiting, None)):
            blocks.append(call)
    return [*blocks, *waiting]


def _text_of(blocks: list[Json]) -> str:
    return "".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text")
