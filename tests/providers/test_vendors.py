import json
from dataclasses import replace

import pytest

from orchestrator.demo.model_server import fail, raw, say
from orchestrator.domain.chat import AssistantMessage, Replay, ToolCall, ToolMessage, UserMessage
from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.providers.vendors import vendor_at
from tests.support import imitations
from tests.support.conversations import NOW, READ_FILE, ask, completion, error, tool_call

pytestmark = pytest.mark.anyio

OPTIONS = {"temperature": 1.2, "max_output_tokens": 900, "reasoning_level": "high"}


async def tool_loop(model):
    """The replies of three turns."""
    history, replies = [], []
    for _ in range(3):
        replies.append(await model.complete(ask(*history, tools=[READ_FILE], **OPTIONS)))
        message = replies[-1].message
        history += [message, *(ToolMessage(call.id, "x = 1") for call in message.tool_calls)]
    assert [len(reply.message.tool_calls) for reply in replies] == [1, 1, 0]
    assert json.loads(replies[1].message.tool_calls[0].arguments) == {"path": "a.py"}
    assert replies[2].message.text == "done"
    return replies


@pytest.mark.parametrize(
    ("script", "quirks", "model_id", "requests"),
    [
        (imitations.openai_reasoning, "openai", "o3", [2, 1, 1]),
        (imitations.openai_newer, "openai", "gpt-5.6-terra", [2, 1, 1]),
        (imitations.openai_chat_only, "openai", "gpt-5.6-terra", [3, 1, 1]),
        (imitations.openrouter, "openrouter", "anthropic/claude", [1, 1, 1]),
        (imitations.deepseek, "deepseek", "m", [1, 1, 1]),
        (imitations.gemini, "gemini", "m", [1, 1, 1]),
        (imitations.ollama, "ollama", "m", [2, 1, 1]),
        (imitations.vllm_with_the_wrong_parser, "vllm", "m", [1, 1, 1]),
        (imitations.llamacpp, "llamacpp", "m", [1, 1, 1]),
        (imitations.groq, "groq", "m", [1, 1, 1]),
        (imitations.mistral, "mistral", "m", [1, 1, 1]),
        # At an address that says nothing about the vendor, each refusal teaches once.
        (imitations.openai_reasoning, None, "m", [3, 1, 1]),
        (imitations.openai_newer, None, "m", [3, 1, 1]),
        (imitations.openai_chat_only, None, "m", [5, 1, 1]),
        (imitations.openrouter, None, "m", [1, 1, 1]),
        (imitations.deepseek, None, "m", [1, 1, 2]),
        (imitations.gemini, None, "m", [2, 1, 1]),
        (imitations.anthropic_in_chat_completions, None, "m", [2, 1, 1]),
        (imitations.groq, None, "m", [1, 2, 1]),
        (imitations.mistral, None, "m", [1, 3, 1]),
    ],
)
async def test_a_tool_loop_gets_through(connect, script, quirks, model_id, requests):
    model, server = connect(script, quirks, model_id)
    replies = await tool_loop(model)
    assert [reply.usage.requests for reply in replies] == requests
    assert len(server.requests) == sum(requests)


IN_FLIGHT = {"limit_source": "openrouter_in_flight_budget"}


@pytest.mark.parametrize(
    ("quirks", "refusal"),
    [
        ("dashscope", fail(429, error("Quota exceeded.", code="insufficient_quota"), NOW)),
        ("zai", fail(429, error("High concurrency.", code="1302"), NOW)),
        ("openrouter", fail(402, error("Need credits.", code=402, metadata=IN_FLIGHT), NOW)),
        ("openrouter", raw(error("Upstream died.", code=502), headers=NOW)),
        ("groq", fail(400, error("Failed to call a function.", code="tool_use_failed"), NOW)),
    ],
)
async def test_a_tool_loop_outlasts_passing_refusals(connect, quirks, refusal):
    model, _ = connect(imitations.after_one(refusal), quirks)
    assert [reply.usage.requests for reply in await tool_loop(model)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("script", "quirks", "model_id", "field", "sent"),
    [
        (imitations.openai_reasoning, "openai", "o3", "reasoning_effort", "high"),
        (imitations.openai_reasoning, None, "o3", "max_completion_tokens", 900),
        (imitations.openai_newer, "openai", "gpt-6.1-sol", "reasoning", {"effort": "high"}),
        (imitations.openai_newer, None, "m", "max_output_tokens", 900),
        (imitations.openrouter, "openrouter", "a/b", "reasoning", {"effort": "high"}),
        (
            imitations.openrouter,
            "openrouter",
            "anthropic/c",
            "cache_control",
            {"type": "ephemeral"},
        ),
        (imitations.openrouter, "openrouter", "a/b", "cache_control", None),
    ],
)
async def test_options_reach_the_model(connect, script, quirks, model_id, field, sent):
    model, server = connect(script, quirks, model_id)
    await tool_loop(model)
    assert server.requests[-1].body.get(field) == sent


async def test_the_prompt_prefix_and_session_stay_the_same(connect):
    model, server = connect(imitations.openrouter, "openrouter", "anthropic/claude")
    await tool_loop(model)
    second, third = (request.body for request in server.requests[1:])
    assert second == third | {"messages": third["messages"][:-2]}
    assert second["session_id"]


async def test_a_refusal_is_remembered_by_later_conversations(serve, make_pool):
    server = serve(imitations.openai_reasoning)
    entry = {"provider": "custom", "base_url": server.base_url, "api_key": "none"}
    pool = make_pool(models=[{"name": "M", "model_id": "m", **entry}])
    spec = pool.configured().models[0]
    replies = [await pool.open(spec).complete(ask(temperature=0.4)) for _ in range(2)]
    assert [reply.usage.requests for reply in replies] == [2, 1]


async def test_a_refused_level_does_not_cost_the_others(connect):
    model, server = connect([fail(400, "reasoning_effort cannot be 'xhigh'."), say("a"), say("b")])
    await model.complete(ask(reasoning_level="xhigh"))
    await model.complete(ask(reasoning_level="off"))
    assert [r.body.get("reasoning_effort") for r in server.requests] == ["xhigh", None, "none"]


async def test_a_change_that_did_not_help_is_forgotten(connect):
    refusal = fail(400, "Questions about temperature are against our policy.")
    model, server = connect([refusal, refusal, say("ok")])
    with pytest.raises(ProviderError):
        await model.complete(ask(temperature=0.4))
    await model.complete(ask(temperature=0.4))
    assert [request.body.get("temperature") for request in server.requests] == [0.4, None, 0.4]


async def test_an_output_limit_that_fills_the_window_is_dropped(connect):
    said = "Maximum context length is 8192; you requested 16020 (16000 in the completion)."
    model, server = connect([fail(400, said), say("ok")])
    await model.complete(ask(max_output_tokens=16000))
    assert [request.body.get("max_tokens") for request in server.requests] == [16000, None]


async def test_a_low_balance_caps_the_output_until_it_is_topped_up(connect):
    said = "This request requires more credits. You requested 64000, but can only afford 9000."
    model, server = connect([fail(402, said), say("a"), say("b")], "openrouter")
    for _ in range(2):
        await model.complete(ask())
    assert [request.body.get("max_tokens") for request in server.requests] == [None, 8100, None]


async def test_a_model_served_only_by_responses_is_followed_there(connect):
    cut = {"output": [], "incomplete_details": {"reason": "max_output_tokens"}}
    model, server = connect([fail(404, "This model is only supported in v1/responses."), raw(cut)])
    assert (await model.complete(ask())).finish_reason == "length"
    assert server.requests[1].path == "/v1/responses"


@pytest.mark.parametrize(("quirks", "model_id"), [(None, "m"), ("openai", "gpt-5.6")])
async def test_reasoning_goes_to_no_other_model(connect, quirks, model_id):
    state = {
        "reasoning_content": "private",
        "signatures": ["private"],
        "thoughts": [{"private": 1}],
    }
    foreign = AssistantMessage(
        "", (ToolCall("c", "read_file", "{}"),), "private", Replay("other/model", state)
    )
    both_formats = raw({"output": [], "choices": [{"message": {}}]})
    model, server = connect([both_formats], quirks, model_id)
    await model.complete(ask(foreign, ToolMessage("c", "x"), tools=[READ_FILE]))
    assert "private" not in json.dumps(server.requests[0].body)


async def test_mistral_gets_no_user_message_straight_after_a_result(connect):
    model, server = connect([say("ok")], "mistral")
    called = AssistantMessage("", (ToolCall("c", "read_file", "{}"),))
    await model.complete(ask(called, ToolMessage("c", "x"), UserMessage("Hurry.")))
    assert [m["role"] for m in server.requests[0].messages[-3:]] == ["tool", "assistant", "user"]


async def test_a_property_named_like_a_refused_keyword_survives(connect):
    model, server = connect([say("ok")], "gemini")
    properties = {"$schema": {"type": "object", "additionalProperties": True}}
    await model.complete(ask(tools=[replace(READ_FILE, parameters={"properties": properties})]))
    sent = server.requests[0].body["tools"][0]["function"]["parameters"]
    assert sent == {"properties": {"$schema": {"type": "object"}}}


async def test_ollama_cutting_a_long_prompt_is_an_overflow(connect):
    cut = {"choices": [{"message": {}}], "usage": {"prompt_tokens": 512}}
    model, _ = connect([raw(cut | {"system_fingerprint": "fp_ollama"})])
    with pytest.raises(ProviderError, match="OLLAMA_CONTEXT_LENGTH") as raised:
        await model.complete(ask(UserMessage("lengthy " * 6000)))
    assert raised.value.fault is ProviderFault.CONTEXT_OVERFLOW


async def test_ollama_dropping_old_messages_is_an_overflow(connect):
    first = completion(tool_calls=[tool_call("c")], usage={"prompt_tokens": 4000})
    model, _ = connect([first, say("What task?", usage={"prompt_tokens": 3100})], "ollama")
    called = (await model.complete(ask())).message
    with pytest.raises(ProviderError, match="only 3100 tokens"):
        await model.complete(ask(called, ToolMessage("c", "more")))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.deepseek.com", "deepseek"),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://api.z.ai/api/coding/paas/v4", "zai"),
        ("http://gpu.test:11434/v1", "ollama"),
        ("https://api.deepseek.com.example/v1", None),
        ("https://notopenrouter.ai/v1", None),
        ("https://proxy.test/api.openai.com", None),
    ],
)
def test_a_vendor_is_known_by_its_host(url, name):
    assert getattr(vendor_at(url), "name", None) == name
