"""What the work so far would have cost on the strongest model. Everything here blocks."""

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Wire
from orchestrator.providers.costs import cost_of
from orchestrator.routing.router import Router


class Saving(Wire):
    """An estimate: it takes that model to need one attempt of the average size for each task."""

    compared_with: str
    would_have_cost_usd: float
    saved_usd: float


def saving(inputs: RoutingInputs) -> Saving | None:
    """None unless every attempt and that model have a price, and there was a choice of models."""
    rows, models = inputs.samples.totals(), inputs.inventory.enabled
    if len(models) <= 1 or not rows or any(row["cost_usd"] is None for row in rows):
        return None

    def tokens(column: str) -> int:
        return round(sum(row[column] * row["first_attempts"] / row["attempts"] for row in rows))

    usage = Usage(
        input_tokens=tokens("input_tokens"),
        output_tokens=tokens("output_tokens"),
        cache_read_tokens=tokens("cache_read_tokens"),
    )
    strongest = _strongest(inputs)
    if strongest is None or not (cost := cost_of(usage, strongest.price)):
        return None
    spent = sum(row["cost_usd"] for row in rows)
    return Saving(
        compared_with=strongest.key,
        would_have_cost_usd=round(cost, 6),
        saved_usd=round(cost - spent, 6),
    )


def _strongest(inputs: RoutingInputs) -> ModelSpec | None:
    """The worker that routing takes to be the likeliest to succeed, even if it is down just now."""
    router = Router(
        settings=inputs.settings,
        candidates=inputs.candidates(),
        role=Role.WORKER,
        policy=CostPolicy.QUALITY,
        has_success_check=True,
        records=inputs.samples.records(Role.WORKER),
    )
    return router.pick(router.eligible).model if router.eligible else None
