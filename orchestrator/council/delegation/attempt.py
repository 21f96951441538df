"""One model's try: queue for a slot, run the loop at the bench, then the gate."""

import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from orchestrator.council.delegation.grading import Work
from orchestrator.council.delegation.start import Bench
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.models.budget import Allowance, BudgetGuard
from orchestrator.council.models.selection import Staffing
from orchestrator.council.services import Services
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Event, EventKind, Phase
from orchestrator.domain.interactions import Answer, Question, ToolQuestion
from orchestrator.domain.requests import Assignment
from orchestrator.domain.routing import Choice
from orchestrator.domain.trees import TreeId
from orchestrator.experts.expert import ExpertJob, run_expert
from orchestrator.experts.skills import Skill, skills_for
from orchestrator.store.executions import Execution
from orchestrator.store.streams import summarise_arguments
from orchestrator.support.threads import off_loop

_log = logging.getLogger(__name__)
_QUEUE_POLL_SECONDS = 0.2
_HOLDS_CONTAINER = (Phase.WORKING, Phase.GATE)


@dataclass(slots=True)
class Setting:
    """What all the attempts of one execution share."""

    council: Services
    execution: Execution
    assignment: Assignment
    staffing: Staffing
    monitor: Monitor
    bench: Bench
    skills: Sequence[Skill]
    allowance: Allowance
    granted: set[str] = field(default_factory=set)
    edited: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Orders:
    choice: Choice
    timeout_s: float
    briefing: Sequence[str] = ()
    resume: TreeId | None = None


def describe_fault(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CouncilError):
        return str(error)
    if isinstance(error, OSError):
        return f"A file could not be used ({error}); check the disk's space and permissions."
    _log.error("An execution failed unexpectedly", exc_info=error)
    return f"Expert Council itself failed ({error!r}); please report it with the server's log."


async def run_attempt(setting: Setting, work: Work, orders: Orders) -> None:
    """Raises only on cancellation. Whatever else goes wrong is written into `work`."""
    supervisor = _Supervisor(setting, work, orders.choice)
    started = None
    try:
        async with _slot(setting, work, orders.choice):
            started = time.monotonic()
            setting.monitor.update(model=work.model, attempt=work.number)
            setting.monitor.enter(Phase.WORKING)
            level = orders.choice.reasoning_level
            supervisor.emit(Event(EventKind.STARTED, text=work.model, reasoning_level=level))
            async with setting.bench.seat(work, orders.resume) as toolbox:
                model = setting.council.pool.open(orders.choice.model)
                await model.begin(work.tally)
                toolbox = model.guarding(toolbox)
                setting.monitor.enter(Phase.WORKING, time.time() + orders.timeout_s)
                job = _job(setting, orders)
                work.report = await run_expert(model, toolbox, job, supervisor, work.tally)
        await setting.bench.check(work)
    except Exception as error:
        work.fault = describe_fault(error)
    finally:
        work.duration_ms = round((time.monotonic() - started) * 1000) if started else 0


def _job(setting: Setting, orders: Orders) -> ExpertJob:
    security, role = setting.council.settings.security, setting.assignment.role
    must_ask = security.workspace_provisioning.install_dependencies == "ask"
    subfolder = setting.execution.subfolder
    focus = [f"The task concerns the folder {subfolder}/."] if subfolder else []
    return ExpertJob(
        role=role,
        task=setting.assignment.task,
        timeout_s=orders.timeout_s,
        reasoning_level=orders.choice.reasoning_level,
        guardrails=security.guardrails,
        context=[*focus, *setting.bench.context, *orders.briefing],
        skills=skills_for(role, setting.skills),
        withheld=frozenset({"install_dependencies"} if must_ask else ()),
        granted=frozenset({*security.tool_grants.get(role, ()), *setting.granted}),
        max_interaction_rounds=security.interaction_rounds - setting.monitor.interaction_rounds,
    )


@asynccontextmanager
async def _slot(setting: Setting, work: Work, choice: Choice) -> AsyncIterator[None]:
    slot = f"{setting.execution.id}/{work.model}"
    queued = time.monotonic()
    try:
        while not (
            _has_room(setting) and await off_loop(setting.staffing.reserve_slot, slot, choice.model)
        ):
            setting.monitor.enter(Phase.QUEUED)
            await anyio.sleep(_QUEUE_POLL_SECONDS)
        setting.monitor.seconds_waited += time.monotonic() - queued
        yield
    finally:
        with setting.monitor.tolerating_store_errors():
            await off_loop(setting.staffing.release_slot, slot)


def _has_room(setting: Setting) -> bool:
    council = setting.council
    if not setting.assignment.role.writes or council.engines.has_room():
        return True
    # With nothing else of ours to wait for, no room would ever come.
    return not any(
        other.id != setting.execution.id
        and other.role.writes
        and other.progress.phase in _HOLDS_CONTAINER
        and council.owners.is_alive(other.owner)
        for other in council.executions.running()
    )


class _Supervisor(BudgetGuard):
    def __init__(self, setting: Setting, work: Work, choice: Choice) -> None:
        super().__init__(setting.council, setting.staffing, choice.model, setting.allowance)
        self._setting, self._work = setting, work
        self._editing: str | None = None

    async def after_call(self, usage: Usage) -> None:
        with self._setting.monitor.tolerating_store_errors():
            await super().after_call(usage)

    async def ask(self, question: Question) -> Answer | None:
        answer = await self._setting.monitor.ask(question)
        if isinstance(question, ToolQuestion) and answer and answer.scope == "persistent":
            self._setting.granted.add(question.tool)
        return answer

    def emit(self, event: Event) -> None:
        if event.tool in ("edit_file", "write_file"):
            self._note_edit(event)
        self._setting.monitor.emit(event, self._work.model, self._work.number)

    def _note_edit(self, event: Event) -> None:
        if event.kind is EventKind.TOOL_STARTED:
            self._editing = summarise_arguments(event.arguments or "")
        elif event.kind is EventKind.TOOL_FINISHED and event.ok and self._editing:
            self._setting.edited[self._editing] = None
            self._setting.monitor.update(files_changed_so_far=tuple(self._setting.edited)[:20])
