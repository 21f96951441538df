"""What models cost, what they are good at, and how often to try."""

from typing import Annotated

from pydantic import Field

from orchestrator.domain.profiles import BillingTerms, Capabilities
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Section

ReasoningLevel = Annotated[str, Field(min_length=1, max_length=40)]
_Weight = Annotated[float, Field(ge=0, le=1_000)]


class BillingEntry(Section, BillingTerms):
    """How one provider or model is paid for."""


class BillingSettings(Section):
    """How providers and models are paid for."""

    providers: dict[str, BillingEntry] = Field(
        default_factory=dict,
        description="Terms by provider, by model, or under a name that billing_profile refers to.",
    )


class ModelProfile(Section, Capabilities):
    """The user's ratings of one model, and its restrictions."""

    preferred_reasoning_by_role: dict[Role, ReasoningLevel | None] = Field(
        default_factory=dict, description="Reasoning level by role, when the caller gives none."
    )
    incompatible_roles: tuple[Role, ...] = Field((), description="Roles this model never takes.")
    billing_profile: str | None = Field(
        None, description="The entry of billing.providers that applies before any other."
    )
    disabled: bool = Field(False, description="Never route to this model.")
    override_unavailable_marker: bool = Field(
        False, description="Route to this model even while a failure has it marked."
    )


class ProfileSettings(Section):
    """The user's ratings of models."""

    models: dict[str, ModelProfile] = Field(
        default_factory=dict, description="Profiles by model name or provider/model_id."
    )


class RoleWeights(Section):
    """How much each capability counts for one role."""

    reasoning: _Weight | None = Field(None, description="Weight of reasoning.")
    planning: _Weight | None = Field(None, description="Weight of planning.")
    architecture: _Weight | None = Field(None, description="Weight of architecture.")
    coding: _Weight | None = Field(None, description="Weight of coding.")
    debugging: _Weight | None = Field(None, description="Weight of debugging.")
    review: _Weight | None = Field(None, description="Weight of review.")
    long_context: _Weight | None = Field(None, description="Weight of long context.")
    tool_reliability: _Weight | None = Field(None, description="Weight of tool reliability.")
    bash_reliability: _Weight | None = Field(None, description="Weight of shell reliability.")
    autonomous_execution: _Weight | None = Field(None, description="Weight of autonomy.")
    speed: _Weight | None = Field(None, description="Weight of speed.")
    cost_efficiency: _Weight | None = Field(None, description="Weight of a low cost.")


class DiversitySettings(Section):
    """The penalties that keep a council's models varied."""

    repeated_model_penalty: float = Field(
        0.35,
        ge=0,
        le=10,
        description="Points off for a reader whose model is in the council already.",
    )
    reviewer_same_provider_penalty: float = Field(
        0.25, ge=0, le=10, description="Points off for a reviewer at a colleague's provider."
    )
    reviewer_same_family_penalty: float = Field(
        0.5, ge=0, le=10, description="Points off for a reviewer of a colleague's model family."
    )


class ClassificationSettings(Section):
    """What makes a task tiny or complex."""

    tiny_max_words: int = Field(8, ge=0, description="The most words in a tiny task.")
    tiny_max_cjk_chars: int = Field(18, ge=0, description="The most CJK characters in a tiny task.")
    complex_min_words: int = Field(35, ge=1, description="Words that make a task complex.")
    complex_min_cjk_chars: int = Field(60, ge=1, description="CJK characters that make it complex.")
    complex_signal_threshold: int = Field(
        2, ge=1, description="Signs of complexity, such as concurrency, that make a task complex."
    )


class RoutingSettings(Section):
    """How models are chosen."""

    max_experts: int = Field(4, ge=1, le=8, description="The most members of a council.")
    cost_policy: CostPolicy = Field(
        CostPolicy.BALANCED, description="The trade-off for a session that has chosen none."
    )
    require_assessment: bool = Field(
        False, description="Choose no model until the host has assessed every model."
    )
    minimum_worker_tool_reliability: float = Field(
        4, ge=0, le=10, description="The least tool reliability of a worker, debugger or verifier."
    )
    local_learning_max_adjustment: float = Field(
        1, ge=0, le=10, description="The most points that results move a score; 0 ends learning."
    )
    false_pass_with_check: float = Field(
        0.1, ge=0, le=1, description="The share of wrong patches that pass the gate with a check."
    )
    false_pass_without_check: float = Field(
        0.75, ge=0, le=1, description="The share of wrong patches that pass it without one."
    )
    api_price_weight: float = Field(
        0.35, ge=0, le=1, description="The share of the list price in a model's cost score."
    )
    role_weights: dict[Role, RoleWeights] = Field(
        default_factory=dict, description="Weights laid over a role's own, which sum to 1."
    )
    diversity: DiversitySettings = Field(
        default_factory=DiversitySettings, description="How strongly a council mixes its models."
    )
    task_classification: ClassificationSettings = Field(
        default_factory=ClassificationSettings, description="What counts as tiny or complex."
    )


class RetrySettings(Section):
    """How often a delegation tries again."""

    max_attempts: int = Field(3, ge=1, le=10, description="Attempts in one delegation.")
    max_escalations: int = Field(2, ge=0, le=10, description="Changes of model in one delegation.")
    corrected_retries_per_model: int = Field(
        1, ge=0, le=5, description="Further tries that a model gets after a test or tool failure."
    )
