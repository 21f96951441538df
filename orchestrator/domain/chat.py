"""A conversation with a model, independent of any wire format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from orchestrator.domain.errors import ProviderError
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.tools import ToolSpec

WORKER_VARIABLE = "EXPERT_COUNCIL_WORKER"
"""Set for a program that is a worker. Nothing that it starts may call a model or check a change."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens, requests and money that some model calls used."""

    input_tokens: int = 0
    """All prompt tokens, the cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """What the priced calls cost; None if no call had a known price."""
    requests: int = 0
    estimated: bool = False
    """Some of the tokens were not reported, and were estimated from the bytes."""

    @property
    def cached_share(self) -> float | None:
        """The part of the prompt tokens that was read from a cache; None if none was."""
        if not (self.cache_read_tokens and self.input_tokens):
            return None
        return round(min(self.cache_read_tokens / self.input_tokens, 1), 3)

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            sum(costs) if costs else None,
            self.requests + other.requests,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run one tool."""

    id: str
    name: str
    arguments: str
    """As the model wrote them, so possibly not valid JSON."""


@dataclass(frozen=True, slots=True)
class Replay:
    """Opaque reasoning state that must go back to the model that sent it, and to no other."""

    model_key: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class UserMessage:
    """What we tell the model: its task, or a reminder."""

    text: str


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """What the model answered."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    replay: Replay | None = None


@dataclass(frozen=True, slots=True)
class ToolMessage:
    """The result of one tool call."""

    call_id: str
    text: str


Message = UserMessage | AssistantMessage | ToolMessage


class Activity(StrEnum):
    """What a model is doing while its reply streams in."""

    THINKING = "thinking"
    WRITING = "writing"


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A conversation so far, and how its next reply is to be made."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    reasoning_level: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    seconds_left: float = 600
    """No retry is begun that would end after this."""
    on_activity: Callable[[Activity], None] = field(default=lambda _: None, compare=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """One answer of a model, and what it used."""

    message: AssistantMessage
    finish_reason: str | None
    usage: Usage
    limit: ProviderError | None = None
    """Set if the plan is used up with this reply, so that a further one might cost money."""


class Worker(Protocol):
    """What the loop talks to, for one conversation: a model at an endpoint, or in a program."""

    @property
    def spec(self) -> ModelSpec: ...

    async def complete(self, request: ChatRequest) -> Reply:
        """Raises ProviderError once retrying is no use. Cancelling drops the request."""
        ...

    def unanswered(self) -> Usage | None:
        """What the last `complete` used, if it gave no reply although a model had begun one."""
        ...

    async def aclose(self) -> None:
        """Ends the conversation, and whatever was started for it."""
        ...
