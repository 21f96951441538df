"""Scripts that refuse what a vendor refuses, and reply in its manner.

Each has the model read a file twice and then answer "done".
"""

import json
import re

from orchestrator.demo.model_server import fail, raw
from tests.support.conversations import completion, error, tool_call

STANDARD = {"model", "messages", "tools", "temperature", "max_tokens", "reasoning_effort"}
STANDARD |= {"stream", "stream_options"}


def answers(request):
    return [message for message in request.messages if message["role"] == "assistant"]


def calls_in(request):
    return [call for answer in answers(request) for call in answer.get("tool_calls", ())]


def step(request, id=None, call_fields=None, finish="tool_calls", **fields):
    """The next reply, if every call so far has exactly one result and its own id."""
    ids = [call["id"] for call in calls_in(request)]
    results = [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]
    if ids != results or len(set(ids)) < len(ids) or "" in ids:
        return fail(400, "Tool results do not match the calls.")
    if len(ids) == 2:
        return completion("done", **fields)
    call = tool_call(f"call_{len(ids)}" if id is None else id, **(call_fields or {}))
    return completion(finish=finish, tool_calls=[call], **fields)


def openai_reasoning(request):
    if "max_tokens" in request.body:
        said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return fail(400, error(said, param="max_tokens", code="unsupported_parameter"))
    if request.body.get("temperature", 1) != 1:
        said = "Only the default is supported."
        return fail(400, error(said, param="temperature", code="unsupported_value"))
    return step(request)


def openai_chat_only(request):
    """A newer model, behind a proxy without Responses."""
    if request.path.endswith("/responses"):
        return fail(404, "Not found.")
    if request.body.get("reasoning_effort") != "none":
        said = (
            "Function tools with reasoning_effort are not supported for this model in "
            "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'."
        )
        return fail(400, error(said, param="reasoning_effort", code=None))
    return openai_reasoning(request)


def openai_newer(request):
    if not request.path.endswith("/responses"):
        return openai_chat_only(request)
    body = request.body
    for name in ("temperature", "max_tokens", "reasoning_effort", "messages"):
        if name in body:
            return fail(400, error(f"Unsupported parameter: '{name}'.", param=name))
    if any("name" not in tool or tool.get("strict", True) for tool in body["tools"]):
        return fail(400, error("Invalid schema for function.", param="tools[0]"))
    done = (len(body["input"]) - 1) // 3
    expected = []
    for number in range(done):
        result = {"type": "function_call_output", "call_id": f"call_{number}", "output": "x = 1"}
        expected += [*_response_items(number), result]
    if body["input"][1:] != expected or body["include"] != ["reasoning.encrypted_content"]:
        return fail(400, error("A call came without its required item.", param="input"))
    final = [{"type": "message", "content": [{"type": "output_text", "text": "done"}]}]
    usage = {"input_tokens": 100, "output_tokens": 10}
    output = final if done == 2 else _response_items(done)
    return raw({"status": "completed", "error": None, "output": output, "usage": usage})


def _response_items(number):
    call = {"call_id": f"call_{number}", "name": "read_file", "arguments": '{"path": "a.py"}'}
    return [
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed"},
        {"type": "function_call", **call},
    ]


def openrouter(request):
    details = [
        {"type": "reasoning.text", "text": "hm"},
        {"type": "reasoning.encrypted", "data": "x"},
    ]
    if any(answer.get("reasoning_details") != details for answer in answers(request)):
        return raw(error("Provider returned error", code=400, metadata={"raw": "blocks changed"}))
    return step(request, reasoning="hm", reasoning_details=details)


def deepseek(request):
    """Queues with blank lines, and thinks on the first turn only."""
    if [a.get("reasoning_content") for a in answers(request)] != ["hm", ""][
        : len(answers(request))
    ]:
        said = "The `reasoning_content` in the thinking mode must be passed back to the API."
        return fail(400, error(said, type="invalid_request_error", code="invalid_request_error"))
    reply = step(request, reasoning_content="" if answers(request) else "hm")
    return raw(b"\n\n\n" + reply.body, reply.status)


def gemini(request):
    def refuse(said):
        return fail(400, [error(said, code=400, status="INVALID_ARGUMENT")])

    for name in request.body.keys() - STANDARD:
        return refuse(f'Invalid JSON payload received. Unknown name "{name}".')
    tools = json.dumps(request.body["tools"])
    if keyword := re.search(r"\$schema|additionalProperties|propertyNames", tools):
        return refuse(f'Invalid JSON payload received. Unknown name "{keyword[0]}" at tools[0].')
    signatures = [{"google": {"thought_signature": f"signed-{number}"}} for number in range(3)]
    sent = [call.get("extra_content") for call in calls_in(request)]
    if sent != signatures[: len(sent)]:
        return refuse("Function call is missing a thought_signature.")
    return step(request, id="", finish="stop", call_fields={"extra_content": signatures[len(sent)]})


def anthropic_in_chat_completions(request):
    if request.body.get("temperature", 1) > 1:
        return fail(400, "temperature: range: 0..1")
    return step(request)


def ollama(request):
    if "reasoning_effort" in request.body:
        return fail(400, '"small" does not support thinking')
    return step(request, id="call_0", reasoning="hm")


def vllm_with_the_wrong_parser(request):
    if len(calls_in(request)) == 2:
        return step(request)
    written = json.dumps({"name": "read_file", "arguments": {"path": "a.py"}})
    return completion(f"<tool_call>\n{written}\n</tool_call>", tool_calls=[], reasoning="hm")


def llamacpp(request):
    """Its first call is cut off, and it parses the history."""
    try:
        for call in calls_in(request):
            json.loads(call["function"]["arguments"])
    except ValueError:
        return fail(500, error("Failed to parse tool call arguments as JSON", code=500))
    if not answers(request):
        return completion(finish="length", tool_calls=[tool_call("a" * 32, '{"path": "')])
    return step(request) if len(answers(request)) == 1 else completion("<think>hm</think>\n\ndone")


def groq(request):
    if any("reasoning_content" in answer for answer in answers(request)):
        return fail(400, "for 'role:assistant' the property 'reasoning_content' is unsupported")
    if len(answers(request)) == 1:
        written = '<function=read_file{"path": "a.py"}</function>'
        said = "Failed to call a function."
        return fail(400, error(said, code="tool_use_failed", failed_generation=written))
    return step(request, reasoning_content="hm")


def mistral(request):
    for call in calls_in(request):
        if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
            said = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            return fail(400, {"message": said, "type": "invalid_function_call", "code": "3280"})
    if any("reasoning_content" in answer for answer in answers(request)):
        detail = [{"type": "extra_forbidden", "loc": ["body", "messages", 2, "reasoning_content"]}]
        return fail(422, {"message": {"detail": detail}, "type": "invalid_request_error"})
    return step(request, reasoning_content="hm", call_fields={"arguments": {"path": "a.py"}})


def after_one(refusal, script=step):
    """Refuses every other request."""
    seen = []

    def play(request):
        seen.append(request)
        return refusal if len(seen) % 2 else script(request)

    return play
