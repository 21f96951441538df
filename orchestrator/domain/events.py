"""What happens during an execution, and where it stands."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from pydantic import ConfigDict

from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Wire

Notify = Callable[[str], None]
"""Told what a slow step is doing, one line at a time. May be called from any thread."""


class Phase(StrEnum):
    """The step that an execution is in."""

    SNAPSHOT = "snapshot"
    PROVISIONING = "provisioning"
    QUEUED = "queued"
    WORKING = "working"
    ASKING = "asking"
    GATE = "gate"
    MEASURING = "measuring"
    """The verdict is in, and its line evidence is not."""


class EventKind(StrEnum):
    """What an event tells of."""

    STEP = "step"
    PHASE = "phase"
    STARTED = "started"
    THINKING = "thinking"
    WRITING = "writing"
    TOOL_STARTED = "tool_started"
    TOOL_FINISHED = "tool_finished"
    TOOL_OUTPUT = "tool_output"
    ASSISTANT_TEXT = "assistant_text"
    ATTENTION = "attention"
    INTERACTION_OPENED = "interaction_opened"
    INTERACTION_ANSWERED = "interaction_answered"
    STOPPED = "stopped"
    COMPLETED = "completed"
    FAILED = "failed"
    STREAM_TRUNCATED = "stream_truncated"
    DELEGATION_FINAL = "delegation_final"


class Attention(Wire):
    """A guardrail's warning."""

    code: str
    text: str
    tool_calls: int
    tool_errors: int
    budget_fraction_used: float
    nudged_expert: bool
    attempt: int | None = None


@dataclass(frozen=True, slots=True)
class Event:
    """Unredacted and unbounded."""

    kind: EventKind
    text: str | None = None
    tool: str | None = None
    arguments: str | None = None
    ok: bool | None = None
    reasoning: bool = False
    attention: Attention | None = None
    reasoning_level: str | None = None
    status: str | None = None
    failure_type: str | None = None
    duration_ms: int | None = None
    reason: str | None = None
    """Why an attempt fell short. For whoever started it; never recorded."""
    phase: Phase | None = None
    model: str | None = None
    attempt: int = 1
    at: float = 0
    """When it happened. The monitor sets it."""


class RecordedEvent(Wire):
    """A line of an execution's event log, or of its stream. Only a stream holds any content."""

    model_config = ConfigDict(extra="allow")

    t: str = ""
    execution_id: str | None = None
    role: str | None = None
    kind: str = ""
    model: str | None = None
    attempt: int = 1
    phase: str | None = None
    tool: str | None = None
    ok: bool | None = None
    code: str | None = None
    status: str | None = None
    failure_type: str | None = None
    duration_ms: int | None = None
    text: str | None = None
    reasoning: bool | None = None
    reasoning_level: str | None = None
    args_summary: str | None = None
    args_text: str | None = None
    line: int | None = None
    omitted_bytes: int | None = None
    tool_calls: int | None = None
    tool_errors: int | None = None


class Progress(Wire):
    """Where a running execution stands, as every process can see it."""

    phase: Phase = Phase.QUEUED
    model: str | None = None
    attempt: int = 1
    last_action: str | None = None
    verdict: Verdict | None = None
    """While its line evidence is measured."""
    deadline: float | None = None
    """When the attempt's time runs out, while its clock is running."""
    message_count: int = 0
    last_assistant_text: str | None = None
    files_changed_so_far: tuple[str, ...] | None = None
    tool_calls: int = 0
    tool_errors: int = 0
    cost_usd: float | None = None
    budget_fraction_used: float = 0
    attention: tuple[Attention, ...] = ()
