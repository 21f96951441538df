"""`review`: the gate, and then reviewers of different families, all at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.council.changes.judge import Judge
from orchestrator.council.changes.reading import ChangeToJudge
from orchestrator.council.delegation.submit import DelegateReply, Delegator
from orchestrator.council.delegation.team import NO_ASSESSMENT, Follow, Member, overall_judgement
from orchestrator.council.models.selection import ModelSelector
from orchestrator.domain.changes import GateCall, GateResult
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import Judgement, Status
from orchestrator.support.threads import off_loop_quick


@dataclass(frozen=True, slots=True)
class Review:
    """A change's verdict, and what each reviewer thinks of it."""

    execution_id: str
    judged: GateResult
    reviewers: Sequence[Member] = ()

    @property
    def judgement(self) -> Judgement | None:
        return overall_judgement(self.reviewers)

    @property
    def passes(self) -> bool:
        """An approval never makes up for a verdict, and a review that nobody completed is none."""
        completed = [each.result.status is Status.SUCCESS for each in self.reviewers]
        is_reviewed = any(completed) or not self.judged.files_changed
        is_rejected = self.judgement is Judgement.REJECT
        return self.judged.status is Status.SUCCESS and is_reviewed and not is_rejected


async def choose_reviewers(
    delegator: Delegator, wanted: Assignment, models: Sequence[str], caller: Caller
) -> list[Assignment]:
    """Those named, or else up to `wanted.candidates`, of different families while there are any."""
    inputs, keys = await delegator.routing.inputs(), []
    for each in [wanted.with_changes(model=name, candidates=1) for name in models] or [wanted]:
        selector = ModelSelector(inputs, each, caller.session)
        choices = await off_loop_quick(selector.choose_models, has_success_check=False)
        keys += [choice.model.key for choice in choices]
    return [wanted.with_changes(model=key, candidates=1) for key in dict.fromkeys(keys)]


async def review_change(
    judge: Judge,
    delegator: Delegator,
    change: ChangeToJudge,
    call: GateCall,
    reviewers: Sequence[Assignment],
    caller: Caller,
    follow: Follow,
) -> Review:
    execution_id, judged = await judge.judge_if_possible(change, call, caller)
    if not judged.files_changed:
        return Review(execution_id, judged)
    assignments = [each.with_changes(based_on=execution_id) for each in reviewers]
    reply = await delegator.delegate(assignments, caller)
    if not isinstance(reply, DelegateReply):
        raise UsageError(NO_ASSESSMENT)
    ended = [await follow(each.execution_id, reply.code_goes_to) for each in reply.executions]
    members = [Member(each, each.expert_result) for each in ended if each.expert_result]
    return Review(execution_id, judged, members)
