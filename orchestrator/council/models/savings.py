"""What the work so far would have cost on the dearest model. Everything here blocks."""

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.wire import Wire
from orchestrator.providers.costs import cost_of


class Saving(Wire):
    """An estimate: it takes that model to need one attempt of the average size for each task."""

    compared_with: str
    would_have_cost_usd: float
    saved_usd: float


def saving(inputs: RoutingInputs) -> Saving | None:
    """None unless every attempt has a price, and there was a choice of models."""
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
    costs = {model.key: cost for model in models if (cost := cost_of(usage, model.price))}
    if not costs:
        return None
    dearest, spent = max(costs, key=costs.__getitem__), sum(row["cost_usd"] for row in rows)
    return Saving(
        compared_with=dearest,
        would_have_cost_usd=round(costs[dearest], 6),
        saved_usd=round(costs[dearest] - spent, 6),
    )
