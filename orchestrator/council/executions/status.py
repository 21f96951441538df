"""What executions have come to: one result, one run's progress, or the state of all."""

import time

from orchestrator.council.executions.artifacts import patch_path, result_path
from orchestrator.council.executions.lookup import find, not_found, running
from orchestrator.council.reply_size import fit, without_absent
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.tool_arguments import ResultCall, StatusCall
from orchestrator.domain.wire import Json
from orchestrator.store.executions import Execution
from orchestrator.support.text import clamp, iso_time
from orchestrator.support.threads import off_loop

_DIFF_PAGE = 16_000
_RECENT = 20


async def result(council: Services, call: ResultCall, caller: Caller) -> Json:
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id)
    if execution.result is None:
        if call.include_progress:
            return progress_of(execution)
        return {"executionId": execution.id, "status": "running"}
    reply: Json = {
        "executionId": execution.id,
        "status": "completed",
        "result": _as_it_stands(execution, execution.result).to_json(),
        "applied": execution.applied or None,
    }
    if call.detail == "compact":
        whole = result_path(council, execution.id)
        hint = {"fullDetailHint": "Pass detail: full.", "resultPath": str(whole)}
        reply = fit(reply, hint if whole.exists() else {"fullDetailHint": "Pass detail: full."})
    if call.include_diff and execution.result.patch_path:
        diff = (await off_loop(read_patch, council, execution)).decode(errors="replace")
        diff = council.redact(diff)
        end = call.offset + _DIFF_PAGE
        reply |= {"diff": diff[call.offset : end], "nextOffset": end if end < len(diff) else None}
    return reply


def read_patch(council: Services, execution: Execution) -> bytes:
    if execution.result is None:
        raise UsageError(f"{execution.id} is still running; wait for it to end.")
    if execution.result.patch_path is None:
        raise UsageError(f"{execution.id} changed nothing, so it has no patch.")
    if execution.cleaned:
        raise UsageError(f"The patch of {execution.id} was cleaned up; delegate again.")
    return patch_path(council, execution.id).read_bytes()


def progress_of(execution: Execution) -> Json:
    progress, question = execution.progress.to_json(), execution.open_question
    progress.pop("deadline", None)
    return without_absent(
        {
            "executionId": execution.id,
            "status": "running",
            "role": execution.role,
            "startedAt": iso_time(execution.created_at),
            "elapsedMs": _elapsed_ms(execution),
            "workspace": str(execution.root),
            "isolated": execution.role.writes,
            "pendingInteraction": question and question.to_json(),
            **progress,
            "attention": progress["attention"] or None,
        }
    )


async def status(council: Services, call: StatusCall, caller: Caller) -> Json:
    reply = await whole_status(council, call.view)
    if call.view == "full":
        return reply
    return fit(reply, {"runningCount": len(reply["running"]), "fullDetailHint": "Pass view: full."})


async def whole_status(council: Services, view: str) -> Json:
    rows = [running_row(council, execution) for execution in await running(council)]
    if view == "running":
        return {"running": rows}
    staffing = await council.staffing(discover=False)
    if view == "full":
        finished = [_finished_row(e, full=True) for e in council.executions.recent(100)]
        return {"executions": rows + finished, **await off_loop(staffing.overview)}
    return {
        "running": rows,
        "recentCompleted": [_finished_row(e) for e in council.executions.recent(_RECENT)],
        "providerSlots": staffing.provider_slots(),
    }


def running_row(council: Services, execution: Execution) -> Json:
    progress, question = execution.progress, execution.open_question
    shown = council.settings.security.observability
    live = {
        "messageCount": progress.message_count,
        "lastAssistantText": progress.last_assistant_text,
    }
    return without_absent(
        {
            "id": execution.id,
            "role": execution.role,
            "status": "running",
            "phase": progress.phase,
            "model": progress.model,
            "attempt": progress.attempt,
            "elapsedMs": _elapsed_ms(execution),
            "remainingMs": progress.deadline
            and max(round((progress.deadline - time.time()) * 1000), 0),
            "pendingInteraction": question and question.to_json(),
            "attention": [warning.to_json() for warning in progress.attention] or None,
            "progress": without_absent(live)
            if shown.expert_window != "off" and shown.stream_to_host
            else None,
        }
    )


def _finished_row(execution: Execution, *, full: bool = False) -> Json:
    assert execution.result
    result, metadata = execution.result, execution.result.execution_metadata
    history = [attempt.to_json() for attempt in metadata.attempt_history or ()]
    return without_absent(
        {
            "id": execution.id,
            "role": execution.role,
            "status": result.status,
            "model": result.model,
            "taskDescription": execution.description and clamp(execution.description, 60),
            "verdict": result.gate and result.gate.verdict,
            "durationMs": metadata.duration_ms,
            "costUsd": metadata.usage and metadata.usage.estimated_cost,
            "applied": execution.applied or None,
            "attemptHistory": history if full else None,
        }
    )


def _elapsed_ms(execution: Execution) -> int:
    return round((time.time() - execution.created_at) * 1000)


def _as_it_stands(execution: Execution, stored: ExpertResult) -> ExpertResult:
    """Without the paths of files that were cleaned up."""
    if not execution.cleaned:
        return stored
    gate = stored.gate and stored.gate.model_copy(update={"log_path": None})
    return stored.model_copy(update={"patch_path": None, "gate": gate})
