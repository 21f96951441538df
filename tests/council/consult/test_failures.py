"""Slow, broken and stubborn models."""

import json
import threading
import time
from functools import partial

import anyio
import pytest

from orchestrator.council.models.budget import reserve_slot
from orchestrator.demo.model_server import Call, call, calls, fail, hang, raw, say
from orchestrator.domain.errors import BudgetExceeded
from orchestrator.providers.masks import MASK
from orchestrator.store.database import StoreError
from tests.support.clocks import time_skipper
from tests.support.consulting import consult, only, open_consulting
from tests.support.loops import KEY, tool_names, tool_results

pytestmark = pytest.mark.anyio

TWO = {"Ada": {}, "Bob": {}}
SCHOLAR = {"mode": "scholar"}
LOOK = calls(call("list_dir"))


def message(finish_reason, **fields):
    choice = {"message": {"role": "assistant", **fields}, "finish_reason": finish_reason}
    return raw({"choices": [choice]})


async def test_when_all_fail_each_cause_is_given_without_the_key(tmp_path):
    script = {"ada": [fail(401, f"Bad key {KEY}.")], "bob": [fail(404, "No author/x here.")]}
    reply, _ = await consult(tmp_path, script, roster=TWO)
    error, data = reply["error"], reply["data"]
    assert (error["code"], error["type"]) == ("ALL_MODELS_FAILED", "service_error")
    assert "Ada: HTTP 401: Bad key" in error["details"] and "No author/x" in error["details"]
    assert data["attempted_models"] == data["failed_responses"] == 2
    assert data["perspectives"][0]["telemetry"]["api_calls"] == 1
    assert KEY not in json.dumps(reply)


async def test_a_key_in_an_answer_is_redacted(tmp_path):
    reply, _ = await consult(tmp_path, [say(f"You sent {KEY}.")])
    assert only(reply)["analysis"] == "You sent [redacted]."


async def test_a_timeout_keeps_the_text_and_usage_and_the_others_answers(tmp_path):
    skip, answered = time_skipper(), threading.Event()

    def stall(request):
        assert answered.wait(300)
        return skip(500) or hang()

    script = {"ada": [calls(call("list_dir"), text="So far so good."), stall], "bob": [say("Yes.")]}
    async with open_consulting(tmp_path, script, roster=TWO, parallel_timeout=600) as (
        consulting,
        _,
    ):
        reply = await consulting.consult(
            {"question": "Why?", "timeout": 500} | SCHOLAR,
            default_root=tmp_path,
            on_answer=lambda perspective: answered.set(),
        )
    slow, quick = reply["data"]["perspectives"]
    assert (reply["status"], slow["status"], quick["analysis"]) == ("success", "error", "Yes.")
    assert "Timed out after 500 s" in slow["analysis"] and "So far so good." in slow["analysis"]
    assert slow["telemetry"]["tokens_in"] > 0 and slow["telemetry"]["paths_listed"] == ["."]


async def test_the_cap_spans_calls_and_queueing_costs_no_time(tmp_path):
    skip, seat, replies = time_skipper(), threading.Lock(), []

    def slow(request):
        assert seat.acquire(blocking=False), "a second request is in flight"
        time.sleep(0.1)
        skip(400)
        seat.release()
        return say("Yes.")

    async def ask():
        replies.append(await consulting.consult({"question": "Why?"}, default_root=None))

    limits = {"max_concurrent_consultants": 1, "parallel_timeout": 600}
    async with (
        open_consulting(tmp_path, slow, roster=TWO, **limits) as (consulting, _),
        anyio.create_task_group() as group,
    ):
        for _ in range(3):
            group.start_soon(ask)
    assert [reply["data"]["consensus"]["models_succeeded"] for reply in replies] == [2] * 3


async def test_consultants_keep_to_their_providers_limit(tmp_path):
    seat = threading.Lock()

    def slow(request):
        assert seat.acquire(blocking=False), "a second request is in flight"
        time.sleep(0.3)
        seat.release()
        return say("Yes.")

    async with open_consulting(tmp_path, slow, roster=TWO) as (consulting, _):
        policy = {"version": 1, "providers": {"custom": {"maxConcurrency": 1}}}
        consulting.services.paths.route_policy.write_text(json.dumps(policy))
        reply = await consulting.consult({"question": "Why?"}, default_root=None)
    assert reply["data"]["consensus"]["models_succeeded"] == 2


async def test_a_consultant_waits_for_room_only_as_long_as_it_may_take(tmp_path):
    async with open_consulting(tmp_path, [say("Yes.")], parallel_timeout=5) as (consulting, server):
        policy = {"version": 1, "providers": {"custom": {"maxConcurrency": 1}}}
        consulting.services.paths.route_policy.write_text(json.dumps(policy))
        inputs = await consulting.services.routing.inputs()
        assert reserve_slot(inputs, "an expert's", inputs.inventory.enabled[0])
        reply = await consulting.consult({"question": "Why?"}, default_root=None)
    assert "maxConcurrency" in json.dumps(reply) and not server.requests


async def test_cancelling_drops_the_request_and_starts_no_other(tmp_path):
    script = [hang(), say("Later.")]
    async with open_consulting(tmp_path, script, roster=TWO, max_concurrent_consultants=1) as (
        consulting,
        server,
    ):
        ask = partial(consulting.consult, default_root=None)
        async with anyio.create_task_group() as group:
            group.start_soon(ask, {"question": "Why?"})
            while not server.requests:
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(server.requests[0].hung_up.wait, 30)
        assert only(await ask({"question": "Now?", "models": ["Bob"]}))["analysis"] == "Later."


async def test_a_spent_tool_budget_forces_an_answer_and_is_never_exceeded(tmp_path):
    def stubborn(request):
        return LOOK if tool_names(request) else say("Fine.")

    reply, requests = await consult(tmp_path, stubborn, SCHOLAR | {"tool_budget": 2}, root=tmp_path)
    telemetry = only(reply)["telemetry"]
    assert only(reply)["analysis"] == "Fine."
    assert (telemetry["tool_rounds_used"], telemetry["tool_calls"]) == (2, {"list_dir": 2})
    assert "budget is spent" in tool_results(requests[2])[-1]
    assert [bool(tool_names(request)) for request in requests] == [True, True, True, False]


async def test_a_model_that_only_ever_calls_tools_is_given_up(tmp_path):
    arguments = SCHOLAR | {"tool_budget": 1}
    reply, requests = await consult(tmp_path, lambda request: LOOK, arguments, root=tmp_path)
    assert only(reply)["status"] == "error" and len(requests) == 4


async def test_broken_arguments_are_named_and_an_object_is_accepted(tmp_path):
    function = {"name": "think", "arguments": {"thought": "hm"}}
    as_object = message("tool_calls", tool_calls=[{"id": "1", "function": function}])
    script = [calls(Call("list_dir", '{"path": ')), as_object, say("Yes.")]
    _, requests = await consult(tmp_path, script, SCHOLAR, root=tmp_path)
    broken, accepted = tool_results(requests[-1])
    assert "not valid JSON" in broken and accepted == "Noted."


async def test_a_model_without_tools_answers_as_a_scribe(tmp_path):
    script = [fail(400, "library/ada does not support tools"), say("From memory.")]
    reply, requests = await consult(tmp_path, script, SCHOLAR, root=tmp_path)
    assert (only(reply)["analysis"], only(reply)["mode"]) == ("From memory.", "scribe")
    assert "cannot call tools" in only(reply)["warnings"][0] and "tools" not in requests[1].body


@pytest.mark.parametrize("context", ["", "word " * 30_000], ids=["short", "long"])
async def test_a_small_window_costs_context_but_not_the_consultant(tmp_path, context):
    def small(request):
        if request.size / 4 + request.body["max_tokens"] > 4_096:
            return fail(400, "This model's maximum context length is 4096 tokens.")
        return say("Yes.")

    reply, requests = await consult(tmp_path, small, {"context": context})
    assert only(reply)["analysis"] == "Yes." and "Why?" in requests[-1].messages[1]["content"]
    assert ("warnings" in only(reply)) == bool(context)


@pytest.mark.parametrize(
    ("turns", "status", "said", "truncated"),
    [
        ([say("<tool_call>{name: read_file"), say("Sorry.")], "ok", "Sorry.", False),
        ([say("<function=read_file>{}</function>")] * 3, "error", "no answer", False),
        ([say(""), say("Sorry.")], "ok", "Sorry.", False),
        ([say("Half an ans", finish_reason="length")], "ok", "Half an ans", True),
        ([message("stop", content="", reasoning="It is so.")], "ok", "It is so.", False),
        ([message("length", content="", reasoning="Let me")] * 3, "error", "output limit", True),
    ],
)
async def test_only_an_answer_counts_as_one(tmp_path, turns, status, said, truncated):
    perspective = only((await consult(tmp_path, turns))[0])
    assert (perspective["status"], perspective["telemetry"]["truncated"]) == (status, truncated)
    assert said in perspective["analysis"]


async def test_a_spent_budget_or_a_fault_of_ours_costs_only_that_consultant(tmp_path, monkeypatch):
    def check_caps(inputs, model):
        if not {"Ada": False, "Bob": True}[model.name]:
            raise BudgetExceeded("The budget is spent.")

    monkeypatch.setattr("orchestrator.council.models.budget.check_token_caps", check_caps)
    reply, _ = await consult(tmp_path, [say("Yes.")], roster=TWO | {"Cyd": {}})
    said = [perspective["analysis"] for perspective in reply["data"]["perspectives"]]
    assert said == ["The budget is spent.", "Yes.", "This consultant failed: KeyError('Cyd')"]


async def test_progress_rises_at_each_model_call_and_answers_arrive_one_by_one(tmp_path):
    progress, arrived, first_arrived = [], [], threading.Event()

    async def on_progress(*step):
        progress.append(step)

    def on_answer(perspective):
        arrived.append(perspective.label)
        first_arrived.set()

    def last(request):
        assert first_arrived.wait(300)
        return say("Late.")

    script = {"ada": [LOOK, last], "bob": [say("Early.")]}
    async with open_consulting(tmp_path, script, roster=TWO) as (consulting, _):
        await consulting.consult(
            {"question": "Why?"} | SCHOLAR,
            default_root=tmp_path,
            on_progress=on_progress,
            on_answer=on_answer,
        )
    done = [step[0] for step in progress]
    assert done == sorted(set(done)) and len(done) == 5 and done[0] < 1
    assert progress[-1] == (2, 2, "Ada answered") and arrived == ["Bob", "Ada"]


async def test_a_failing_side_job_costs_no_answer(tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise StoreError("The disk is full.")

    def closed_pipe(perspective):
        raise BrokenPipeError

    no_ripgrep = str(tmp_path / "absent")
    monkeypatch.setattr("orchestrator.council.consult.citations.host_ripgrep", lambda: no_ripgrep)
    monkeypatch.setattr("orchestrator.council.models.budget.charge", full_disk)
    script = [say("See loop.py:12.")]
    async with open_consulting(tmp_path, script) as (
        consulting,
        _,
    ):
        reply = await consulting.consult(
            {"question": "Why?"} | SCHOLAR, default_root=tmp_path, on_answer=closed_pipe
        )
    assert only(reply)["analysis"] == "See loop.py:12." and "citations" not in only(reply)


async def test_a_key_in_a_file_reaches_no_model(tmp_path):
    other = "sk-of-another-provider-0123"
    (tmp_path / "mcp.json").write_text(f"{other} and a short-key")
    roster = {"Ada": {"api_key": "short-key"}, "Off": {"api_key": other, "enabled": False}}
    script = [calls(call("read_file", path="mcp.json")), say("Yes.")]
    _, requests = await consult(tmp_path, script, SCHOLAR, root=tmp_path, roster=roster)
    assert [MASK.sub("*", text) for text in tool_results(requests[1])] == ["1\t* and a short-key"]
