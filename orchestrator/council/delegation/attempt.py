"""One model's attempt: its place in the queue, its loop, and its questions to the host."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from orchestrator.config.loading import Configuration
from orchestrator.config.settings import Settings
from orchestrator.council.delegation.grading import AttemptState, Patch
from orchestrator.council.executions.monitor import POLL_SECONDS, Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.council.models import budget
from orchestrator.council.models.budget import Allowance, BudgetGuard
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.chat import Usage
from orchestrator.domain.events import Event, EventKind, Phase
from orchestrator.domain.executions import Execution
from orchestrator.domain.interactions import Answer, PendingInteraction, Question, ToolQuestion
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import ExpertReport
from orchestrator.domain.routing import Choice
from orchestrator.domain.tools import ProjectToolbox, Toolbox
from orchestrator.domain.trees import Project
from orchestrator.domain.wire import with_text_changed
from orchestrator.experts.expert import ExpertJob, run_expert
from orchestrator.experts.orientation import Orientation
from orchestrator.experts.skills import available_skills, skills_for
from orchestrator.experts.toolboxes import WithHistory
from orchestrator.providers.pool import ModelPool
from orchestrator.store.executions import Executions
from orchestrator.store.streams import summarise_arguments
from orchestrator.support.text import iso_time
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.history.views import ProjectHistory

_HOLDS_CONTAINER = (Phase.WORKING, Phase.GATE, Phase.MEASURING)


@dataclass(slots=True)
class Questions:
    """What a delegation's experts have asked of the host. Candidates share the limit."""

    asked: int = 0
    granted_tools: set[str] = field(default_factory=set)
    one_at_a_time: anyio.Lock = field(default_factory=anyio.Lock)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    """What all the attempts of one delegation share."""

    configuration: Configuration
    assignment: Assignment
    project: Project
    monitor: Monitor
    runner: Runner
    routing: RoutingInputs
    pool: ModelPool
    projects: Projects
    sandboxes: Sandboxes
    allowance: Allowance
    questions: Questions = field(default_factory=Questions)

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def execution(self) -> Execution:
        return self.monitor.execution

    @property
    def executions(self) -> Executions:
        return self.runner.executions


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptSpec:
    """Which model tries next, for how long, and from where."""

    choice: Choice
    timeout_s: float
    earlier_attempts: Sequence[str] = ()
    resume: Patch | None = None
    """The failed patch that a retry continues from."""


@asynccontextmanager
async def model_slot(
    context: RunContext, attempt: AttemptState, spec: AttemptSpec
) -> AsyncIterator[None]:
    """Waits until the model's provider and, for a writer, this machine have room."""
    slot, monitor = f"{context.execution.id}/{attempt.model}", context.monitor
    queued = time.monotonic()

    def reserve() -> bool:
        return _has_room(context) and budget.reserve_slot(context.routing, slot, spec.choice.model)

    try:
        while not await off_loop_quick(reserve):
            monitor.enter(Phase.QUEUED)
            await anyio.sleep(POLL_SECONDS)
        attempt.started_at = time.monotonic()
        attempt.seconds_waited += attempt.started_at - queued
        monitor.model, monitor.attempt = attempt.model, attempt.number
        monitor.enter(Phase.WORKING)
        level = spec.choice.reasoning_level
        monitor.emit(attempt.own(Event(EventKind.STARTED, attempt.model, reasoning_level=level)))
        yield
    finally:
        with monitor.tolerating_store_errors():
            await off_loop_quick(context.routing.accounts.release, slot)


async def run_model(
    context: RunContext,
    attempt: AttemptState,
    spec: AttemptSpec,
    tools: ProjectToolbox,
    briefing: Sequence[str],
) -> ExpertReport:
    security, role = context.settings.security, context.assignment.role
    subfolder = context.project.subfolder
    skills = await off_loop(available_skills, security, Path.home(), context.project.root)
    orientation = Orientation(tools, spec.choice.model.context_window)
    job = ExpertJob(
        role=role,
        task=context.assignment.task,
        timeout_s=spec.timeout_s,
        reasoning_level=spec.choice.reasoning_level,
        guardrails=security.guardrails,
        context=[
            f"The task concerns the folder {subfolder}/." if subfolder else "",
            *await orientation.at_start(context.assignment.task, subfolder),
            *briefing,
            *spec.earlier_attempts,
        ],
        orientation=orientation,
        skills=skills_for(role, skills),
        withheld=frozenset(
            ["install_dependencies"]
            if security.workspace_provisioning.install_dependencies == "ask"
            else []
        ),
        granted=frozenset({*security.tool_grants.get(role, ()), *context.questions.granted_tools}),
        max_interaction_rounds=security.interaction_rounds - context.questions.asked,
    )
    model = context.pool.open(spec.choice.model)
    await model.begin(attempt.tally)
    context.monitor.enter(Phase.WORKING, time.time() + spec.timeout_s)
    supervisor = _AttemptSupervisor(context, attempt, spec.choice)
    toolbox: Toolbox = tools
    if context.project.is_repository:
        history = ProjectHistory(context.project, security.secrets, attempt.tally.withheld)
        toolbox = WithHistory(tools, history)
    async with aclosing(model):
        return await run_expert(model, model.guarding(toolbox), job, supervisor, attempt.tally)


def _has_room(context: RunContext) -> bool:
    if not context.assignment.role.writes or context.sandboxes.engines.has_room():
        return True
    # With nothing else of ours to wait for, no room would ever come.
    return not any(
        other.id != context.execution.id
        and other.writes
        and other.progress.phase in _HOLDS_CONTAINER
        and context.routing.owners.is_alive(other.owner)
        for other in context.executions.running()
    )


class _AttemptSupervisor(BudgetGuard):
    def __init__(self, context: RunContext, attempt: AttemptState, choice: Choice) -> None:
        super().__init__(context.routing, choice.model, context.allowance)
        self._context, self._attempt = context, attempt
        self._editing: str | None = None

    async def after_call(self, usage: Usage) -> None:
        with self._context.monitor.tolerating_store_errors():
            await super().after_call(usage)

    def emit(self, event: Event) -> None:
        if event.tool in ("edit_file", "write_file"):
            if event.kind is EventKind.TOOL_STARTED:
                self._editing = summarise_arguments(event.arguments or "")
            elif event.kind is EventKind.TOOL_FINISHED and event.ok and self._editing:
                self._context.monitor.note_edit(self._editing)
        self._context.monitor.emit(self._attempt.own(event))

    async def ask(self, question: Question) -> Answer | None:
        context, questions = self._context, self._context.questions
        async with questions.one_at_a_time:
            if questions.asked >= context.settings.security.interaction_rounds:
                return None
            questions.asked += 1
            opened, deadline = time.time(), context.monitor.deadline
            context.monitor.enter(Phase.ASKING)
            await context.monitor.publish()
            try:
                answer = await self._wait_for_answer(
                    PendingInteraction(
                        request=question, opened_at=iso_time(opened), round=questions.asked
                    )
                )
            finally:
                await off_loop_quick(context.executions.set_question, context.execution.id, None)
                waited = time.time() - opened
                self._attempt.seconds_waited += waited
                context.monitor.enter(Phase.WORKING, deadline and deadline + waited)
        if isinstance(question, ToolQuestion) and answer and answer.scope == "persistent":
            questions.granted_tools.add(question.tool)
        return answer

    async def _wait_for_answer(self, pending: PendingInteraction) -> Answer | None:
        context, execution_id = self._context, self._context.execution.id
        redacted = with_text_changed(pending, context.runner.redact)
        await off_loop_quick(context.executions.set_question, execution_id, redacted)
        context.runner.announce_change()
        with anyio.move_on_after(context.settings.security.interaction_timeout_ms / 1000):
            while True:
                stored = await off_loop_quick(context.executions.get, execution_id)
                if stored and stored.answer:
                    return stored.answer
                await anyio.sleep(POLL_SECONDS)
        return None
