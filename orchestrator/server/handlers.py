"""From each tool's arguments to a use case, and from its typed reply to JSON."""

from fastmcp.server.dependencies import get_context

from orchestrator.council.services import Services
from orchestrator.domain import tool_arguments as arguments
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.requests import Assignment
from orchestrator.domain.routing import BuildRequest, EscalateRequest
from orchestrator.domain.wire import Json, parse
from orchestrator.server import consult_reply
from orchestrator.server.reply_size import fit
from orchestrator.support.threads import off_loop_quick

_RECHECK_MS = 45_000  # hosts give up on a call after 60 s


async def delegate(services: Services, given: Json, caller: Caller) -> Json:
    shared = {key: value for key, value in given.items() if key != "assignments"}
    if "assignments" not in given:
        assignments: tuple[Assignment, ...] = (parse(Assignment, given),)
    elif "role" in given or "task" in given:
        raise UsageError("Both assignments and a role or task were given; give one or the other.")
    else:
        listed = given["assignments"]
        if isinstance(listed, list):
            listed = [shared | each if isinstance(each, dict) else each for each in listed]
        assignments = parse(arguments.Batch, {"assignments": listed}).assignments
    delegator = await services.get(lambda s: s.delegator)
    reply = (await delegator.delegate(assignments, caller)).to_json()
    if "assignments" not in given and "executions" in reply:
        return {"executionId": reply.pop("executions")[0]["executionId"], **reply}
    return reply


async def wait(services: Services, call: arguments.WaitCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.lookup)).wait(call)).to_json()


async def result(services: Services, call: arguments.ResultCall, caller: Caller) -> Json:
    found = await (await services.get(lambda s: s.status)).result(call)
    reply = await off_loop_quick(found.to_json)
    if call.detail == "full":
        return reply
    page = {key: reply.pop(key) for key in ("diff", "nextOffset") if key in reply}
    hint = {"fullDetailHint": "Pass detail: full."}
    if path := getattr(found, "result_path", None):
        hint["resultPath"] = path
    return await off_loop_quick(fit, reply, hint) | page


async def apply(services: Services, call: arguments.ApplyCall, caller: Caller) -> Json:
    patience_ms = services.configuration.environ.get("EXPERT_COUNCIL_MCP_TIMEOUT_MS")
    applier = await services.get(lambda s: s.applier)
    return fit((await applier.apply(call, int(patience_ms or _RECHECK_MS) / 1000)).to_json(), {})


async def respond(services: Services, call: arguments.RespondCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.control)).respond(call)).to_json()


async def abort(services: Services, call: arguments.AbortCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.control)).abort(call)).to_json()


async def feedback(services: Services, call: arguments.FeedbackCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.control)).feedback(call)).to_json()


async def verify(services: Services, call: arguments.VerifyCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.checker)).verify(call, caller)).to_json()


async def cleanup(services: Services, call: arguments.ExecutionCall, caller: Caller) -> Json:
    return (await (await services.get(lambda s: s.cleanup)).remove(call.execution_id)).to_json()


async def status(services: Services, call: arguments.StatusCall, caller: Caller) -> Json:
    reply = await (await services.get(lambda s: s.status)).status(call.view)
    if call.view == "full":
        return reply.to_json()
    hint = {"runningCount": len(reply.running or ()), "fullDetailHint": "Pass view: full."}
    return fit(reply.to_json(), hint)


async def inspect(services: Services, call: arguments.InspectCall, caller: Caller) -> Json:
    inspection = await (await services.get(lambda s: s.inspector)).inspect(call.detail, caller)
    return inspection.to_json() if call.detail == "full" else fit(inspection.to_json(), {})


async def build(services: Services, request: BuildRequest, caller: Caller) -> Json:
    from orchestrator.council.models import plans

    request = request.with_changes(task=services.redact(request.task))
    inputs = await (await services.get(lambda s: s.routing)).inputs()
    return (await off_loop_quick(plans.build, inputs, request, caller.session)).to_json()


async def escalate(services: Services, request: EscalateRequest, caller: Caller) -> Json:
    from orchestrator.council.models.selection import advise

    inputs = await (await services.get(lambda s: s.routing)).inputs()
    return (await off_loop_quick(advise, inputs, request, caller.session)).to_json()


async def reset(services: Services, call: arguments.ResetCall, caller: Caller) -> Json:
    from orchestrator.council.models.selection import reset_markers

    inputs = await (await services.get(lambda s: s.routing)).inputs()
    return (await off_loop_quick(reset_markers, inputs, call.scope)).to_json()


async def consult(services: Services, given: Json, caller: Caller) -> Json:
    await services.get(lambda s: s.consult)
    from orchestrator.council.consult.service import Observer

    observer = Observer(on_progress=get_context().report_progress)
    return await consult_reply.consult(services, given, caller, observer)


async def list_models(services: Services, given: Json, caller: Caller) -> Json:
    return await consult_reply.list_models(services)
