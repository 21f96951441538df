"""A delegated expert: the loop with a role, a report to give, a host to ask, and guardrails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import anyio
from pydantic import ValidationError

from orchestrator.config.security import GuardrailSettings
from orchestrator.domain.chat import ChatRequest, Reply, Worker
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import Toolbox, ToolOutcome, ToolSpec
from orchestrator.domain.wire import explain
from orchestrator.experts import control_tools
from orchestrator.experts.clock import Clock
from orchestrator.experts.guardrails import Guardrails
from orchestrator.experts.history import History, prompt
from orchestrator.experts.loop import Loop
from orchestrator.experts.orientation import Orientation
from orchestrator.experts.questions import Questions
from orchestrator.experts.skills import READ_SKILL, Skill, offer, read_skill
from orchestrator.experts.tool_calls import ParsedCall, ToolRound, is_botched_call
from orchestrator.experts.toolboxes import READ_ONLY_TOOLS
from orchestrator.support.text import clamp

MAX_REMINDERS = 2
_FILE_TOOLS = ("read_file", "edit_file", "write_file")
_REMINDER = "Only real tool calls do anything. Make the next one now, or call finish if done."
_CUT_OFF = "Your reply reached the output limit. Be brief: make one tool call, or call finish."
_TURNED_BACK = (
    "Not finished: you sent this before you saw the results above, and one of them is a failure "
    "or your host's answer. Act on it, then call finish on its own."
)
_FILLER = "Not stopped: say what is missing, what you tried, and what your host should do next."


@dataclass(frozen=True, slots=True, kw_only=True)
class ExpertJob:
    """The task of one attempt, and the limits that it runs under."""

    role: Role
    task: str
    timeout_s: float
    reasoning_level: str | None
    guardrails: GuardrailSettings
    context: Sequence[str] = ()
    """Paragraphs after the task. Unlike it, they are cut if the context window is too small."""
    orientation: Orientation | None = None
    """Adds to the context as the work goes on."""
    skills: Sequence[Skill] = ()
    withheld: frozenset[str] = frozenset()
    """Tools that need request_tool, unless they are in `granted`."""
    granted: frozenset[str] = frozenset()
    max_interaction_rounds: int = 3


async def run_expert(
    model: Worker, toolbox: Toolbox, job: ExpertJob, supervisor: Supervisor, tally: Tally
) -> ExpertReport:
    """Only cancellation and a dead sandbox raise; every other end is an ExpertReport."""
    clock = Clock(job.timeout_s)
    guardrails = Guardrails(job.guardrails, clock, supervisor, tally)
    specs = [spec for spec in toolbox.specs if job.role.writes or spec.name in READ_ONLY_TOOLS]
    names = [spec.name for spec in specs]
    questions = Questions(
        supervisor=supervisor,
        tally=tally,
        clock=clock,
        max_rounds=job.max_interaction_rounds,
        writes=job.role.writes,
        tools=names,
        locked=set(names) & (job.withheld - job.granted),
    )
    tools = (*specs, *([READ_SKILL] if job.skills else []), *control_tools.specs_for(job.role))
    expert = _Expert(
        job=job, toolbox=toolbox, tools=tools, questions=questions, guardrails=guardrails
    )
    system = prompt(job.role, "writer" if job.role.writes else "reader", "expert")
    opening = ChatRequest(system, (), tools, job.reasoning_level)
    history = History(
        opening, job.task, _background(job, questions.locked), model.spec.context_window
    )
    loop = Loop(model=model, history=history, clock=clock, supervisor=supervisor, tally=tally)
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(guardrails.watch_time)
            report = await loop.run(expert)
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        tally.budget_fraction_used = clock.fraction_used
    summary = clamp(report.summary, control_tools.SUMMARY_LIMIT)
    return replace(report, summary=summary, failure_type=expert.cause_of(report.failure_type))


def _background(job: ExpertJob, locked: set[str]) -> str:
    paragraphs = list(job.context)
    if job.skills:
        paragraphs.append(offer(job.skills))
    if locked:
        paragraphs.append(f"Ask with request_tool before you use: {', '.join(sorted(locked))}.")
    return "\n\n".join(filter(None, paragraphs))


@dataclass(slots=True, kw_only=True)
class _Expert:
    job: ExpertJob
    toolbox: Toolbox
    tools: Sequence[ToolSpec]
    questions: Questions
    guardrails: Guardrails
    empty_stop_refused: bool = False
    last_call_failed: bool = False

    def may_call(self) -> bool:
        return True

    async def after_round(self) -> str | None:
        news = await self.job.orientation.news() if self.job.orientation else []
        notes = [*(f"[Council] {each}" for each in news), self.guardrails.take_nudge()]
        return "\n\n".join(filter(None, notes)) or None

    async def perform(self, call: ParsedCall, tool_round: ToolRound) -> ToolOutcome | ExpertReport:
        self.guardrails.call_started()
        result = call.refusal(self.tools) or await self._dispatch(call, tool_round)
        if isinstance(result, ToolOutcome):
            self.guardrails.call_finished(call, result.ok)
            if call.name not in control_tools.FORMS:  # a red test is no fault in calling a tool
                self.last_call_failed = not result.ok and call.name != "run"
        return result

    def cause_of(self, failure: FailureType | None) -> FailureType | None:
        """An expert that gives up is judged by what happened to it, never by its words."""
        gave_up = (FailureType.REASONING_FAILURE, FailureType.MISSING_CONTEXT)
        if failure in gave_up and self.questions.refused & self.questions.locked:
            return FailureType.PERMISSION_ERROR
        if failure is FailureType.REASONING_FAILURE and self.last_call_failed:
            return FailureType.TOOL_CALL_ERROR
        return failure

    async def _dispatch(
        self, call: ParsedCall, tool_round: ToolRound
    ) -> ToolOutcome | ExpertReport:
        if call.name in self.questions.tools:
            if not self.questions.use(call.name):
                return ToolOutcome(f"{call.name} needs approval; ask with request_tool.", ok=False)
            outcome = await self.toolbox.call(call.name, call.arguments)
            if outcome.ok and call.name in _FILE_TOOLS and self.job.orientation:
                self.job.orientation.note_visit(call.arguments["path"])
            return outcome
        if call.name == READ_SKILL.name:
            return await read_skill(self.job.skills, call.arguments)
        try:
            form = control_tools.form_for(call.name, self.job.role).model_validate(call.arguments)
        except ValidationError as error:
            return ToolOutcome(f"Fix the arguments and call again. {explain(error)}", ok=False)
        match form:
            case control_tools.DecisionRequest():
                return await self.questions.decide(form, tool_round)
            case control_tools.ToolRequest():
                return await self.questions.approve(form, tool_round)
            case control_tools.Stop() if form.is_filler and not self.empty_stop_refused:
                self.empty_stop_refused = True
                return ToolOutcome(_FILLER, ok=False)
            case control_tools.Stop():
                return control_tools.report_of(form)
            case control_tools.Finish() if not (tool_round.failed or tool_round.asked_host):
                return control_tools.report_of(form)
        return ToolOutcome(_TURNED_BACK, ok=False)

    def on_prose(self, reply: Reply, reminders: int) -> ExpertReport | str:
        text, cut_off = reply.message.text.strip(), reply.finish_reason == "length"
        if report := control_tools.report_in_prose(text, self.job.role):
            return report
        if text and not (cut_off or self.job.role.writes or is_botched_call(text)):
            return control_tools.answered(text)
        if reminders < MAX_REMINDERS:
            return _CUT_OFF if cut_off else _REMINDER
        return ExpertReport(
            Status.PARTIAL if text else Status.FAILED,
            text or f"The model sent no text and no tool call, after {reminders} reminders.",
            risks=("The expert never called finish, so its work may be incomplete.",),
            failure_type=FailureType.REASONING_FAILURE,
            is_models_summary=bool(text),
        )
