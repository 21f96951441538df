"""What the page's buttons do. Each calls the use case that the MCP tool of its name calls."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import anyio

from orchestrator.council.apply import ApplyReply
from orchestrator.council.executions.runner import describe_fault
from orchestrator.council.services import Services
from orchestrator.domain.errors import SandboxError, UsageError
from orchestrator.domain.executions import Execution
from orchestrator.domain.interactions import Answer, DecisionQuestion
from orchestrator.domain.tool_arguments import AbortCall, ApplyCall, RespondCall
from orchestrator.domain.verdicts import GateReport
from orchestrator.domain.wire import parse

Form = Mapping[str, str]
Override = Literal["force", "untested"]
# An apply that has to test a merge takes longer, and the page then shows that it is under way.
_PATIENCE_S = 2
_MAY_TEST = "If your files have changed since the run, the patch is tested with them first."


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What came of an action."""

    status: str
    message: str | None = None
    files: tuple[str, ...] = ()
    gate: GateReport | None = None
    """Of the merge with the user's files, if that was tested."""
    override: Override | None = None
    """What the user may choose after this refusal."""
    to_rebase: bool = False


@dataclass(slots=True)
class _Action:
    outcome: Outcome
    key: str = field(default_factory=lambda: secrets.token_hex(4))
    ended: anyio.Event = field(default_factory=anyio.Event)


class Actions:
    """Runs one action at a time for each run, and remembers the last one's outcome."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._latest: dict[str, _Action] = {}

    async def perform(self, name: str, execution: Execution, form: Form) -> str:
        """Gives the key of its outcome. It goes on if the browser leaves."""
        action = self._latest.get(execution.id)
        if action is None or action.ended.is_set():
            under_way = Outcome(status="running", message=_MAY_TEST if name == "apply" else None)
            action = self._latest[execution.id] = _Action(under_way)
            self._services.runner.tasks.start_soon(self._run, action, name, execution, form)
        with anyio.move_on_after(_PATIENCE_S):
            await action.ended.wait()
        return action.key

    def outcome(self, execution: Execution, key: str | None) -> Outcome | None:
        """That of an action which is under way, or of the one with this key while it holds."""
        action = self._latest.get(execution.id)
        if action is None or (action.ended.is_set() and action.key != key):
            return None
        is_outdated = {
            "applied": not execution.applied,
            "undone": execution.applied,
            "resolved": execution.result or execution.open_question,
            "abort-requested": execution.result,
        }.get(action.outcome.status)
        return None if is_outdated else action.outcome

    async def _run(self, action: _Action, name: str, execution: Execution, form: Form) -> None:
        try:
            action.outcome = await ACTIONS[name](self._services, execution, form)
        except Exception as error:  # it must not end the page
            action.outcome = Outcome(
                status="refused" if isinstance(error, UsageError) else "failed",
                message=self._services.redact(describe_fault(error)),
                override="untested" if isinstance(error, SandboxError) else None,
            )
        finally:
            action.ended.set()


async def _respond(services: Services, execution: Execution, form: Form) -> Outcome:
    question = execution.open_question.request if execution.open_question else None
    given = {"kind": question.kind if question else "decision", "scope": form.get("scope")}
    if isinstance(question, DecisionQuestion) and "option" in form:
        labels = {str(number): option.label for number, option in enumerate(question.options)}
        given["choice"] = labels.get(form["option"])
    else:
        given["other_text"] = form.get("words", "").replace("\r\n", "\n").strip() or None
    if not form.get("round", "").isdecimal():
        raise UsageError("The form names no question; load the page again.")
    call = RespondCall(execution_id=execution.id, response=parse(Answer, given))
    reply = await (await services.get(lambda s: s.control)).respond(call, int(form["round"]))
    return Outcome(status=reply.status, message=reply.message)


async def _abort(services: Services, execution: Execution, _: Form) -> Outcome:
    call = AbortCall(execution_id=execution.id, reason="You stopped it on the page.")
    reply = await (await services.get(lambda s: s.control)).abort(call)
    return Outcome(status=reply.status, message=reply.message)


async def _apply(services: Services, execution: Execution, form: Form) -> Outcome:
    override = form.get("override")
    call = ApplyCall(
        execution_id=execution.id,
        force=override in ("force", "untested"),
        recheck=False if override == "untested" else None,
    )
    return await _write(services, call)


async def _undo(services: Services, execution: Execution, _: Form) -> Outcome:
    return await _write(services, ApplyCall(execution_id=execution.id, undo=True))


async def _write(services: Services, call: ApplyCall) -> Outcome:
    reply = await (await services.get(lambda s: s.applier)).apply(call)
    return Outcome(
        status=reply.status,
        message=reply.message,
        files=reply.files,
        gate=reply.gate,
        override=_override_after(call, reply),
        to_rebase=reply.to_rebase is not None,
    )


def _override_after(call: ApplyCall, reply: ApplyReply) -> Override | None:
    if reply.status != "refused" or call.undo:
        return None
    if reply.tree_moved and not (reply.gate or reply.verdict):  # the merge could not be tested
        return "untested"
    return None if call.force else "force"


async def _recover(services: Services, execution: Execution, _: Form) -> Outcome:
    """Looking an orphan up closes it, and saves its edits as a patch."""
    found = await (await services.get(lambda s: s.lookup)).require(execution.id)
    if found.result is None:
        raise UsageError("It is still running; wait for it to end.")
    return Outcome(status="recovered")


ACTIONS: dict[str, Callable[[Services, Execution, Form], Awaitable[Outcome]]] = {
    "respond": _respond,
    "abort": _abort,
    "apply": _apply,
    "undo": _undo,
    "recover": _recover,
}
