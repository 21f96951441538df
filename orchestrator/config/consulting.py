"""The tools and budgets of consultants."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from orchestrator.domain.wire import Section

ConsultantTool = Literal["read_file", "list_dir", "glob_search", "content_search", "think"]


class ConsultantTools(Section):
    enabled: bool = Field(False, description="Make `translator` the default mode, not `scribe`.")
    workspace_root: Path | None = Field(
        None, description="The folder that consultants read when a call names none."
    )
    max_tool_iterations: int = Field(
        8, ge=1, le=128, description="Rounds of tool calls in `translator` mode."
    )
    scholar_max_tool_iterations: int = Field(
        64, ge=1, le=256, description="Rounds of tool calls in `scholar` mode."
    )
    allowed_tools: tuple[ConsultantTool, ...] = Field(
        get_args(ConsultantTool), description="The tools that consultants get; `[]` is none."
    )
    max_reply_bytes: int = Field(
        36_000, ge=4_000, description="Answers are cut evenly to keep a `consult` reply under this."
    )
