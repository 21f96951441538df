"""Answering, aborting and grading an execution, from any process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.council.executions.lookup import ExecutionReply, Lookup
from orchestrator.council.executions.status import ProgressReply, progress_of
from orchestrator.council.models.inputs import Routing
from orchestrator.domain.errors import UsageError
from orchestrator.domain.interactions import Answer, DecisionQuestion, Question
from orchestrator.domain.tool_arguments import AbortCall, FeedbackCall, RespondCall
from orchestrator.store.executions import Executions
from orchestrator.support.threads import off_loop_quick


class ControlReply(ExecutionReply):
    """What came of an abort, an answer or feedback."""

    reason: str | None = None
    progress: ProgressReply | None = None
    kind: str | None = None
    """Of the question."""
    verification_passed: bool | None = None


@dataclass(frozen=True, slots=True)
class Control:
    """Writes the rows that an execution's owner polls."""

    lookup: Lookup
    executions: Executions
    routing: Routing
    redact: Callable[[str], str]

    async def abort(self, call: AbortCall) -> ExecutionReply:
        execution = await self.lookup.find(call.execution_id)
        if execution is None:
            return await self.lookup.not_found(call.execution_id)
        reason = self.redact(call.reason) if call.reason else "The host asked for it."
        if not await off_loop_quick(self.executions.request_abort, execution.id, reason):
            return ControlReply(execution_id=execution.id, status="already-finished")
        return ControlReply(
            execution_id=execution.id,
            status="abort-requested",
            reason=call.reason and reason,
            progress=progress_of(replace(execution, abort_reason=reason)),
        )

    async def respond(self, call: RespondCall, question_round: int | None = None) -> ExecutionReply:
        """With `question_round`, an answer to an earlier question is not taken for a later one."""
        execution = await self.lookup.find(call.execution_id)
        if execution is None:
            return await self.lookup.not_found(call.execution_id)
        reply = partial(ControlReply, execution_id=execution.id)
        if pending := execution.open_question:
            if question_round not in (None, pending.round):
                return reply(status="no-pending", message="That question is no longer open.")
            kind = pending.request.kind
            if kind != call.response.kind:
                return reply(status="kind-mismatch", kind=kind, message=f"Answer with kind {kind}.")
            answer = _checked(pending.request, call.response)
            if answer.other_text:
                answer = answer.with_changes(other_text=self.redact(answer.other_text))
            if await off_loop_quick(self.executions.answer, execution.id, pending, answer):
                return reply(status="resolved", kind=kind)
        return reply(status="no-pending", message="The expert is asking nothing.")

    async def feedback(self, call: FeedbackCall) -> ExecutionReply:
        execution = await self.lookup.find(call.execution_id)
        if execution is None:
            return await self.lookup.not_found(call.execution_id)
        reply = partial(ControlReply, execution_id=execution.id)
        if execution.result is None:
            return reply(status="running", message="Wait for it to end.")
        if (result := execution.expert_result) is None:
            raise UsageError(f"{execution.id} is a {execution.kind}; give the id of a delegation.")
        samples, passed = self.routing.samples, call.verification_passed
        await off_loop_quick(samples.give_feedback, execution.id, passed, result.model)
        return reply(status="recorded", verification_passed=passed)


def _checked(question: Question, answer: Answer) -> Answer:
    if not isinstance(question, DecisionQuestion):
        if answer.scope is None:
            raise UsageError("A tool request needs a scope; give once, persistent or reject.")
        return answer
    labels = {option.label.casefold(): option.label for option in question.options}
    if label := labels.get((answer.choice or "").strip().casefold()):
        return answer.with_changes(choice=label)
    if answer.other_text and not answer.choice and question.allow_other:
        return answer
    other = ", or give otherText instead" if question.allow_other else ""
    raise UsageError(
        f"That is not an option; choose {' or '.join(map(repr, labels.values()))}{other}."
    )
