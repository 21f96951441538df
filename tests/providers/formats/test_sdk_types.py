"""Each request must be one that its maker's SDK could have built from its own types."""

import types
from collections.abc import Iterable
from typing import Literal, Required, Union, get_args, get_origin

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from orchestrator.demo.model_server import call, calls, say
from orchestrator.domain.chat import ToolMessage, UserMessage
from tests.support.conversations import READ_FILE, ask

pytestmark = pytest.mark.anyio


def fits(value, kind):
    """Unlike pydantic, this refuses unknown keys at any depth and reads iterables at once."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        fields, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
        required = {name for name, each in marked.items() if get_origin(each) is Required}
        has_its_keys = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return has_its_keys and all(fits(inner, fields[name]) for name, inner in value.items())
    if origin is dict:
        return isinstance(value, dict)
    if origin and (origin is Iterable or len(arguments) == 1):
        return isinstance(value, list) and all(fits(inner, arguments[0]) for inner in value)
    return isinstance(value, int | float if kind is float else kind)


@pytest.mark.parametrize(
    ("quirks", "model_id", "kind"),
    [
        ("openai", "gpt-4.1", CompletionCreateParamsStreaming),
        ("openai", "gpt-5.6", ResponseCreateParamsStreaming),
        ("anthropic", "claude-opus-5", MessageCreateParamsStreaming),
        ("anthropic", "claude-haiku-4-5", MessageCreateParamsStreaming),
    ],
)
async def test_a_request_has_the_sdks_type(connect, quirks, model_id, kind):
    reasoning = "" if kind is CompletionCreateParamsStreaming else "Let me see."
    first = calls(call("read_file", path="a.py"), text="Reading.", reasoning=reasoning)
    model, server = connect([first, say("ok")], quirks, model_id)
    options = {"tools": [READ_FILE], "reasoning_level": "high", "temperature": 0.4}
    answer = (await model.complete(ask(**options))).message
    result = ToolMessage(answer.tool_calls[0].id, "x = 1")
    await model.complete(ask(answer, result, UserMessage("Go on."), **options))

    body = server.requests[1].body
    assert fits(body, kind), body
    assert not fits(body | {"tools": [body["tools"][0] | {"unknown": 1}]}, kind)
