"""Whose fault a failed attempt was: the model's counts against it, a supplier's sets a marker."""

from collections.abc import Sequence

from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.experience import AttemptOutcome, Marker, MarkerKind
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.verdicts import Verdict

# The kind, its lifetime in seconds, and whether it reaches the whole account.
_MARKERS = {
    ProviderFault.THROTTLED: (MarkerKind.RATE_LIMITED, 120, True),
    ProviderFault.OUT_OF_QUOTA: (MarkerKind.QUOTA_EXHAUSTED, 6 * 3_600, True),
    ProviderFault.TRANSPORT: (MarkerKind.TRANSPORT_UNSTABLE, 300, False),
    ProviderFault.DEAD_MODEL: (MarkerKind.UNAVAILABLE, 24 * 3_600, False),
    # Briefly, since the user is about to mend the key.
    ProviderFault.BAD_KEY: (MarkerKind.UNAVAILABLE, 120, True),
}
_MODEL_FAULTS = (
    ProviderFault.MALFORMED_CALL,
    ProviderFault.NO_TOOL_SUPPORT,
    ProviderFault.CONTEXT_OVERFLOW,
)
NOBODY_COULD = (FailureType.MISSING_CONTEXT, FailureType.PERMISSION_ERROR, FailureType.ABORTED)


def is_suppliers_fault(attempt: AttemptGrade) -> bool:
    if attempt.provider_error:
        return attempt.provider_error.fault not in _MODEL_FAULTS
    return attempt.failure_type is FailureType.PROVIDER_ERROR


def outcome_of(attempt: AttemptGrade, *, has_success_check: bool) -> AttemptOutcome:
    if attempt.blameless or attempt.status is Status.ABORTED:
        return AttemptOutcome.EXCUSED
    if is_suppliers_fault(attempt) or attempt.failure_type in NOBODY_COULD:
        return AttemptOutcome.EXCUSED
    if attempt.verdict is Verdict.NEEDS_REVIEW:
        return AttemptOutcome.OPEN
    if attempt.status is not Status.SUCCESS:
        return AttemptOutcome.FAILED
    # Where a check could have shown the task done and did not, the expert's own tests are a claim.
    own_tests_suffice = attempt.verdict is Verdict.SELF_TESTED and not has_success_check
    shown = attempt.verdict is Verdict.PROVEN or own_tests_suffice
    return AttemptOutcome.CONFIRMED if shown else AttemptOutcome.CLAIMED


def markers_for(
    attempt: AttemptGrade, models: Sequence[ModelSpec], now: float
) -> tuple[Marker, ...]:
    """Only a provider's own error marks; what a report says about errors never does."""
    if attempt.provider_error is None or attempt.provider_error.fault not in _MARKERS:
        return ()
    kind, lifetime, whole_account = _MARKERS[attempt.provider_error.fault]
    accounts = {model.account for model in models if whole_account and model.key == attempt.model}
    keys = {attempt.model} | {model.key for model in models if model.account in accounts}
    access = {model.key: model.access for model in models}
    return tuple(Marker(key, kind, now + lifetime, access.get(key, "")) for key in sorted(keys))
