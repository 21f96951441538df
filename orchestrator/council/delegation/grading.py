"""From what the expert claimed and what the gate saw, to what the attempt is worth. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from orchestrator.domain.results import AttemptGrade, ExpertReport, FailureType, Status
from orchestrator.domain.supervision import Tally
from orchestrator.domain.trees import Change, Omission, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.support.text import clamp

CHANGED_NOTHING = "The expert changed nothing."
_UNFINISHED = ExpertReport(
    Status.ABORTED, "Stopped before it ended.", failure_type=FailureType.ABORTED
)
_CUT_SHORT = (FailureType.TIMEOUT, FailureType.PROVIDER_ERROR, FailureType.ABORTED)


@dataclass(slots=True, eq=False)
class Work:
    """One attempt, filled in as it goes, so that whatever ends it leaves what was done so far."""

    number: int
    model: str
    writes: bool
    tally: Tally = field(default_factory=Tally)
    report: ExpertReport = _UNFINISHED
    tree: TreeId | None = None
    changes: tuple[Change, ...] = ()
    idle: bool = False
    """Its changes are all those of the execution that it was based on."""
    omitted: tuple[Omission, ...] = ()
    lost: tuple[Omission, ...] = ()
    """What the patch lacks of the expert's work."""
    capture_error: str | None = None
    gate: GateReport | None = None
    fault: str | None = None
    """What went wrong on our side: the engine, a container, the disk."""
    duration_ms: int = 0
    passes_rivals: int = 0
    """Of how many other candidates it passes the new tests."""


@dataclass(frozen=True, slots=True)
class Assessment:
    status: Status
    failure_type: FailureType | None = None
    note: str | None = None
    """Why the status is not what the expert claimed."""
    final: bool = False
    blameless: bool = False


def assess(work: Work, min_verdict: Verdict) -> Assessment:
    report = work.report
    fell_short = Status.PARTIAL if work.changes else Status.FAILED
    if problem := work.fault or work.capture_error:
        return Assessment(fell_short, FailureType.UNKNOWN, problem, final=True, blameless=True)
    if report.status is Status.ABORTED:
        return Assessment(Status.ABORTED, FailureType.ABORTED, final=True, blameless=True)
    if report.over_budget or report.stopped_by_expert:
        return Assessment(Status.PARTIAL, report.failure_type, final=True, blameless=True)
    if report.failure_type in _CUT_SHORT:
        # The tests are content, but the expert never said that it was done: the caller decides.
        proven = work.gate is not None and work.gate.verdict is Verdict.PROVEN
        return Assessment(
            Status.PARTIAL if work.changes else report.status,
            report.failure_type,
            final=proven,
            blameless=proven,
        )
    if not work.writes:
        return Assessment(report.status, report.failure_type)
    if work.idle or not work.changes:
        failure = report.failure_type or FailureType.REASONING_FAILURE
        return Assessment(Status.PARTIAL, failure, CHANGED_NOTHING)
    if work.gate is None:
        note = "The gate was stopped before its verdict."
        return Assessment(Status.ABORTED, FailureType.ABORTED, note, final=True, blameless=True)
    return _by_verdict(report, work.gate, min_verdict)


def _by_verdict(report: ExpertReport, gate: GateReport, min_verdict: Verdict) -> Assessment:
    broken = bool(gate.environment_broken)
    if gate.verdict is Verdict.FAILED:
        return Assessment(Status.PARTIAL, FailureType.TEST_FAILURE, final=broken)
    if gate.verdict is Verdict.NEEDS_REVIEW:
        return Assessment(Status.PARTIAL, final=True)
    if gate.verdict.rank < min_verdict.rank:
        demand = f"The verdict is {gate.verdict}, and gate.min_verdict demands {min_verdict}."
        return Assessment(Status.PARTIAL, FailureType.TEST_FAILURE, demand, broken, broken)
    if gate.verdict is not Verdict.PROVEN and report.status is not Status.SUCCESS:
        failure = report.failure_type or FailureType.REASONING_FAILURE
        return Assessment(Status.PARTIAL, failure, final=broken, blameless=broken)
    note = f"Nothing was tested: {gate.reason}" if gate.verdict is Verdict.UNVERIFIED else None
    return Assessment(Status.SUCCESS, note=note, final=True, blameless=broken)


def as_attempt(work: Work, min_verdict: Verdict) -> AttemptGrade:
    assessment = assess(work, min_verdict)
    attempt = AttemptGrade(
        number=work.number,
        model=work.model,
        status=assessment.status,
        summary=assessment.note or work.report.summary,
        failure_type=assessment.failure_type,
        provider_error=work.report.provider_error,
        final=assessment.final,
        blameless=assessment.blameless,
        usage=work.tally.usage,
        duration_ms=work.duration_ms,
        tool_calls=work.tally.tool_calls.total(),
        tool_errors=work.tally.tool_errors,
    )
    if work.gate is None:
        return attempt
    summary = work.gate.reason if work.gate.verdict is Verdict.FAILED else attempt.summary
    return replace(attempt, verdict=work.gate.verdict, summary=summary)


def best(works: Sequence[Work], min_verdict: Verdict) -> Work:
    """The attempt most worth handing over. Of equals, the latest."""

    def worth(work: Work) -> tuple[object, ...]:
        status = assess(work, min_verdict).status
        verdict = work.gate.verdict if work.gate else None
        # An unchecked patch may be right, unlike one that is known to fail.
        rank = verdict.rank if verdict else Verdict.FAILED.rank + 0.5
        return (
            verdict is Verdict.PROVEN,
            status is Status.SUCCESS,
            bool(work.changes),
            rank,
            status is Status.PARTIAL,
            work.passes_rivals,
            -len(work.gate.broken) if work.gate else 0,
        )

    return max(reversed(works), key=worth)


def what_went_wrong(work: Work, min_verdict: Verdict) -> str:
    """For the next attempt. The gate's own reason may quote hidden files; its feedback does not."""
    assessment = assess(work, min_verdict)
    parts = [f"Attempt {work.number} ended as {assessment.failure_type or assessment.status}."]
    if work.report.provider_error is None:
        parts.append(f"Its own account: {clamp(work.report.summary, 600)}")
    if work.changes:
        parts.append(clamp(f"It changed: {', '.join(c.path for c in work.changes)}", 600))
    if assessment.note and assessment.status is not Status.SUCCESS:
        parts.append(assessment.note)
    if work.gate and work.gate.feedback:
        parts.append(work.gate.feedback)
    return "\n".join(parts)
