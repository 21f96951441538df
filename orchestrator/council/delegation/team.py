"""`run`: the members of a team work in turn, each told what those before it found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from orchestrator.council.delegation.submit import DelegateReply, Delegator
from orchestrator.council.models import plans
from orchestrator.council.models.selection import ModelSelector, require_a_model
from orchestrator.domain.errors import BudgetExceeded, CouncilError, UsageError
from orchestrator.domain.executions import Caller, Execution
from orchestrator.domain.requests import LONGEST_TASK, REPORTS_HEADING, Assignment
from orchestrator.domain.results import ExpertResult, Judgement, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import BuildRequest
from orchestrator.routing.task_classes import team
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop, off_loop_quick

Follow = Callable[[str, Sequence[str]], Awaitable[Execution]]
"""Takes an execution and the hosts that may get its code, and stays with it until it has ended."""

_NOTES_CHARACTERS = 12_000
NO_ASSESSMENT = (
    "routing.require_assessment is on and no current assessment is stored; "
    "submit one through expert_build, or turn the setting off."
)
_SENT_BACK = (
    "Your files hold a patch for this task, which was rejected for the reasons below. "
    "Check each, and mend the patch so that it does the whole task."
)


@dataclass(frozen=True, slots=True)
class Member:
    """A delegation of the team that has ended."""

    execution: Execution
    result: ExpertResult
    is_preparation: bool = False
    """It wrote the test that a later member is to make pass."""
    planned_judges: tuple[Role, ...] = ()
    """For a writer: the roles that were to assess its patch."""


async def run_one(
    delegator: Delegator, assignment: Assignment, caller: Caller, follow: Follow
) -> Member:
    reply = await delegator.delegate([assignment], caller)
    if not isinstance(reply, DelegateReply):
        raise UsageError(NO_ASSESSMENT)
    execution = await follow(reply.executions[0].execution_id, reply.code_goes_to)
    assert execution.expert_result, "`follow` returns a delegation that has ended"
    return Member(execution, execution.expert_result)


async def run_team(
    delegator: Delegator,
    request: BuildRequest,
    wanted: Assignment,
    caller: Caller,
    follow: Follow,
    *,
    wants_patch: bool = False,
    size: int | None = None,
) -> list[Member]:
    """`wanted` is the writer's assignment; the other members get its task and workspace."""
    project = await off_loop(delegator.projects.locate, wanted.workspace, caller)
    inputs = await delegator.routing.inputs()
    require_a_model(inputs)
    if await off_loop_quick(plans.missing_assessment, inputs):
        raise UsageError(NO_ASSESSMENT)
    request = request.with_changes(task=delegator.runner.redact(request.task))
    plan = await off_loop_quick(plans.plan_readers, inputs, request, caller.session)
    size = size or (request.constraints.max_experts if request.constraints else None)
    roles = team(plan.task_class, size or inputs.settings.routing.max_experts)
    if (wants_patch or wanted.has_check or wanted.rebase) and not any(
        role.writes for role in roles
    ):
        roles = (Role.WORKER,)
    lead = next((role for role in roles if role.writes), roles[0])
    # Before anyone is paid: is there a model for the member that matters, and can it work?
    wanted = wanted.with_changes(council_id=plan.id)
    selector = ModelSelector(inputs, wanted.with_changes(role=lead), caller.session)
    await off_loop_quick(selector.choose_models, has_success_check=True)
    if lead.writes:
        await delegator.require_writing(project)

    done: list[Member] = []
    waiting, was_sent_back = list(roles), False
    while waiting:
        role = waiting.pop(0)
        try:
            member = await run_one(delegator, _assignment_for(role, wanted, done), caller, follow)
        except CouncilError as error:
            if role is lead and not was_sent_back:
                raise
            delegator.runner.notify(f"No {role}: {error}")
            if role is lead:
                break
            continue
        judges = tuple(each for each in roles[roles.index(lead) :] if each.judges)
        done.append(replace(member, planned_judges=judges) if role.writes else member)
        status = member.result.status
        if status is Status.ABORTED or (role.writes and status is not Status.SUCCESS):
            break
        if member.result.judgement is Judgement.REJECT and _last_accepted_writer(done):
            if was_sent_back:
                break
            waiting, was_sent_back = [lead, role, *waiting], True
    return done


def main_member(members: Sequence[Member]) -> Member:
    """The one whose outcome is the team's. A follow-up that fell short does not replace a patch."""
    team = [member for member in members if not member.is_preparation] or [members[-1]]
    writers = (member for member in team if member.result.role.writes)
    return _last_accepted_writer(team) or next(writers, team[0])


def judges_of(members: Sequence[Member]) -> list[Member]:
    """Those whose judgement holds for the main member's patch.

    The rejection of an earlier patch holds until the same role has completed another look.
    """
    writer, is_earlier_patch = _last_accepted_writer(members), True
    judges: dict[Role, Member] = {}
    for member in members if writer else ():
        result = member.result
        if member is writer:
            is_earlier_patch = False
        if result.judgement is None:
            continue
        counts = result.status is Status.SUCCESS or result.role not in judges
        if result.judgement is Judgement.REJECT or (counts and not is_earlier_patch):
            judges[result.role] = member
    return list(judges.values())


def missing_judges(members: Sequence[Member]) -> list[Role]:
    """Those who were to assess the main member's patch, and looked at no version of it."""
    done = {each.result.role for each in members if each.result.status is Status.SUCCESS}
    return [role for role in main_member(members).planned_judges if role not in done]


def overall_judgement(judges: Sequence[Member]) -> Judgement | None:
    given = {judge.result.judgement for judge in judges}
    worst_first = (Judgement.REJECT, Judgement.UNSURE, Judgement.APPROVE)
    return next((judgement for judgement in worst_first if judgement in given), None)


def total_cost(members: Sequence[Member]) -> float | None:
    costs = [cost for member in members if (cost := member.result.cost_usd) is not None]
    return sum(costs) if costs else None


def money_left(wanted: Assignment, done: Sequence[Member]) -> float | None:
    left = wanted.max_cost_usd and wanted.max_cost_usd - (total_cost(done) or 0)
    if left is not None and left <= 0:
        raise BudgetExceeded("Earlier members have spent all of --max-cost-usd; raise it.")
    return left


def _assignment_for(role: Role, wanted: Assignment, done: Sequence[Member]) -> Assignment:
    left, writer = money_left(wanted, done), _last_accepted_writer(done)
    based_on = writer.execution.id if writer else wanted.based_on
    paragraphs = [wanted.task]
    if writer and role.writes:
        paragraphs.append(_SENT_BACK)
    elif writer:
        paragraphs = [f"Assess the patch that was made for this task:\n{wanted.task}"]
    task = "\n\n".join(paragraphs)
    if notes := "\n\n".join(_notes(done)):  # the heading must not be what is cut
        room = LONGEST_TASK - len(notes) - len(REPORTS_HEADING) - 4
        task = "\n\n".join([clamp(task, room), REPORTS_HEADING, notes])
    task = clamp(task, LONGEST_TASK)
    if role.writes:
        rebase = wanted.rebase and not writer
        return wanted.with_changes(
            role=role, task=task, based_on=based_on, rebase=rebase, max_cost_usd=left
        )
    return Assignment(
        role=role,
        task=task,
        workspace=wanted.workspace,
        base=wanted.base,
        based_on=based_on,
        model=wanted.model,
        council_id=wanted.council_id,
        timeout_ms=wanted.timeout_ms,
        reasoning_level=wanted.reasoning_level,
        max_cost_usd=left,
    )


def _last_accepted_writer(members: Sequence[Member]) -> Member | None:
    accepted = [m for m in members if m.result.role.writes and m.result.status is Status.SUCCESS]
    return accepted[-1] if accepted else None


def _notes(done: Sequence[Member]) -> list[str]:
    reports = []
    for member in done:
        result = member.result
        if result.role.writes or result.status not in (Status.SUCCESS, Status.PARTIAL):
            continue
        did = "reported"
        if result.judgement is Judgement.REJECT:
            did = "rejected the patch" if member is done[-1] else "rejected an earlier version"
        account = f"The {result.role} {did}: {result.summary}"
        reports.append("\n".join([account, *(result.findings or ())]))
    return [clamp(report, _NOTES_CHARACTERS // len(reports)) for report in reports]
