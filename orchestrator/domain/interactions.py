"""An expert's questions to its host, and the answers."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.domain.requests import Request
from orchestrator.domain.wire import Wire


class Option(Wire):
    """One answer that the expert offers."""

    label: str
    description: str | None = None


class DecisionQuestion(Wire):
    """The expert asks its host to choose."""

    kind: Literal["decision"] = "decision"
    question: str
    options: tuple[Option, ...]
    allow_other: bool = True
    context: str | None = None


class ToolQuestion(Wire):
    """The expert asks for a tool that needs approval."""

    kind: Literal["tool_approval"] = "tool_approval"
    tool: str
    reason: str


Question = Annotated[DecisionQuestion | ToolQuestion, Field(discriminator="kind")]


class Answer(Request):
    """What the host says to either kind of question."""

    kind: Literal["decision", "tool_approval"]
    choice: str | None = Field(None, max_length=500)
    other_text: str | None = Field(None, max_length=4_000)
    scope: Literal["once", "persistent", "reject"] | None = None


class PendingInteraction(Wire):
    """A question that waits for its answer."""

    request: Question
    opened_at: str
    round: int
