"""Playing a whole council: each member in turn, told what those before it found."""

from collections.abc import Awaitable, Callable, Sequence

from orchestrator.council.delegation.submit import delegate, refuse_impossible_writing
from orchestrator.council.services import Services
from orchestrator.domain.errors import BudgetExceeded, CouncilError, UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.requests import LONGEST_TASK, Assignment
from orchestrator.domain.results import ExpertResult, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import BuildRequest
from orchestrator.routing.task_classes import team
from orchestrator.store.executions import Execution
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop

Follow = Callable[[str, Sequence[str]], Awaitable[Execution]]
"""Takes an execution and the hosts that may get its code, and stays with it until it has ended."""

_NOTES_CHARACTERS = 12_000


async def play_one(
    council: Services, assignment: Assignment, caller: Caller, follow: Follow, notes: str = ""
) -> Execution:
    task = f"{assignment.task}\n\n{notes}" if notes else assignment.task
    reply = await delegate(
        council, [assignment.model_copy(update={"task": clamp(task, LONGEST_TASK)})], caller
    )
    if "executionId" not in reply:
        raise UsageError(_NO_ASSESSMENT)
    return await follow(reply["executionId"], reply["codeGoesTo"])


_NO_ASSESSMENT = (
    "routing.require_assessment is on and no current assessment is stored; "
    "submit one through expert_build, or turn the setting off."
)


async def play(
    council: Services,
    request: BuildRequest,
    wanted: Assignment,
    caller: Caller,
    follow: Follow,
    *,
    wants_patch: bool = False,
) -> list[Execution]:
    """`wanted` is the writer's assignment; the other members get its task and workspace."""
    project = await off_loop(council.locate, wanted.workspace, caller)
    staffing = await council.staffing()
    staffing.require_a_model()
    if await off_loop(staffing.missing_assessment):
        raise UsageError(_NO_ASSESSMENT)
    request = request.model_copy(update={"task": council.redact(request.task)})
    plan = await off_loop(staffing.convene, request, caller.session)
    roles = team(plan.task_class, _team_size(council, request))
    if (wants_patch or wanted.has_check) and not any(role.writes for role in roles):
        roles = (Role.WORKER,)
    lead = next((role for role in roles if role.writes), roles[0])
    # Before anyone is paid: can the member that matters be staffed, and work?
    await off_loop(
        staffing.choose_models,
        wanted.model_copy(update={"role": lead, "council_id": plan.id}),
        caller.session,
        has_success_check=True,
    )
    if lead.writes:
        await refuse_impossible_writing(council, project)
    done: list[Execution] = []
    for role in roles:
        patched = next((member for member in done if member.role.writes), None)
        own = wanted if role.writes else _for_a_reader(wanted, patched)
        try:
            shared = {"role": role, "council_id": plan.id, "max_cost_usd": _left(wanted, done)}
            member = await play_one(
                council, own.model_copy(update=shared), caller, follow, _notes(done)
            )
        except CouncilError as error:
            if role is lead:
                raise
            council.listener(f"No {role}: {error}")
            continue
        done.append(member)
        result = result_of(member)
        if result.status is Status.ABORTED or (role.writes and result.status is not Status.SUCCESS):
            break
    return done


def result_of(execution: Execution) -> ExpertResult:
    assert execution.result, "only finished executions are passed around here"
    return execution.result


def total_cost(members: Sequence[Execution]) -> float | None:
    usages = [result_of(member).execution_metadata.usage for member in members]
    costs = [usage.estimated_cost for usage in usages if usage and usage.estimated_cost is not None]
    return sum(costs) if costs else None


def _team_size(council: Services, request: BuildRequest) -> int:
    asked = request.constraints.max_experts if request.constraints else None
    return asked or council.settings.routing.max_experts


def _left(wanted: Assignment, done: Sequence[Execution]) -> float | None:
    if wanted.max_cost_usd is None:
        return None
    if (left := wanted.max_cost_usd - (total_cost(done) or 0)) <= 0:
        raise BudgetExceeded("Earlier members have spent all of --max-cost-usd; raise it.")
    return left


def _for_a_reader(wanted: Assignment, patched: Execution | None) -> Assignment:
    task = (
        f"Assess the patch that was made for this task:\n{wanted.task}" if patched else wanted.task
    )
    kept = wanted.model_dump(
        include={"role", "workspace", "base", "model", "timeout_ms", "reasoning_level"}
    )
    return Assignment(
        **kept, task=clamp(task, LONGEST_TASK), based_on=patched.id if patched else wanted.based_on
    )


def _notes(done: Sequence[Execution]) -> str:
    reports = [
        "\n".join([f"The {result.role} reported: {result.summary}", *(result.findings or ())])
        for result in map(result_of, done)
        if not result.role.writes and result.status in (Status.SUCCESS, Status.PARTIAL)
    ]
    return "\n\n".join(clamp(report, _NOTES_CHARACTERS // len(reports)) for report in reports)
