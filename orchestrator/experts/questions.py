"""request_decision and request_tool: an expert asks its host, and waits with its clock stopped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.interactions import (
    Answer,
    DecisionQuestion,
    Option,
    Question,
    ToolQuestion,
)
from orchestrator.domain.roles import Role
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import ToolOutcome, ToolSpec
from orchestrator.experts.clock import Clock
from orchestrator.experts.control_tools import DecisionRequest, ToolRequest
from orchestrator.experts.tool_calls import CHANGING_TOOLS, ToolRound
from orchestrator.experts.toolboxes import READ_ONLY_TOOLS

_OTHER_NAMES = {
    "read": "read_file", "ls": "list_dir", "find": "glob_search", "grep": "content_search",
    "edit": "edit_file", "write": "write_file", "bash": "run", "powershell": "run", "shell": "run",
}  # fmt: skip
_ON_YOUR_OWN = "Take the most conservative course, and name that choice under risks."


def tool_name(name: str) -> str:
    """Ours, for a name that `toolGrants` or a model may know from other agents."""
    return _OTHER_NAMES.get(name.lower(), name)


class Permissions:
    """A withheld tool is listed from the start, since a changed list would miss the cache."""

    def __init__(
        self, role: Role, specs: Sequence[ToolSpec], withheld: Iterable[str], granted: Iterable[str]
    ) -> None:
        self.read_only = not role.writes
        self.specs = [spec for spec in specs if role.writes or spec.name in READ_ONLY_TOOLS]
        self.locked = {spec.name for spec in self.specs} & set(map(tool_name, withheld))
        self.locked -= set(map(tool_name, granted))
        self.refused: set[str] = set()
        self._once: set[str] = set()

    def exists(self, tool: str) -> bool:
        return any(spec.name == tool for spec in self.specs)

    def grant(self, tool: str, *, once: bool) -> None:
        self.locked.discard(tool)
        if once:
            self._once.add(tool)

    def use(self, tool: str) -> bool:
        """Whether the call may go ahead. It uses up a grant for one call."""
        if tool in self.locked:
            return False
        if tool in self._once:
            self._once.remove(tool)
            self.locked.add(tool)
        return True


@dataclass(frozen=True, slots=True)
class Questions:
    supervisor: Supervisor
    tally: Tally
    clock: Clock
    permissions: Permissions
    max_rounds: int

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
        tool = tool_name(form.tool)
        if self.permissions.read_only and tool in CHANGING_TOOLS:
            never = "A read-only run can never write or execute; recommend it in your report."
            return ToolOutcome(never, ok=False)
        if not self.permissions.exists(tool):
            offered = ", ".join(sorted(self.permissions.locked)) or "none"
            return ToolOutcome(f"There is no {tool!r}. Tools on request: {offered}.", ok=False)
        if tool not in self.permissions.locked:
            return ToolOutcome(f"You already have {tool}; call it.")
        if refusal := self._refusal(tool_round):
            if not tool_round.asked_host:  # no question is left, so it will never be granted
                self.permissions.refused.add(tool)
            return refusal
        question = ToolQuestion(tool=tool, reason=form.reason)
        answer = await self._ask(question, f"{tool}: {form.reason}", tool_round)
        if answer is None or answer.scope not in ("once", "persistent"):
            self.permissions.refused.add(tool)
            remark = f" Your host says: {answer.other_text}" if answer and answer.other_text else ""
            return ToolOutcome(f"{tool} was not granted; go on without it.{remark}")
        once = answer.scope == "once"
        self.permissions.grant(tool, once=once)
        return ToolOutcome(f"{tool} is granted for {'one call' if once else 'this run'}.")

    def _refusal(self, tool_round: ToolRound) -> ToolOutcome | None:
        if tool_round.asked_host:
            return ToolOutcome("Not asked: one question at a time. Read that answer first.", False)
        if self.tally.interaction_rounds >= self.max_rounds:
            return ToolOutcome(f"Not asked: you have no questions left. {_ON_YOUR_OWN}", False)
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
