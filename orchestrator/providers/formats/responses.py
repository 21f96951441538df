"""The Responses wire format, without state on the provider's side."""

from orchestrator.domain.chat import (
    AssistantMessage,
    ChatRequest,
    Message,
    Replay,
    Reply,
    ToolMessage,
    UserMessage,
)
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.formats import wire
from orchestrator.providers.formats.tool_call_repair import read_call, resendable
from orchestrator.providers.formats.wire import as_object, as_objects, as_text
from orchestrator.providers.vendors import Quirks

PATH = "/responses"


def encode(request: ChatRequest, model: ModelSpec, quirks: Quirks) -> Json:
    body: Json = {
        "model": model.model_id,
        "instructions": request.system,
        "input": [item for message in request.messages for item in _items(message, model)],
        "store": False,
    }
    if request.tools:
        # Strict, the default here, would make every optional argument required.
        body["tools"] = [
            {"type": "function", "strict": False, **wire.function_of(tool, quirks)}
            for tool in request.tools
        ]
    level = quirks.level(request.reasoning_level)
    options = wire.shared_options(request, quirks) | {
        "max_output_tokens": wire.output_tokens(request, quirks),
        "reasoning": {"effort": level} if level else None,
        "include": ["reasoning.encrypted_content"],
    }
    return body | wire.accepted(options, quirks)


def decode(body: Json, model: ModelSpec) -> Reply | None:
    if not isinstance(body.get("output"), list) or body.get("status") == "failed":
        return None
    output = as_objects(body["output"])
    thoughts, messages, calls = (
        [item for item in output if item.get("type") == kind]
        for kind in ("reasoning", "message", "function_call")
    )
    parts = [part for message in messages for part in as_objects(message.get("content"))]
    kept = {
        # Nothing is stored, so a thought without its content could not be looked up.
        "thoughts": [thought for thought in thoughts if thought.get("encrypted_content")],
        "phase": messages[-1].get("phase") if messages else None,
    }
    message = AssistantMessage(
        text="".join(as_text(part.get("text") or part.get("refusal")) for part in parts),
        tool_calls=tuple(read_call(call.get("call_id"), call) for call in calls),
        reasoning="".join(as_text(thought.get("summary")) for thought in thoughts),
        replay=Replay(model.key, kept),
    )
    cut_by = as_text(as_object(body.get("incomplete_details")).get("reason"))
    finish = "length" if cut_by == "max_output_tokens" else cut_by
    usage = wire.read_usage(as_object(body.get("usage")), "input_tokens", "output_tokens")
    return Reply(message, finish or ("tool_calls" if calls else "stop"), usage)


def _items(message: Message, model: ModelSpec) -> list[Json]:
    if isinstance(message, UserMessage):
        return [{"role": "user", "content": message.text}]
    if isinstance(message, ToolMessage):
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    replay = wire.own_replay(message, model)
    items: list[Json] = list(replay.get("thoughts", ()))
    # A thought is refused unless something of the assistant's follows it.
    if message.text or not message.tool_calls:
        phase = {"phase": replay["phase"]} if replay.get("phase") else {}
        items.append({"role": "assistant", "content": message.text or wire.NO_TEXT, **phase})
    return items + [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": resendable(call.arguments),
        }
        for call in message.tool_calls
    ]
