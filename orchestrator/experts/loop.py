"""The one tool loop: ask the model, carry out its calls, and go on until there is a report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

import anyio

from orchestrator.domain.chat import Activity, Reply, ToolMessage, Usage, Worker
from orchestrator.domain.errors import BudgetExceeded, ProviderError, ProviderFault
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import ToolOutcome
from orchestrator.experts.clock import Clock
from orchestrator.experts.history import History
from orchestrator.experts.tool_calls import (
    ParsedCall,
    ToolRound,
    read_calls,
    resendable,
    run_tool_calls,
)

MOST_REPEATS = 20
_MAX_OVERFLOWS = 5


class Repetition:
    """Counts the replies since the last one that made a new call or got a new result.

    That ends a cycle of any length. Replies are counted, not calls, so that a model may read its
    files again after its history was shortened.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._replies = 0

    def is_stuck_after(self, exchanges: Iterable[tuple[str, str]]) -> bool:
        """Takes the identity and the result of each call of one reply."""
        made = set(map(hash, exchanges))
        self._replies = self._replies + 1 if made <= self._seen else 1
        self._seen |= made
        return self._replies >= MOST_REPEATS


class LoopPolicy(Protocol):
    """All that differs between a delegated expert and a consultant."""

    async def perform(
        self, call: ParsedCall, tool_round: ToolRound
    ) -> ToolOutcome | ExpertReport: ...

    def on_prose(self, reply: Reply, reminders: int) -> ExpertReport | str:
        """A reply without calls ends the run or earns one more reminder in a row."""

    def may_call(self) -> bool:
        """If not, a reply with calls goes to `on_prose` too."""

    async def after_round(self) -> str | None:
        """What the model should hear along with its results."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop:
    """One conversation with one model."""

    model: Worker
    history: History
    clock: Clock
    supervisor: Supervisor
    tally: Tally
    repetition: Repetition = field(default_factory=Repetition)

    async def run(self, policy: LoopPolicy) -> ExpertReport:
        try:
            with self.clock.enforced():
                return await self._converse(policy)
        except BudgetExceeded as error:
            return replace(self._cut_short(str(error), None), over_budget=True)
        except ProviderError as error:
            is_botched = error.fault is ProviderFault.MALFORMED_CALL
            failure = FailureType.TOOL_CALL_ERROR if is_botched else FailureType.PROVIDER_ERROR
            return replace(self._cut_short(str(error), failure), provider_error=error)
        return self._timed_out()

    async def _converse(self, policy: LoopPolicy) -> ExpertReport:
        reminders = 0
        while True:
            reply = await self._ask()
            if reply.message.tool_calls and policy.may_call():
                reminders = 0
                step = await self._call_tools(reply, policy) or await policy.after_round()
            else:
                # Endpoints refuse a history with an empty message or an unanswered call.
                if reply.message.text.strip() and not reply.message.tool_calls:
                    self.history.add(reply.message)
                step = policy.on_prose(reply, reminders)
                reminders += 1
            if isinstance(step, ExpertReport):
                return step
            if step:
                self.history.tell(step)

    async def _call_tools(self, reply: Reply, policy: LoopPolicy) -> ExpertReport | None:
        calls = read_calls(reply)
        self.history.add(resendable(reply.message, calls))
        tool_round = await run_tool_calls(calls, policy.perform, self.supervisor, self.tally)
        for place, call in enumerate(calls):
            self.history.add(ToolMessage(call.id, tool_round.answers[place]))
        exchanges = ((call.identity, tool_round.answers[place]) for place, call in enumerate(calls))
        if tool_round.report is None and self.repetition.is_stuck_after(exchanges):
            cause = f"It repeated its calls, with the same results, {MOST_REPEATS} times."
            return replace(self._cut_short(cause, FailureType.REASONING_FAILURE), looped=True)
        return tool_round.report

    async def _ask(self) -> Reply:
        """One reply. After an overflow it asks again, if the request can be made smaller."""
        overflows = 0
        while True:
            await self.supervisor.before_call()
            request = self.history.request()
            try:
                reply = await self.model.complete(
                    replace(request, seconds_left=self.clock.seconds_left, on_activity=self._hear)
                )
            except anyio.get_cancelled_exc_class():
                await self._book_unanswered()
                raise
            except ProviderError as error:
                self.tally.usage += Usage(requests=error.requests)
                await self._book_unanswered()
                if error.fault is not ProviderFault.CONTEXT_OVERFLOW:
                    raise
                overflows += 1
                self.history.overflowed(str(error))
                if overflows > _MAX_OVERFLOWS or self.history.request() == request:
                    raise
            else:
                await self._record(reply)
                return reply

    async def _record(self, reply: Reply) -> None:
        message = reply.message
        if not reply.usage.estimated:
            self.history.calibrate(reply.usage.input_tokens)
        self.tally.usage += reply.usage
        self.tally.messages += 1
        self.tally.finish_reason = reply.finish_reason
        if message.reasoning.strip():
            self.supervisor.emit(Event(EventKind.ASSISTANT_TEXT, message.reasoning, reasoning=True))
        if message.text.strip():
            self.tally.last_text = message.text
            self.supervisor.emit(Event(EventKind.ASSISTANT_TEXT, message.text))
        await self._book(reply.usage)
        if reply.limit:
            await self.supervisor.note_limit(reply.limit)

    def _hear(self, activity: Activity) -> None:
        self.tally.has_streamed = True
        self.supervisor.emit(Event(EventKind(activity)))

    async def _book_unanswered(self) -> None:
        if usage := self.model.unanswered():
            self.tally.usage += usage
            await self._book(usage)

    async def _book(self, usage: Usage) -> None:
        with anyio.CancelScope(shield=True):  # what was spent is charged, whatever comes next
            await self.supervisor.after_call(usage)

    def _timed_out(self) -> ExpertReport:
        report = self._cut_short(f"Timed out after {self.clock.limit_s:g} s.", FailureType.TIMEOUT)
        if self.tally.messages or self.tally.has_streamed or not self.tally.usage.requests:
            return report
        hung = ProviderError(ProviderFault.HUNG, "The model sent nothing in all that time.")
        return replace(report, provider_error=hung)

    def _cut_short(self, cause: str, failure: FailureType | None) -> ExpertReport:
        last = self.tally.last_text and f"\n\nThe model's last text:\n{self.tally.last_text}"
        return ExpertReport(Status.FAILED, cause + last, failure_type=failure)
