"""Answering, aborting and grading an execution, from any process."""

from dataclasses import replace

from orchestrator.council.executions.lookup import find, not_found
from orchestrator.council.executions.status import progress_of
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.interactions import Answer, DecisionQuestion, Question
from orchestrator.domain.tool_arguments import AbortCall, FeedbackCall, RespondCall
from orchestrator.domain.wire import Json
from orchestrator.support.threads import off_loop


async def abort(council: Services, call: AbortCall, caller: Caller) -> Json:
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id)
    reason = council.redact(call.reason) if call.reason else "The host asked for it."
    if not await off_loop(council.executions.request_abort, execution.id, reason):
        return {"executionId": execution.id, "status": "already-finished"}
    return {
        "executionId": execution.id,
        "status": "abort-requested",
        "reason": call.reason and reason,
        "progress": progress_of(replace(execution, abort_reason=reason)),
    }


async def respond(council: Services, call: RespondCall, caller: Caller) -> Json:
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id)
    reply: Json = {"executionId": execution.id}
    nothing_open = reply | {"status": "no-pending", "message": "The expert is asking nothing."}
    if (pending := execution.open_question) is None:
        return nothing_open
    kind = pending.request.kind
    if kind != call.response.kind:
        return reply | {
            "status": "kind-mismatch",
            "kind": kind,
            "message": f"Answer with kind {kind}.",
        }
    answer = _checked(pending.request, call.response)
    if answer.other_text:
        answer = answer.model_copy(update={"other_text": council.redact(answer.other_text)})
    if not await off_loop(council.executions.answer, execution.id, pending, answer):
        return nothing_open
    return reply | {"status": "resolved", "kind": kind}


def _checked(question: Question, answer: Answer) -> Answer:
    if not isinstance(question, DecisionQuestion):
        if answer.scope is None:
            raise UsageError("A tool request needs a scope; give once, persistent or reject.")
        return answer
    labels = {option.label.casefold(): option.label for option in question.options}
    if label := labels.get((answer.choice or "").strip().casefold()):
        return answer.model_copy(update={"choice": label})
    if answer.other_text and not answer.choice and question.allow_other:
        return answer
    other = ", or give otherText instead" if question.allow_other else ""
    raise UsageError(
        f"That is not an option; choose {' or '.join(map(repr, labels.values()))}{other}."
    )


async def feedback(council: Services, call: FeedbackCall, caller: Caller) -> Json:
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id)
    if execution.result is None:
        return {"executionId": execution.id, "status": "running", "message": "Wait for it to end."}
    staffing = await council.staffing(discover=False)
    await off_loop(
        staffing.feedback, execution.id, call.verification_passed, execution.result.model
    )
    return {
        "executionId": execution.id,
        "status": "recorded",
        "verificationPassed": call.verification_passed,
    }
