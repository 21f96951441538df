"""Accepting assignments: refuse what cannot work before a token is spent, then start the rest."""

import secrets
import time
from collections.abc import Callable, Sequence

import anyio

from orchestrator.council.delegation.processes import hand_over
from orchestrator.council.delegation.run import Delegation
from orchestrator.council.delegation.window import open_window
from orchestrator.council.executions.artifacts import load_assignment, save_assignment
from orchestrator.council.executions.lookup import require
from orchestrator.council.executions.wait import until_finished
from orchestrator.council.models.budget import check_daily_budget
from orchestrator.council.models.selection import Staffing
from orchestrator.council.reply_size import without_absent
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.progress import Progress
from orchestrator.domain.requests import Assignment
from orchestrator.domain.trees import Project
from orchestrator.domain.wire import Json
from orchestrator.environments.project_plan import carry_patterns
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop


async def delegate(
    council: Services, assignments: Sequence[Assignment], caller: Caller, *, batch: bool = False
) -> Json:
    """All of the assignments start, or none."""
    staffing = await council.staffing()
    if blocked := await off_loop(staffing.missing_assessment):
        return blocked
    check_daily_budget(council)
    accepted = [await _accept(council, staffing, assignment, caller) for assignment in assignments]
    reminders = await off_loop(staffing.reminders, caller.session)
    hosts: list[str] = []
    for _, assignment in accepted:
        hosts += await off_loop(staffing.hosts, assignment, caller.session)
    for execution, assignment in accepted:
        await off_loop(save_assignment, council, execution.id, assignment)
    await off_loop(council.executions.create, [execution for execution, _ in accepted])
    with anyio.CancelScope(shield=True):  # a recorded execution must get an owner that runs it
        for execution, assignment in accepted:
            detached = council.settings.security.expert_lifetime == "detached"
            if not (detached and await hand_over(council, execution)):
                start(council, execution, assignment)
            reminders += await off_loop(open_window, council, execution)
    rows = [
        without_absent(
            {
                "executionId": e.id,
                "role": e.role,
                "taskDescription": e.description,
                "status": "running",
            }
        )
        for e, _ in accepted
    ]
    reply: Json = {"executions": rows} if batch else {"executionId": rows[0]["executionId"]}
    return reply | {
        "status": "running",
        "codeGoesTo": list(dict.fromkeys(hosts)),
        "reminders": list(dict.fromkeys(reminders)) or None,
    }


def start(council: Services, execution: Execution, assignment: Assignment) -> None:
    delegation = Delegation(council, execution, assignment)
    council.stoppers[execution.id] = delegation.abort

    async def run() -> None:
        try:
            await delegation.run()
        finally:
            del council.stoppers[execution.id]
            council.announce()

    council.tasks.start_soon(run)


async def take_over(council: Services, execution_id: str, on_owned: Callable[[], None]) -> None:
    """The other end of `hand_over`: runs an execution that another process accepted."""
    execution = await require(council, execution_id)
    assignment = load_assignment(council, execution.id)
    if council.executions.claim(execution, council.owners.me):
        on_owned()
        start(council, execution, assignment)
        await until_finished(council, execution.id)


async def _accept(
    council: Services, staffing: Staffing, assignment: Assignment, caller: Caller
) -> tuple[Execution, Assignment]:
    _refuse_useless_checks(assignment)
    parent = await _parent(council, assignment)
    if parent and not assignment.workspace:
        project = await off_loop(council.locate, str(parent.root / parent.subfolder), caller)
    else:
        project = await off_loop(council.locate, assignment.workspace, caller)
    if parent and parent.root != project.root:
        raise UsageError(f"{parent.id} worked in {parent.root}; leave `workspace` out to go on.")
    first, *_ = await off_loop(
        staffing.choose_models, assignment, caller.session, has_success_check=True
    )
    if assignment.role.writes:
        await refuse_impossible_writing(council, project)
    redact = council.redact
    execution = Execution(
        id=f"exec_{secrets.token_hex(6)}",
        owner=council.owners.me,
        session=caller.session,
        role=assignment.role,
        description=assignment.task_description and redact(assignment.task_description),
        root=project.root,
        subfolder=project.subfolder,
        is_repository=project.is_repository,
        created_at=time.time(),
        progress=Progress(model=first.model.key),
    )
    changes: dict[str, object] = {"based_on": parent and parent.id, "task": redact(assignment.task)}
    if parent and not parent.cleaned:  # or sending a failed patch back would lift its checks
        changes |= assignment.unstated(await off_loop(load_assignment, council, parent.id))
    return execution, assignment.model_copy(update=changes | {"task_description": None})


def _refuse_useless_checks(assignment: Assignment) -> None:
    if assignment.has_check and not assignment.role.writes:
        raise UsageError(
            f"A {assignment.role} makes no patch to check; leave out acceptanceCommand, "
            "acceptanceFiles and mustPass, or use implementation-worker or debugger."
        )


async def refuse_impossible_writing(council: Services, project: Project) -> None:
    if council.settings.security.workspace_strategy == "read-only":
        raise UsageError("security.workspaceStrategy is read-only; use a role that only reads.")
    await off_loop(carry_patterns, project.root)  # names a wrong .expert-council.yaml
    await council.engines.pick()


async def _parent(council: Services, assignment: Assignment) -> Execution | None:
    if assignment.based_on is None:
        return None
    parent = await require(council, assignment.based_on)
    if parent.result is None:
        raise UsageError(f"{parent.id} is still running; wait for it before building on it.")
    if parent.cleaned and parent.snapshot:
        raise UsageError(f"The patch of {parent.id} was cleaned up; delegate without `basedOn`.")
    return parent
