"""The makers' own clients must be able to read what the scripted model sends."""

import anthropic
import openai
import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.scripted_apis import ScriptedApis

TURN = calls(call("read_file", path="a.py"), text="Reading.", reasoning="Let me see.")
TASK = [{"role": "user", "content": "Go."}]
ARGUMENTS = '{"path": "a.py"}'


@pytest.fixture
def server():
    with ScriptedApis(lambda _: TURN) as model:
        yield model


def test_chat_completions(server):
    client = openai.OpenAI(base_url=server.base_url, api_key="k", _strict_response_validation=True)
    usage = {"include_usage": True}
    with (
        client,
        client.chat.completions.stream(model="m", messages=TASK, stream_options=usage) as s,
    ):
        reply = s.get_final_completion()
    message = reply.choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == ("Reading.", ARGUMENTS)
    assert reply.usage.prompt_tokens > 0


def test_responses(server):
    client = openai.OpenAI(base_url=server.base_url, api_key="k", _strict_response_validation=True)
    with client:
        *_, last = client.responses.create(model="m", input="Go.", stream=True)
        whole = client.responses.create(model="m", input="Go.")
    for reply in (last.response, whole):
        assert (reply.output_text, reply.output[2].arguments) == ("Reading.", ARGUMENTS)


def test_messages(server):
    strict = {"_strict_response_validation": True}
    request = {"model": "m", "messages": TASK, "max_tokens": 9}
    with anthropic.Anthropic(base_url=server.root_url, api_key="k", **strict) as client:
        with client.messages.stream(**request) as stream:
            streamed = stream.get_final_message()
        whole = client.messages.create(**request)
    for reply in (streamed, whole):
        thought, text, made = reply.content
        assert (thought.signature, text.text) == ("signed:Let me see.", "Reading.")
        assert (made.input, reply.stop_reason) == ({"path": "a.py"}, "tool_use")
