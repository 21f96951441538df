"""The order of attempts that a cost policy likes best."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.domain.requests import CostPolicy
from orchestrator.routing.estimates import Curve, Estimate, expect, tasks_left

_WELL_KNOWN = 0.8
"""The doubt that is left after some ten attempts."""
_MARGIN = 0.35
"""Cheap first tries turn out worse than their estimates, the more so the weaker the gate."""
_WORTH_OF_A_RESCUE = 2
"""What a result may cost after the strongest model has failed, in results of that model."""
_LOOKAHEAD = 3
_SHORTLIST = 4


class Cascade(NamedTuple):
    """An order of models to try, with its expected success, cost and time."""

    order: tuple[str, ...]
    success: float
    cost: float
    seconds: float


def best_cascade(
    options: Sequence[Estimate],
    failed: Sequence[Estimate],
    *,
    length: int,
    false_pass: float,
    policy: CostPolicy,
    slack: float = 0,
) -> Cascade:
    """What to try after `failed`. Among equals, the earlier of `options` wins.

    `balanced` and `speed` solve as many of the tasks that are left as the strongest option would,
    less `slack` of them, with a margin on the first try; if no order does, they solve the most.
    `false_pass` is the share of wrong patches that pass, and so end an order unsolved.
    """
    left = tasks_left(model.curve for model in failed)
    alone = {option.key: expect(left, option.curve) for option in options}
    strongest = max(alone.values())
    margin = 0 if failed else _MARGIN * false_pass * (1 - strongest)

    options = _shortlist(options, alone, policy)
    length = min(length, _LOOKAHEAD, len(options))
    cascades = list(_extend(Cascade((), 0, 0, 0), left, options, length, false_pass))
    if policy is CostPolicy.QUALITY:
        return min(cascades, key=lambda c: _rounded(-c.success, c.cost))
    if policy is CostPolicy.ECONOMY:
        return min(cascades, key=lambda c: _rounded(c.cost / c.success, -c.success))
    floor = min(strongest * (1 - slack) + margin, max(c.success for c in cascades)) * (1 - 1e-9)
    good = [cascade for cascade in cascades if cascade.success >= floor]
    if policy is CostPolicy.SPEED:
        return min(good, key=lambda c: _rounded(c.seconds, c.cost))
    return min(good, key=lambda c: _rounded(c.cost, -c.success))


def is_wasteful(option: Estimate, failed: Sequence[Estimate], others: Sequence[Estimate]) -> bool:
    """Whether the strongest model has failed, and a result from `option` costs too much.

    Only a long record can show that. A little-known model is always worth its try.
    """
    strongest = max((*failed, *others), key=lambda model: model.optimistic_ability)
    if strongest not in failed or option.ability.doubt > _WELL_KNOWN or not strongest.cost:
        return False
    chance = expect(tasks_left(model.curve for model in failed), option.curve)
    usual = strongest.cost / expect(tasks_left([]), strongest.curve)
    return option.cost / chance > _WORTH_OF_A_RESCUE * usual


def _caught(left: Curve, curve: Curve, false_pass: float) -> Curve:
    """The tasks that reach the next attempt."""
    return [
        share * (1 - chance) * (1 - false_pass) for share, chance in zip(left, curve, strict=True)
    ]


def _rounded(first: float, second: float) -> tuple[float, float]:
    return round(first, 12), round(second, 12)


def _shortlist(
    options: Sequence[Estimate], alone: Mapping[str, float], policy: CostPolicy
) -> list[Estimate]:
    """The strongest and the best value, so that hundreds of models are as quick as eight."""
    by_time = policy is CostPolicy.SPEED
    strongest = sorted(options, key=lambda o: -alone[o.key])
    thriftiest = sorted(options, key=lambda o: (o.seconds if by_time else o.cost) / alone[o.key])
    kept = {option.key for option in strongest[:_SHORTLIST] + thriftiest[:_SHORTLIST]}
    return [option for option in options if option.key in kept]


def _extend(
    start: Cascade, left: Curve, options: Sequence[Estimate], length: int, false_pass: float
) -> Iterator[Cascade]:
    reached = sum(left)
    for option in options:
        if option.key in start.order:
            continue
        longer = Cascade(
            (*start.order, option.key),
            start.success + expect(left, option.curve),
            start.cost + reached * option.cost,
            start.seconds + reached * option.seconds,
        )
        if len(longer.order) == length:
            yield longer
        else:
            caught = _caught(left, option.curve, false_pass)
            yield from _extend(longer, caught, options, length, false_pass)
