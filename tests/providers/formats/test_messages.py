from dataclasses import replace

import pytest

from orchestrator.config.security import GuardrailSettings
from orchestrator.demo.model_server import call, calls, fail, raw, say
from orchestrator.domain.chat import ToolMessage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.roles import Role
from orchestrator.domain.supervision import Tally
from orchestrator.experts.expert import ExpertJob, run_expert
from orchestrator.experts.tool_calls import read_calls
from tests.support.anthropic_imitation import Anthropic, refusal
from tests.support.conversations import KEY, READ_FILE, ask
from tests.support.loops import FINISH, Folder, Host, SandboxToolbox

pytestmark = pytest.mark.anyio


def reading(*numbers):
    batch = (call("read_file", path=f"part_{number}.py") for number in numbers)
    return calls(*batch, reasoning=f"Next come the parts {numbers}. " * 20)


async def work(model, folder):
    for number in range(60):
        lines = (f"def rule_{number}_{line}(price): return price * {line}\n" for line in range(80))
        (folder / f"part_{number}.py").write_text("".join(lines))
    job = ExpertJob(
        role=Role.WORKER,
        task="Fix the sum.",
        timeout_s=300,
        reasoning_level="medium",
        guardrails=GuardrailSettings(),
    )
    tally, toolbox = Tally(), SandboxToolbox(lambda: Folder(folder), None)
    report = await run_expert(model, toolbox, job, Host(), tally)
    assert report.summary == "All done."
    return tally.usage


async def test_thirty_turns_cost_under_a_third_of_the_uncached_price(serve, make_pool, tmp_path):
    anthropic = Anthropic([*map(reading, range(29)), FINISH])
    server = serve(anthropic)
    pool = make_pool(
        providers={"anthropic": {"base_url": server.root_url, "api_key": KEY}},
        models=[{"name": "S", "provider": "anthropic", "model_id": "claude-sonnet-4-6"}],
    )
    model = pool.open(pool.configured().models[0])

    usage = await work(model, tmp_path)

    print(f"billed {anthropic.billed / anthropic.billed_without_cache:.3f} of the uncached price")
    assert anthropic.billed <= anthropic.billed_without_cache / 3
    assert usage.cost_usd == pytest.approx(anthropic.billed * model.spec.price.input / 1e6)
    assert usage.cached_share > 0.85 and usage.requests == 30
    last = server.requests[-1].body
    assert (last["stream"], last["output_config"]) == (True, {"effort": "medium"})
    assert [block["type"] for block in last["messages"][1]["content"]] == ["thinking", "tool_use"]


async def test_a_round_longer_than_the_lookback_still_finds_the_cache(connect, tmp_path):
    turns = [reading(*range(8)), reading(*range(8, 24)), FINISH]
    model, server = connect(Anthropic(turns), "anthropic")
    usage = await work(model, tmp_path)
    assert usage.cache_read_tokens > server.requests[1].size / 5


async def test_thinking_from_before_a_compaction_is_dropped_once(connect, tmp_path):
    turns = [*map(reading, range(16)), FINISH]
    model, server = connect(Anthropic(turns), "anthropic", context_window=24_000)
    assert (await work(model, tmp_path)).requests == len(turns) + 1
    assert server.requests[-1].messages[-2]["content"][0]["type"] == "thinking"


BUDGET = {"type": "enabled", "budget_tokens": 16_000}


@pytest.mark.parametrize(
    ("model_id", "takes", "level", "sent"),
    [
        ("claude-haiku-4-5-20251001", "enabled", "high", [BUDGET]),
        ("claude-sonnet-4-20250514", "enabled", "max", [BUDGET]),
        ("claude-opus-4-6", "adaptive", "high", [{"type": "adaptive"}]),
        ("claude-haiku-5-5", "adaptive", "off", [{"type": "disabled"}]),
        ("an-alias", "enabled", "high", [{"type": "adaptive"}, BUDGET]),
        ("claude-opus-5", "adaptive", None, [None]),
    ],
)
async def test_the_level_is_sent_as_the_model_takes_it(connect, model_id, takes, level, sent):
    model, server = connect(Anthropic([say("ok")], takes), "anthropic", model_id)
    await model.complete(ask(reasoning_level=level, temperature=0.4))
    assert [request.body.get("thinking") for request in server.requests] == sent


async def test_blocks_go_back_as_they_came_and_in_their_order(connect):
    blocks = [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "text", "text": "One."},
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "text", "text": "Two."},
        {"type": "tool_use", "id": "t", "name": "read_file", "input": {"path": "a.py"}},
    ]
    model, server = connect([raw({"content": blocks}), say("ok")], "anthropic")
    first = (await model.complete(ask(tools=[READ_FILE]))).message
    await model.complete(ask(first, ToolMessage("t", ""), tools=[READ_FILE]))
    assert server.requests[1].messages[1] == {"role": "assistant", "content": blocks}


async def test_a_call_cut_by_the_output_limit_is_not_run(connect):
    cut = replace(calls(call("read_file", path="a")), finish_reason="length")
    model, _ = connect([cut], "anthropic", provider={"stream": False})
    (made,) = read_calls(await model.complete(ask(tools=[READ_FILE])))
    assert made.problem


async def test_a_gateway_without_messages_gets_chat_completions(connect):
    model, server = connect(
        lambda request: say("ok") if "chat" in request.path else fail(404, "No route."), "anthropic"
    )
    assert [(await model.complete(ask())).message.text for _ in range(2)] == ["ok", "ok"]
    assert [request.path for request in server.requests[:2]] == [
        "/v1/messages",
        "/v1/chat/completions",
    ]
    assert len(server.requests) == 3


async def test_an_unknown_model_is_not_taken_for_a_missing_api(connect):
    model, server = connect([refusal("model: m", 404, "not_found_error")], "anthropic")
    with pytest.raises(ProviderError) as raised:
        await model.complete(ask())
    assert (raised.value.fault, len(server.requests)) == ("dead-model", 1)
