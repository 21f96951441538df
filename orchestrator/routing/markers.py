"""Which models a provider's failure takes out of service, and for how long."""

from collections.abc import Sequence

from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.experience import Marker, MarkerKind
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.results import AttemptGrade

# The kind, and its lifetime in seconds.
_MARKERS = {
    ProviderFault.THROTTLED: (MarkerKind.RATE_LIMITED, 120),
    ProviderFault.OUT_OF_QUOTA: (MarkerKind.QUOTA_EXHAUSTED, 6 * 3_600),
    ProviderFault.TRANSPORT: (MarkerKind.TRANSPORT_UNSTABLE, 300),
    # Longer than a writer's time, so that it still stands when a second model has hung.
    ProviderFault.HUNG: (MarkerKind.UNRESPONSIVE, 1_800),
    ProviderFault.DEAD_MODEL: (MarkerKind.UNAVAILABLE, 24 * 3_600),
    # Briefly, since the user is about to fix the key.
    ProviderFault.BAD_KEY: (MarkerKind.UNAVAILABLE, 120),
    ProviderFault.UNUSABLE_PROGRAM: (MarkerKind.UNAVAILABLE, 120),
}
_LIMITS = (ProviderFault.THROTTLED, ProviderFault.OUT_OF_QUOTA)
# Gemini asks for a wait of seconds even when the day's quota is gone.
_SHORTEST_BELIEVED_WAIT_S = 120
_LONGEST_LIFETIME_S = 24 * 3_600
_LONGEST_PLAN_PERIOD_S = 31 * 24 * 3_600


def markers_for(
    attempt: AttemptGrade, models: Sequence[ModelSpec], now: float, standing: Sequence[Marker] = ()
) -> tuple[Marker, ...]:
    """Only a provider's own error marks; what a report says about errors never does."""
    error = attempt.provider_error
    return markers_after(error, attempt.model, models, now, standing) if error else ()


def markers_after(
    error: ProviderError,
    failed: str,
    models: Sequence[ModelSpec],
    now: float,
    standing: Sequence[Marker] = (),
) -> tuple[Marker, ...]:
    """`failed` is the key of the model that met the error."""
    if error.fault not in _MARKERS:
        return ()
    kind, lifetime = _MARKERS[error.fault]
    accounts = {model.account for model in models if model.key == failed}
    others = {model.key for model in models if model.account in accounts} - {failed}
    keys = {failed} | (others if _reaches(others, error, standing) else set())
    access = {model.key: model.access for model in models}
    until = now + (_stated_wait(error) or lifetime)
    if error.resets_at and error.resets_at > now:
        until = min(error.resets_at, now + _LONGEST_PLAN_PERIOD_S)
    return tuple(Marker(key, kind, until, access.get(key, "")) for key in sorted(keys))


def _reaches(others: set[str], error: ProviderError, standing: Sequence[Marker]) -> bool:
    """Whether the fault is shared by the account's other models."""
    if error.fault is ProviderFault.HUNG:
        return any(m.kind is MarkerKind.UNRESPONSIVE and m.model in others for m in standing)
    if error.fault in _LIMITS:
        return not error.about_one_model
    return error.fault in (ProviderFault.BAD_KEY, ProviderFault.UNUSABLE_PROGRAM)


def _stated_wait(error: ProviderError) -> float | None:
    wait = error.retry_after or 0
    is_believed = error.fault in _LIMITS and wait > _SHORTEST_BELIEVED_WAIT_S
    return min(wait, _LONGEST_LIFETIME_S) if is_believed else None
