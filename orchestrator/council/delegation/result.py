"""Putting the best attempt and the history of all of them into one result. Nothing is cut here."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.council.delegation.grading import AttemptState
from orchestrator.council.executions.monitor import Monitor
from orchestrator.domain.results import (
    AttemptSummary,
    DiffStat,
    ExecutionMetadata,
    ExpertResult,
    FailureType,
    Provisioning,
    Status,
    TestSummary,
    UsageSummary,
)
from orchestrator.domain.roles import Role
from orchestrator.domain.verdicts import GateRun
from orchestrator.experts.toolboxes import describe_withheld
from orchestrator.store.execution_files import PATCH, attempt_patch
from orchestrator.support.text import clamp, describe_list


def assemble_result(
    monitor: Monitor,
    role: Role,
    chosen: AttemptState,
    attempts: Sequence[AttemptState],
    *,
    folder: Path,
    risks: Sequence[str] = (),
    provisioning: Provisioning | None = None,
    unavailable_models: Sequence[str] = (),
    interaction_rounds: int = 0,
) -> ExpertResult:
    execution, report, graded, patch = monitor.execution, chosen.report, chosen.grade, chosen.patch
    first_models = {attempt.model for attempt in attempts if attempt.number == 1}
    metadata = ExecutionMetadata(
        execution_id=execution.id,
        attempts=len(attempts),
        failure_type=graded.failure_type,
        usage=UsageSummary.of(monitor.usage),
        duration_ms=execution.elapsed_ms,
        workspace=str(execution.project.root if execution.project and not role.writes else folder),
        isolated=role.writes,
        escalation_count=len({attempt.model for attempt in attempts} - first_models),
        unavailable_models=tuple(dict.fromkeys(unavailable_models)) or None,
        stopped_by_expert=report.stopped_by_expert or None,
        interaction_rounds=interaction_rounds or None,
        tool_calls=sum(attempt.grade.tool_calls for attempt in attempts),
        tool_errors=sum(attempt.grade.tool_errors for attempt in attempts),
        attention=tuple(monitor.attention) or None,
        attempt_history=tuple(_attempt_summary(attempt, chosen) for attempt in attempts),
        persistence_errors=tuple(monitor.store_errors) or None,
        files_changed_error=chosen.capture_error,
        provisioning=provisioning,
        routing_reason=chosen.routing_reason,
    )
    all_risks = [
        *filter(None, [graded.note]),
        *risks,
        *describe_withheld([attempt.tally for attempt in attempts]),
        # It says how to go on.
        *(a.report.summary for a in attempts if a.report.over_budget and not report.over_budget),
        *describe_list("Left out of the patch", patch.omitted if patch else ()),
        *report.risks,
    ]
    summary = chosen.fault or _summary(chosen)
    return ExpertResult(
        status=graded.status,
        role=role,
        model=chosen.model,
        summary=summary,
        summary_by="model" if report.is_models_summary and summary == report.summary else None,
        judgement=report.judgement if role.judges else None,
        files_changed=tuple(change.path for change in chosen.changes) if role.writes else None,
        tests=tuple(map(_test_summary, chosen.gate.runs)) if chosen.gate else None,
        findings=report.findings or None,
        risks=tuple(dict.fromkeys(all_risks)) or None,
        recommended_next_action=report.recommended_next_action,
        gate=chosen.gate,
        patch_path=str(folder / PATCH) if chosen.changes else None,
        diff_stat=DiffStat.of(chosen.changes) if chosen.changes else None,
        lost_files=patch.lost or None if patch else None,
        execution_metadata=metadata,
    )


def as_aborted(result: ExpertResult, reason: str, last_text: str) -> ExpertResult:
    said = f" The expert last said: {last_text}" if last_text else ""
    return result.with_changes(
        status=Status.ABORTED,
        summary=clamp(f"Aborted: {reason}{said}", 4_000),
        summary_by=None,
        execution_metadata=result.execution_metadata.with_changes(failure_type=FailureType.ABORTED),
    )


def _summary(attempt: AttemptState) -> str:
    """A host that reads no further must not believe an account of edits that were never made."""
    if attempt.grade.changed_nothing:
        return f"{attempt.grade.note} Its own account: {attempt.report.summary}"
    return attempt.report.summary


def _attempt_summary(attempt: AttemptState, chosen: AttemptState) -> AttemptSummary:
    rival = attempt.patch if attempt.changes and attempt is not chosen else None
    fell_short = attempt.grade.status is not Status.SUCCESS
    return AttemptSummary(
        attempt=attempt.number,
        model=attempt.model,
        status=attempt.grade.status,
        failure_type=attempt.grade.failure_type,
        verdict=attempt.grade.verdict,
        duration_ms=attempt.duration_ms,
        summary=clamp(attempt.grade.explanation, 300),
        last_steps=tuple(attempt.tally.last_steps) or None if fell_short else None,
        rival_patch=attempt_patch(attempt.number, rival.tree) if rival else None,
    )


def _test_summary(run: GateRun) -> TestSummary:
    return TestSummary(
        status="not-run" if run.exit_code is None else "failed" if run.exit_code else "passed",
        command=run.command,
        summary=run.name,
        exit_code=run.exit_code,
        tests_run=run.passed + run.failed + run.errors,
        failed_count=run.failed,
        error_count=run.errors,
        skipped_count=run.skipped,
        duration_ms=run.duration_ms,
    )
