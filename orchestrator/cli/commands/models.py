"""Commands about models and routing. None of them calls a model."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from orchestrator.cli.options import DEFAULTS, Common, answer
from orchestrator.cli.views.terminal import console, dollars, labelled, note, table, text, warn
from orchestrator.council.executions.status import SpendingReport
from orchestrator.council.models import plans
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.models.inspection import (
    CompositionList,
    Inspection,
    ModelList,
    list_compositions,
    list_models,
)
from orchestrator.council.models.selection import ResetReply, reset_markers
from orchestrator.council.models.views import AssessmentStatus
from orchestrator.council.services import Services
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.routing import BuildRequest, Detail
from orchestrator.domain.tool_arguments import ResetCall
from orchestrator.domain.wire import parse
from orchestrator.support.threads import off_loop_quick

T = TypeVar("T")


def models(*, common: Common = DEFAULTS) -> int:
    """List the models, with the hosts that get your code and the prices per million tokens.

    Example: `expert-council models --json`
    """

    def show(reply: ModelList) -> None:
        rows = [
            (
                model.name,
                model.key,
                model.host,
                model.context_window and f"{model.context_window:,}",
                dollars(model.price.input if model.price else None),
                dollars(model.price.output if model.price else None),
            )
            for model in reply.models
            if model.enabled
        ]
        if rows:
            console().print(
                table(("NAME", "KEY", "HOST", "CONTEXT", "IN", "OUT"), rows, wrap="HOST")
            )
        if disabled := len(reply.models) - len(rows):
            note(f"{disabled} more are disabled; --json lists them.")
        warn(*reply.warnings)

    return answer(common, _routed(lambda inputs: list_models(inputs, common.caller.session)), show)


def inspect(*, detail: Detail = "compact", common: Common = DEFAULTS) -> int:
    """Show the policy, limits and warnings that routing works with.

    Example: `expert-council inspect --detail full --json`

    Parameters
    ----------
    detail
        How much the JSON holds.
    """

    def show(reply: Inspection) -> None:
        policy, operator = reply.route_policy, reply.operator_config
        lists = dict(policy.effective or ())
        rules = [f"{kind}: {', '.join(entries)}" for kind, entries in lists.items() if entries]
        assessment = reply.model_assessment_status or reply.model_assessment
        facts = {
            "Configuration": operator.path + ("" if operator.exists else " (not there)"),
            "Route policy": "\n".join([policy.source_path, *rules]),
            "Cost policy": reply.cost_policy,
            "Assessment": assessment.status if isinstance(assessment, AssessmentStatus) else None,
            "Writers": " ".join(reply.runtime_capabilities.limitations) or "ready",
            "Skills": ", ".join(reply.skills),
        }
        console().print(labelled([(label, text(fact or "none")) for label, fact in facts.items()]))
        rows = [
            (
                use.provider,
                f"{use.in_flight} of {use.max_concurrency or 'any'}",
                f"{use.used_today:,} of {use.daily_token_cap:,}",
            )
            for use in reply.provider_limits or ()
        ]
        if rows:
            console().print("", table(("PROVIDER", "RUNNING", "TOKENS TODAY"), rows))
        warn(*reply.warnings)

    return answer(common, lambda s: s.inspector.inspect(detail, common.caller), show)


def compositions(*, common: Common = DEFAULTS) -> int:
    """List the saved rosters.

    Example: `expert-council compositions`
    """

    def show(reply: CompositionList) -> None:
        rows = [
            (each.name, role, ", ".join(e if isinstance(e, str) else e.model for e in entries))
            for each in reply.compositions
            for role, entries in (each.roles or {}).items()
        ]
        empty = text(f"None are saved; write them in {reply.source_path}.")
        console().print(table(("NAME", "ROLE", "MODELS"), rows, wrap="MODELS") if rows else empty)
        warn(*reply.warnings or ())

    session = common.caller.session
    return answer(common, _routed(lambda inputs: list_compositions(inputs, session)), show)


def build(
    task: str,
    /,
    *,
    max_experts: int | None = None,
    cost_policy: CostPolicy | None = None,
    minimum_context_window: int | None = None,
    composition: str | None = None,
    detail: Detail = "compact",
    common: Common = DEFAULTS,
) -> int:
    """Show the team that a task would get, and why. Nothing is run.

    Example: `expert-council build "Fix the race in the cache" --max-experts 3`

    Parameters
    ----------
    task
        What to plan for.
    max_experts
        The largest team.
    cost_policy
        What routing favours, from now on.
    minimum_context_window
        Leave out models with fewer tokens of context.
    composition
        A saved roster to use, from now on.
    detail
        How much the JSON holds.
    """
    constraints = {
        "max_experts": max_experts,
        "cost_policy": cost_policy,
        "minimum_context_window": minimum_context_window,
    }
    request = parse(
        BuildRequest,
        {"task": task, "constraints": constraints, "composition": composition, "detail": detail},
    )

    async def ask(services: Services) -> plans.BuildReply | plans.AssessmentRequired:
        redacted = request.with_changes(task=services.redact(request.task))
        return await _routed(lambda i: plans.build(i, redacted, common.caller.session))(services)

    def show(reply: plans.BuildReply | plans.AssessmentRequired) -> None:
        if isinstance(reply, plans.AssessmentRequired):
            warn(f"{reply.status}: {reply.instructions}")
            return
        rows = [
            (each.role, text(each.model, "bold") + text(f"\n{each.reason}", "not bold"))
            for each in reply.experts
        ]
        console().print(labelled([("Council", text(f"{reply.id} ({reply.task_class})")), *rows]))
        warn(*reply.warnings)

    return answer(common, ask, show)


def reset(scope: str, /, *, common: Common = DEFAULTS) -> int:
    """Clear the markers that keep routing away from a model after an outage.

    Example: `expert-council reset '*'`

    Parameters
    ----------
    scope
        `*`, a provider, or provider/model_id.
    """
    call = parse(ResetCall, {"scope": scope})

    def show(reply: ResetReply) -> None:
        console().print(text(f"Cleared: {', '.join(reply.cleared) or 'nothing was marked'}"))

    return answer(common, _routed(lambda inputs: reset_markers(inputs, call.scope)), show)


def report(*, common: Common = DEFAULTS) -> int:
    """Show, by model and role, the attempts, verdicts and cost; and the cost of each kind of work.

    Example: `expert-council report --json`
    """

    def show(reply: SpendingReport) -> None:
        rows = [
            (
                text(row.model) + text(f"\n{row.role}", "dim"),
                row.attempts,
                "\n".join(f"{count} {verdict}" for verdict, count in row.verdicts.items()),
                dollars(row.cost_usd),
                dollars(row.cost_per_accepted_usd),
                f"{row.cache_hit_rate or 0:.0%}",
            )
            for row in reply.rows
        ]
        if rows:
            headings = ("MODEL", "TRIES", "VERDICTS", "COST", "PER RESULT", "CACHED")
            console().print(table(headings, rows, wrap="VERDICTS"), "")
        kinds = [(each.kind, each.count, dollars(each.cost_usd)) for each in reply.executions]
        console().print(
            table(("KIND", "COUNT", "COST"), kinds) if kinds else "Nothing has run yet."
        )
        for plan in reply.plans or ():
            limit = f" Its limit resets at {plan.limit_resets_at}." if plan.limit_resets_at else ""
            used = (
                f"\nOn the plan of {plan.provider}, at no cost: {plan.input_tokens:,} tokens in "
                f"and {plan.output_tokens:,} out for delegations; {plan.used_week:,} uncached "
                f"tokens in all this week.{limit}"
            )
            console().print(text(used))
        if reply.patches:
            console().print(f"\nPatches applied: {reply.applied_patches} of {reply.patches}.")
        if saved := reply.saving:
            compared = (
                f"Estimated {'saving' if saved.saved_usd >= 0 else 'extra cost'}: "
                f"{dollars(abs(saved.saved_usd))}. One attempt at each task by "
                f"the strongest model, {saved.compared_with}, would have cost "
                f"{dollars(saved.would_have_cost_usd)}."
            )
            console().print(text(compared))

    return answer(common, lambda services: services.status.report(), show)


def _routed(use_case: Callable[[RoutingInputs], T]) -> Callable[[Services], Awaitable[T]]:
    async def ask(services: Services) -> T:
        return await off_loop_quick(use_case, await services.routing.inputs())

    return ask
