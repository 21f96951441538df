"""How much of a run is shown and recorded."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Section


class Content(StrEnum):
    """Each dial records what the one before it does, and more."""

    NONE = "none"
    ASSISTANT = "assistant"
    TOOL_TAIL = "assistant+tool-tail"
    TRANSCRIPT = "transcript"
    ARGUMENTS = "transcript+args"

    def includes(self, other: "Content") -> bool:
        return list(Content).index(self) >= list(Content).index(other)


class ObservabilitySettings(Section):
    expert_window: Literal["off", "events", "interactive"] = Field(
        "off", description="`events` adds progress to status; `interactive` also a stream."
    )
    stream_to_host: bool = Field(True, description="Whether `expert_status` shows that progress.")
    redact_tool_args: bool = Field(True, description="Record tool calls by name only.")
    auto_open_window: bool = Field(
        False, description="Open a pane or terminal that follows each execution."
    )
    record_reasoning: bool = Field(
        False, description="Record reasoning wherever assistant text is recorded."
    )
    content_stream: Content = Field(Content.NONE, description="How much text the stream holds.")
    content_by_role: dict[Role, Content] = Field(
        default_factory=dict, description="Overrides `content_stream` for a role."
    )
    content_window_lines: int = Field(
        10, ge=1, le=50, description="Lines of each tool output in an opened window."
    )
    content_window_chars: int = Field(
        120, ge=20, le=400, description="Characters of each such line."
    )
    content_event_bytes: int = Field(65_536, ge=256, description="The most text in one event.")
    content_file_bytes: int = Field(
        10_485_760, ge=1_024, description="The most content in one stream."
    )
    content_total_bytes: int = Field(
        209_715_200,
        ge=1_024,
        description="The most in all streams; the oldest finished ones give way.",
    )
