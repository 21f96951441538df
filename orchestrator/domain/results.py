"""What an expert said, what each attempt came to, and what the caller gets."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.events import Attention
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Omission
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.domain.wire import Wire


class Status(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"
    ABORTED = "aborted"


class FailureType(StrEnum):
    TOOL_CALL_ERROR = "tool_call_error"
    REASONING_FAILURE = "reasoning_failure"
    TEST_FAILURE = "test_failure"
    TIMEOUT = "timeout"
    PROVIDER_ERROR = "provider_error"
    MISSING_CONTEXT = "missing_context"
    PERMISSION_ERROR = "permission_error"
    UNKNOWN = "unknown"
    ABORTED = "aborted"


@dataclass(frozen=True, slots=True)
class ExpertReport:
    """How a loop ended. A claim of success is only a claim until the gate has run."""

    status: Status
    summary: str
    findings: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    recommended_next_action: str | None = None
    failure_type: FailureType | None = None
    stopped_by_expert: bool = False
    provider_error: ProviderError | None = None
    over_budget: bool = False
    looped: bool = False
    had_tools: bool = True
    """False if the model turned out unable to call any, and answered without."""


@dataclass(frozen=True, slots=True)
class AttemptGrade:
    """One model's try at an assignment, as routing learns from it."""

    number: int
    model: str
    status: Status
    summary: str
    failure_type: FailureType | None = None
    verdict: Verdict | None = None
    provider_error: ProviderError | None = None
    final: bool = False
    """No other try could help: the expert or a budget said stop, or the environment is broken."""
    blameless: bool = False
    """The outcome says nothing about the model, so nothing is learned from it."""
    usage: Usage = field(default_factory=Usage)
    duration_ms: int = 0
    tool_calls: int = 0
    tool_errors: int = 0


class AttemptSummary(Wire):
    attempt: int
    model: str
    status: Status
    failure_type: FailureType | None = None
    verdict: Verdict | None = None
    duration_ms: int
    summary: str


class UsageSummary(Wire):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    estimated_cost: float | None = None
    tokens_estimated: bool | None = None


class Provisioning(Wire):
    status: Literal["ready", "skipped", "failed"]
    package_manager: str | None = None
    command: str | None = None
    duration_ms: int | None = None
    detail: str | None = None


class TestSummary(Wire):
    status: Literal["passed", "failed", "not-run"]
    command: str
    summary: str | None = None
    exit_code: int | None = None
    tests_run: int | None = None
    failed_count: int | None = None
    error_count: int | None = None
    skipped_count: int | None = None
    duration_ms: int | None = None


class DiffStat(Wire):
    files: int
    insertions: int
    deletions: int


class ExecutionMetadata(Wire):
    execution_id: str
    attempts: int = 0
    failure_type: FailureType | None = None
    usage: UsageSummary | None = None
    duration_ms: int | None = None
    workspace: str | None = None
    isolated: bool | None = None
    escalation_count: int | None = None
    unavailable_models: tuple[str, ...] | None = None
    stopped_by_expert: bool | None = None
    interrupted: bool | None = None
    interaction_rounds: int | None = None
    tool_calls: int | None = None
    tool_errors: int | None = None
    attention: tuple[Attention, ...] | None = None
    attempt_history: tuple[AttemptSummary, ...] | None = None
    persistence_errors: tuple[str, ...] | None = None
    files_changed_error: str | None = None
    provisioning: Provisioning | None = None
    routing_reason: str | None = None


class ExpertResult(Wire):
    status: Status
    role: Role
    model: str
    summary: str
    files_changed: tuple[str, ...] | None = None
    tests: tuple[TestSummary, ...] | None = None
    findings: tuple[str, ...] | None = None
    risks: tuple[str, ...] | None = None
    recommended_next_action: str | None = None
    gate: GateReport | None = None
    patch_path: str | None = None
    diff_stat: DiffStat | None = None
    lost_files: tuple[Omission, ...] | None = None
    """The expert's work that the patch does not hold."""
    execution_metadata: ExecutionMetadata
