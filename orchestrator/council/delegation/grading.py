"""From what the expert claimed and what the gate saw, to what an attempt is worth. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.domain.events import Event
from orchestrator.domain.results import AttemptGrade, ExpertReport, FailureType, Status
from orchestrator.domain.supervision import Tally
from orchestrator.domain.trees import Change, Omission, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.support.text import clamp

_UNFINISHED = ExpertReport(
    Status.ABORTED, "Stopped before it ended.", failure_type=FailureType.ABORTED
)
_CUT_SHORT = (FailureType.TIMEOUT, FailureType.PROVIDER_ERROR, FailureType.ABORTED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Patch:
    """What an attempt left, against the snapshot."""

    tree: TreeId
    changes: tuple[Change, ...]
    is_new: bool = True
    """False if its changes are all those of the execution that it was based on."""
    omitted: tuple[Omission, ...] = ()
    lost: tuple[Omission, ...] = ()
    """What it lacks of the expert's work."""


@dataclass(slots=True, eq=False, kw_only=True)
class AttemptState:
    """One attempt, filled in as it goes, so that whatever ends it leaves what was done so far."""

    number: int
    """Candidates that run at once share it."""
    model: str
    writes: bool
    routing_reason: str | None = None
    tally: Tally = field(default_factory=Tally)
    started_at: float | None = None
    duration_ms: int = 0
    seconds_waited: float = 0
    """In the queue or on the host, where the expert's clock stands still."""
    report: ExpertReport = _UNFINISHED
    patch: Patch | None = None
    capture_error: str | None = None
    gate: GateReport | None = None
    fault: str | None = None
    """What went wrong on our side: the engine, a container, the disk."""
    lost_its_sandbox: bool = False
    """The wait for another was on the expert's clock."""
    other_candidates_passed: int = 0
    """How many other candidates' new tests its patch passes."""
    grade: AttemptGrade = field(init=False)
    """Set when it ends."""

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.patch.changes if self.patch else ()

    def own(self, event: Event) -> Event:
        return replace(event, model=self.model, attempt=self.number)


def grade(attempt: AttemptState, min_verdict: Verdict) -> AttemptGrade:
    report, gate, tally = attempt.report, attempt.gate, attempt.tally
    graded = partial(
        AttemptGrade,
        number=attempt.number,
        model=attempt.model,
        summary=gate.reason
        if gate and gate.verdict.rank < Verdict.NO_REGRESSION.rank
        else report.summary,
        verdict=gate.verdict if gate else None,
        basis=gate.basis if gate else None,
        provider_error=report.provider_error,
        usage=tally.usage,
        duration_ms=attempt.duration_ms,
        tool_calls=tally.tool_calls.total(),
        tool_errors=tally.tool_errors,
    )
    excused = partial(graded, final=True, blameless=True)
    if problem := attempt.fault or attempt.capture_error:
        status = Status.PARTIAL if attempt.changes else Status.FAILED
        return excused(status=status, failure_type=FailureType.UNKNOWN, note=problem)
    if report.status is Status.ABORTED:
        return excused(status=Status.ABORTED, failure_type=FailureType.ABORTED)
    if report.over_budget or report.stopped_by_expert:
        return excused(status=Status.PARTIAL, failure_type=report.failure_type)
    if report.failure_type in _CUT_SHORT:
        # If the patch is proven although the expert never said it was done, the caller decides.
        is_proven = gate is not None and gate.proves_the_task
        status = Status.PARTIAL if attempt.changes else report.status
        was_delayed = attempt.lost_its_sandbox and report.failure_type is FailureType.TIMEOUT
        cut_short = excused if is_proven else partial(graded, blameless=was_delayed)
        return cut_short(status=status, failure_type=report.failure_type)
    if not attempt.writes:
        return graded(status=report.status, failure_type=report.failure_type)
    if not (attempt.patch and attempt.patch.changes and attempt.patch.is_new):
        return graded(
            status=Status.PARTIAL,
            failure_type=report.failure_type or FailureType.REASONING_FAILURE,
            note="The expert changed nothing.",
            changed_nothing=True,
        )
    if gate is None:
        note = "The gate was stopped before its verdict."
        return excused(status=Status.ABORTED, failure_type=FailureType.ABORTED, note=note)
    return _by_verdict(graded, report, gate, min_verdict)


def _by_verdict(
    graded: partial[AttemptGrade], report: ExpertReport, gate: GateReport, min_verdict: Verdict
) -> AttemptGrade:
    is_hopeless = bool(gate.environment_broken)
    if gate.earns_one_retry and not is_hopeless:
        failure = FailureType.TEST_FAILURE
        return graded(status=Status.PARTIAL, failure_type=failure, earns_one_retry=True)
    if gate.verdict is Verdict.FAILED:
        return graded(
            status=Status.PARTIAL, failure_type=FailureType.TEST_FAILURE, final=is_hopeless
        )
    if gate.verdict is Verdict.NEEDS_REVIEW:
        return graded(status=Status.PARTIAL, final=True)
    # Without the reason, which may quote hidden files: a follow-up's expert is told this.
    note = "The tests could not verify the patch." if gate.verdict is Verdict.UNVERIFIED else None
    if note and not gate.is_acceptable(min_verdict):  # and no other model would change that
        return graded(status=Status.PARTIAL, note=note, final=True, blameless=True)
    fell_short = partial(graded, status=Status.PARTIAL, final=is_hopeless, blameless=is_hopeless)
    if not gate.is_acceptable(min_verdict):
        demand = f"The verdict is {gate.verdict}, and gate.min_verdict demands {min_verdict}."
        return fell_short(failure_type=FailureType.TEST_FAILURE, note=demand)
    if not gate.proves_the_task and report.status is not Status.SUCCESS:
        return fell_short(failure_type=report.failure_type or FailureType.REASONING_FAILURE)
    return graded(status=Status.SUCCESS, note=note, final=True, blameless=is_hopeless)


def best(attempts: Sequence[AttemptState]) -> AttemptState:
    """The one most worth handing over. Of equals, the latest, and then routing's first choice."""

    def worth(attempt: AttemptState) -> tuple[object, ...]:
        status, verdict = attempt.grade.status, attempt.grade.verdict
        return (
            bool(attempt.gate and attempt.gate.proves_the_task),
            status is Status.SUCCESS,
            bool(attempt.changes),
            # An unchecked patch may be right, unlike one that is known to fail.
            verdict.rank if verdict else Verdict.FAILED.rank + 0.5,
            status is Status.PARTIAL,
            attempt.other_candidates_passed,
            -len(attempt.gate.broken) if attempt.gate else 0,
            attempt.number,
        )

    return max(attempts, key=worth)


def what_went_wrong(attempt: AttemptState) -> str:
    """For the next attempt. The gate's own reason may quote hidden files; its feedback does not."""
    graded = attempt.grade
    parts = [f"Attempt {attempt.number} ended as {graded.failure_type or graded.status}."]
    if attempt.report.provider_error is None:
        parts.append(f"Its own account: {clamp(attempt.report.summary, 600)}")
    if attempt.changes:
        parts.append(clamp(f"It changed: {', '.join(c.path for c in attempt.changes)}", 600))
    if graded.note and graded.status is not Status.SUCCESS:
        parts.append(graded.note)
    if attempt.gate and attempt.gate.feedback:
        parts.append(attempt.gate.feedback)
    return "\n".join(parts)
