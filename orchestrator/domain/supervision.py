"""How the loop reaches whoever runs it, without knowing about stores or hosts."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Protocol

from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.events import Event
from orchestrator.domain.interactions import Answer, Question
from orchestrator.domain.results import Step

_LAST_STEPS = 10


@dataclass(slots=True)
class Tally:
    """Kept current by the loop, so that a cancelled or failed run loses nothing."""

    usage: Usage = field(default_factory=Usage)
    last_text: str = ""
    finish_reason: str | None = None
    messages: int = 0
    has_streamed: bool = False
    """Some part of a reply has come."""
    tool_rounds: int = 0
    tool_calls: Counter[str] = field(default_factory=Counter)
    tool_errors: int = 0
    last_steps: deque[Step] = field(default_factory=lambda: deque(maxlen=_LAST_STEPS))
    files_read: list[str] = field(default_factory=list)
    paths_listed: list[str] = field(default_factory=list)
    withheld: dict[str, str] = field(default_factory=dict)
    """By path, why the model was refused a file."""
    masked: dict[str, str] = field(default_factory=dict)
    """By mask, what kind of secret it stands for, and where that was."""
    interaction_rounds: int = 0
    budget_fraction_used: float = 0
    nudges: int = 0
    """Those of the execution's earlier attempts included."""


class Supervisor(Protocol):
    """Pays for a loop's calls, answers its questions and hears its events."""

    async def before_call(self) -> None:
        """Raises BudgetExceeded if no more may be spent."""
        ...

    async def after_call(self, usage: Usage) -> None: ...

    async def note_limit(self, limit: ProviderError) -> None:
        """A reply has shown that the model's plan is used up."""
        ...

    async def ask(self, question: Question) -> Answer | None:
        """Waits for the host. None if nobody answered in time."""
        ...

    def emit(self, event: Event) -> None: ...
