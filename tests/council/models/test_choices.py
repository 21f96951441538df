"""Who is chosen, who is ruled out, and why."""

import math
from dataclasses import replace

import pytest

from orchestrator.domain.errors import UsageError
from orchestrator.domain.models import Price
from tests.support.routing import (
    CHEAP,
    DEAR,
    MIDDLING,
    WORKER,
    assignment,
    model,
    open_routing,
    proven,
)

__all__ = ["open_routing"]


def test_the_cheap_model_writes_first_and_the_dear_one_is_its_escalation(open_routing):
    choice = open_routing().first()
    assert choice.model == CHEAP
    assert "if it fails, c/dear" in choice.reason
    assert "safety net" not in choice.reason


def test_without_a_check_the_likeliest_model_goes_first_and_the_reason_says_why(open_routing):
    choice = open_routing().first(has_success_check=False)
    assert choice.model == DEAR
    assert "no safety net" in choice.reason


@pytest.mark.parametrize(
    ("policy", "has_success_check", "expected"),
    [("economy", False, CHEAP), ("quality", True, DEAR), ("speed", True, MIDDLING)],
)
def test_the_cost_policy_moves_the_trade_off(open_routing, policy, has_success_check, expected):
    routing = open_routing(
        [CHEAP, MIDDLING, DEAR],
        routing={"costPolicy": policy},
        profiles={"models": {MIDDLING.key: {"speed": 10}}},
    )
    assert routing.first(has_success_check=has_success_check).model == expected


def test_a_paid_for_plan_goes_before_a_metered_model_with_a_lower_list_price(open_routing):
    billing = {"providers": {"c": {"billingType": "subscription", "costMultiplier": 0.1}}}
    assert open_routing(billing=billing).first().model == DEAR


def test_role_weights_move_readers_and_writers(open_routing):
    profiles = {"models": {DEAR.key: {"review": 10}}}
    thrifty = {"roleWeights": {role: {"costEfficiency": 5} for role in ("reviewer", WORKER)}}
    for routing, expected in (({}, DEAR), (thrifty, CHEAP)):
        routing = open_routing(profiles=profiles, routing=routing)
        assert routing.first("reviewer").model == expected
        assert routing.first(has_success_check=False).model == expected


def test_the_list_price_counts_only_as_much_as_api_price_weight_says(open_routing):
    models = [model("a/dear", 5), model("z/cheap", 0.2)]
    assert open_routing(models).first("scout").model.key == "z/cheap"
    assert open_routing(models, routing={"apiPriceWeight": 0}).first("scout").model.key == "a/dear"


@pytest.mark.parametrize("rate", [math.nan, math.inf, -1])
def test_a_malformed_price_counts_as_unknown(open_routing, rate):
    routing = open_routing([replace(CHEAP, price=Price(rate, 1))])
    experts = routing.council(detail="full")["experts"]
    assert all(0 <= expert["score"] <= 10 for expert in experts)
    assert "no price" in experts[0]["reason"]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"profiles": {"models": {"Cheap": {"disabled": True}}}}, "disabled in the configuration"),
        ({"billing": {"providers": {"a": {"disabled": True}}}}, "disabled by its billing"),
        ({"profiles": {"models": {"a/cheap": {"incompatibleRoles": [WORKER]}}}}, "incompatible"),
        ({"profiles": {"models": {"a/cheap": {"toolReliability": 3.9}}}}, "below 4"),
        ({"routing": {"minimumWorkerToolReliability": 6}}, "below 6"),
        ({"security": {"workspaceStrategy": "read-only"}}, "read-only"),
    ],
)
@pytest.mark.parametrize("pin", [None, "Cheap"])
def test_a_hard_constraint_holds_even_against_a_pin_and_says_why(open_routing, settings, why, pin):
    with pytest.raises(UsageError, match=f"a/cheap.*{why}"):
        open_routing([CHEAP], **settings).first(model=pin)


def test_when_nobody_can_take_a_role_each_exclusion_is_given(open_routing):
    routing = open_routing([replace(CHEAP, enabled=False), DEAR])
    routing.set_policy(system={"deny": ["c"]})
    with pytest.raises(UsageError, match=r"a/cheap: disabled.*c/dear: denied"):
        routing.first()


def test_having_no_models_names_the_remedy(open_routing):
    with pytest.raises(UsageError, match="No model is configured"):
        open_routing([]).council()


@pytest.mark.parametrize("address", ["openrouter/vendor/big:free", "Big", "big"])
def test_a_pin_is_a_name_or_a_key_with_any_number_of_slashes(open_routing, address):
    big = model("openrouter/vendor/big:free", 9, name="Big")
    assert open_routing([CHEAP, big]).first(model=address).model == big


def test_an_unknown_pin_is_answered_with_the_models(open_routing):
    with pytest.raises(UsageError, match=r"'a/chep'.*a/cheap, c/dear"):
        open_routing().first(model="a/chep")


def test_a_pin_cannot_race_against_itself(open_routing):
    with pytest.raises(UsageError, match="pinned model works alone"):
        open_routing().first(model="Cheap", candidates=2)


def test_candidates_are_of_different_families_while_there_are_any(open_routing):
    routing = open_routing([model("x/gpt-mini", 0.1), model("y/o4", 0.1), model("z/qwen3", 3)])

    def choose_models(count):
        return routing.choose_models(
            assignment(candidates=count), "default", has_success_check=True
        )

    assert [choice.model.key for choice in choose_models(2)] == ["x/gpt-mini", "z/qwen3"]
    assert len(choose_models(4)) == 3
    assert "no other family" in choose_models(4)[2].reason


def test_a_reviewer_is_not_the_author_of_the_patch_when_another_is_as_good(open_routing):
    models = [model("a/one", 1), model("b/two", 1)]
    routing = open_routing(models)
    routing.record("exec_1", WORKER, proven(models[0]), has_success_check=True)
    assert routing.first("reviewer").model == models[0]
    assert routing.first("reviewer", based_on="exec_1").model == models[1]


@pytest.mark.parametrize(
    "penalty",
    ["repeatedModelPenalty", "reviewerSameProviderPenalty", "reviewerSameFamilyPenalty", None],
)
def test_each_diversity_penalty_alone_changes_the_reviewer(open_routing, penalty):
    off = {"repeatedModelPenalty": 0, "reviewerSameProviderPenalty": 0}
    off["reviewerSameFamilyPenalty"] = 0
    diversity = off | ({penalty: 0.1} if penalty else {})
    routing = open_routing([model("a/one", 1), model("b/two", 1)], routing={"diversity": diversity})
    oracle, reviewer = routing.council("Review the architecture")["experts"]
    assert (oracle["model"], reviewer["model"]) == ("a/one", "b/two" if penalty else "a/one")


def test_the_reasoning_level_is_the_compositions_the_callers_the_profiles_or_the_roles(
    open_routing,
):
    assert open_routing([CHEAP]).first("scout").reasoning_level == "low"
    profile = {"preferredReasoningByRole": {"scout": "medium", "planner": None}}
    routing = open_routing([CHEAP], profiles={"models": {"Cheap": profile}})
    assert routing.first("scout").reasoning_level == "medium"
    assert routing.first("scout", reasoning_level="high").reasoning_level == "high"
    routing.set_compositions(
        {"default": "own"}, own={"scout": [{"model": "Cheap", "reasoningLevel": "minimal"}]}
    )
    assert routing.first("scout", reasoning_level="high").reasoning_level == "minimal"
