"""Commands that look at, answer or stop what any process is running."""

from typing import Annotated, Literal

from cyclopts import Parameter

from orchestrator.cli.execution_ids import ExecutionId
from orchestrator.cli.options import DEFAULTS, Common, answer, show_status, with_services
from orchestrator.cli.views.questions import answer_from
from orchestrator.cli.views.status import finished_table, running_table
from orchestrator.cli.views.terminal import console, print_json
from orchestrator.council.executions.lookup import ExecutionReply
from orchestrator.council.services import Services
from orchestrator.domain import tool_arguments
from orchestrator.domain.errors import UsageError
from orchestrator.domain.interactions import Answer
from orchestrator.domain.wire import parse

_RECENT = {"running": 0, "summary": 10, "full": 100}


def status(
    *, view: Literal["summary", "running", "full"] = "summary", common: Common = DEFAULTS
) -> int:
    """Show what is running, its open questions, and what ended lately.

    Example: `expert-council status --view running --json`

    Parameters
    ----------
    view
        How much to show.
    """

    async def show(services: Services) -> None:
        if common.json:
            return print_json((await services.status.status(view)).to_json())
        out = console()
        out.print(running_table(out, await services.lookup.running()))
        if recent := await services.lookup.recent(_RECENT[view]):
            out.print("", finished_table(out, recent))
        return None

    with_services(common.load(), show)
    return 0


def respond(
    execution: ExecutionId,
    reply: str | None = None,
    /,
    *,
    kind: Literal["decision", "tool_approval"] | None = None,
    choice: str | None = None,
    other_text: Annotated[str | None, Parameter(alias="--other")] = None,
    scope: Literal["once", "persistent", "reject"] | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Answer an expert's question. `status` shows it.

    Example: `expert-council respond 3fa9 2`

    Parameters
    ----------
    reply
        An option's number or label, or your own words.
    kind
        Refuse to answer a question of the other kind.
    choice
        An option's label.
    other_text
        Your own words.
    scope
        The answer to a request for a tool.
    """
    if not (reply or choice or other_text or scope):
        raise UsageError("There is no answer to send; give an option's number, or your own words.")

    async def send(services: Services) -> ExecutionReply:
        found = await services.lookup.find(execution)
        pending = found.open_question if found else None
        given = {"choice": choice, "other_text": other_text, "scope": scope}
        if reply and pending:
            given = answer_from(pending, reply).model_dump()
        given["kind"] = kind or (pending.request.kind if pending else "decision")
        call = parse(
            tool_arguments.RespondCall,
            {"execution_id": execution, "response": parse(Answer, given)},
        )
        return await services.control.respond(call)

    return answer(common, send, show_status)


def abort(
    execution: ExecutionId, /, *, reason: str | None = None, common: Common = DEFAULTS
) -> int:
    """Stop an expert. Its patch so far is kept.

    Example: `expert-council abort 3fa9 --reason "Wrong approach"`

    Parameters
    ----------
    reason
        Goes into its result.
    """
    call = parse(tool_arguments.AbortCall, {"execution_id": execution, "reason": reason})
    return answer(common, lambda services: services.control.abort(call), show_status)


def feedback(
    execution: ExecutionId,
    /,
    *,
    verification: Literal["passed", "failed"],
    common: Common = DEFAULTS,
) -> int:
    """Tell routing whether a result held up. A later answer replaces an earlier one.

    Example: `expert-council feedback 3fa9 --verification failed`

    Parameters
    ----------
    verification
        What your own check showed.
    """
    arguments = {"execution_id": execution, "verification_passed": verification == "passed"}
    call = parse(tool_arguments.FeedbackCall, arguments)
    return answer(common, lambda services: services.control.feedback(call), show_status)
