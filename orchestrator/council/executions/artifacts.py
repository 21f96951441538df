"""What an execution keeps on disk: its assignment, its patches, its gate logs and its result."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import anyio

from orchestrator.council.services import Services
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.store.database import StoreError
from orchestrator.store.executions import Execution
from orchestrator.support.files import write_whole
from orchestrator.support.threads import off_loop

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2
_LAST_USE = "last-use"


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_whole(path, content)


def patch_path(council: Services, execution_id: str) -> Path:
    return council.paths.execution(execution_id) / "changes.patch"


def result_path(council: Services, execution_id: str) -> Path:
    return council.paths.execution(execution_id) / "result.json"


def save_assignment(council: Services, execution_id: str, assignment: Assignment) -> None:
    path = council.paths.execution(execution_id) / "assignment.json"
    write_file(path, assignment.model_dump_json().encode())


def load_assignment(council: Services, execution_id: str) -> Assignment:
    path = council.paths.execution(execution_id) / "assignment.json"
    return Assignment.model_validate_json(path.read_bytes(), extra="ignore")


def save_attempt(
    council: Services, execution: Execution, base: TreeId, tree: TreeId, number: int
) -> None:
    path = council.paths.execution(execution.id) / f"attempt-{number}-{tree[:7]}.patch"
    write_file(path, council.trees(execution).patch(base, tree))


def save_patch(council: Services, execution: Execution, snapshot: Snapshot, tree: TreeId) -> None:
    """Makes `tree` the execution's answer."""
    trees = council.trees(execution)
    trees.keep(execution.id, snapshot.tree, tree)
    write_file(patch_path(council, execution.id), trees.patch(snapshot.tree, tree))
    council.executions.save_patched_tree(execution.id, tree)


def note_use(council: Services, execution: Execution) -> None:
    """Starts the retention of its patch and of its undo record again."""
    with suppress(OSError):
        (council.paths.execution(execution.id) / _LAST_USE).touch()
    if execution.snapshot:
        council.trees(execution).journal.renew(execution.id)


def was_used_since(council: Services, execution: Execution, moment: float) -> bool:
    marker = council.paths.execution(execution.id) / _LAST_USE
    return marker.exists() and marker.stat().st_mtime >= moment


async def store_result(council: Services, execution_id: str, result: ExpertResult) -> None:
    """On a full disk the result is held in memory, and stored once there is room."""

    def store() -> bool:
        with suppress(OSError):
            write_file(result_path(council, execution_id), json.dumps(result.to_json()).encode())
        try:
            council.executions.finish(execution_id, result)
        except StoreError as error:
            _log.warning("The result of %s is not stored yet: %s", execution_id, error)
            return False
        return True

    async def retry() -> None:
        while not await off_loop(store):
            await anyio.sleep(_RETRY_SECONDS)
        del council.executions.unstored[execution_id]

    if not await off_loop(store):
        council.executions.unstored[execution_id] = result
        council.tasks.start_soon(retry)
