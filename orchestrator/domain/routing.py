"""What routing is asked, and what it decides."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.domain.models import ModelSpec
from orchestrator.domain.profiles import ModelAssessment
from orchestrator.domain.requests import CostPolicy, Request, TaskText, Text
from orchestrator.domain.results import FailureType
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Wire

Detail = Literal["compact", "full"]
_ModelAddress = Annotated[Text, Field(max_length=500)]


class BuildConstraints(Request):
    """The limits on a team and its models."""

    max_experts: int | None = Field(None, ge=1, le=8)
    cost_policy: CostPolicy | None = None
    minimum_context_window: int | None = Field(None, gt=0)


class BuildRequest(Request):
    """The arguments of `expert_build`."""

    task: TaskText
    constraints: BuildConstraints | None = None
    composition: Annotated[Text, Field(max_length=80)] | None = None
    model_assessment: ModelAssessment | None = None
    detail: Detail = "compact"


class PreviousFailure(Request):
    """A failed attempt, as the host reports it."""

    model: _ModelAddress
    type: FailureType
    summary: str = Field(max_length=2_000)


class EscalateRequest(Request):
    """The arguments of `expert_escalate`."""

    role: Role
    task: TaskText
    current_model: _ModelAddress
    previous_failures: tuple[PreviousFailure, ...] = Field(min_length=1, max_length=8)


@dataclass(frozen=True, slots=True)
class Choice:
    """The model for one attempt, and why it was chosen."""

    model: ModelSpec
    reason: str
    reasoning_level: str


@dataclass(frozen=True, slots=True)
class Step:
    """What follows a failed attempt."""

    action: Literal["retry", "escalate", "stop"]
    reason: str
    choice: Choice | None = None
    guidance: str | None = None
    """For a retry: how to go about it differently."""


class TaskClass(StrEnum):
    """The kind of a task, which decides its team."""

    QUESTION = "question"
    TINY = "tiny"
    NORMAL = "normal"
    COMPLEX_FEATURE = "complex-feature"
    COMPLEX_DEBUGGING = "complex-debugging"
    ARCHITECTURE = "architecture"


class Alternative(Wire):
    """A model that could also take a role."""

    model: str
    score: float
    reason: str


class PlannedExpert(Wire):
    """One member of a team, with the model chosen for it."""

    role: Role
    model: str
    reason: str
    read_only: bool
    reasoning_level: str
    provider: str
    family: str
    score: float
    alternatives: tuple[Alternative, ...] = ()


class TeamPlan(Wire):
    """The team that a task would get."""

    id: str
    task: str
    task_class: TaskClass
    experts: tuple[PlannedExpert, ...]
    """In the order in which they should work."""
    warnings: tuple[str, ...] = ()
    cost_policy: CostPolicy
    composition: str | None = None
    minimum_context_window: int | None = None
    created_at: str
    inventory_fingerprint: str
