"""The envelope in which `consult` and `list_models` answer, and keeping it within a size limit."""

import json
import logging
import math
import os
import tempfile
import time
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from orchestrator.council.executions.runner import Aborted
from orchestrator.council.services import Services
from orchestrator.domain.consultations import ConsultRefused, ConsultRequest, ConsultResult
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.executions import Caller
from orchestrator.domain.results import Status
from orchestrator.domain.wire import Json, explain
from orchestrator.support.text import clamp, even_cap, one_line
from orchestrator.support.threads import off_loop

if TYPE_CHECKING:
    from orchestrator.council.consult.service import Observer

_log = logging.getLogger(__name__)

_ERROR_TYPES = {
    "INVALID_INPUT": "user_input_error",
    "NO_MATCHING_MODELS": "user_input_error",
    "UNKNOWN_TOOL": "user_input_error",
    "NOT_ENOUGH_MODELS_ENABLED": "configuration_error",
    "ALL_MODELS_FAILED": "service_error",
    "STILL_RUNNING": "service_error",
    "INTERNAL_ERROR": "system_error",
}
_KEEP_S = 7 * 24 * 3600
_OWN_FILES = f"{'[0-9]' * 8}-{'[0-9]' * 6}-{'?' * 8}.md"
_FEW_PATHS = 5
_NOTE = "\n\n[Cut to fit; the whole answer is in the file at analysis_path.]"


async def consult(
    services: Services,
    arguments: Mapping[str, Any],
    caller: Caller,
    observer: "Observer",
    answer_by: float = math.inf,
) -> Json:
    """Only cancellation raises."""

    async def answer() -> Json:
        try:
            request = ConsultRequest.model_validate(dict(arguments))
        except ValidationError as error:
            raise ConsultRefused("INVALID_INPUT", clamp(explain(error), 1_000)) from error
        execution_id, result = await services.consult.consult(request, caller, observer, answer_by)
        reply = _envelope(execution_id, result)
        limit = services.settings.synthesizer_tools.max_reply_bytes
        folder = services.paths.data / "answers"
        await off_loop(shorten, reply, reply["data"]["perspectives"], limit, folder)
        return reply

    return await _or_failure(answer, services.redact)


async def list_models(services: Services) -> Json:
    async def answer() -> Json:
        inventory = await (await services.get(lambda s: s.pool)).inventory()
        data = {
            "models": [
                {
                    "name": m.name,
                    "model_id": m.model_id,
                    "provider": m.provider,
                    "enabled": m.enabled,
                }
                for m in inventory.models
            ],
            "max_models": services.settings.max_models,
            "enabled_count": len(inventory.enabled),
            **({"notes": list(inventory.notes)} if inventory.notes else {}),
        }
        return {"status": "success", "data": data}

    return await _or_failure(answer, services.redact)


def failure(code: str, message: str, details: str, data: Json | None = None) -> Json:
    error = {"code": code, "message": message, "type": _ERROR_TYPES[code], "details": details}
    return {"status": "error", "error": error, "data": data}


async def _or_failure(answer: Callable[[], Awaitable[Json]], redact: Callable[[str], str]) -> Json:
    try:
        return await answer()
    except ConsultRefused as refusal:
        return failure(refusal.code, str(refusal), refusal.details)
    except ConfigError as error:
        return failure("NOT_ENOUGH_MODELS_ENABLED", str(error), str(error))
    except Aborted as aborted:
        return failure("ALL_MODELS_FAILED", str(aborted), str(aborted))
    except Exception as error:
        _log.error("A consultation failed unexpectedly", exc_info=error)
        message = "Expert Council itself failed; please report it with the server's log."
        return failure("INTERNAL_ERROR", message, clamp(redact(repr(error)), 1_000))


def _envelope(execution_id: str, result: ConsultResult) -> Json:
    data = {k: v for k, v in result.to_json().items() if k not in ("status", "summary")}
    if pending := result.consensus.models_pending:
        rest = (
            f"{pending} of {len(result.perspectives)} are still at work. For their answers, call "
            f"expert_wait on {execution_id}, then expert_result with detail: full."
        )
        data |= {"execution_id": execution_id, "warnings": [*(result.warnings or ()), rest]}
        if result.status is not Status.SUCCESS:
            return failure("STILL_RUNNING", f"No model has answered yet; {rest}", rest, data)
    if result.status is Status.SUCCESS:
        return {"status": "success", "data": data}
    causes = (f"{p.label}: {clamp(one_line(p.analysis), 400)}" for p in result.perspectives)
    counts = dict.fromkeys(("attempted_models", "failed_responses"), len(result.perspectives))
    message = "No model answered; see `details` for each one's cause."
    return failure("ALL_MODELS_FAILED", message, "\n".join(causes), counts | data)


def shorten(reply: Json, perspectives: Sequence[Json], limit: int, folder: Path) -> None:
    """Cuts `perspectives`, which are part of `reply`, in place. Each stays whole in a file."""
    for path in folder.glob(_OWN_FILES):
        with suppress(OSError):  # another process may be pruning too
            if path.stat().st_mtime < time.time() - _KEEP_S:
                path.unlink()
    if _size(reply) <= limit:
        return
    sizes = [_size(perspective["analysis"]) for perspective in perspectives]
    if _size(reply) - sum(sizes) > limit // 2:
        for perspective in perspectives:
            for key in ("files_read", "paths_listed"):
                if len(paths := perspective["telemetry"][key]) > _FEW_PATHS:
                    paths[_FEW_PATHS:] = [f"…[cut: {len(paths) - _FEW_PATHS} more]"]
    cap = even_cap(sizes, limit - _size(reply) + sum(sizes))
    for perspective, size in zip(perspectives, sizes, strict=True):
        if size > cap:
            try:
                _cut(perspective, cap, folder)
            except OSError as error:  # too long a reply is better than a lost answer
                _log.warning("A long answer is sent whole, as it could not be saved: %s", error)


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _cut(perspective: Json, cap: int, folder: Path) -> None:
    whole = perspective["analysis"]
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".md", time.strftime("%Y%m%d-%H%M%S-"), folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(whole.encode())
    room = cap - _size({"analysis_path": path}) - _size(_NOTE)
    lengths = range(1, min(len(whole), cap) + 1)
    kept = bisect_right(lengths, room, key=lambda length: _size(whole[:length]))
    perspective.update(analysis=whole[:kept] + _NOTE, analysis_path=path)
