"""What was used of the user's plans, which is tokens and no money. Everything here blocks."""

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.experience import MarkerKind, TokensUsed
from orchestrator.domain.wire import Wire
from orchestrator.providers.programs.catalogue import PROGRAMS
from orchestrator.support.text import timestamp


class PlanUse(Wire):
    """One plan. Its tokens of this week are weighted as for caps, and include consultations."""

    provider: str
    attempts: int
    input_tokens: int
    output_tokens: int
    used_week: int
    limit_resets_at: str | None


def plan_use(inputs: RoutingInputs) -> tuple[PlanUse, ...]:
    totals, week = inputs.samples.totals(), inputs.accounts.tokens_used(inputs.today())
    limits = [
        m for m in inputs.accounts.markers(inputs.clock()) if m.kind is MarkerKind.QUOTA_EXHAUSTED
    ]
    plans = []
    for name in PROGRAMS:
        rows = [row for row in totals if row["model"].startswith(f"{name}/")]
        resets = [marker.until for marker in limits if marker.model.startswith(f"{name}/")]
        if rows or name in week:
            plans.append(
                PlanUse(
                    provider=name,
                    attempts=sum(row["attempts"] for row in rows),
                    input_tokens=sum(row["input_tokens"] for row in rows),
                    output_tokens=sum(row["output_tokens"] for row in rows),
                    used_week=round(week.get(name, TokensUsed()).this_week),
                    limit_resets_at=timestamp(max(resets)) if resets else None,
                )
            )
    return tuple(plans)
