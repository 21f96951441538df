"""What past attempts showed about models and their suppliers. None of it is prompt or source."""

from dataclasses import dataclass
from enum import StrEnum

from orchestrator.domain.models import ModelSpec


class AttemptOutcome(StrEnum):
    """What routing learns from one attempt."""

    CONFIRMED = "confirmed"
    """A check or the host showed that the task was done."""
    CLAIMED = "claimed"
    """It ended well, and nothing showed more."""
    FAILED = "failed"
    OPEN = "open"
    """Only the host's feedback can tell."""
    EXCUSED = "excused"
    """The supplier, the environment or the caller ended it."""


@dataclass(frozen=True, slots=True)
class Record:
    """Totals of one model's attempts in one role, on tasks that the same models had failed."""

    model: str
    after: tuple[str, ...] = ()
    confirmed: int = 0
    claimed: int = 0
    failed: int = 0
    first_passes: int = 0
    tool_errors: int = 0
    feedback_given: int = 0
    feedback_passed: int = 0
    priced: int = 0
    cost_usd: float = 0
    seconds: float = 0

    @property
    def succeeded(self) -> int:
        return self.confirmed + self.claimed

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failed


@dataclass(frozen=True, slots=True)
class GateRecord:
    """What became of the patches that the gate judged, either with a check or without one."""

    caught: int = 0
    passed: int = 0
    taken: int = 0
    """Of those passed, the ones that the user applied or gave feedback on."""
    found_wrong: int = 0
    """Of those taken, the ones that were undone or reported as wrong."""


class MarkerKind(StrEnum):
    """Why a model is left alone."""

    RATE_LIMITED = "rate-limited"
    QUOTA_EXHAUSTED = "quota-exhausted"
    TRANSPORT_UNSTABLE = "transport-unstable"
    UNRESPONSIVE = "unresponsive"
    """It may only have been slow, so it is still used if it is pinned or no other is left."""
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True, slots=True)
class Marker:
    """A model that is left alone for a while."""

    model: str
    kind: MarkerKind
    until: float
    access: str = ""
    """The model's, when it failed. Fixing its address or key thus lifts the marker."""


@dataclass(frozen=True, slots=True)
class TokensUsed:
    """One account's weighted tokens."""

    today: float = 0
    this_week: float = 0


def names_of(model: ModelSpec) -> tuple[str, ...]:
    """Every way to refer to a model in a policy, from the narrowest to the widest."""
    return model.key, model.name, model.account, model.provider
