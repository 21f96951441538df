"""`run`: the members of a team work in turn, each told what those before it found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from orchestrator.council.delegation.submit import DelegateReply, Delegator
from orchestrator.council.models import plans
from orchestrator.council.models.selection import ModelSelector, require_a_model
from orchestrator.domain.errors import BudgetExceeded, CouncilError, UsageError
from orchestrator.domain.executions import Caller, Execution
from orchestrator.domain.requests import LONGEST_TASK, Assignment
from orchestrator.domain.results import ExpertResult, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import BuildRequest
from orchestrator.routing.task_classes import team
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop, off_loop_quick

Follow = Callable[[str, Sequence[str]], Awaitable[Execution]]
"""Takes an execution and the hosts that may get its code, and stays with it until it has ended."""

_NOTES_CHARACTERS = 12_000
_NO_ASSESSMENT = (
    "routing.require_assessment is on and no current assessment is stored; "
    "submit one through expert_build, or turn the setting off."
)


@dataclass(frozen=True, slots=True)
class Member:
    """A delegation of the team that has ended."""

    execution: Execution
    result: ExpertResult


async def run_one(
    delegator: Delegator, assignment: Assignment, caller: Caller, follow: Follow
) -> Member:
    reply = await delegator.delegate([assignment], caller)
    if not isinstance(reply, DelegateReply):
        raise UsageError(_NO_ASSESSMENT)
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
) -> list[Member]:
    """`wanted` is the writer's assignment; the other members get its task and workspace."""
    project = await off_loop(delegator.projects.locate, wanted.workspace, caller)
    inputs = await delegator.routing.inputs()
    require_a_model(inputs)
    if await off_loop_quick(plans.missing_assessment, inputs):
        raise UsageError(_NO_ASSESSMENT)
    request = request.with_changes(task=delegator.runner.redact(request.task))
    plan = await off_loop_quick(plans.plan_readers, inputs, request, caller.session)
    size = request.constraints.max_experts if request.constraints else None
    roles = team(plan.task_class, size or inputs.settings.routing.max_experts)
    if (wants_patch or wanted.has_check) and not any(role.writes for role in roles):
        roles = (Role.WORKER,)
    lead = next((role for role in roles if role.writes), roles[0])
    # Before anyone is paid: is there a model for the member that matters, and can it work?
    wanted = wanted.with_changes(council_id=plan.id)
    selector = ModelSelector(inputs, wanted.with_changes(role=lead), caller.session)
    await off_loop_quick(selector.choose_models, has_success_check=True)
    if lead.writes:
        await delegator.require_writing(project)

    done: list[Member] = []
    for role in roles:
        try:
            member = await run_one(delegator, _assignment_for(role, wanted, done), caller, follow)
        except CouncilError as error:
            if role is lead:
                raise
            delegator.runner.notify(f"No {role}: {error}")
            continue
        done.append(member)
        status = member.result.status
        if status is Status.ABORTED or (role.writes and status is not Status.SUCCESS):
            break
    return done


def total_cost(members: Sequence[Member]) -> float | None:
    costs = [cost for member in members if (cost := member.result.cost_usd) is not None]
    return sum(costs) if costs else None


def _assignment_for(role: Role, wanted: Assignment, done: Sequence[Member]) -> Assignment:
    left = wanted.max_cost_usd and wanted.max_cost_usd - (total_cost(done) or 0)
    if left is not None and left <= 0:
        raise BudgetExceeded("Earlier members have spent all of --max-cost-usd; raise it.")
    writer = next((member for member in done if member.result.role.writes), None)
    heading = "Assess the patch that was made for this task:\n" if writer else ""
    task = clamp("\n\n".join([heading + wanted.task, *_notes(done)]), LONGEST_TASK)
    if role.writes:
        return wanted.with_changes(role=role, task=task, max_cost_usd=left)
    return Assignment(
        role=role,
        task=task,
        workspace=wanted.workspace,
        base=wanted.base,
        based_on=writer.execution.id if writer else wanted.based_on,
        model=wanted.model,
        council_id=wanted.council_id,
        timeout_ms=wanted.timeout_ms,
        reasoning_level=wanted.reasoning_level,
        max_cost_usd=left,
    )


def _notes(done: Sequence[Member]) -> list[str]:
    reports = [
        "\n".join([f"The {result.role} reported: {result.summary}", *(result.findings or ())])
        for result in (member.result for member in done)
        if not result.role.writes and result.status in (Status.SUCCESS, Status.PARTIAL)
    ]
    return [clamp(report, _NOTES_CHARACTERS // len(reports)) for report in reports]
