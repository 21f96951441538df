"""What `consult` takes and gives back. Its keys are snake_case outside too."""

from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, field_validator

from orchestrator.domain.errors import UsageError
from orchestrator.domain.requests import Text
from orchestrator.domain.results import Result
from orchestrator.domain.wire import Nullable, Section, Wire

LONGEST_CONTEXT = 200_000
Mode = Literal["scribe", "translator", "scholar"]
RefusalCode = Literal["INVALID_INPUT", "NO_MATCHING_MODELS", "NOT_ENOUGH_MODELS_ENABLED"]


class ConsultRefused(UsageError):
    """A call that ends before any model is asked."""

    def __init__(self, code: RefusalCode, message: str, details: str | None = None) -> None:
        super().__init__(message)
        self.code, self.details = code, details or message


class ConsultRequest(Section):
    """The arguments of `consult`. Its MCP schema is made from these."""

    question: Text = Field(max_length=10_000)
    context: str = Field(
        "", max_length=LONGEST_CONTEXT, description="Background; all that a scribe sees"
    )
    mode: Mode | None = Field(
        None, description="scribe: no tools; translator: reads within scope_hint; scholar: roams"
    )
    workspace_root: str = Field("", max_length=32_768, description="Absolute folder to read")
    scope_hint: str = Field("", max_length=10_000, description="Which files matter")
    models: list[str] = Field([], max_length=100, description="Names from list_models")
    tool_budget: int | None = Field(None, ge=1, description="Lowers the limit on tool rounds")
    timeout: int | None = Field(None, ge=5, description="Seconds per model; 5 or more")
    agentic: bool | None = Field(None, description="Deprecated; use mode")

    @field_validator("mode", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> str | None:
        mode = str(given).strip().lower()
        if mode and mode not in get_args(Mode):
            raise ValueError(f"{str(given)[:40]!r} is unknown; use scribe, translator or scholar")
        return mode or None


class SnakeCaseWire(Wire):
    """The base of the values that `consult` and `list_models` answer with."""

    model_config = ConfigDict(alias_generator=None)


class Telemetry(SnakeCaseWire):
    """What one consultant used and read."""

    duration_s: float
    tokens_in: int
    tokens_out: int
    api_calls: int
    cost_usd: Nullable[float] = None
    tool_rounds_used: int
    tool_rounds_budget: Nullable[int] = None
    files_read: tuple[str, ...]
    paths_listed: tuple[str, ...]
    tool_calls: dict[str, int]
    finish_reason: Nullable[str] = None
    truncated: Nullable[bool] = None
    tokens_estimated: bool | None = None
    cached_share: float | None = None


class Citations(SnakeCaseWire):
    """How many `path:line` references an answer has, and those that do not exist."""

    checked: int
    missing: tuple[str, ...]


class Perspective(SnakeCaseWire):
    """One consultant's answer, or why there is none."""

    label: str
    model_name: str
    code_name: Nullable[str] = None
    analysis: str
    status: Literal["ok", "error", "pending"]
    mode: Mode
    telemetry: Telemetry
    warnings: tuple[str, ...] | None = None
    citations: Citations | None = None


class Consensus(SnakeCaseWire):
    """Totals. Despite its name it says nothing about agreement."""

    models_queried: int
    models_succeeded: int
    models_failed: int
    models_pending: int | None = None
    wall_clock_s: float
    total_tokens_in: int
    total_tokens_out: int
    total_cost_usd: Nullable[float] = None
    models_unpriced: int | None = None
    tokens_estimated: bool | None = None


class ConsultResult(Result):
    """Every consultant's answer, unmerged."""

    perspectives: tuple[Perspective, ...]
    consensus: Consensus
    warnings: tuple[str, ...] | None = None

    @property
    def cost_usd(self) -> float | None:
        return self.consensus.total_cost_usd
