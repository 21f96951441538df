"""What a model is good at and how it is paid for, as an operator or a host states it."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from orchestrator.domain.requests import Request
from orchestrator.domain.wire import Wire

Score = Annotated[float, Field(ge=0, le=10)]
Moment = Annotated[datetime, AfterValidator(lambda t: t if t.tzinfo else t.replace(tzinfo=UTC))]
_Key = Annotated[str, Field(min_length=1, max_length=500)]

_LEGACY_MULTIPLIERS = {"very-low": 0.1, "low": 0.5, "normal": 1.0, "high": 3.0, "scarce": 5.0}


class BillingType(StrEnum):
    """How the use of a model is paid for."""

    SUBSCRIPTION = "subscription"
    METERED = "metered"
    QUOTA = "quota"
    FREE = "free"
    UNKNOWN = "unknown"


class Capabilities(BaseModel, defer_build=True):
    """Scores of what a model is good at."""

    reasoning: Score | None = Field(None, description="Multi-step reasoning, 0 to 10.")
    planning: Score | None = Field(None, description="Breaking work into steps, 0 to 10.")
    architecture: Score | None = Field(None, description="Design across files, 0 to 10.")
    coding: Score | None = Field(None, description="Writing correct code, 0 to 10.")
    debugging: Score | None = Field(None, description="Finding a fault's cause, 0 to 10.")
    review: Score | None = Field(None, description="Spotting flaws in a change, 0 to 10.")
    long_context: Score | None = Field(None, description="Using a long prompt well, 0 to 10.")
    tool_reliability: Score | None = Field(None, description="Well-formed tool calls, 0 to 10.")
    bash_reliability: Score | None = Field(None, description="Working shell commands, 0 to 10.")
    autonomous_execution: Score | None = Field(None, description="Finishing unaided, 0 to 10.")
    speed: Score | None = Field(None, description="How quickly it answers, 0 to 10.")

    @property
    def stated(self) -> dict[str, float]:
        scores = {name: getattr(self, name) for name in Capabilities.model_fields}
        return {name: score for name, score in scores.items() if score is not None}


class BillingTerms(BaseModel, defer_build=True):
    """How a model is paid for, and how much its tokens weigh."""

    billing_type: BillingType | None = Field(
        None, description="How use is paid for; by default inferred from the model's price."
    )
    cost_multiplier: float | None = Field(
        None, ge=0.01, le=100, description="Weight of a token in cost and in caps; 1 by default."
    )
    marginal_cost_class: Literal["very-low", "low", "normal", "high", "scarce"] | None = Field(
        None, description="Older form of cost_multiplier: 0.1, 0.5, 1, 3 or 5."
    )
    disabled: bool = Field(False, description="Never route to these models.")

    @property
    def multiplier(self) -> float | None:
        return self.cost_multiplier or _LEGACY_MULTIPLIERS.get(self.marginal_cost_class or "")


class AssessedModel(Request, Capabilities):
    """Scores from 0 to 10."""


class AssessedBilling(Wire, BillingTerms):
    """How a provider or a model is paid for."""


class ModelAssessment(Request):
    """The host's research on the models, keyed by name or provider/model_id."""

    as_of: Moment
    sources: tuple[Annotated[str, Field(pattern=r"^https?://\S+$", max_length=2_000)], ...] = Field(
        min_length=1, max_length=12
    )
    models: dict[_Key, AssessedModel] = Field(min_length=1, max_length=64)
    billing: dict[_Key, AssessedBilling] = Field(default_factory=dict, max_length=128)
    summary: str | None = Field(None, max_length=2_000)
    # Hosts send back what they were once shown. Markers come only from real failures.
    model_availability: Any = Field(None, exclude=True)
    model_status: Any = Field(None, exclude=True)
