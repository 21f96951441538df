"""What was spent, by day and model, and what is left of each cap."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from orchestrator.config.route_policy import ProviderLimits
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.experience import TokensUsed
from orchestrator.routing.candidates import lookup
from orchestrator.routing.constraints import limits_of
from orchestrator.store.accounts import spent_since

DAYS = 30
_MOST_SERIES = 6
_OTHERS, _UNRECORDED = "Other models", "Model not recorded"


@dataclass(frozen=True, slots=True)
class Plot:
    """Dollars by day, stacked by model. The dearest model comes first."""

    totals: dict[str, float]
    days: dict[date, dict[str, float]]
    top: float
    """The end of the axis: a round number that no day exceeds."""


@dataclass(frozen=True, slots=True)
class Cap:
    """A limit that renews, and how much of it is used."""

    name: str
    period: str
    limit: float
    used: float
    in_dollars: bool = False

    @property
    def left(self) -> float:
        return max(self.limit - self.used, 0)


@dataclass(frozen=True, slots=True)
class Spend:
    """The whole page."""

    plot: Plot
    today_usd: float
    run_usd: float
    caps: list[Cap]
    problem: str | None
    """Why the providers' caps are not known."""


def read_spend(inputs: RoutingInputs) -> Spend:
    today, budget = inputs.today(), inputs.settings.budget
    plot = plot_of(spent_since(inputs.database, today - timedelta(DAYS - 1)), today)
    today_usd, caps, problem = sum(plot.days[today].values()), [], None
    if budget.daily_usd is not None:
        caps.append(Cap("All models", "today", budget.daily_usd, today_usd, in_dollars=True))
    try:
        caps += _token_caps(inputs)
    except ConfigError as error:
        problem = str(error)
    return Spend(plot, today_usd, budget.run_usd, caps, problem)


def plot_of(spent: Mapping[tuple[date, str], float], today: date) -> Plot:
    days: dict[date, dict[str, float]] = {today - timedelta(n): {} for n in reversed(range(DAYS))}
    spent = {(day, model or _UNRECORDED): usd for (day, model), usd in spent.items() if day in days}
    by_model = defaultdict[str, float](float)
    for (_, model), usd in spent.items():
        by_model[model] += usd
    dearest = sorted(by_model, key=lambda model: -by_model[model])
    totals = dict.fromkeys(dearest[: _MOST_SERIES - (len(dearest) > _MOST_SERIES)], 0.0)
    for (day, model), usd in spent.items():
        series = model if model in totals else _OTHERS
        totals[series] = totals.get(series, 0) + usd
        days[day][series] = days[day].get(series, 0) + usd
    return Plot(totals, days, _round_up(max(sum(day.values()) for day in days.values())))


def _round_up(usd: float) -> float:
    power = 10.0 ** math.floor(math.log10(usd or 1))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= usd)


def _token_caps(inputs: RoutingInputs) -> Iterator[Cap]:
    policy, used = inputs.policy(), inputs.accounts.tokens_used(inputs.today())
    configured = {model.account: limits_of(model, policy) for model in inputs.inventory.enabled}
    for account in sorted({*configured, *used}):
        limits = configured.get(account) or lookup(policy.providers, (account,)) or ProviderLimits()
        tokens = used.get(account, TokensUsed())
        yield Cap(account, "today", limits.daily_token_cap, tokens.today)
        yield Cap(account, "this week", limits.weekly_token_cap, tokens.this_week)
