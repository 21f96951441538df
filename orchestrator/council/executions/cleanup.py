"""Removing what is finished with: on request, past its retention, or left by a dead process."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from orchestrator.council.executions.artifacts import was_used_since
from orchestrator.council.executions.lookup import find, not_found, running
from orchestrator.council.executions.wait import until_finished
from orchestrator.council.services import Services
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import ExecutionCall
from orchestrator.domain.wire import Json
from orchestrator.store.executions import Execution
from orchestrator.store.streams import prune_streams
from orchestrator.support.threads import off_loop

_log = logging.getLogger(__name__)
_DAY_S = 86_400
_ABORT_SECONDS = 25
_INTERVAL_SECONDS = 3_600


async def cleanup(council: Services, call: ExecutionCall, caller: Caller) -> Json:
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id)
    reply: Json = {"executionId": execution.id}
    if execution.result is None:
        await off_loop(council.executions.request_abort, execution.id, "It was cleaned up.")
        with anyio.move_on_after(_ABORT_SECONDS):
            execution = await until_finished(council, execution.id)
    if execution.result is None:
        return reply | {"status": "failed", "message": "It is still stopping; try again shortly."}
    if execution.cleaned or not execution.role.writes:
        return reply | {"status": "not-required"}
    folder = str(council.paths.execution(execution.id))
    council.rechecks.cancel(execution.id)
    try:
        await off_loop(_remove, council, execution)
    except (CouncilError, OSError) as error:
        return reply | {"status": "failed", "message": str(error)}
    return reply | {
        "status": "cleaned",
        "workspace": folder,
        "workspaces": [folder],
        "removedCount": 1,
    }


async def recover_from_crashes(council: Services) -> None:
    from orchestrator.workspace.journal import roll_back_interrupted

    with _logging_failure():
        await off_loop(roll_back_interrupted, council.paths)
    with _logging_failure():
        await running(council)


async def tidy(council: Services) -> None:
    await recover_from_crashes(council)
    with _logging_failure():
        await off_loop(_expire, council)
    with _logging_failure():
        await off_loop(prune_streams, council.paths.streams)
    # Someone who only consults has no engine, and should not pay for importing its client.
    if any(council.paths.worktrees.glob("*")):
        with _logging_failure():
            await council.engines.sweep(council.owners.is_alive)
        for engine in council.engines.all:
            with _logging_failure():
                await council.provisioner.evict(engine)


async def tidy_regularly(council: Services) -> None:
    security = council.settings.security
    retention_s = min(security.worktree_retention_ms / 1000, security.patch_retention_days * _DAY_S)
    while True:
        await tidy(council)
        await anyio.sleep(min(_INTERVAL_SECONDS, max(retention_s, 5)))


def _expire(council: Services) -> None:
    from orchestrator.workspace.journal import expire_undo_records
    from orchestrator.workspace.trees import prune_all

    security = council.settings.security
    retention_s = security.patch_retention_days * _DAY_S
    oldest = time.time() - retention_s
    for execution in council.executions.expired(oldest):
        with _logging_failure():
            if not was_used_since(council, execution, oldest):
                _remove(council, execution)
    expire_undo_records(council.paths, retention_s)
    prune_all(council.paths, security.worktree_retention_ms / 1000)


def _remove(council: Services, execution: Execution) -> None:
    if execution.snapshot:
        trees = council.trees(execution)
        for path in execution.worktrees:
            if worktree := trees.adopt(path):
                worktree.release()
        trees.forget(execution.id)
    folder = council.paths.execution(execution.id)
    if folder.exists():
        shutil.rmtree(folder)
    council.executions.mark_cleaned(execution.id)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Housekeeping is tried again later, and must never take a server down."""
    try:
        yield
    except (CouncilError, OSError) as error:
        _log.info("Housekeeping was put off: %s", error)
