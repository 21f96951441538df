import json
from dataclasses import replace

import genai_prices
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.demo.model_server import say
from orchestrator.domain.chat import AssistantMessage, Usage, UserMessage
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers.costs import cost_of
from orchestrator.providers.formats import chat_completions, responses
from orchestrator.providers.formats.tool_call_repair import recover_calls, split_thinking
from tests.support.conversations import READ_FILE, ask, completion, tool_call

pytestmark = pytest.mark.anyio

CALL = '{"name": "read_file", "arguments": {"path": "a.py"}}'
A_PY = {"path": "a.py"}


async def test_content_may_be_a_list_of_parts(connect):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "one "},
        "two",
    ]
    model, _ = connect([completion(parts)])
    message = (await model.complete(ask())).message
    assert (message.text, message.reasoning) == ("one two", "hm")


async def test_cut_off_reasoning_is_not_an_answer(connect):
    model, _ = connect([completion("", finish="length", reasoning_content="Let me")])
    reply = await model.complete(ask())
    assert (reply.message.text, reply.message.reasoning) == ("", "Let me")
    assert reply.finish_reason == "length"


async def test_calls_get_text_arguments_and_ids_of_their_own(connect):
    batch = [tool_call("x", A_PY), tool_call("x", ""), tool_call(None, '{"path": ')]
    model, _ = connect([completion(tool_calls=batch)])
    made = (await model.complete(ask(tools=[READ_FILE]))).message.tool_calls
    assert [call.arguments for call in made] == ['{"path": "a.py"}', "{}", '{"path": ']
    assert len({call.id for call in made} - {""}) == 3


async def test_an_empty_reply_and_broken_text_can_be_sent_back(connect):
    model, server = connect([completion(None), completion("half \ud83d")])
    empty = (await model.complete(ask())).message
    reply = await model.complete(ask(empty, UserMessage("é \udcff")))
    assert [message["content"] for message in server.requests[1].messages[2:]] == ["(empty)", "é ?"]
    assert reply.message.text == "half ?"


@pytest.mark.parametrize(
    ("content", "thinking", "answer"),
    [
        ("\n<think>hm</think>\n\nYes.", "hm", "Yes."),
        ("<think>cut off", "cut off", ""),
        ("hm\n</think>\nYes.", "hm", "Yes."),
        ("Yes.\n</think>", "", "Yes."),
        ("Strip the `</think>` tag.", "", "Strip the `</think>` tag."),
    ],
)
def test_thinking_is_split_from_the_answer(content, thinking, answer):
    assert split_thinking(content) == (thinking, answer)


@pytest.mark.parametrize(
    ("text", "prose", "arguments"),
    [
        (f"<tool_call>{CALL}</tool_call><tool_call>{CALL}</tool_call>", "", [A_PY, A_PY]),
        (f"I will look.\n```json\n{CALL}\n```", "I will look.", [A_PY]),
        (f"[TOOL_CALLS][{CALL}, {CALL}]", "", [A_PY, A_PY]),
        (f'{{"type": "function", "function": {CALL}}}', "", [A_PY]),
        (CALL.replace("arguments", "parameters"), "", [A_PY]),
        ('<function=read_file>{"path": "a.py"}</function>', "", [A_PY]),
        (
            "<tool_call><function=read_file>\n<parameter=path>\n12\n</parameter>\n"
            "<parameter=limit>\n5\n</parameter>\n</function></tool_call>",
            "",
            [{"path": "12", "limit": 5}],
        ),
    ],
)
def test_calls_written_as_text_are_recovered(text, prose, arguments):
    message = recover_calls(AssistantMessage(text), [READ_FILE])
    assert message.text == prose
    assert [json.loads(call.arguments) for call in message.tool_calls] == arguments


@pytest.mark.parametrize(
    "text",
    [
        CALL.replace("read_file", "not_offered"),
        '{"name": "read_file", "description": "Reads.", "parameters": {}}',
        "A long review. " * 60 + f"The client sends {CALL} here.",
        '<tool_call>{"name": "read_file", "argu',
    ],
)
def test_other_json_stays_text(text):
    assert recover_calls(AssistantMessage(text), [READ_FILE]) == AssistantMessage(text)


def test_a_writers_call_is_recovered_from_a_long_invented_report():
    text = f"Here is the fix.\n```json\n{CALL}\n```\n" + "All tests pass. " * 60

    message = recover_calls(
        AssistantMessage(text), [READ_FILE, replace(READ_FILE, name="edit_file")]
    )

    assert (message.text, len(message.tool_calls)) == ("Here is the fix.", 1)


@pytest.mark.parametrize(
    ("reasoning", "finish", "recovered"),
    [
        ("I must look. " * 90 + f"<tool_call>\n{CALL}\n</tool_call>\n", "stop", 1),
        (f"Not {CALL} alone, but:\n```json\n[{CALL}, {CALL}]\n```", "stop", 2),
        ("<function=read_file><parameter=path>a.py</parameter></function>", "stop", 1),
        (f"I could send {CALL}, but that would be wrong.", "stop", 0),
        (f"I could send {CALL}", "length", 0),
    ],
)
async def test_calls_that_end_the_reasoning_are_recovered(connect, reasoning, finish, recovered):
    model, _ = connect([say("", reasoning=reasoning, finish_reason=finish)])
    made = (await model.complete(ask(tools=[READ_FILE]))).message.tool_calls
    assert [json.loads(call.arguments) for call in made] == [A_PY] * recovered


async def test_the_providers_own_cost_wins(connect):
    model, _ = connect([say("a", usage={"cost": 0.25})], input_cost_per_1m=1, output_cost_per_1m=1)
    assert (await model.complete(ask())).usage.cost_usd == 0.25


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 40}}, Usage(100, 10, 40, 0, 0.0003, 1)),
        ({"prompt_cache_hit_tokens": 40}, Usage(100, 10, 40, 0, 0.0003, 1)),
        ({"total_tokens": 130}, Usage(100, 30, 0, 0, 0.0005, 1)),
    ],
)
async def test_usage_is_counted_and_priced(connect, usage, counted):
    reply = completion("a", usage={"prompt_tokens": 100, "completion_tokens": 10} | usage)
    model, _ = connect([reply], input_cost_per_1m=2, output_cost_per_1m=10)
    assert (await model.complete(ask())).usage == counted


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": None, "completion_tokens": None},
        {"prompt_tokens": 0, "completion_tokens": 0, "cost": 0},
        {"prompt_tokens": 2**64 - 1, "completion_tokens": 2**64 - 1},
        {"prompt_tokens": 2**31 - 1, "cost": 90},
        {"total_tokens": 10**400, "prompt_tokens_details": {"cache_write_tokens": 2**63}},
        {"cost": 1.8e12},
    ],
)
async def test_missing_or_absurd_usage_is_estimated_from_the_bytes(connect, usage):
    reply = completion("a" * 400, usage=usage)
    model, server = connect([reply], input_cost_per_1m=2, output_cost_per_1m=10)
    used = (await model.complete(ask())).usage
    assert used.estimated and used.output_tokens == 100
    assert used.input_tokens == pytest.approx(server.requests[0].size / 4, rel=0.2)
    assert used.cost_usd == pytest.approx((used.input_tokens * 2 + 1_000) / 1e6)


async def test_a_famous_name_at_an_unknown_endpoint_has_no_price(connect):
    model, _ = connect([say("a")], model_id="gpt-4o")
    assert (model.spec.price, (await model.complete(ask())).usage.cost_usd) == (None, None)


async def test_published_prices_follow_the_size_of_the_prompt(serve, make_pool):
    sizes = (100_000, 300_000)
    usages = [{"input_tokens": size, "output_tokens": 1} for size in sizes]
    server = serve([say("a", usage=usage) for usage in usages])
    pool = make_pool(
        providers={"anthropic": {"base_url": server.base_url, "api_key": "k"}},
        models=[{"name": "S", "provider": "anthropic", "model_id": "claude-sonnet-4-5"}],
    )
    model = pool.open(pool.configured().models[0])
    for size in sizes:
        expected = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=size, output_tokens=1), "claude-sonnet-4-5"
        )
        assert (await model.complete(ask())).usage.cost_usd == pytest.approx(
            float(expected.total_price)
        )


def test_cached_tokens_have_their_own_prices():
    usage = Usage(3_000_000, 1_000_000, cache_read_tokens=1_000_000, cache_write_tokens=1_000_000)
    assert cost_of(usage, Price(4, 100, cache_read=0.5, cache_write=5)) == 109.5


FIELDS = st.sampled_from(
    [
        *("content", "tool_calls", "function", "name", "arguments", "id", "text", "type"),
        *("reasoning", "summary", "prompt_tokens", "input_tokens", "cost", "extra_content"),
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(["", "message", "function_call", "reasoning"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=10,
)


@settings(
    deadline=None, database=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.dictionaries(FIELDS, ANY_JSON, max_size=4), ANY_JSON)
def test_a_reply_of_any_shape_decodes(message, usage):
    body = {"choices": [{"message": message}], "output": [message], "usage": usage}
    for wire in (chat_completions, responses):
        reply = wire.decode(body, ModelSpec("p/m", "M", "p", "m", "p"))
        assert isinstance(reply.message.text, str)
        assert reply.usage.input_tokens >= 0


def test_a_value_between_triple_quotes_is_recovered_with_its_docstring():
    value = 'def f():\n    """Says "hi"."""\n    return {"a": {}}\n'
    text = '{"name": "read_file", "arguments": {"path": """\n' + value + '    """\n  }\n}'

    (call,) = recover_calls(AssistantMessage(text), [READ_FILE]).tool_calls

    assert json.loads(call.arguments) == {"path": value}
