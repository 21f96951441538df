"""`consult`: each model's answer, as it arrives."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from orchestrator.cli.options import DEFAULTS, Common, with_council
from orchestrator.cli.views.terminal import (
    complain,
    console,
    dollars,
    duration,
    name_hosts,
    note,
    print_json,
    text,
    warn,
)
from orchestrator.council.services import Services
from orchestrator.domain.wire import Json


def consult(
    question: str,
    /,
    *,
    context: str | None = None,
    mode: Literal["scribe", "translator", "scholar"] | None = None,
    models: Annotated[list[str] | None, Parameter(name="--model", alias="--models")] = None,
    workspace: Annotated[Path | None, Parameter(alias="--workspace-root")] = None,
    scope_hint: str | None = None,
    tool_budget: int | None = None,
    timeout: int | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Ask several models one question, and show every answer unmerged.

    Example: `expert-council consult "Is the cache safe under threads?" --mode scholar`

    Parameters
    ----------
    question
        What to ask.
    context
        Background, such as a pasted diff.
    mode
        scribe reads no files, translator a few, scholar as many as it needs.
    models
        A model to ask; repeat it for more.
    workspace
        The folder that they may read.
    scope_hint
        Where to start reading.
    tool_budget
        The most rounds of tool calls.
    timeout
        Seconds for each model.
    """
    arguments = {
        "question": question,
        "context": context,
        "mode": mode,
        "models": models,
        "workspace_root": workspace and str(workspace.absolute()),
        "scope_hint": scope_hint,
        "tool_budget": tool_budget,
        "timeout": timeout,
    }

    async def ask(council: Services) -> Json:
        return await (await council.consulting()).consult(
            arguments,
            default_root=common.caller.workspace,
            on_answer=None if common.json else _show,
            on_hosts=name_hosts,
        )

    reply = with_council(common.load(), ask)
    error = reply.get("error")
    if common.json:
        print_json(reply)
    elif error:
        # Each model's own failure is on the screen already.
        is_shown = error["code"] == "ALL_MODELS_FAILED"
        said = ["No model answered."] if is_shown else [error["message"], error["details"]]
        complain(" ".join(dict.fromkeys(said)))
    else:
        _show_totals(reply["data"])
    return (
        0 if not error else 2 if error["type"] in ("user_input_error", "configuration_error") else 1
    )


def _show(perspective: Json) -> None:
    out, spent = console(), perspective["telemetry"]
    facts = f"({duration(spent['duration_s'] * 1000)}, {_cost(spent['cost_usd'], spent)})"
    out.print(
        text(perspective["label"], "bold" if perspective["status"] == "ok" else "bold red"),
        text(facts, "dim"),
    )
    out.print(text(perspective["analysis"].strip()))
    if missing := perspective.get("citations", {}).get("missing"):
        out.print(text(f"Cites what does not exist: {', '.join(missing)}", "yellow"))
    for warning in perspective.get("warnings", ()):
        out.print(text(warning, "yellow"))
    out.print()


def _cost(amount: float | None, figures: Json) -> str:
    return dollars(amount) + (" (estimated)" if amount and "tokens_estimated" in figures else "")


def _show_totals(data: Json) -> None:
    for warning in data.get("warnings", ()):
        warn(warning)
    totals = data["consensus"]
    total = totals["total_cost_usd"]
    cost = "" if total is None else f" for {_cost(total, totals)}"
    note(f"{totals['models_succeeded']} of {totals['models_queried']} answered{cost}.")
