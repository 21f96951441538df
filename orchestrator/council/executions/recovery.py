"""Closing an execution whose owner died, with the patch that it had made so far."""

import time
from contextlib import suppress

from orchestrator.council.delegation.result import changed_paths, diff_stat, usage_summary
from orchestrator.council.executions.artifacts import patch_path, save_attempt, save_patch
from orchestrator.council.executions.monitor import open_stream
from orchestrator.council.services import Services
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.results import ExecutionMetadata, ExpertResult, FailureType, Status
from orchestrator.domain.trees import Change, Omission
from orchestrator.store.executions import Execution

_UNGATED = "The recovered patch has no verdict. Those of other attempts, if any, lie beside it."


def recover(council: Services, dead: Execution) -> None:
    if not council.executions.claim(dead, council.owners.me):
        return
    execution = council.executions.get(dead.id) or dead
    changes: tuple[Change, ...] = ()
    lost: tuple[Omission, ...] = ()
    problem = None
    try:
        changes, lost = _recover_patch(council, execution)
    except (CouncilError, OSError) as error:
        problem = f"The patch could not be recovered: {error}"
    progress, writes = execution.progress, execution.role.writes
    said = progress.last_assistant_text
    risks = [problem, _UNGATED if changes else None]
    result = ExpertResult(
        status=Status.FAILED,
        role=execution.role,
        model=progress.model or "",
        summary=f"Interrupted: the process that ran it ended during the {progress.phase} phase."
        + (f" The expert last said: {said}" if said else ""),
        files_changed=changed_paths(changes) if writes else None,
        risks=tuple(filter(None, risks)) or None,
        recommended_next_action="Apply it, or delegate again with `basedOn`." if changes else None,
        patch_path=str(patch_path(council, execution.id)) if changes else None,
        diff_stat=diff_stat(changes),
        lost_files=lost or None,
        execution_metadata=ExecutionMetadata(
            execution_id=execution.id,
            attempts=progress.attempt,
            failure_type=FailureType.UNKNOWN,
            interrupted=True,
            usage=usage_summary(Usage(cost_usd=progress.cost_usd)),
            duration_ms=round((time.time() - execution.created_at) * 1000),
            isolated=writes,
            files_changed_error=problem,
        ),
    )
    council.executions.finish(execution.id, result)
    with suppress(CouncilError):
        if stream := open_stream(council, execution):
            ending = Event(EventKind.DELEGATION_FINAL, text="interrupted", status=result.status)
            stream.write(ending, progress.model, progress.attempt)


def salvage(council: Services, execution: Execution) -> None:
    """Tries again for a patch that could not be stored when its execution ended."""
    with suppress(CouncilError, OSError):
        (changes, lost), result = _recover_patch(council, execution), execution.result
        if result and changes:
            metadata = result.execution_metadata.model_copy(update={"files_changed_error": None})
            found = {
                "files_changed": changed_paths(changes),
                "patch_path": str(patch_path(council, execution.id)),
                "diff_stat": diff_stat(changes),
                "lost_files": lost or result.lost_files,
                "gate": None,
                "risks": (_UNGATED,),
                "execution_metadata": metadata,
            }
            council.executions.amend(execution.id, result.model_copy(update=found))


def _recover_patch(
    council: Services, execution: Execution
) -> tuple[tuple[Change, ...], tuple[Omission, ...]]:
    """Its changes, and the work that it lacks."""
    snapshot, tree = execution.snapshot, execution.patched_tree
    if snapshot is None or not execution.role.writes:
        return (), ()
    trees = council.trees(execution)
    lost: tuple[Omission, ...] = ()
    for path in execution.worktrees:
        if worktree := trees.adopt(path):
            try:
                capture = worktree.capture()
                if capture.tree != snapshot.tree:
                    tree, lost = capture.tree, capture.lost
                    save_attempt(
                        council, execution, snapshot.tree, tree, execution.progress.attempt
                    )
                    save_patch(council, execution, snapshot, tree)
                worktree.release()
            finally:
                worktree.abandon()
    council.executions.save_worktrees(execution.id, ())
    return trees.changes(snapshot.tree, tree) if tree else (), lost
