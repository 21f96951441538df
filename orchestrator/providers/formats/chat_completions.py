"""The Chat Completions wire format."""

import re

from orchestrator.domain.chat import AssistantMessage, ChatRequest, Replay, Reply, ToolMessage
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.formats import wire
from orchestrator.providers.formats.tool_call_repair import read_call, resendable, split_thinking
from orchestrator.providers.formats.wire import as_object, as_objects, as_text
from orchestrator.providers.vendors import REASONING_FIELDS, Quirks

PATH = "/chat/completions"

# Gemini's documented stand-in for the signature of a call that it did not make itself.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


def encode(request: ChatRequest, model: ModelSpec, quirks: Quirks) -> Json:
    body: Json = {"model": model.model_id, "messages": _messages(request, model, quirks)}
    if request.tools:
        body["tools"] = [
            {"type": "function", "function": wire.function_of(tool, quirks)}
            for tool in request.tools
        ]
    options = wire.shared_options(request, quirks) | {
        quirks.output_limit: wire.output_tokens(request, quirks),
        "stream_options": {"include_usage": True} if quirks.streams else None,
    }
    level = quirks.level(request.reasoning_level)
    if request.tools and quirks.tools_api == "chat-without-reasoning":
        level = "none"
    if level and model.reasons is not False:
        nested = quirks.reasoning_parameter == "reasoning"
        options[quirks.reasoning_parameter] = {"effort": level} if nested else level
    # Writing to the cache costs extra, and without tools no second turn would read it.
    cached_models = quirks.cache_control_models
    if request.tools and cached_models and re.search(cached_models, model.model_id):
        options["cache_control"] = {"type": "ephemeral"}
    return body | wire.accepted(options, quirks)


def decode(body: Json, model: ModelSpec) -> Reply | None:
    choice = next(iter(as_objects(body.get("choices"))), {})
    message = choice.get("message")
    if not isinstance(message, dict) or choice.get("finish_reason") == "error":
        return None
    content = message.get("content")
    inline_thinking, text = split_thinking(as_text(content) or as_text(message.get("refusal")))
    reasoning = (
        as_text(message.get("reasoning_content") or message.get("reasoning"))
        or "".join(as_text(part.get("thinking")) for part in as_objects(content))
        or inline_thinking
    )
    calls = as_objects(message.get("tool_calls"))
    kept = {name: message[name] for name in sorted(REASONING_FIELDS) if message.get(name)}
    if any(call.get("extra_content") for call in calls):
        # By position, since ids may be empty or repeated, and then get replaced.
        kept["signatures"] = [call.get("extra_content") for call in calls]
    replay = Replay(model.key, kept) if kept else None
    tool_calls = tuple(read_call(call.get("id"), as_object(call.get("function"))) for call in calls)
    return Reply(
        AssistantMessage(text, tool_calls, reasoning, replay),
        as_text(choice.get("finish_reason")) or None,
        wire.read_usage(as_object(body.get("usage")), "prompt_tokens", "completion_tokens"),
    )


def _messages(request: ChatRequest, model: ModelSpec, quirks: Quirks) -> list[Json]:
    encoded: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        if isinstance(message, AssistantMessage):
            encoded.append(_assistant(message, model, quirks))
        elif isinstance(message, ToolMessage):
            call_id, text = _call_id(message.call_id, quirks), message.text or wire.NO_TEXT
            encoded.append({"role": "tool", "tool_call_id": call_id, "content": text})
        else:
            if quirks.needs_assistant_after_tool and encoded and encoded[-1]["role"] == "tool":
                encoded.append({"role": "assistant", "content": "Noted."})
            encoded.append({"role": "user", "content": message.text})
    return encoded


def _assistant(message: AssistantMessage, model: ModelSpec, quirks: Quirks) -> Json:
    replay = wire.own_replay(message, model)
    blank = None if message.tool_calls else wire.NO_TEXT
    encoded: Json = {
        "role": "assistant",
        "content": message.text if message.text.strip() else blank,
    }
    if quirks.needs_reasoning_content:
        encoded["reasoning_content"] = ""
    encoded |= {name: value for name, value in replay.items() if name in quirks.replayed_fields}
    if not message.tool_calls:
        return encoded
    encoded["tool_calls"] = calls = [
        {
            "id": _call_id(call.id, quirks),
            "type": "function",
            "function": {"name": call.name, "arguments": resendable(call.arguments)},
        }
        for call in message.tool_calls
    ]
    signatures = replay.get("signatures") or ([_UNSIGNED] if quirks.needs_thought_signature else [])
    for call, signature in zip(calls, signatures, strict=False):
        if signature:
            call["extra_content"] = signature
    return encoded


def _call_id(call_id: str, quirks: Quirks) -> str:
    too_long = quirks.needs_short_call_ids and not _SHORT_ID.fullmatch(call_id)
    return wire.digest(call_id, 9) if too_long else call_id
