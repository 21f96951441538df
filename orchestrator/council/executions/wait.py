"""Waiting for executions, whichever process runs them."""

import time

from orchestrator.council.executions.lookup import find, not_found, require
from orchestrator.council.services import Services
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import WaitCall
from orchestrator.domain.wire import Json
from orchestrator.store.executions import Execution

_POLL_SECONDS = 0.25


async def wait(council: Services, call: WaitCall, caller: Caller) -> Json:
    began = time.monotonic()
    while True:
        found = {given: await find(council, given) for given in call.execution_ids}
        known = [execution for execution in found.values() if execution]
        status = _outcome(known, call.mode)
        waited_ms = round((time.monotonic() - began) * 1000)
        if status or waited_ms >= call.timeout_ms:
            break
        await council.news(min(_POLL_SECONDS, (call.timeout_ms - waited_ms) / 1000))
    missing = [given for given, execution in found.items() if execution is None]
    questions = [
        {"executionId": execution.id, **question.to_json()}
        for execution in known
        if (question := execution.open_question)
    ]
    return {
        "status": status or "timed-out",
        "mode": call.mode,
        "completed": [execution.id for execution in known if execution.result],
        "running": [execution.id for execution in known if not execution.result],
        "notFound": missing,
        "waitedMs": waited_ms,
        "pendingInteractions": questions or None,
        "message": not_found(council, missing[0])["message"] if missing else None,
    }


def _outcome(executions: list[Execution], mode: str) -> str | None:
    if not executions:
        return "not-found"
    if any(execution.open_question for execution in executions):
        return "interaction"
    finished = [execution.result is not None for execution in executions]
    return "completed" if (any if mode == "any" else all)(finished) else None


async def until_finished(council: Services, execution_id: str) -> Execution:
    while (execution := await require(council, execution_id)).result is None:
        await council.news(_POLL_SECONDS)
    return execution
