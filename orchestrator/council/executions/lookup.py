"""Finding an execution by its id, or a unique start of it, in its true state."""

from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.wire import Json
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop

_CHOICES = 5


async def find(council: Services, given: str) -> Execution | None:
    execution = council.executions.get(given)
    if execution is None and given:
        prefix = given if given.startswith("exec_") else f"exec_{given}"
        matches = council.executions.ids_starting_with(prefix, _CHOICES)
        if len(matches) > 1:
            raise UsageError(f"{given!r} could be {' or '.join(matches)}; give more of the id.")
        execution = council.executions.get(matches[0]) if matches else None
    return execution and await settled(council, execution)


async def require(council: Services, given: str) -> Execution:
    if execution := await find(council, given):
        return execution
    raise UsageError(not_found(council, given)["message"])


def not_found(council: Services, given: str) -> Json:
    known = [*council.executions.running(), *council.executions.recent(_CHOICES)][:_CHOICES]
    choices = f"the latest are {', '.join(e.id for e in known)}" if known else "there is none yet"
    message = f"There is no execution {given!r}; {choices}."
    return {"executionId": given, "status": "not-found", "message": message}


async def running(council: Services) -> list[Execution]:
    found = council.executions.running()
    alive = set(filter(council.owners.is_alive, {execution.owner for execution in found}))
    executions = [each if each.owner in alive else await settled(council, each) for each in found]
    return [execution for execution in executions if execution.result is None]


async def settled(council: Services, execution: Execution) -> Execution:
    """Whoever notices closes the run of a dead owner, or stores a patch that is still waiting."""
    if execution.result:
        is_in_order = execution.cleaned or not execution.worktrees or not execution.finished_at
    else:
        is_in_order = council.owners.is_alive(execution.owner)
    if is_in_order:
        return execution
    from orchestrator.council.executions.recovery import recover, salvage

    await off_loop(salvage if execution.result else recover, council, execution)
    return council.executions.get(execution.id) or execution
