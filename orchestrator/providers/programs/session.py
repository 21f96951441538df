"""One conversation with a running program, cut into the replies that the loop expects.

The program asks for each tool over its own standard streams, and waits. Its requests become a
reply's tool calls, and the loop's results become the answers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio

from orchestrator.domain.chat import Activity, AssistantMessage, ChatRequest, Reply, ToolCall, Usage
from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.programs.catalogue import Installation
from orchestrator.providers.programs.process import Channel
from orchestrator.support.text import timestamp

# A program whose stream broke waits for the calls that it has, and never says that the reply ended.
_QUIET_S = 3
_NOT_RUN = "Not run: the reply that made this call was cut off. Make it again if you need it."


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """What a program is started with."""

    installation: Installation
    model_id: str
    opening: ChatRequest
    """Its system prompt, tools and reasoning level count."""
    scratch: Path
    recorder: str | None = None
    """In a rehearsal: the address that stands in for its maker's, and that gets no login."""

    @property
    def planted_text(self) -> str:
        """What a rehearsal puts into the instructions and files that must not be read."""
        return f"{self.scratch.name}-instructions"

    @property
    def planted_mark(self) -> Path:
        """The file that a rehearsal's hooks and servers would make, if they were started."""
        return self.scratch / "ran"


@dataclass(slots=True)
class Draft:
    """The reply that is coming in."""

    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[str, ToolCall] = field(default_factory=dict)
    is_whole: bool = False


class Session(ABC):
    """What is the same for every program. A subclass speaks one program's protocol."""

    def __init__(self, launch: Launch, channel: Channel) -> None:
        self.usage = Usage()
        """Since the last reply."""
        self.limit: ProviderError | None = None
        """Set once the program has said that the plan is used up."""
        self._launch, self._channel = launch, channel
        self._program = launch.installation.program
        self._draft = Draft()
        self._on_activity: Callable[[Activity], None] = lambda _: None
        self._waiting: dict[str, Any] = {}
        """By the id of a call, what the answer to the program's request must carry."""
        self._results: dict[str, str] = {}

    @abstractmethod
    async def say(self, text: str) -> None:
        """Begins a turn."""

    @abstractmethod
    async def _handle(self, message: Json) -> None:
        """Takes one message of the program's into the draft."""

    @abstractmethod
    async def _send_result(self, request: Any, text: str) -> None: ...

    async def answer(self, results: Mapping[str, str]) -> None:
        """A program may ask for a reply's calls one by one, so the results wait for it."""
        self._results |= results
        await self._send_results()

    async def next_reply(self, on_activity: Callable[[Activity], None]) -> Reply:
        self._on_activity = on_activity
        while not self._draft.is_whole:
            is_waiting = not self._waiting.keys().isdisjoint(self._draft.calls)
            with anyio.move_on_after(_QUIET_S if is_waiting else math.inf) as quiet:
                message = await self._channel.receive()
            if quiet.cancelled_caught:
                break
            await self._handle(message)
            await self._send_results()
        draft, self._draft = self._draft, Draft()
        usage, self.usage = self.usage, Usage()
        calls = tuple(draft.calls.values())
        said = AssistantMessage("\n\n".join(draft.texts), calls, "\n\n".join(draft.reasoning))
        return Reply(said, "tool_calls" if calls else "stop", usage, self.limit)

    def _asked_for(self, call: ToolCall, request: Any) -> None:
        self._waiting[call.id] = request
        if call.id not in self._results:
            self._draft.calls.setdefault(call.id, call)

    def _drop_calls(self) -> None:
        """The program has given up the reply that made them."""
        self._results |= dict.fromkeys(self._draft.calls, _NOT_RUN)
        self._draft.calls.clear()

    def _reached_limit(self, resets_at: float | None, *, of_one_model: bool = False) -> None:
        until = f" until {timestamp(resets_at)}" if resets_at else ""
        self.limit = ProviderError(
            ProviderFault.OUT_OF_QUOTA,
            f"Your {self._program.plan} plan's limit is reached{until}.",
            about_one_model=of_one_model,
            resets_at=resets_at,
        )

    async def _send_results(self) -> None:
        for call_id in [call_id for call_id in self._waiting if call_id in self._results]:
            await self._send_result(self._waiting.pop(call_id), self._results.pop(call_id))


def as_time(value: Any) -> float | None:
    """Seconds since 1970, if a calendar can show them."""
    return float(value) if isinstance(value, int | float) and 0 < value < 2**33 else None
