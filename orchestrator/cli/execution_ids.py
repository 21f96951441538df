"""How a command is told which execution is meant."""

from collections.abc import Callable
from typing import Annotated

from cyclopts import Parameter

from orchestrator.cli.options import Common
from orchestrator.cli.views.terminal import note, short_id
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller, Execution
from orchestrator.support.threads import off_loop

LAST = "last"
_SEARCHED = 200

ExecutionId = Annotated[
    str, Parameter(name="ID", help="An execution's id, or a unique start of it.")
]
IdOrLast = Annotated[
    str,
    Parameter(name="ID", help="An execution's id, a unique start of it, or `last` for the latest."),
]


def has_patch(execution: Execution) -> bool:
    result = execution.patch_result
    return bool(result and result.patch_path)


async def resolve(
    services: Services, given: str, common: Common, fits: Callable[[Execution], bool] = has_patch
) -> str:
    return await latest(services, None, common.caller, fits) if given == LAST else given


async def resolve_result(services: Services, given: str, common: Common) -> str:
    """As `resolve`, for any execution. An assessment of an expert's patch stands for that patch."""
    if given != LAST:
        return given
    last = execution = await services.lookup.require(await resolve(services, given, common, bool))
    while execution.role and execution.role.judges and execution.based_on:
        execution = await services.lookup.require(execution.based_on)
    if execution is last or not execution.writes:
        return last.id
    note(f"It assessed the patch of {short_id(execution.id)}, which is shown in its place.")
    return execution.id


async def latest(
    services: Services, workspace: str | None, caller: Caller, fits: Callable[[Execution], bool]
) -> str:
    """The latest that fits in this project, so that `last` never reaches into another."""
    root = (await off_loop(services.projects.locate, workspace, caller)).root
    for execution in await services.lookup.recent(_SEARCHED):
        if (execution.project is None or execution.project.root == root) and fits(execution):
            about = execution.description or execution.task or execution.kind
            note(f"{LAST} is {short_id(execution.id)}: {about[:200]}")
            return execution.id
    raise UsageError(f"Nothing in {root} can be meant by `{LAST}`; `status` lists the ids.")
