"""How well a model suits a role, from 0 to 10."""

import math
from collections.abc import Mapping, Sequence

from orchestrator.config.routing import DiversitySettings, RoutingSettings
from orchestrator.domain.experience import Record
from orchestrator.domain.profiles import BillingType
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import Candidate

COST = "cost_efficiency"

_PERCENT = {
    Role.PLANNER: {
        "planning": 30, "reasoning": 20, "architecture": 15, "long_context": 15, "review": 10,
        COST: 10,
    },
    Role.SCOUT: {
        "tool_reliability": 25, "speed": 20, COST: 20, "long_context": 15, "reasoning": 10,
        "autonomous_execution": 10,
    },
    Role.ORACLE: {
        "architecture": 30, "planning": 20, "long_context": 20, "review": 15, "reasoning": 10,
        COST: 5,
    },
    Role.WORKER: {
        "tool_reliability": 30, "coding": 25, "autonomous_execution": 15, "bash_reliability": 10,
        COST: 10, "debugging": 5, "speed": 5,
    },
    Role.DEBUGGER: {
        "debugging": 30, "tool_reliability": 25, "coding": 15, "bash_reliability": 10,
        "reasoning": 10, COST: 5, "speed": 5,
    },
    Role.REVIEWER: {
        "review": 30, "reasoning": 20, "architecture": 15, "coding": 15, "long_context": 10,
        COST: 10,
    },
    Role.VERIFIER: {
        "tool_reliability": 30, "review": 20, "long_context": 15, "autonomous_execution": 10,
        "debugging": 10, "speed": 10, COST: 5,
    },
}  # fmt: skip

_BILLING_BONUS = {
    BillingType.FREE: 2,
    BillingType.SUBSCRIPTION: 1.5,
    BillingType.METERED: 0,
    BillingType.UNKNOWN: -0.5,
    BillingType.QUOTA: -1,
}
_COST_EMPHASIS = {CostPolicy.ECONOMY: 2, CostPolicy.SPEED: 0.5, CostPolicy.QUALITY: 0.4}


def default_weights(role: Role) -> dict[str, float]:
    return {name: percent / 100 for name, percent in _PERCENT[role].items()}


def weights(role: Role, settings: RoutingSettings, policy: CostPolicy) -> dict[str, float]:
    """They sum to 1."""
    raw = default_weights(role)
    if role in settings.role_weights:
        stated = raw | settings.role_weights[role].model_dump(exclude_none=True)
        raw = stated if any(stated.values()) else raw
    raw[COST] *= _COST_EMPHASIS.get(policy, 1)
    if policy is CostPolicy.SPEED:
        raw["speed"] = 3 * raw.get("speed", 0.1)
    total = sum(raw.values())
    return {name: weight / total for name, weight in raw.items()}


def extra_thrift(role: Role, settings: RoutingSettings) -> float:
    """How much more than by default the operator weighs cost, from 0 to 1."""
    return max(weights(role, settings, CostPolicy.BALANCED)[COST] - default_weights(role)[COST], 0)


def cost_efficiency(candidate: Candidate, price_weight: float) -> float:
    billing, price = candidate.billing, candidate.price
    value = _within_scale(10 / (1 + billing.multiplier) + _BILLING_BONUS[billing.type])
    goes_by_price = billing.type in (BillingType.METERED, BillingType.UNKNOWN)
    if price is None or not (goes_by_price or candidate.model.plan_value):
        return value
    by_price = _within_scale(10 - 2 * math.log2(1 + (price.input + price.output) / 2))
    return (1 - price_weight) * value + price_weight * by_price


def fit(candidate: Candidate, weighting: Mapping[str, float], price_weight: float) -> float:
    values = {**candidate.capabilities, COST: cost_efficiency(candidate, price_weight)}
    return sum(weight * values[name] for name, weight in weighting.items())


def skill(candidate: Candidate, weighting: Mapping[str, float]) -> float:
    """The part of the fit that bears on getting the task right."""
    relevant = {name: w for name, w in weighting.items() if name not in (COST, "speed")}
    total = sum(relevant.values())
    return fit(candidate, relevant, 0) / total if total else 5


def learned(records: Sequence[Record]) -> float:
    """From -1 to 1: what one model's results add, in full from twenty attempts."""
    count = sum(record.attempts for record in records)
    if count < 3:
        return 0
    success = sum(record.succeeded for record in records) / count
    first_pass = sum(record.first_passes for record in records) / count
    clean = 1 - min(1, sum(record.tool_errors for record in records) / count)
    signal = 0.55 * success + 0.30 * first_pass + 0.15 * clean
    if given := sum(record.feedback_given for record in records):
        verified = sum(record.feedback_passed for record in records) / given
        signal = 0.45 * success + 0.25 * first_pass + 0.15 * clean + 0.15 * verified
    return (signal - 0.5) * 2 * min(1, count / 20)


def penalties(
    candidate: Candidate, role: Role, colleagues: Sequence[Candidate], settings: DiversitySettings
) -> dict[str, float]:
    """Points off for resembling the council's other members, by reason."""
    found = {}
    if any(other.key == candidate.key for other in colleagues):
        found["being in the council already"] = settings.repeated_model_penalty
    if role is Role.REVIEWER:
        if any(other.model.account == candidate.model.account for other in colleagues):
            found["a colleague's provider"] = settings.reviewer_same_provider_penalty
        if any(other.family == candidate.family for other in colleagues):
            found["a colleague's family"] = settings.reviewer_same_family_penalty
    return {reason: points for reason, points in found.items() if points}


def _within_scale(value: float) -> float:
    return min(max(value, 0), 10)
