"""Where code goes and what a task may cost, as a user of the commands sees it."""

import itertools
import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from orchestrator.demo.model_server import ScriptedModel, call, calls, hang, raw, say
from tests.support.product import COMMAND, FINISH, KEY, text_sent
from tests.support.projects import make_repository

CONFIG = ".config/expert-council/config.yaml"
PRICED = {"input_cost_per_1m": 5, "output_cost_per_1m": 5}
SCOUT = ("delegate", "scout", "Look.")


@pytest.fixture
def serve(user, tmp_path):
    user.export(EXPERT_COUNCIL_WORKSPACE=make_repository(tmp_path / "project", {"a.py": "a = 1\n"}))
    with ExitStack() as stack:
        yield lambda *script, **more: stack.enter_context(ScriptedModel(*script, **more))


def entry(server, name="m", **more):
    return {"name": name, "model_id": name, "base_url": server.base_url, "api_key": KEY} | more


def configure(user, *models, **settings):
    user.write(CONFIG, json.dumps({"models": models, **settings}))


def host_of(server):
    return server.base_url.split("/")[2]


def spender(tokens=200_000):
    """Never repeats itself, and finishes at its fortieth call."""
    usage = {"prompt_tokens": tokens, "completion_tokens": 1}
    thoughts = (calls(call("think", thought=str(n)), usage=usage) for n in range(39))
    turns = itertools.chain(thoughts, itertools.repeat(FINISH))
    return lambda _: next(turns)


def test_a_stray_key_does_not_send_code_past_a_local_model(user, serve):
    local, cloud = serve(lambda _: say("Local.")), serve(models=["gemini-2.5-flash"])
    user.export(
        OLLAMA_HOST=local.base_url,
        GOOGLE_API_KEY=KEY,
        EXPERT_COUNCIL_GEMINI_BASE_URL=cloud.base_url,
    )
    for command in (SCOUT, ("consult", "Why?"), ("run", "Where is a set?")):
        assert user.run(*command).err.count(f"Code goes to {host_of(local)}.") == 1
    assert host_of(local) in user.run("models").out
    assert local.requests and not cloud.requests


def test_with_several_keys_no_command_sends_code(user, serve):
    server = serve()
    for vendor in ("GROQ", "XAI"):
        user.export(**{f"{vendor}_API_KEY": KEY})
        user.export(**{f"EXPERT_COUNCIL_{vendor}_BASE_URL": server.base_url})
    for command in (SCOUT, ("consult", "Why?"), ("run", "Where is a set?")):
        said = user.run(*command, code=2).err
        assert "several providers" in said and "expert-council init" in said
    assert not server.requests


def test_every_host_that_an_escalation_could_reach_is_named(user, serve):
    one, two = serve(lambda _: FINISH), serve(lambda _: FINISH)
    security = {"workspace_strategy": "read-only"}
    configure(user, entry(one, "one"), entry(two, "two"), security=security)
    for said in (user.run(*SCOUT).err, user.run("doctor").out):
        (line,) = (line for line in said.splitlines() if "Code goes to" in line)
        assert host_of(one) in line and host_of(two) in line
    assert f"Code goes to {host_of(two)}." in user.run(*SCOUT, "--model", "two").err


@pytest.mark.parametrize(
    "place",
    [
        ".config/expert-council/config.yml",
        ".config/expert-council/config.json",
        ".config/expert-council/config.toml",
        ".config/expert-council/config.yaml.txt",
        ".config/ai-council/config.yml",
        ".config/expert-council.yaml",
        ".expert-council/config.yaml",
    ],
)
def test_a_file_that_is_nearly_the_configuration_is_refused(user, place):
    file = user.write(place, "{}")
    for command in ("models", "init"):
        assert str(file) in user.run(command, code=2).err
    user.run("models", "--config", file)


def test_a_configuration_that_is_a_broken_link_is_refused(user):
    file = user.write(CONFIG, "")
    file.unlink()
    file.symlink_to("gone")
    assert "link" in user.run("models", code=2).err


@pytest.mark.parametrize(
    ("more", "settings", "flags", "made"),
    [
        (PRICED, {}, (), 5),
        (PRICED, {"budget": {"run_usd": 2}}, (), 2),
        (PRICED, {}, ("--max-cost-usd", 8), 8),
        ({}, {}, (), 9),
    ],
)
def test_a_delegation_stops_at_its_cap_and_says_how_to_go_on(
    user, serve, more, settings, flags, made
):
    server = serve(spender())
    configure(user, entry(server, **more), **settings)
    result = user.json(*SCOUT, *flags, code=1)
    assert (len(server.requests), result["status"]) == (made, "partial")
    assert "basedOn" in result["summary"] and result["executionId"] in result["summary"]
    assert ("costUsd" in result) == bool(more)
    user.run(*SCOUT, "--based-on", result["executionId"], code=1)
    assert len(server.requests) > made


def test_based_on_last_continues_the_latest_delegation_of_this_project(user, serve, tmp_path):
    server = serve([say("Found here."), say("Found elsewhere."), say("Done.")])
    configure(user, entry(server))
    other = make_repository(tmp_path / "other", {"b.py": "b = 1\n"})

    assert "last" in user.run(*SCOUT, "--based-on", "last", code=2).err
    user.run(*SCOUT)
    user.run(*SCOUT, "--workspace", other)
    user.run(*SCOUT, "--based-on", "last")

    told = text_sent(server.requests[-1])
    assert "Found here." in told and "Found elsewhere." not in told


def test_a_consultant_stops_at_the_cap(user, serve):
    server = serve(spender())
    configure(user, entry(server, **PRICED))
    assert "budget.run_usd" in user.run("consult", "Why?", "--mode", "scholar", code=1).out
    assert len(server.requests) == 5


@pytest.mark.parametrize("budget", [{"daily_usd": 0.5}, {"run_usd": 5}, {}])
def test_a_limit_that_the_user_set_refuses_an_unknown_price(user, serve, budget):
    server = serve(spender())
    configure(user, entry(server), budget=budget)
    commands = [SCOUT, (*SCOUT, "--model", "m"), ("consult", "Why?")]
    for command in commands if budget else [(*SCOUT, "--max-cost-usd", 0.1)]:
        assert "input_cost_per_1m" in user.run(*command, code=2).err
    assert not server.requests


@pytest.mark.parametrize(
    ("more", "settings"),
    [
        ({"api_key": "none"}, {}),
        ({}, {"billing": {"providers": {"m": {"billing_type": "subscription"}}}}),
    ],
)
def test_no_limit_stops_a_local_model_or_one_on_a_plan(user, serve, more, settings):
    server = serve(spender())
    configure(user, entry(server, **more), budget={"daily_usd": 0.5}, **settings)
    user.run(*SCOUT, "--max-cost-usd", 0.1)
    assert len(server.requests) == 40


def test_a_loop_is_not_passed_to_ever_more_expensive_models(user, serve):
    server = serve(lambda _: calls(call("list_dir", path=".")))
    models = [entry(server, name, **PRICED) for name in "abcd"]
    configure(user, *models, retry={"max_attempts": 10, "max_escalations": 10})
    assert "only repeated calls" in str(user.json(*SCOUT, code=1)["risks"])
    assert len(server.requests) == 40


def test_a_reply_without_usage_is_not_free(user, serve):
    configure(
        user, entry(serve(lambda _: raw({"choices": [{"message": {"content": "Yes."}}]})), **PRICED)
    )
    assert "tokens (estimated)" in user.run(*SCOUT).out
    assert "(estimated)" in user.run("consult", "Why?").out
    usage = user.json(*SCOUT)["executionMetadata"]["usage"]
    assert usage["tokensEstimated"] and usage["estimatedCost"] > 0


def test_a_call_that_times_out_is_booked(user, serve):
    configure(user, entry(serve([hang()]), **PRICED), budget={"daily_usd": 0.0001})
    assert user.json(*SCOUT, "--timeout-ms", 2_000, code=1)["costUsd"] > 0.0001
    assert "budget.daily_usd" in user.run(*SCOUT, code=1).err


def test_an_absurd_count_locks_nothing(user, serve):
    server = serve(lambda _: say("Yes.", usage={"prompt_tokens": 2**64 - 1}))
    configure(user, entry(server, **PRICED), budget={"daily_usd": 1})
    for _ in range(2):
        assert user.json(*SCOUT)["costUsd"] < 0.1


def test_a_long_task_is_measured_in_characters(user):
    assert "100001 characters" in user.run("delegate", "scout", "x" * 100_001, code=2).err


@pytest.mark.parametrize(
    "locale",
    [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "ascii"}],
)
def test_any_text_works_in_any_locale(user, serve, locale):
    server = serve([say("Voilà.")])
    configure(user, entry(server, "模型"))
    for command in (["models"], ["delegate", "scout", "Où?"]):
        done = subprocess.run([*COMMAND, *command], env=os.environ | locale, capture_output=True)
        assert done.returncode == 0, done.stderr
    assert "Où?" in str(server.requests[0].messages)
