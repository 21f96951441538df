"""What one attempt by each model is likely to cost, take and achieve.

Success follows the Rasch model: a model has an ability, a task has a difficulty, and the log-odds
of success are their difference. Each failure makes the hard difficulties likelier, so an escalation
is neither expected to do as well as a first try, nor blamed for doing worse.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from statistics import NormalDist, median

from orchestrator.config.routing import RoutingSettings
from orchestrator.domain.experience import Record
from orchestrator.domain.models import Price
from orchestrator.domain.profiles import BillingType
from orchestrator.routing.candidates import Candidate
from orchestrator.routing.scores import skill

Curve = Sequence[float]
"""One number for each difficulty."""

# Equally likely. The spread is wide because models mostly fail the same tasks.
_DIFFICULTIES = tuple(NormalDist(0, 3.5).inv_cdf((step + 0.5) / 9) for step in range(9))
_PRIOR_DOUBT = 1.0
_FITTING_ROUNDS = 5
# An attempt as assumed until some have been measured.
_INPUT_MILLIONS, _OUTPUT_MILLIONS, _SECONDS, _UNPRICED_USD = 0.15, 0.01, 300, 0.25
_PRIOR_ATTEMPTS = 5
"""How many measured attempts weigh as much as that assumption."""

_ORDINARY_ABILITY = 1.25
_ABILITY_PER_POINT = 0.6
_ABILITY_PER_DOUBLING = 0.6
_MOST_FROM_PRICE = 1.0

# What using a model costs at the margin, as a share of its list price.
_MARGINAL = {BillingType.FREE: 0.0, BillingType.SUBSCRIPTION: 0.25, BillingType.QUOTA: 1.25}


@dataclass(frozen=True, slots=True)
class Ability:
    """A model's estimated log-odds of solving a task of middle difficulty."""

    mean: float
    doubt: float
    """Its standard deviation."""


def chances(ability: float) -> Curve:
    return [1 / (1 + math.exp(difficulty - ability)) for difficulty in _DIFFICULTIES]


def tasks_left(failed: Iterable[Curve]) -> Curve:
    """How likely each difficulty is, once models with these chances have failed."""
    shares = [1.0] * len(_DIFFICULTIES)
    for curve in failed:
        shares = [share * (1 - chance) for share, chance in zip(shares, curve, strict=True)]
    total = sum(shares)
    return [share / total for share in shares]


def expect(shares: Curve, values: Curve) -> float:
    total: float = sum(map(mul, shares, values))
    return total


def abilities(
    priors: Mapping[str, float], records: Sequence[Record], settings: RoutingSettings
) -> dict[str, Ability]:
    """The most probable ability of each model, by Fisher scoring from its prior."""
    means = dict(priors)
    records = [record for record in records if record.model in priors]
    histories = {record.after for record in records}
    precision = dict.fromkeys(priors, _PRIOR_DOUBT**-2)
    for _ in range(_FITTING_ROUNDS if records else 0):
        curves = {key: chances(mean) for key, mean in means.items()}
        slopes = {key: [p * (1 - p) for p in curve] for key, curve in curves.items()}
        left = {after: tasks_left(curves[k] for k in after if k in curves) for after in histories}
        pull = {key: (priors[key] - mean) / _PRIOR_DOUBT**2 for key, mean in means.items()}
        precision = dict.fromkeys(priors, _PRIOR_DOUBT**-2)
        for record in records:
            chance = expect(left[record.after], curves[record.model])
            slope = expect(left[record.after], slopes[record.model])
            push, information = _evidence(record, chance, settings)
            pull[record.model] += slope * push
            precision[record.model] += slope**2 * information
        for key in means:
            means[key] += min(max(pull[key] / precision[key], -2), 2)
    return {key: Ability(mean, precision[key] ** -0.5) for key, mean in means.items()}


def _evidence(record: Record, chance: float, settings: RoutingSettings) -> tuple[float, float]:
    """The slope and the curvature of the log-likelihood in `chance`."""
    push, information = -record.failed / (1 - chance), record.failed / (1 - chance) ** 2
    for passes, false_pass in (
        (record.confirmed, settings.false_pass_with_check),
        (record.claimed, settings.false_pass_without_check),
    ):
        weight = (1 - false_pass) / (false_pass + (1 - false_pass) * chance)
        push += passes * weight
        information += passes * weight**2
    return push, information


@dataclass(frozen=True)
class Estimate:
    """A model's ability, and the expected cost and time of one attempt."""

    key: str
    ability: Ability
    cost: float
    seconds: float

    @property
    def optimistic_ability(self) -> float:
        """One standard deviation above the mean, which is what gets a new model tried."""
        return self.ability.mean + self.ability.doubt

    @cached_property
    def curve(self) -> Curve:
        return chances(self.optimistic_ability)


def list_cost(price: Price) -> float:
    return price.input * _INPUT_MILLIONS + price.output * _OUTPUT_MILLIONS


def estimate(
    candidates: Sequence[Candidate],
    weighting: Mapping[str, float],
    records: Sequence[Record],
    settings: RoutingSettings,
) -> dict[str, Estimate]:
    prices = {c.key: c.model.plan_value or c.price for c in candidates}
    priced = [cost for price in prices.values() if price and (cost := list_cost(price))]
    usual = median(priced) if priced else _UNPRICED_USD
    listed = {key: list_cost(price) if price else usual for key, price in prices.items()}
    priors = {c.key: _prior(skill(c, weighting), listed[c.key] / usual) for c in candidates}
    learned = abilities(priors, records, settings)
    # A plan with a list price of nothing still has a quota to use up.
    assumed = {c.key: listed[c.key] or usual * (c.billing.type in _MARGINAL) for c in candidates}
    paid = [(r.model, r.priced, r.cost_usd) for r in records if r.cost_usd]
    costs = _plans_first(candidates, _corrected(assumed, paid))
    seconds = _corrected(
        {c.key: _SECONDS * 2 ** ((5 - c.capabilities["speed"]) / 3) for c in candidates},
        [(r.model, r.attempts, r.seconds) for r in records if r.seconds],
    )
    return {
        c.key: Estimate(
            c.key,
            learned[c.key],
            costs[c.key] * c.billing.multiplier * _MARGINAL.get(c.billing.type, 1),
            seconds[c.key],
        )
        for c in candidates
    }


def _plans_first(candidates: Sequence[Candidate], costs: Mapping[str, float]) -> dict[str, float]:
    """A plan is paid for already, so its models count for no more than the cheapest metered one.

    They keep their order among themselves, since a larger model uses the plan up sooner.
    """
    on_plans = {c.key: costs[c.key] for c in candidates if c.model.plan_value}
    metered = [costs[c.key] for c in candidates if c.may_be_billed and costs[c.key]]
    scale = min(min(metered) / max(on_plans.values()), 1) if on_plans and metered else 1
    return {**costs, **{key: cost * scale for key, cost in on_plans.items()}}


def _prior(points: float, relative_price: float) -> float:
    """A more expensive model is, on the whole and only a little, a stronger one."""
    by_price = _ABILITY_PER_DOUBLING * math.log2(max(relative_price, 1e-6))
    by_price = min(max(by_price, -_MOST_FROM_PRICE), _MOST_FROM_PRICE)
    return _ORDINARY_ABILITY + _ABILITY_PER_POINT * (points - 5) + by_price


def _corrected(
    assumed: Mapping[str, float], measured: Sequence[tuple[str, int, float]]
) -> dict[str, float]:
    """Means per attempt, from rows of model, attempts and total.

    The assumptions are first scaled to the size of this user's tasks, or else a model would look
    cheap merely for having been measured on small ones.
    """
    measured = [row for row in measured if row[0] in assumed]
    expected = sum(assumed[key] * count for key, count, _ in measured)
    scale = sum(total for _, _, total in measured) / expected if expected else 1
    counts = dict.fromkeys(assumed, _PRIOR_ATTEMPTS)
    totals = {key: value * scale * _PRIOR_ATTEMPTS for key, value in assumed.items()}
    for key, count, total in measured:
        counts[key] += count
        totals[key] += total
    return {key: totals[key] / counts[key] for key in assumed}
