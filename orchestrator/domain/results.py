"""What an expert said, what each attempt came to, and what the caller gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Self

from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.events import Attention
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Change, Omission, TreeId
from orchestrator.domain.verdicts import Basis, GateReport, Verdict
from orchestrator.domain.wire import Wire


class Status(StrEnum):
    """How an attempt or an execution ended."""

    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"
    ABORTED = "aborted"


class FailureType(StrEnum):
    """Why an attempt fell short."""

    TOOL_CALL_ERROR = "tool_call_error"
    REASONING_FAILURE = "reasoning_failure"
    TEST_FAILURE = "test_failure"
    TIMEOUT = "timeout"
    PROVIDER_ERROR = "provider_error"
    MISSING_CONTEXT = "missing_context"
    PERMISSION_ERROR = "permission_error"
    UNKNOWN = "unknown"
    ABORTED = "aborted"


class Judgement(StrEnum):
    """What a reviewer or a verifier thinks of the work. Unlike a verdict, it rests on no test."""

    APPROVE = "approve"
    REJECT = "reject"
    UNSURE = "unsure"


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
    judgement: Judgement = Judgement.UNSURE
    is_models_summary: bool = field(default=False, compare=False)
    """False if the summary is our account of how the loop ended."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptGrade:
    """One model's try at an assignment, as routing learns from it."""

    number: int
    model: str
    status: Status
    summary: str
    failure_type: FailureType | None = None
    verdict: Verdict | None = None
    basis: Basis | None = None
    provider_error: ProviderError | None = None
    final: bool = False
    """No other try could help: the expert or a budget said stop, or the environment is broken."""
    earns_one_retry: bool = False
    """By the same model, after which the task ends."""
    blameless: bool = False
    """The outcome says nothing about the model, so nothing is learned from it."""
    usage: Usage = field(default_factory=Usage)
    duration_ms: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    note: str | None = None
    """What the caller should know of this grade, besides the expert's own summary."""
    changed_nothing: bool = False

    @property
    def explanation(self) -> str:
        return self.note if self.note and self.status is not Status.SUCCESS else self.summary


class Step(Wire):
    """One tool call, without its content."""

    tool: str
    ok: bool


class AttemptSummary(Wire):
    """One line of a result's history of attempts."""

    attempt: int
    model: str
    status: Status
    failure_type: FailureType | None = None
    verdict: Verdict | None = None
    duration_ms: int
    summary: str
    last_steps: tuple[Step, ...] | None = None
    """Only of an attempt that fell short."""
    rival_patch: str | None = None
    """The name of its patch's file, beside `patch_path`, unless that is the one handed over."""


class UsageSummary(Wire):
    """The tokens and the money that a delegation used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cached_share: float | None = None
    estimated_cost: float | None = None
    tokens_estimated: bool | None = None

    @classmethod
    def of(cls, usage: Usage) -> Self:
        return cls(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cached_share=usage.cached_share,
            estimated_cost=usage.cost_usd and round(usage.cost_usd, 8),
            tokens_estimated=usage.estimated or None,
        )


class Provisioning(Wire):
    """How installing the project's dependencies went."""

    status: Literal["ready", "skipped", "failed"]
    package_manager: str | None = None
    command: str | None = None
    duration_ms: int | None = None
    detail: str | None = None


class TestSummary(Wire):
    """One command that the gate ran."""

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
    """The size of a patch."""

    files: int
    insertions: int
    deletions: int

    @classmethod
    def of(cls, changes: Sequence[Change]) -> Self:
        return cls(
            files=len(changes),
            insertions=sum(change.added_lines for change in changes),
            deletions=sum(change.removed_lines for change in changes),
        )


class SinceParent(Wire):
    """What a follow-up changed in the patch that it started from."""

    based_on: str
    start_tree: TreeId
    """The files that it was given, in the project's private store."""
    files_changed: tuple[str, ...]
    diff_stat: DiffStat
    patch_path: str | None = None


class ExecutionMetadata(Wire):
    """How a delegation went, besides what it made."""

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


class Result(Wire):
    """What every execution ends with. Each kind adds its own parts."""

    status: Status
    summary: str

    @property
    def cost_usd(self) -> float | None:
        return None


class ExpertResult(Result):
    """What a delegation ends with."""

    summary_by: Literal["model"] | None = None
    """Set if the summary is the model's own claim, which nothing has checked."""
    role: Role
    model: str
    judgement: Judgement | None = None
    """Only of a role that judges."""
    files_changed: tuple[str, ...] | None = None
    tests: tuple[TestSummary, ...] | None = None
    findings: tuple[str, ...] | None = None
    risks: tuple[str, ...] | None = None
    recommended_next_action: str | None = None
    gate: GateReport | None = None
    patch_path: str | None = None
    diff_stat: DiffStat | None = None
    since_parent: SinceParent | None = None
    lost_files: tuple[Omission, ...] | None = None
    """The expert's work that the patch does not hold."""
    execution_metadata: ExecutionMetadata

    @property
    def cost_usd(self) -> float | None:
        usage = self.execution_metadata.usage
        return usage.estimated_cost if usage else None
