"""Saving the work that is left in worktrees, after a crash or a full disk. All of it blocks."""

from contextlib import suppress
from dataclasses import replace

from orchestrator.council.executions.runner import bare_result
from orchestrator.council.projects import Projects
from orchestrator.domain.changes import GateResult
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Execution, Subject
from orchestrator.domain.results import DiffStat, ExpertResult, Result, Status, UsageSummary
from orchestrator.domain.trees import Omission
from orchestrator.store.execution_files import PATCH

_NO_VERDICT = "The recovered patch has no verdict. Those of other attempts, if any, lie beside it."


def interrupted_result(execution: Execution, projects: Projects) -> Result:
    """For an execution whose owner died, with the patch that it had made so far."""
    kind = ExpertResult if execution.role else GateResult
    if decided := projects.files.load_decided(execution.id, kind):
        return decided
    progress = execution.progress
    summary = f"Interrupted: the process that ran it ended during the {progress.phase} phase."
    if said := progress.last_assistant_text:
        summary += f" The expert last said: {said}"
    result = bare_result(execution, Status.FAILED, summary)
    if not isinstance(result, ExpertResult):
        return result
    metadata = result.execution_metadata.with_changes(
        attempts=progress.attempt,
        interrupted=True,
        usage=UsageSummary(estimated_cost=progress.cost_usd),
        duration_ms=execution.elapsed_ms,
        isolated=execution.writes,
    )
    result = result.with_changes(
        execution_metadata=metadata, files_changed=() if execution.writes else None
    )
    try:
        return _with_recovered_patch(result, execution, projects)
    except (CouncilError, OSError) as error:
        problem = f"The patch could not be recovered: {error}"
        metadata = metadata.with_changes(files_changed_error=problem)
        return result.with_changes(risks=(problem,), execution_metadata=metadata)


def awaits_its_patch(execution: Execution) -> bool:
    """Whether it ended before its own patch could be stored, and that is still to be had."""
    result = execution.expert_result
    has_error = result is not None and bool(result.execution_metadata.files_changed_error)
    return has_error and bool(execution.worktrees) and not execution.cleaned


def save_leftovers(execution: Execution, projects: Projects) -> None:
    """A result that has its patch stays as it is, and other worktrees become attempts beside it."""
    result, subject = execution.expert_result, execution.subject
    with suppress(CouncilError, OSError):  # it is tried again later
        if result and awaits_its_patch(execution):
            found = _with_recovered_patch(result, execution, projects)
            projects.executions.amend(execution.id, found)
        elif subject:
            _capture_worktrees(execution, subject, projects, as_result=False)


def _with_recovered_patch(
    result: ExpertResult, execution: Execution, projects: Projects
) -> ExpertResult:
    if execution.subject is None or not execution.writes:
        return result
    subject, lost = _capture_worktrees(execution, execution.subject, projects, as_result=True)
    changes = projects.store(subject.project).changes(subject.snapshot.tree, subject.tree)
    if not changes:
        return result
    return result.with_changes(
        files_changed=tuple(change.path for change in changes),
        patch_path=str(projects.files.folder(execution.id) / PATCH),
        diff_stat=DiffStat.of(changes),
        lost_files=lost or result.lost_files,
        gate=None,
        risks=(_NO_VERDICT,),
        recommended_next_action="Apply it, or continue it with `basedOn`.",
        execution_metadata=result.execution_metadata.with_changes(files_changed_error=None),
    )


def _capture_worktrees(
    execution: Execution, subject: Subject, projects: Projects, *, as_result: bool
) -> tuple[Subject, tuple[Omission, ...]]:
    """The last patch found, and the work that it lacks."""
    store, files = projects.store(subject.project), projects.files
    lost = files.load_lost(execution.id, subject.tree)
    for path in execution.worktrees:
        if worktree := store.adopt(path):
            try:
                capture = worktree.capture()
                if capture.tree != subject.snapshot.tree:
                    earlier = files.load_lost(execution.id, worktree.base)
                    lost = capture.all_lost(earlier, store.changes(worktree.base, capture.tree))
                    subject = replace(subject, tree=capture.tree)
                    projects.save_attempt(execution.id, subject, execution.progress.attempt)
                    if as_result:
                        files.save_lost(execution.id, subject.tree, lost)
                        projects.save_patch(execution.id, subject)
                worktree.release()
            finally:
                worktree.abandon()
    projects.executions.save_worktrees(execution.id, ())
    return subject, lost
