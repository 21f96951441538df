"""The scripted model in all three wire formats, chosen by the path of each request."""

import json

from orchestrator.demo import chat_format
from orchestrator.demo.exchanges import Stream, event, halves
from orchestrator.demo.model_server import ScriptedModel, raw


class ScriptedApis(ScriptedModel):
    """Also answers at `/responses` and at Anthropic's `/messages`, streamed or not.

    Anthropic's clients add `/v1` themselves, so give them `root_url`.
    """

    @property
    def root_url(self):
        return self.base_url.removesuffix("/v1")

    def render(self, turn, request):
        path = request.path.partition("?")[0]
        if path.endswith("/responses"):
            body, events = response_body(turn, request), response_events
        elif path.endswith("/messages"):
            body, events = message_body(turn, request), message_events
        else:
            return super().render(turn, request)
        return named_events(events(body)) if request.body.get("stream") else raw(body)

    def _answer(self, request, connection):
        if "/count_tokens" in request.path:  # is no turn of the script
            return raw({"input_tokens": request.size // 4})
        return super()._answer(request, connection)


def named_events(events):
    return Stream(event(data, data["type"]) for data in events)


def _calls_and_tokens(turn, request):
    chat = chat_format.whole(turn, request)
    made = chat["choices"][0]["message"].get("tool_calls", ())
    calls = [(entry["id"], call) for entry, call in zip(made, turn.calls, strict=True)]
    usage = chat["usage"]
    return calls, {
        "input_tokens": usage["prompt_tokens"],
        "output_tokens": usage["completion_tokens"],
    }


def response_body(turn, request):
    calls, tokens = _calls_and_tokens(turn, request)
    output = []
    if turn.reasoning:
        summary = [{"type": "summary_text", "text": turn.reasoning}]
        thought = {"id": f"rs_{request.size}", "summary": summary, "encrypted_content": "sealed"}
        output.append({"type": "reasoning", **thought})
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        said = {"id": f"msg_{request.size}", "role": "assistant", "status": "completed"}
        output.append({"type": "message", **said, "content": content})
    for call_id, call in calls:
        made = {"id": f"fc_{call_id}", "call_id": call_id, "arguments": call.arguments}
        output.append({"type": "function_call", **made, **_name_in_namespace(call.name, request)})
    cut = turn.finish_reason == "length"
    details = {
        "total_tokens": sum(tokens.values()),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": f"resp_{request.size}",
        "object": "response",
        "created_at": 0,
        "model": request.model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": tokens | details | turn.usage,
    }


def _name_in_namespace(name, request):
    """Codex offers the tools of each MCP server in a namespace, which a call must name."""
    for offered in request.body.get("tools", ()):
        if any(tool.get("name") == name for tool in offered.get("tools", ())):
            return {"name": name, "namespace": offered["name"]}
    return {"name": name}


def response_events(body):
    for number, data in enumerate(_response_events(body)):
        yield data | {"sequence_number": number}


def _response_events(body):
    opening = body | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(body["output"]):
        if item["type"] == "reasoning":
            kind, text = "reasoning_summary_text", item["summary"][0]["text"]
            empty, place = {"summary": []}, {"summary_index": 0}
        elif item["type"] == "message":
            kind, text = "output_text", item["content"][0]["text"]
            empty, place = {"content": []}, {"content_index": 0, "logprobs": []}
        else:
            kind, text = "function_call_arguments", item["arguments"]
            empty, place = {"arguments": ""}, {}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        place |= {"item_id": item["id"], "output_index": index}
        for piece in halves(text):
            yield {"type": f"response.{kind}.delta", "delta": piece, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def message_body(turn, request):
    calls, tokens = _calls_and_tokens(turn, request)
    content = []
    if turn.reasoning:
        signature = f"signed:{turn.reasoning}"
        content.append({"type": "thinking", "thinking": turn.reasoning, "signature": signature})
    if turn.text:
        content.append({"type": "text", "text": turn.text})
    for call_id, call in calls:
        made = {"id": f"toolu_{call_id}", "name": call.name, "input": json.loads(call.arguments)}
        content.append({"type": "tool_use", **made})
    reasons = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
    return {
        "id": f"msg_{request.size}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reasons.get(turn.finish_reason, turn.finish_reason),
        "stop_sequence": None,
        "usage": tokens | turn.usage,
    }


def message_events(body):
    usage = body["usage"]
    opening = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(body["content"]):
        empty, deltas = _block_in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": body["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _block_in_pieces(block):
    kind = block["type"]
    if kind == "tool_use":
        pieces = halves(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
    if kind not in ("text", "thinking"):
        return {}, []
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in halves(block[kind])]
    if kind == "text":
        return {"text": ""}, deltas
    signature = {"type": "signature_delta", "signature": block["signature"]}
    return {"thinking": "", "signature": ""}, [*deltas, signature]
