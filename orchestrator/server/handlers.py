"""The tools whose use cases are too heavy to import before a host has its tool list."""

from importlib import import_module

from fastmcp.server.dependencies import get_context

from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.requests import Assignment
from orchestrator.domain.tool_arguments import ApplyCall, Batch, VerifyCall
from orchestrator.domain.wire import Json, parse
from orchestrator.support.threads import off_loop

_RECHECK_MS = 45_000  # hosts give up on a call after 60 s
_PER_ASSIGNMENT = ("role", "task")


async def _load(module: str) -> None:
    """In a thread, so that other calls are answered meanwhile."""
    await off_loop(import_module, f"orchestrator.council.{module}")


async def delegate(council: Services, arguments: Json, caller: Caller) -> Json:
    await _load("delegation.submit")
    from orchestrator.council.delegation import submit

    if "assignments" not in arguments:
        return await submit.delegate(council, [parse(Assignment, arguments)], caller)
    if any(key in arguments for key in _PER_ASSIGNMENT):
        raise UsageError("Both assignments and a role or task were given; give one or the other.")
    shared = {key: value for key, value in arguments.items() if key != "assignments"}
    given = arguments["assignments"]
    if isinstance(given, list):
        given = [shared | each if isinstance(each, dict) else each for each in given]
    batch = parse(Batch, {"assignments": given})
    return await submit.delegate(council, batch.assignments, caller, batch=True)


async def apply(council: Services, call: ApplyCall, caller: Caller) -> Json:
    await _load("apply")
    from orchestrator.council import apply

    patience_ms = council.configuration.environ.get("EXPERT_COUNCIL_MCP_TIMEOUT_MS")
    return await apply.apply(council, call, caller, int(patience_ms or _RECHECK_MS) / 1000)


async def verify(council: Services, call: VerifyCall, caller: Caller) -> Json:
    await _load("check")
    from orchestrator.council import check

    return await check.verify(council, call, caller)


async def consult(council: Services, arguments: Json, caller: Caller) -> Json:
    await _load("consult.service")
    consulting = await council.consulting()
    return await consulting.consult(
        arguments,
        default_root=caller.workspace,
        session=caller.session,
        on_progress=get_context().report_progress,
    )


async def list_models(council: Services, arguments: Json, caller: Caller) -> Json:
    await _load("consult.service")
    return await (await council.consulting()).list_models()
