"""Councils, compositions and the host's assessment."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.config.compositions import read_compositions
from orchestrator.config.documents import read_document
from orchestrator.config.route_policy import read_route_policy
from orchestrator.domain.errors import ConfigError, ProviderFault, UsageError
from orchestrator.domain.roles import Role
from orchestrator.support.text import timestamp
from tests.support.routing import (
    CHEAP,
    DAY,
    DEAR,
    MIDDLING,
    WEDNESDAY_NOON,
    WORKER,
    model,
    open_routing,
    outage,
)

__all__ = ["open_routing"]

EXAMPLES = Path(__file__).parents[3] / "examples"
COMPLEX = "Refactor the distributed cache"


def assessment(days_old=0, best="c/dear", others=("a/cheap",)):
    return {
        "asOf": timestamp(WEDNESDAY_NOON - days_old * DAY),
        "sources": ["https://benchmarks.example/coding"],
        "models": {key: {"review": 2} for key in others} | {best: {"review": 10}},
    }


def test_a_plan_survives_a_restart_and_its_model_goes_first(open_routing):
    plan = open_routing().council(constraints={"costPolicy": "quality"}, session="other")
    assert plan["experts"][0]["model"] == DEAR.key
    later = open_routing([CHEAP, MIDDLING, DEAR])
    assert [expert.role for expert in later.plan(plan["id"]).experts] == [WORKER, "verifier"]
    choice = later.first(council_id=plan["id"])
    assert choice.model == DEAR
    assert "is out" not in choice.reason
    assert later.inputs.plans.recent(1)[0].id == plan["id"]


@pytest.mark.parametrize(
    ("entry", "meant"),
    [("Opneai", "openai"), ("open-ai/*", "openai/*"), ("opena/gpt", "openai/gpt")],
)
def test_a_misspelt_denial_stops_all_routing(open_routing, entry, meant):
    routing = open_routing([model("openai/gpt", 1)])
    routing.set_policy(system={"deny": [entry]})

    with pytest.raises(ConfigError) as refusal:
        routing.first()

    assert f"denies {entry!r}, which is no model; write {meant!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ("openai/gpt5", "openai/gpt-5"),
        ("gpt_5", "openai/gpt-5"),
        ("openai/gtp-5", "openai/gpt-5"),
        ("anthropic/claude-opsu-4-1", "anthropic/claude-opus-4-1"),
        ("opneai/gpt5", "openai/gpt-5"),
        ("anthropic/claude-sonet-4-5", "anthropic/claude-sonnet-4-5"),
        ("Claude Sonnet 4.5", "anthropic/claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4-5", "anthropic/claude-sonnet-4-5-20250929"),
        ("ollama/qwen3", "ollama/qwen3:latest"),
        ("deepsek-chat", "openrouter/deepseek/deepseek-chat"),
    ],
)
def test_a_denial_that_misspells_a_model_stops_all_routing(open_routing, entry, key):
    routing = open_routing([model(key, 1)])
    routing.set_policy(system={"deny": [entry]})

    with pytest.raises(ConfigError) as refusal:
        routing.first()

    assert f"denies {entry!r}, which is no model; write {key!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ("openai/gpt-4", "openai/gpt-5"),
        ("openai/gpt-4o", "openai/gpt-4"),
        ("openai/gpt-5-mini", "openai/gpt-5-nano"),
        ("azure/gpt-5", "openai/gpt-5"),
        ("ollama/qwen-34b", "ollama/qwen3-4b"),
        ("ollama/mixtral", "ollama/mistral"),
        ("mistral", "ollama/mistral:latest"),
        ("mistral/magistral-medium-latest", "mistral/mistral-medium-latest"),
        ("mistral/codestral-latest", "mistral/devstral-latest"),
        ("openai/gpt-4o-2024-05-13", "openai/gpt-4o-2024-08-06"),
    ],
)
def test_a_denial_of_another_model_is_no_misspelling(open_routing, entry, key):
    routing = open_routing([own := model(key, 1)])
    routing.set_policy(system={"deny": [entry]})

    assert routing.first().model == own


@pytest.mark.parametrize("entry", ["groq", "groqs/gone", "grog/gone", "groqs*x", "llama", "llama*"])
def test_a_denial_of_what_is_not_configured_is_no_misspelling(open_routing, entry):
    routing = open_routing([own := model("groqs/big", 1), model("ollama/qwen", 9)])
    routing.set_policy(system={"deny": [entry]})

    assert routing.first().model == own


def test_a_planned_model_that_is_now_denied_is_replaced_and_the_reason_says_so(open_routing):
    routing = open_routing()
    plan = routing.council()
    routing.set_policy(system={"deny": ["a"]})
    choice = routing.first(council_id=plan["id"])
    assert choice.model == DEAR
    assert "the planned a/cheap is out (denied" in choice.reason


def test_an_unknown_council_is_answered_with_the_valid_ones(open_routing):
    plan = open_routing().council()
    with pytest.raises(UsageError, match=plan["id"]):
        open_routing().first(council_id="council_0")


def test_the_team_size_comes_from_the_request_or_else_the_settings(open_routing):
    routing = open_routing(routing={"maxExperts": 1})
    assert [expert["role"] for expert in routing.council(COMPLEX)["experts"]] == [WORKER]
    assert len(routing.council(COMPLEX, constraints={"maxExperts": 3})["experts"]) == 3


def test_a_small_context_window_is_left_out_with_a_warning(open_routing):
    routing = open_routing([replace(CHEAP, context_window=8_000), DEAR])
    plan = routing.council(constraints={"minimumContextWindow": 100_000})
    assert {expert["model"] for expert in plan["experts"]} == {DEAR.key}
    assert "a/cheap: its context window is under 100,000" in plan["warnings"][0]


def test_the_menu_and_the_reminder_last_until_the_session_chooses(open_routing):
    routing = open_routing()
    routing.set_compositions(**{name: {"scout": ["Dear"]} for name in "wxyz"})
    for _ in range(2):
        menu = routing.council()["compositionMenu"]
        assert [entry["name"] for entry in menu] == ["w", "x", "y", "auto"]
        assert "costPolicy" in routing.reminders("default")[0]
    routing.council(constraints={"costPolicy": "quality"})
    assert "compositionMenu" not in open_routing().council()
    assert open_routing().reminders("default") == []
    assert (open_routing().first().model, open_routing().first(session="other").model) == (
        DEAR,
        CHEAP,
    )


def test_a_composition_binds_its_session_and_its_file_is_never_written(open_routing):
    routing = open_routing()
    routing.set_compositions(strong={WORKER: ["c/dear"], "scout": []})
    typed = b"\xef\xbb\xbf" + routing.paths.compositions.read_bytes().replace(b", ", b",\r\n\t")
    routing.paths.compositions.write_bytes(typed)
    assert routing.council(composition="strong")["composition"] == "strong"
    assert open_routing().compositions("default")["sessionBinding"] == "strong"
    assert (open_routing().first().model, open_routing().first("scout").model) == (DEAR, CHEAP)
    with pytest.raises(UsageError, match="not listed for this role"):
        routing.first(model="Cheap")
    routing.now += 31 * DAY
    assert routing.first().model == CHEAP
    assert routing.paths.compositions.read_bytes() == typed


@pytest.mark.parametrize(
    "unbind", [{"constraints": {"costPolicy": "economy"}}, {"composition": "auto"}]
)
def test_the_later_of_a_build_and_an_edit_decides_the_binding(open_routing, unbind):
    middling = model("b/middling", 3)
    routing = open_routing([CHEAP, middling, DEAR])
    rosters = {"strong": {WORKER: ["Dear"]}, "fair": {WORKER: ["Middling"]}}
    routing.set_compositions({"default": "strong"}, **rosters)
    assert routing.first().model == DEAR
    routing.council(**unbind)
    assert routing.first().model == CHEAP
    routing.set_compositions({"default": {"name": "fair"}}, **rosters)
    assert routing.first().model == middling


def test_deny_wins_over_a_composition_and_the_role_is_reported_unstaffed(open_routing):
    routing = open_routing()
    routing.set_compositions(strong={WORKER: ["Dear"]})
    routing.set_policy(system={"deny": ["c"]})
    plan = routing.council(composition="strong")
    assert [expert["role"] for expert in plan["experts"]] == ["verifier"]
    assert "c/dear: denied" in plan["warnings"][0]


def test_an_unknown_composition_is_answered_with_the_saved_ones_and_binds_nothing(open_routing):
    routing = open_routing()
    routing.set_compositions(strong={})
    with pytest.raises(UsageError, match=r"'strog'.*strong"):
        routing.council(composition="strog")
    assert "sessionBinding" not in routing.compositions("default")


def test_a_corrupt_compositions_file_stops_only_the_sessions_that_use_it(open_routing):
    routing = open_routing()
    routing.set_compositions(strong={WORKER: ["Dear"]})
    routing.council(composition="strong")
    routing.set_compositions(strong={"worker": ["Dear"]})
    with pytest.raises(ConfigError, match=r"compositions\.json.*implementation-worker"):
        routing.first()
    assert routing.first(session="other").model == CHEAP
    assert "council-compositions.json" in routing.reminders("other")[0]


def test_an_assessment_is_only_advice_unless_it_is_required(open_routing):
    assert open_routing().missing_assessment() is None
    routing = open_routing(routing={"requireAssessment": True})
    gate = routing.council()
    assert gate == routing.missing_assessment()
    assert (gate["status"], gate["reason"]) == ("model-assessment-required", "missing")
    assert gate["researchModels"] == ["a/cheap", "c/dear"]
    assert routing.council(modelAssessment=assessment(-1))["reason"] == "future-dated"
    assert "experts" in routing.council(modelAssessment=assessment())

    grown = open_routing(
        [CHEAP, MIDDLING, DEAR], routing={"requireAssessment": True}
    ).missing_assessment()
    assert (grown["reason"], grown["researchModels"]) == ("inventory-changed", ["b/middling"])
    routing.now += 31 * DAY
    assert routing.missing_assessment()["reason"] == "stale"


@pytest.mark.parametrize(
    ("days_old", "others", "why"),
    [
        (40, ["c/dear"], "stale"),
        (-1, ["c/dear"], "future-dated"),
        (0, [], "without c/dear"),
        (5, ["c/dear"], "older"),
    ],
)
def test_a_worse_assessment_never_displaces_the_current_one(open_routing, days_old, others, why):
    open_routing().council(modelAssessment=assessment(days_old=2))
    reply = open_routing().council(modelAssessment=assessment(days_old, "a/cheap", others))
    assert why in reply["warnings"][0]
    assert open_routing().first("reviewer").model == DEAR


def test_a_partial_assessment_is_better_than_none(open_routing):
    open_routing().council(modelAssessment=assessment(others=[]))
    assert open_routing().first("reviewer").model == DEAR


def test_an_earlier_installations_assessment_is_imported_once(open_routing):
    path = open_routing().paths.data / "model-assessment.json"
    old = assessment() | {"version": 1, "modelAvailability": {"a/cheap": {"callable": False}}}
    path.write_text(json.dumps(old), encoding="utf-8-sig")
    assert open_routing().first("reviewer").model == DEAR
    path.write_text(json.dumps(assessment(best="a/cheap", others=["c/dear"])))
    assert open_routing().first("reviewer").model == DEAR


@pytest.mark.parametrize("text", ["{", '{"asOf": "never"}', json.dumps(assessment(-9))])
def test_an_unusable_old_assessment_is_named_and_stops_nothing(open_routing, text):
    routing = open_routing()
    (routing.paths.data / "model-assessment.json").write_text(text)
    assert "model-assessment.json" in routing.inspect("default")["warnings"][0]
    assert routing.first("reviewer").model == CHEAP


def test_settings_that_name_no_model_are_pointed_out(open_routing):
    routing = open_routing(
        profiles={"models": {"a/gone": {}, "Cheap": {"billingProfile": "plan"}}},
        billing={"providers": {"nobody": {}}},
    )
    warnings = " ".join(routing.inspect("default")["warnings"])
    assert all(name in warnings for name in ("a/gone", "plan", "nobody"))


def test_default_replies_stay_small_with_hundreds_of_models(open_routing):
    keys = [f"provider-{n % 40}/some-vendor/a-long-model-name-{n}-instruct" for n in range(400)]
    models = [model(key, 0.1 + n / 50) for n, key in enumerate(keys)]
    routing = open_routing(models, profiles={"models": {f"gone/{key}": {} for key in keys}})
    routing.set_policy(system={"deny": keys[:32]})
    rosters = {f"roster-{n}": dict.fromkeys(Role, keys[:16]) for n in range(32)}
    routing.set_compositions(**rosters)
    for n, spec in enumerate(models[:20]):
        routing.record(
            f"exec_{n}", WORKER, outage(spec, ProviderFault.THROTTLED), has_success_check=True
        )
        routing.now += 1

    def size(reply):
        return len(json.dumps(reply, separators=(",", ":"), allow_nan=False))

    # The council adds its own keys to the first and the last.
    assert size(routing.inspect("default")) < 4_500
    assert size(routing.council(COMPLEX)) < 6_000
    assert size(routing.provider_slots()) < 1_200
    full = json.loads(json.dumps(routing.inspect("default", "full")))
    assert len(full["models"]) == len(full["billing"]) == 400


@pytest.mark.parametrize(
    ("preset", "writer"),
    [
        ("balanced", "Small"),
        ("subscription-heavy", "Plan Flash"),
        ("metered-quality", "Large"),
        ("local-first", "Local"),
    ],
)
def test_each_preset_routes_as_its_heading_says(open_routing, preset, writer):
    settings = read_document(EXAMPLES / f"{preset}.yaml")
    models = [
        model(f"{m['provider']}/{m['model_id']}", m.get("input_cost_per_1m"), name=m["name"])
        for m in settings.pop("models")
    ]
    routing = open_routing(models, **settings)
    assert routing.first().model.name == writer
    assert routing.inspect("default")["warnings"] == []


def test_the_example_policy_and_compositions_load():
    assert read_route_policy(EXAMPLES / "route-policy.json").providers["acme"].max_concurrency == 2
    (everyday,) = read_compositions(EXAMPLES / "council-compositions.json").compositions
    assert everyday.roles[Role.REVIEWER][0].reasoning_level == "high"


def test_a_corrupt_compositions_file_does_not_lift_its_own_binding(open_routing):
    routing = open_routing()
    routing.set_compositions({"default": "strong"}, strong={"worker": ["Dear"]})
    with pytest.raises(ConfigError, match="Nothing is routed"):
        routing.first()


@pytest.mark.parametrize(
    "settings",
    [
        {"profiles": {"models": {CHEAP.key: {"disabled": True}}}},
        {"billing": {"providers": {CHEAP.provider: {"disabled": True}}}},
    ],
)
def test_a_disabled_model_is_not_consulted(open_routing, settings):
    inputs = open_routing(**settings).inputs
    assert "disabled" in inputs.why_barred(CHEAP, "default")
    assert inputs.why_barred(DEAR, "default") is None
