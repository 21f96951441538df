"""Arguments, roster, modes and the reply's shape."""

import json

import pytest

from orchestrator.demo.model_server import call, calls, fail, say
from orchestrator.domain.consultations import ConsultRequest
from orchestrator.server.schemas import plain_schema
from tests.support.consulting import consult, only, open_consulting
from tests.support.loops import tool_names, tool_results
from tests.support.projects import make_repository, write_files

pytestmark = pytest.mark.anyio

ROSTER = {"Ada": {}, "Off": {"enabled": False}, "Bob": {}, "Cyd": {}}


def agree(request):
    return say("Yes.")


def labels(reply):
    return [perspective["label"] for perspective in reply["data"]["perspectives"]]


async def test_one_model_answers_in_the_whole_envelope(tmp_path):
    root = write_files(tmp_path / "project", {"a.py": "x = 1\n"})
    usage = {"prompt_tokens": 1_000, "completion_tokens": 100}
    look = calls(call("read_file", path="a.py"), call("list_dir"), usage=usage)
    reply, requests = await consult(
        tmp_path,
        [look, say("Because.", usage=usage)],
        {"mode": "translator", "context": "Some background.", "scope_hint": "Only a.py"},
        root=root,
        roster={"Ada": {"input_cost_per_1m": 1, "output_cost_per_1m": 10}},
    )
    assert only(reply)["telemetry"].pop("duration_s") <= reply["data"]["consensus"].pop(
        "wall_clock_s"
    )
    assert only(reply).pop("telemetry") == {
        "tokens_in": 2_000, "tokens_out": 200, "api_calls": 2, "cost_usd": 0.004,
        "tool_rounds_used": 1, "tool_rounds_budget": 8, "files_read": ["a.py"],
        "paths_listed": ["."], "tool_calls": {"read_file": 1, "list_dir": 1},
        "finish_reason": "stop", "truncated": False,
    }  # fmt: skip
    perspective = {
        "label": "Ada", "model_name": "Ada", "code_name": "Alpha", "analysis": "Because.",
        "status": "ok", "mode": "translator",
    }  # fmt: skip
    totals = {
        "models_queried": 1, "models_succeeded": 1, "models_failed": 0,
        "total_tokens_in": 2_000, "total_tokens_out": 200, "total_cost_usd": 0.004,
    }  # fmt: skip
    data = {"perspectives": [perspective], "consensus": totals}
    assert reply == {"status": "success", "data": data}
    asked = requests[0].messages[1]["content"]
    assert all(part in asked for part in ("Why?", "Some background.", "Only a.py"))


async def test_an_unknown_price_is_not_free(tmp_path):
    reply, _ = await consult(tmp_path, agree)
    assert reply["data"]["consensus"]["total_cost_usd"] is None
    roster = {"Ada": {}, "Bob": {"input_cost_per_1m": 1, "output_cost_per_1m": 1}}
    reply, _ = await consult(tmp_path, agree, roster=roster)
    assert reply["data"]["consensus"]["models_unpriced"] == 1


async def test_list_models_shows_every_entry_and_contacts_none(tmp_path):
    async with open_consulting(tmp_path, agree, roster=ROSTER, max_models=2) as (
        consulting,
        server,
    ):
        data = (await consulting.list_models())["data"]
    off = {"name": "Off", "model_id": "off", "provider": "custom", "enabled": False}
    assert (data["models"][1], data["max_models"], data["enabled_count"]) == (off, 2, 3)
    assert not server.requests and not server.listings


@pytest.mark.parametrize(
    ("arguments", "enabled", "mode", "budget"),
    [
        ({}, False, "scribe", None),
        ({"context": None, "mode": None, "models": []}, True, "translator", 8),
        ({"agentic": False}, True, "scribe", None),
        ({"agentic": True, "tool_budget": 99}, False, "translator", 8),
        ({"agentic": True, "mode": "SCRIBE"}, True, "scribe", None),
        ({"agentic": False, "mode": "scholar"}, False, "scholar", 64),
        ({"mode": "scholar", "tool_budget": 2}, False, "scholar", 2),
    ],
)
async def test_mode_beats_agentic_beats_the_configuration(
    tmp_path, arguments, enabled, mode, budget
):
    tools = {"enabled": enabled}
    reply, (request,) = await consult(
        tmp_path, agree, arguments, root=tmp_path, synthesizer_tools=tools
    )
    assert (only(reply)["mode"], only(reply)["telemetry"]["tool_rounds_budget"]) == (mode, budget)
    sent = request.body["temperature"], request.body["max_tokens"], len(tool_names(request))
    assert sent == ((0.7, 8_000, 0) if mode == "scribe" else (0.4, 16_000, 5))
    system = request.messages[0]["content"]
    assert ("stay within" in system, "follow leads" in system) == (budget == 8, mode == "scholar")


async def test_allowed_tools_are_all_that_is_offered_or_run(tmp_path):
    script, arguments = [calls(call("list_dir")), say("Yes.")], {"mode": "scholar"}
    tools = {"allowed_tools": ["think"]}
    _, requests = await consult(tmp_path, script, arguments, root=tmp_path, synthesizer_tools=tools)
    assert tool_names(requests[0]) == ["think"]
    assert "There is no tool" in tool_results(requests[1])[0]
    reply, requests = await consult(
        tmp_path, agree, arguments, synthesizer_tools={"allowed_tools": []}
    )
    assert only(reply)["mode"] == "scribe" and "tools" not in requests[0].body


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"question": " "}, "question: it is blank"),
        ({"question": None}, "question"),
        ({"question": "x" * 10_001}, "10000"),
        ({"context": "x" * 200_001}, "200000"),
        ({"mode": "scholer"}, "'scholer' is unknown; use scribe, translator or scholar"),
        ({"models": "Ada"}, "models"),
        ({"tool_budget": 0}, "tool_budget"),
        ({"timeout": 4}, "timeout"),
        ({"workspace": "."}, "'workspace_root'"),
        ({"mode": "scholar"}, "No workspace is known"),
        ({"mode": "scholar", "workspace_root": "/no/such/folder"}, "not a folder"),
    ],
)
async def test_bad_input_is_named_before_any_model_is_asked(tmp_path, arguments, said):
    reply, requests = await consult(tmp_path, agree, arguments)
    error = reply["error"]
    assert (reply["status"], reply["data"], requests) == ("error", None, [])
    assert (error["code"], error["type"]) == ("INVALID_INPUT", "user_input_error")
    assert said in error["message"]


async def test_the_roster_is_the_first_few_or_those_named_in_their_order(tmp_path):
    reply, _ = await consult(tmp_path, agree, roster=ROSTER, max_models=2)
    assert labels(reply) == ["Ada", "Bob"]
    named = {"models": ["Cyd", "custom/ada", "Cyd", "Bbo", "Off"]}
    reply, _ = await consult(tmp_path, agree, named, roster=ROSTER, max_models=1)
    assert labels(reply) == ["Ada", "Cyd"]
    assert reply["data"]["warnings"] == [
        "No enabled model is called 'Bbo', 'Off'; choose from: Ada, Bob, Cyd."
    ]


async def test_an_empty_roster_is_an_error(tmp_path):
    reply, _ = await consult(tmp_path, agree, {"models": ["Bbo"]})
    assert reply["error"]["code"] == "NO_MATCHING_MODELS" and "Ada" in reply["error"]["details"]
    reply, _ = await consult(tmp_path, agree, roster={"Off": {"enabled": False}})
    assert reply["error"]["code"] == "NOT_ENOUGH_MODELS_ENABLED"


async def test_the_root_is_the_folder_given_and_secrets_stay_home(tmp_path):
    files = {"top.txt": "private", "sub/a.txt": "public", "sub/.env": "private"}
    root = make_repository(tmp_path / "project", files)
    look = calls(
        call("content_search", pattern="p"),
        *(call("read_file", path=path) for path in ("../top.txt", ".env", "../.git/config")),
    )
    arguments = {"mode": "scholar", "workspace_root": "sub"}
    reply, requests = await consult(tmp_path, [look, say("Yes.")], arguments, root=root)
    assert tool_results(requests[1])[0] == "a.txt:1: public"
    assert "private" not in json.dumps(requests[1].body)
    assert only(reply)["telemetry"]["files_read"] == []


async def test_the_root_must_be_allowed_and_not_home(tmp_path, monkeypatch):
    security = {"allowedWorkspaceRoots": [str(tmp_path / "elsewhere")]}
    tools = {"enabled": True, "workspace_root": str(tmp_path)}
    reply, _ = await consult(tmp_path, agree, security=security, synthesizer_tools=tools)
    assert "allowedWorkspaceRoots" in reply["error"]["message"]
    monkeypatch.setenv("HOME", str(tmp_path))
    reply, _ = await consult(tmp_path, agree, {"mode": "scholar"}, root=tmp_path)
    assert "home folder" in reply["error"]["message"]


async def test_anonymous_replies_hold_no_models_name(tmp_path):
    script = {"ada": [say("As Ada (ada), I adapt.")], "bob": [fail(404, "No model bob here.")]}
    reply, _ = await consult(
        tmp_path, script, roster=ROSTER, max_models=2, anonymous_perspectives=True
    )
    first, second = reply["data"]["perspectives"]
    assert first["label"] == first["model_name"] == "Alpha"
    assert first["analysis"] == "As Alpha (Alpha), I adapt."
    assert "bob" not in json.dumps(second).lower()


def test_the_schema_is_small_plain_and_complete():
    schema = plain_schema(ConsultRequest)
    text = json.dumps(schema, separators=(",", ":"))
    assert len(text) < 1_000
    assert not any(word in text for word in ("$ref", "anyOf", '"type":['))
    assert set(schema["properties"]) == set(ConsultRequest.model_fields)
