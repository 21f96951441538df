"""A consultant: the loop with a budget of tool rounds, ending in an answer in plain text."""

from dataclasses import dataclass, replace

from orchestrator.domain.chat import ChatRequest, Reply, Worker
from orchestrator.domain.consultations import Mode
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import Toolbox, ToolOutcome
from orchestrator.experts.clock import Clock
from orchestrator.experts.history import History, prompt
from orchestrator.experts.loop import Loop
from orchestrator.experts.tool_calls import MAX_CALLS, ParsedCall, ToolRound, is_botched_call

WITHOUT_TOOLS = "This model cannot call tools, so it answered without reading the workspace."
CONTEXT_CUT = "The middle of `context` was cut to fit this model's context window."
_MAX_REMINDERS = 2
_ANSWER_NOW = "Answer the question now, briefly and in plain text, from what you have."
_CALL_AGAIN = "That was no valid call of a listed tool. Make a real one, or answer in plain text."
_BUDGET_SPENT = "[Council] Your tool budget is spent. Answer now in plain text, from what you have."


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsultantJob:
    """The question put to one consultant, and its limits."""

    question: str
    timeout_s: float
    context: str = ""
    mode: Mode = "scribe"
    scope_hint: str = ""
    tool_budget: int = 8
    """In rounds: one reply's calls count once, however many they are."""


async def run_consultant(
    model: Worker,
    toolbox: Toolbox | None,
    job: ConsultantJob,
    supervisor: Supervisor,
    tally: Tally,
) -> ExpertReport:
    """The summary is the whole answer. The risks say what the model had to do without."""
    clock = Clock(job.timeout_s)

    async def ask(toolbox: Toolbox | None) -> ExpertReport:
        history = _history(job, toolbox, model.spec.context_window)
        consultant = _Consultant(job, toolbox, history, tally)
        loop = Loop(model=model, history=history, clock=clock, supervisor=supervisor, tally=tally)
        report = await loop.run(consultant)
        return replace(report, risks=(CONTEXT_CUT,) if history.background_was_cut else ())

    if job.mode == "scribe" or toolbox is None or not toolbox.specs:
        return await ask(None)
    report = await ask(toolbox)
    if report.provider_error and report.provider_error.fault is ProviderFault.NO_TOOL_SUPPORT:
        report = await ask(None)
        return replace(report, had_tools=False, risks=(WITHOUT_TOOLS, *report.risks))
    return report


def _history(job: ConsultantJob, toolbox: Toolbox | None, window: int | None) -> History:
    task = f"Question:\n{job.question}"
    if toolbox is None:
        system = prompt("consultant", "scribe")
        opening = ChatRequest(system, (), temperature=0.7, max_output_tokens=8_000)
    else:
        system = prompt("consultant", job.mode)
        opening = ChatRequest(system, (), toolbox.specs, temperature=0.4, max_output_tokens=16_000)
        task += f"\n\nScope:\n{job.scope_hint}" if job.scope_hint.strip() else ""
        task += f"\n\nTool budget: {job.tool_budget} replies, of up to {MAX_CALLS} calls each."
    return History(opening, task, job.context.strip() and f"Context:\n{job.context}", window)


@dataclass(frozen=True, slots=True)
class _Consultant:
    job: ConsultantJob
    toolbox: Toolbox | None
    history: History
    tally: Tally

    def may_call(self) -> bool:
        return self.toolbox is not None and self.tally.tool_rounds < self.job.tool_budget

    async def after_round(self) -> str | None:
        return None if self.may_call() else _BUDGET_SPENT

    async def perform(self, call: ParsedCall, tool_round: ToolRound) -> ToolOutcome:
        assert self.toolbox
        refusal = call.refusal(self.toolbox.specs)
        return refusal or await self.toolbox.call(call.name, call.arguments)

    def on_prose(self, reply: Reply, reminders: int) -> ExpertReport | str:
        message, cut_off = reply.message, reply.finish_reason == "length"
        last_chance = reminders >= _MAX_REMINDERS
        if message.tool_calls:
            # The tools stayed listed for the cache's sake, but this model cannot let them be.
            self.history.opening = replace(self.history.opening, tools=())
        elif is_botched_call(message.text):
            if self.may_call() and not last_chance:
                return _CALL_AGAIN
        elif message.text.strip():
            return ExpertReport(Status.SUCCESS, message.text.strip())
        elif message.reasoning.strip() and not cut_off and (last_chance or not self.may_call()):
            # Some thinking models put their whole answer there.
            return ExpertReport(Status.SUCCESS, message.reasoning.strip())
        if not last_chance:
            return _ANSWER_NOW
        why = "used its whole output limit before it answered" if cut_off else "gave no answer"
        summary = f"The model {why}, also after {reminders} reminders."
        return ExpertReport(Status.FAILED, summary, failure_type=FailureType.REASONING_FAILURE)
