"""The arguments of the expert tools. The MCP schemas are made from these."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from orchestrator.domain.interactions import Answer
from orchestrator.domain.requests import Assignment, Id, PathText, Request, Text, TimeoutMs
from orchestrator.domain.routing import Detail

ToolList = Literal["all", "core"]
"""Which tools the server lists."""


class Batch(Request):
    """Several assignments in one `expert_delegate`."""

    assignments: tuple[Assignment, ...] = Field(min_length=1, max_length=8)


class InspectCall(Request):
    """The arguments of `expert_inspect`."""

    detail: Detail = Field("compact", description="Default compact")


class ExecutionCall(Request):
    """The arguments of a tool that is about one execution."""

    execution_id: Id


class WaitCall(Request):
    """The arguments of `expert_wait`."""

    execution_ids: tuple[Id, ...] = Field(min_length=1, max_length=8)
    timeout_ms: TimeoutMs = Field(50_000, description="Default 50000")
    mode: Literal["any", "all"] = Field("all", description="Default all")
    include_result: bool = Field(False, description="Adds each verdict and diff")


class ResultCall(ExecutionCall):
    """The arguments of `expert_result`."""

    include_progress: bool = False
    include_diff: bool = False
    since_parent: bool = Field(False, description="Diff against the basedOn patch")
    offset: int = Field(0, ge=0, description="The diff's nextOffset")
    detail: Literal["brief", "compact", "full"] = "compact"


class AbortCall(ExecutionCall):
    """The arguments of `expert_abort`."""

    reason: Annotated[Text, Field(max_length=1_000)] | None = None


class FeedbackCall(ExecutionCall):
    """The arguments of `expert_feedback`."""

    verification_passed: bool


class RespondCall(ExecutionCall):
    """The arguments of `expert_respond`."""

    response: Answer


class StatusCall(Request):
    """The arguments of `expert_status`."""

    view: Literal["summary", "running", "full"] = Field("summary", description="Default summary")


class ResetCall(Request):
    """The arguments of `expert_availability_reset`."""

    scope: Text = Field(max_length=200, description="*, a provider, or provider/model_id")


class ApplyCall(Request):
    """The arguments of `expert_apply`."""

    execution_id: Id | None = None
    execution_ids: tuple[Id, ...] = Field((), max_length=8, description="Or several, all or none")
    force: bool = Field(False, description="Overrides the verdict")
    recheck: bool | None = Field(None, description="Test the merge first; default if files moved")
    undo: bool = False

    @model_validator(mode="after")
    def _names_a_patch(self) -> Self:
        if not self.ids:
            raise ValueError("No patch is named; give executionId, or several as executionIds")
        return self

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.execution_id, *self.execution_ids)))


class VerifyCall(Request):
    """The arguments of `expert_verify`."""

    command: tuple[Annotated[Text, Field(max_length=500)], ...] = Field(
        min_length=1, max_length=12, description="Program and arguments"
    )
    execution_id: Id | None = None
    workspace: PathText | None = None
    timeout_ms: int = Field(120_000, ge=1_000, le=600_000, description="Default 120000")
