"""request_decision and request_tool: an expert asks its host, and waits with its clock stopped."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.interactions import (
    Answer,
    DecisionQuestion,
    Option,
    Question,
    ToolQuestion,
)
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import ToolOutcome
from orchestrator.experts.clock import Clock
from orchestrator.experts.control_tools import DecisionRequest, ToolRequest
from orchestrator.experts.tool_calls import ToolRound

_ON_YOUR_OWN = "Take the most conservative course, and name that choice under risks."
_READ_ONLY = "A read-only run can never write or execute; recommend it in your report."


@dataclass(slots=True, kw_only=True)
class Questions:
    """What one expert asks its host, and which tools the answers have unlocked."""

    supervisor: Supervisor
    tally: Tally
    clock: Clock
    max_rounds: int
    writes: bool
    tools: Sequence[str]
    locked: set[str]
    """Tools that need approval. They are listed anyway, since a changed list misses the cache."""
    refused: set[str] = field(default_factory=set)
    granted_once: set[str] = field(default_factory=set)

    def use(self, tool: str) -> bool:
        """Whether a call may go ahead. It uses up a grant for one call."""
        if tool in self.locked:
            return False
        if tool in self.granted_once:
            self.granted_once.remove(tool)
            self.locked.add(tool)
        return True

    async def decide(self, form: DecisionRequest, tool_round: ToolRound) -> ToolOutcome:
        if refusal := self._refusal(tool_round):
            return refusal
        question = DecisionQuestion(
            question=form.question,
            options=tuple(Option(label=o.label, description=o.description) for o in form.options),
            allow_other=form.allow_other or not form.options,
            context=form.context,
        )
        said = _words(await self._ask(question, form.question, tool_round))
        return ToolOutcome(f"Your host answers: {said}" if said else f"No answer. {_ON_YOUR_OWN}")

    async def approve(self, form: ToolRequest, tool_round: ToolRound) -> ToolOutcome:
        tool = form.tool
        if tool not in self.tools:
            missing = f"There is no {tool!r}; the tools are: {', '.join(self.tools)}."
            return ToolOutcome(missing if self.writes else f"{missing} {_READ_ONLY}", ok=False)
        if tool not in self.locked:
            return ToolOutcome(f"You already have {tool}; call it.")
        if refusal := self._refusal(tool_round):
            if not tool_round.asked_host:  # no question is left, so it will never be granted
                self.refused.add(tool)
            return refusal
        question = ToolQuestion(tool=tool, reason=form.reason)
        answer = await self._ask(question, f"{tool}: {form.reason}", tool_round)
        if answer is None or answer.scope not in ("once", "persistent"):
            self.refused.add(tool)
            remark = f" Your host says: {answer.other_text}" if answer and answer.other_text else ""
            return ToolOutcome(f"{tool} was not granted; go on without it.{remark}")
        once = answer.scope == "once"
        self.locked.remove(tool)
        if once:
            self.granted_once.add(tool)
        return ToolOutcome(f"{tool} is granted for {'one call' if once else 'this run'}.")

    def _refusal(self, tool_round: ToolRound) -> ToolOutcome | None:
        if tool_round.asked_host:
            return ToolOutcome("Not asked: one question at a time. Read that answer.", ok=False)
        if self.tally.interaction_rounds >= self.max_rounds:
            return ToolOutcome(f"Not asked: you have no questions left. {_ON_YOUR_OWN}", ok=False)
        return None

    async def _ask(self, question: Question, text: str, tool_round: ToolRound) -> Answer | None:
        tool_round.asked_host = True
        self.tally.interaction_rounds += 1
        self.supervisor.emit(Event(EventKind.INTERACTION_OPENED, text))
        with self.clock.stopped():
            answer = await self.supervisor.ask(question)
        said = _words(answer) or "No answer in time."
        self.supervisor.emit(Event(EventKind.INTERACTION_ANSWERED, said, ok=answer is not None))
        return answer


def _words(answer: Answer | None) -> str:
    parts = (answer.scope, answer.choice, answer.other_text) if answer else ()
    return "; ".join(part for part in parts if part)
