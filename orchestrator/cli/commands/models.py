"""Commands about models and routing. None of them calls a model."""

from orchestrator.cli.options import DEFAULTS, Common, answer
from orchestrator.cli.views.result import labelled
from orchestrator.cli.views.terminal import console, dollars, note, table, text, warn
from orchestrator.council.models import inspection
from orchestrator.council.reply_size import without_absent
from orchestrator.council.services import Services
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.routing import BuildRequest, Detail
from orchestrator.domain.tool_arguments import InspectCall, ResetCall
from orchestrator.domain.wire import Json, parse


def models(*, common: Common = DEFAULTS) -> int:
    """List the models, with the hosts that get your code and the prices per million tokens.

    Example: `expert-council models --json`
    """

    async def ask(council: Services) -> Json:
        whole = (await council.staffing()).inspect(common.caller.session, "full")
        return {"models": whole["models"], "warnings": whole["warnings"]}

    def show(reply: Json) -> None:
        rows = [
            (
                model["name"],
                model["key"],
                model["host"],
                model["contextWindow"] and f"{model['contextWindow']:,}",
                *(dollars(model["price"] and model["price"][side]) for side in ("input", "output")),
            )
            for model in reply["models"]
            if model["enabled"]
        ]
        if rows:
            console().print(
                table(("NAME", "KEY", "HOST", "CONTEXT", "IN", "OUT"), rows, wrap="HOST")
            )
        if disabled := len(reply["models"]) - len(rows):
            note(f"{disabled} more are disabled; --json lists them.")
        _show_warnings(reply)

    return answer(common, ask, show)


def inspect(*, detail: Detail = "compact", common: Common = DEFAULTS) -> int:
    """Show the policy, limits and warnings that routing works with.

    Example: `expert-council inspect --detail full --json`

    Parameters
    ----------
    detail
        How much the JSON holds.
    """

    def show(reply: Json) -> None:
        policy, operator = reply["routePolicy"], reply["operatorConfig"]
        rules = [f"{k}: {', '.join(v)}" for k, v in policy.get("effective", {}).items() if v]
        facts = {
            "Configuration": operator["path"] + ("" if operator["exists"] else " (not there)"),
            "Route policy": "\n".join([policy["sourcePath"], *rules]),
            "Cost policy": reply["costPolicy"],
            "Assessment": reply["modelAssessment"]
            and reply["modelAssessment"].get("status", "stored"),
            "Writers": " ".join(reply["runtimeCapabilities"]["limitations"]) or "ready",
            "Skills": ", ".join(reply["skills"]),
        }
        console().print(labelled([(label, text(fact or "none")) for label, fact in facts.items()]))
        rows = [
            (
                row["provider"],
                f"{row['inFlight']} of {row['maxConcurrency'] or 'any'}",
                f"{row['usedToday']:,} of {row['dailyTokenCap']:,}",
            )
            for row in reply.get("providerLimits", ())
        ]
        if rows:
            console().print("", table(("PROVIDER", "RUNNING", "TOKENS TODAY"), rows))
        _show_warnings(reply)

    async def ask(council: Services) -> Json:
        reply = await inspection.inspect(council, InspectCall(detail=detail), common.caller)
        return {"modelAssessment": {}} | without_absent(reply)

    return answer(common, ask, show)


def compositions(*, common: Common = DEFAULTS) -> int:
    """List the saved rosters.

    Example: `expert-council compositions`
    """

    async def ask(council: Services) -> Json:
        return (await council.staffing()).compositions(common.caller.session)

    def show(reply: Json) -> None:
        rows = [
            (each["name"], role, ", ".join(s if isinstance(s, str) else s["model"] for s in seats))
            for each in reply["compositions"]
            for role, seats in each["roles"].items()
        ]
        empty = text(f"None are saved; write them in {reply['sourcePath']}.")
        console().print(table(("NAME", "ROLE", "MODELS"), rows, wrap="MODELS") if rows else empty)
        _show_warnings(reply)

    return answer(common, ask, show)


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

    def show(reply: Json) -> None:
        if "experts" not in reply:
            warn(f"{reply['status']}: {reply['instructions']}")
            return
        rows = [
            (each["role"], text(each["model"], "bold") + text(f"\n{each['reason']}", "not bold"))
            for each in reply["experts"]
        ]
        console().print(
            labelled([("Council", text(f"{reply['id']} ({reply['taskClass']})")), *rows])
        )
        _show_warnings(reply)

    return answer(common, lambda council: inspection.build(council, request, common.caller), show)


def reset(scope: str, /, *, common: Common = DEFAULTS) -> int:
    """Clear the markers that keep routing away from a model after an outage.

    Example: `expert-council reset '*'`

    Parameters
    ----------
    scope
        `*`, a provider, or provider/model_id.
    """
    call = parse(ResetCall, {"scope": scope})

    def show(reply: Json) -> None:
        console().print(text(f"Cleared: {', '.join(reply['cleared']) or 'nothing was marked'}"))

    return answer(common, lambda council: inspection.reset(council, call, common.caller), show)


def report(*, common: Common = DEFAULTS) -> int:
    """Show, by model and role, the attempts, verdicts, cost and cache hits.

    Example: `expert-council report --json`
    """

    async def ask(council: Services) -> Json:
        return (await council.staffing(discover=False)).report()

    def show(reply: Json) -> None:
        rows = [
            (
                text(row["model"]) + text(f"\n{row['role']}", "dim"),
                row["attempts"],
                "\n".join(f"{count} {verdict}" for verdict, count in row["verdicts"].items()),
                dollars(row["costUsd"]),
                dollars(row["costPerAcceptedUsd"]),
                f"{row['cacheHitRate'] or 0:.0%}",
            )
            for row in reply["rows"]
        ]
        headings = ("MODEL", "TRIES", "VERDICTS", "COST", "PER RESULT", "CACHED")
        console().print(table(headings, rows, wrap="VERDICTS") if rows else "Nothing has run yet.")

    return answer(common, ask, show)


def _show_warnings(reply: Json) -> None:
    for warning in reply.get("warnings", ()):
        warn(warning)
