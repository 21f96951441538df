from dataclasses import replace

import pytest

from orchestrator.config.documents import validate
from orchestrator.config.routing import RoleWeights, RoutingSettings
from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.experience import Record
from orchestrator.domain.profiles import Capabilities, ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.routing import scores
from orchestrator.routing.candidates import describe
from tests.support.routing import CHEAP, model


def described(spec=CHEAP, assessed=None, **settings):
    base = {"asOf": "2026-01-01T00:00:00Z", "sources": ["https://benchmarks.example"]}
    assessment = assessed and ModelAssessment.model_validate(base | assessed)
    return describe(spec, Settings.model_validate(settings), assessment)


@pytest.mark.parametrize("role", Role)
def test_a_roles_weights_sum_to_one_and_a_reader_has_none_for_the_shell(role):
    weights = scores.default_weights(role)
    assert sum(weights.values()) == pytest.approx(1)
    assert ("bash_reliability" in weights) == role.writes


def test_every_capability_can_be_weighted():
    assert set(RoleWeights.model_fields) == {*Capabilities.model_fields, scores.COST}


@pytest.mark.parametrize(
    ("policy", "name", "share"),
    [
        ("economy", scores.COST, 0.2 / 1.1),
        ("quality", scores.COST, 0.04 / 0.94),
        ("speed", "speed", 0.3 / 1.25),
    ],
)
def test_a_cost_policy_shifts_the_weights(policy, name, share):
    weights = scores.weights(Role.PLANNER, RoutingSettings(), CostPolicy(policy))
    assert weights[name] == pytest.approx(share)


def test_a_partial_role_map_is_laid_over_the_defaults_and_a_misspelt_role_is_refused():
    routing = RoutingSettings.model_validate({"roleWeights": {"scout": {"longContext": 1.15}}})
    assert scores.weights(Role.SCOUT, routing, CostPolicy.BALANCED)["speed"] == pytest.approx(0.1)
    with pytest.raises(ConfigError, match=r"scuot.*'scout'"):
        validate(RoutingSettings, {"roleWeights": {"scuot": {}}}, "config.yaml")


@pytest.mark.parametrize(
    ("price", "terms", "expected"),
    [
        (None, {}, 4.5),
        (0, {}, 7),
        (0.4, {}, 0.65 * 5 + 0.35 * 8),
        (0.4, {"billingType": "subscription", "costMultiplier": 0.1}, 10),
        (0.4, {"billingType": "quota", "marginalCostClass": "high"}, 1.5),
    ],
)
def test_cost_efficiency(price, terms, expected):
    candidate = described(model("a/m", price), billing={"providers": {"a": terms}})
    assert scores.cost_efficiency(candidate, 0.35) == pytest.approx(expected)


def test_billing_is_the_profiles_then_the_models_then_the_providers_then_the_hosts():
    entries = {"Plan_X": 7, "a/cheap": 5, "a": 3, "other": 9}
    assessed = {"models": {"x": {}}, "billing": {"a/cheap": {"costMultiplier": 2}}}
    for expected in (7, 5, 3, 2):
        providers = {name: {"costMultiplier": value} for name, value in entries.items()}
        profiles = {"models": {"Cheap": {"billingProfile": "Plan_X"}}}
        candidate = described(CHEAP, assessed, billing={"providers": providers}, profiles=profiles)
        assert candidate.billing.multiplier == expected
        del entries[next(iter(entries))]


def test_capabilities_are_layered_defaults_metadata_profile_assessment():
    spec = replace(CHEAP, reasons=True, context_window=1_000_000)
    profile = {"reasoning": 9, "coding": 8, "speed": None}
    assessed = {"models": {"Cheap": {"coding": 0}}}
    capabilities = described(spec, assessed, profiles={"models": {"a/cheap": profile}}).capabilities
    names = "speed", "autonomous_execution", "long_context", "reasoning", "coding"
    assert [capabilities[name] for name in names] == [5, 4, 8, 9, 0]


def test_a_model_key_is_kept_as_typed():
    settings = Settings.model_validate({"profiles": {"models": {"myHost/Big_Model": {}}}})
    assert list(settings.profiles.models) == ["myHost/Big_Model"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"confirmed": 2, "first_passes": 2}, 0),
        ({"confirmed": 10, "first_passes": 10}, 0.5),
        ({"confirmed": 40, "first_passes": 40}, 1),
        ({"failed": 20, "tool_errors": 99}, -1),
        ({"confirmed": 20, "feedback_given": 2, "feedback_passed": 2}, 0.5),
    ],
)
def test_what_results_add_to_a_score(counts, expected):
    assert scores.learned([Record("a/m", **counts)]) == pytest.approx(expected)
