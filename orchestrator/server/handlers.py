"""The tools whose use cases are too heavy to import before a host has its tool list."""

from importlib import import_module

from fastmcp.server.dependencies import get_context

from orchestrator.council.council import Caller, Council, off_loop
from orchestrator.domain.calls import ApplyCall, Batch, VerifyCall
from orchestrator.domain.errors import UsageError
from orchestrator.domain.requests import Assignment
from orchestrator.domain.validation import parse
from orchestrator.domain.wire import Json

_RECHECK_MS = 45_000  # hosts give up on a call after 60 s
_PER_ASSIGNMENT = ("role", "task")


async def _load(module: str) -> None:
    """In a thread, so that other calls are answered meanwhile."""
    await off_loop(import_module, f"orchestrator.council.{module}")


async def delegate(council: Council, arguments: Json, caller: Caller) -> Json:
    await _load("delegating")
    from orchestrator.council import delegating

    if "assignments" not in arguments:
        return await delegating.delegate(council, [parse(Assignment, arguments)], caller)
    if any(key in arguments for key in _PER_ASSIGNMENT):
        raise UsageError("Both assignments and a role or task were given; give one or the other.")
    shared = {key: value for key, value in arguments.items() if key != "assignments"}
    given = arguments["assignments"]
    if isinstance(given, list):
        given = [shared | each if isinstance(each, dict) else each for each in given]
    batch = parse(Batch, {"assignments": given})
    return await delegating.delegate(council, batch.assignments, caller, batch=True)


async def apply(council: Council, call: ApplyCall, caller: Caller) -> Json:
    await _load("applying")
    from orchestrator.council import applying

    patience_ms = council.configuration.environ.get("EXPERT_COUNCIL_MCP_TIMEOUT_MS")
    return await applying.apply(council, call, caller, int(patience_ms or _RECHECK_MS) / 1000)


async def verify(council: Council, call: VerifyCall, caller: Caller) -> Json:
    await _load("trials")
    from orchestrator.council import trials

    return await trials.verify(council, call, caller)


async def consult(council: Council, arguments: Json, caller: Caller) -> Json:
    await _load("consult")
    consulting = await council.consulting()
    return await consulting.consult(
        arguments,
        default_root=caller.workspace,
        session=caller.session,
        on_progress=get_context().report_progress,
    )


async def list_models(council: Council, arguments: Json, caller: Caller) -> Json:
    await _load("consult")
    return await (await council.consulting()).list_models()
