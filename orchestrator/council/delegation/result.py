"""Putting the best attempt and the history of all of them into one result. Pure."""

from collections.abc import Sequence

from orchestrator.council.delegation.grading import (
    CHANGED_NOTHING,
    Assessment,
    Work,
    as_attempt,
    assess,
)
from orchestrator.domain.chat import Usage
from orchestrator.domain.results import (
    AttemptSummary,
    DiffStat,
    ExecutionMetadata,
    ExpertResult,
    FailureType,
    Status,
    TestSummary,
    UsageSummary,
)
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Change, Omission
from orchestrator.domain.verdicts import GateReport, GateRun, Verdict
from orchestrator.support.text import clamp

_FILES = 1_000
_TESTS = 200
_NOTES = 20


def result_of(
    role: Role,
    chosen: Work,
    min_verdict: Verdict,
    metadata: ExecutionMetadata,
    risks: Sequence[str],
    patch_path: str,
) -> ExpertResult:
    assessment, report = assess(chosen, min_verdict), chosen.report
    all_risks = [
        *filter(None, [assessment.note]),
        *risks,
        *describe_omissions("Left out of the patch", chosen.omitted),
        *report.risks,
    ]
    own_facts = {
        "failure_type": assessment.failure_type,
        "stopped_by_expert": report.stopped_by_expert or None,
        "files_changed_error": chosen.capture_error,
    }
    return ExpertResult(
        status=assessment.status,
        role=role,
        model=chosen.model,
        summary=clamp(chosen.fault or _summary(chosen, assessment), 4_000),
        files_changed=changed_paths(chosen.changes) if role.writes else None,
        tests=tuple(map(_test_summary, chosen.gate.runs[:_NOTES])) if chosen.gate else None,
        findings=report.findings or None,
        risks=tuple(clamp(risk, 2_000) for risk in dict.fromkeys(all_risks))[:_NOTES] or None,
        recommended_next_action=report.recommended_next_action,
        gate=chosen.gate and _bounded(chosen.gate),
        patch_path=patch_path if chosen.changes else None,
        diff_stat=diff_stat(chosen.changes),
        lost_files=chosen.lost or None,
        execution_metadata=metadata.model_copy(update=own_facts),
    )


def _summary(work: Work, assessment: Assessment) -> str:
    """A host that reads no further must not believe an account of edits that were never made."""
    if assessment.note == CHANGED_NOTHING:
        return f"{CHANGED_NOTHING} Its own account: {work.report.summary}"
    return work.report.summary


def as_aborted(result: ExpertResult, reason: str | None, last_text: str) -> ExpertResult:
    said = f" The expert last said: {last_text}" if last_text else ""
    metadata = result.execution_metadata.model_copy(update={"failure_type": FailureType.ABORTED})
    return result.model_copy(
        update={
            "status": Status.ABORTED,
            "summary": clamp(f"Aborted: {reason}{said}", 4_000),
            "execution_metadata": metadata,
        }
    )


def history_of(works: Sequence[Work], min_verdict: Verdict) -> tuple[AttemptSummary, ...]:
    return tuple(
        AttemptSummary(
            attempt=attempt.number,
            model=attempt.model,
            status=attempt.status,
            failure_type=attempt.failure_type,
            verdict=attempt.verdict,
            duration_ms=attempt.duration_ms,
            summary=clamp(attempt.summary, 300),
        )
        for attempt in (as_attempt(work, min_verdict) for work in works[-5:])
    )


def usage_summary(usage: Usage) -> UsageSummary:
    return UsageSummary(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        estimated_cost=None if usage.cost_usd is None else round(usage.cost_usd, 8),
        tokens_estimated=usage.estimated or None,
    )


def changed_paths(changes: Sequence[Change]) -> tuple[str, ...]:
    return tuple(change.path for change in changes[:_FILES])


def diff_stat(changes: Sequence[Change]) -> DiffStat | None:
    if not changes:
        return None
    return DiffStat(
        files=len(changes),
        insertions=sum(change.added_lines for change in changes),
        deletions=sum(change.removed_lines for change in changes),
    )


def describe_omissions(heading: str, omitted: Sequence[Omission]) -> list[str]:
    if not omitted:
        return []
    listed = ", ".join(f"{omission.path} ({omission.reason})" for omission in omitted[:10])
    more = f" and {len(omitted) - 10} more" if len(omitted) > 10 else ""
    return [f"{heading}: {listed}{more}."]


def _test_summary(run: GateRun) -> TestSummary:
    return TestSummary(
        status="not-run" if run.exit_code is None else "failed" if run.exit_code else "passed",
        command=clamp(run.command, 500),
        summary=run.name,
        exit_code=run.exit_code,
        tests_run=run.passed + run.failed + run.errors,
        failed_count=run.failed,
        error_count=run.errors,
        skipped_count=run.skipped,
        duration_ms=run.duration_ms,
    )


def _bounded(gate: GateReport) -> GateReport:
    def head(names: tuple[str, ...]) -> tuple[str, ...]:
        more = (f"… and {len(names) - _TESTS} more",) if len(names) > _TESTS else ()
        return tuple(clamp(name, 500) for name in names[:_TESTS]) + more

    lists = ("fixed", "broken", "still_failing", "flaky", "flags")
    return gate.model_copy(update={name: head(getattr(gate, name)) for name in lists})
