"""Asking each consultant, within the time that the caller has."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field, replace

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult.answers import anonymised, result_of, telemetry_of
from orchestrator.council.consult.citations import check_citations
from orchestrator.council.consult.request import Consultation, prepare
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.council.models.budget import Allowance, BudgetGuard, provider_slot
from orchestrator.council.models.inputs import Routing, RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.consultations import (
    Citations,
    ConsultRequest,
    ConsultResult,
    Perspective,
)
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.events import Event, Phase, Progress
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.models import ModelSpec, hosts_of
from orchestrator.domain.results import ExpertReport, Status
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import Toolbox
from orchestrator.experts.consultant import run_consultant
from orchestrator.experts.toolboxes import ReadOnlyToolbox, WithHistory, describe_withheld
from orchestrator.providers.pool import ModelPool
from orchestrator.support.background import Background
from orchestrator.support.text import clamp, valid_unicode
from orchestrator.support.threads import off_loop, off_loop_cancellable
from orchestrator.workspace.history.views import ProjectHistory

_log = logging.getLogger(__name__)
# So that an answer which came at the last moment is checked too, if that is quick.
_LEAST_CITATION_SECONDS = 1
_UNCHECKED = "Its citations were not checked, since its time ran out."
_NO_ROOM = ExpertReport(
    Status.FAILED, "Its provider stayed at its maxConcurrency; ask again later, or raise that."
)


@dataclass(slots=True, kw_only=True)
class Observer:
    """Whoever wants to follow a consultation as it goes."""

    on_hosts: Callable[[Sequence[str]], None] = lambda _: None
    on_answer: Callable[[Perspective], None] = lambda _: None
    on_progress: Callable[[float, int, str], Awaitable[None]] | None = None
    """Takes done, total and a text. The whole part of `done` counts finished consultants."""
    _finished: int = 0
    _steps: int = 0
    _in_order: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))

    async def step(self, text: str, total: int, *, finished: bool = False) -> None:
        if self.on_progress is None:
            return
        async with self._in_order:
            self._finished += finished
            self._steps = 0 if finished else self._steps + 1
            # MCP wants each value to be larger than the one before.
            done = self._finished + self._steps / (self._steps + 20)
            with _logging_failure("Progress could not be reported"):
                await self.on_progress(done, total, text)


class ConsultService:
    """One per process, so that the limit on consultants at once holds across calls."""

    def __init__(
        self, settings: Settings, paths: Paths, pool: ModelPool, routing: Routing, runner: Runner
    ) -> None:
        self._settings, self._paths, self._pool = settings, paths, pool
        self._routing, self._runner = routing, runner
        self._slots = anyio.Semaphore(settings.max_concurrent_consultants)

    async def consult(
        self,
        request: ConsultRequest,
        caller: Caller,
        observer: Observer | None = None,
        answer_by: float = math.inf,
    ) -> tuple[str, ConsultResult]:
        """Gives the id under which it is recorded too. Raises ConsultRefused before any call.

        Unless a timeout was chosen, it gives what it has at `answer_by` on anyio's clock. The
        other consultants then go on, and the whole result is stored under the id.
        """
        watcher, inputs = observer or Observer(), await self._routing.inputs()
        plan = await off_loop(prepare, request, inputs, caller)
        watcher.on_hosts(hosts_of(plan.models))
        execution = Execution(
            kind=ExecutionKind.CONSULT,
            owner=self._runner.owner,
            session=caller.session,
            task=self._pool.redact(request.question),
            project=plan.project,
            progress=Progress(phase=Phase.WORKING),
        )

        started, arrived = time.monotonic(), dict[str, Perspective]()
        tallies = {model.key: Tally() for model in plan.models}

        def so_far() -> ConsultResult:
            seconds = time.monotonic() - started
            answers = (
                arrived.get(model.key) or self._pending(model, plan, tallies[model.key], seconds)
                for model in plan.models
            )
            return result_of(tuple(answers), plan.warnings, seconds)

        async def work(monitor: Monitor) -> ConsultResult:
            async def ask(model: ModelSpec) -> None:
                tally = tallies[model.key]
                supervisor = _ConsultantSupervisor(inputs, model, plan, monitor, watcher, tally)
                answer = arrived[model.key] = await self._perspective(
                    model, plan, supervisor, inputs
                )
                with _logging_failure("An answer could not be shown as it arrived"):
                    watcher.on_answer(answer)
                outcome = "answered" if answer.status == "ok" else "failed"
                await watcher.step(f"{answer.label} {outcome}", len(plan.models), finished=True)

            async with anyio.create_task_group() as group:
                for model in plan.models:
                    group.start_soon(ask, model)
            return so_far()

        running = Background(self._runner.tasks, lambda: self._runner.run_here(execution, work))
        result = await running.result_by(math.inf if plan.has_timeout else answer_by)
        watcher.on_progress = None  # nobody listens once the call is answered
        return execution.id, result or so_far()

    def _pending(
        self, model: ModelSpec, plan: Consultation, tally: Tally, seconds: float
    ) -> Perspective:
        label, job = _label(model, self._settings), plan.job
        return Perspective(
            label=label,
            model_name=label,
            code_name=model.code_name,
            analysis="It has not answered yet.",
            status="pending",
            mode=job.mode,
            telemetry=telemetry_of(
                tally, seconds, None if job.mode == "scribe" else job.tool_budget
            ),
        )

    async def _perspective(
        self,
        model: ModelSpec,
        plan: Consultation,
        supervisor: "_ConsultantSupervisor",
        inputs: RoutingInputs,
    ) -> Perspective:
        async with self._slots, provider_slot(inputs, model, plan.job.timeout_s) as has_room:
            started = time.monotonic()  # waiting costs it no time
            report = await self._ask(model, plan, supervisor) if has_room else _NO_ROOM
            seconds = time.monotonic() - started
        is_answer, tally = report.status is Status.SUCCESS, supervisor.tally
        text = valid_unicode(self._pool.redact(report.summary))
        warnings = [*report.risks, *describe_withheld([tally])]
        try:
            left = max(plan.job.timeout_s - seconds, _LEAST_CITATION_SECONDS)
            citations = await self._citations(text, plan, left) if is_answer else None
        except TimeoutError:
            citations, warnings = None, [*warnings, _UNCHECKED]
        if self._settings.anonymous_perspectives:
            text = anonymised(text, model, plan.job, is_answer)
        mode = plan.job.mode if report.had_tools else "scribe"
        return Perspective(
            label=supervisor.label,
            model_name=supervisor.label,
            code_name=model.code_name,
            analysis=text,
            status="ok" if is_answer else "error",
            mode=mode,
            telemetry=telemetry_of(
                tally, seconds, None if mode == "scribe" else plan.job.tool_budget
            ),
            warnings=tuple(map(valid_unicode, warnings)) or None,
            citations=citations,
        )

    async def _ask(
        self, model: ModelSpec, plan: Consultation, supervisor: "_ConsultantSupervisor"
    ) -> ExpertReport:
        secrets, tally = self._settings.security.secrets, supervisor.tally
        try:
            chat = self._pool.open(model)
            toolbox: Toolbox | None = None
            await chat.begin(tally)
            if plan.root:
                allowed = self._settings.synthesizer_tools.allowed_tools
                toolbox = ReadOnlyToolbox(
                    plan.root, secrets, allowed, visibility=plan.visibility, withheld=tally.withheld
                )
                if (project := plan.project) and project.is_repository and "git_history" in allowed:
                    history = ProjectHistory(project, secrets, tally.withheld, project.subfolder)
                    toolbox = WithHistory(toolbox, history)
                toolbox = chat.guarding(toolbox)
            async with aclosing(chat):
                return await run_consultant(chat, toolbox, plan.job, supervisor, tally)
        except ConfigError as error:
            return ExpertReport(Status.FAILED, str(error))
        except Exception as error:  # one consultant's end must not cost the others their answers
            _log.error("A consultant failed unexpectedly", exc_info=error)
            cause = clamp(self._pool.redact(repr(error)), 1_000)
            return ExpertReport(Status.FAILED, f"This consultant failed: {cause}")

    async def _citations(self, answer: str, plan: Consultation, seconds: float) -> Citations | None:
        """Raises TimeoutError."""
        if plan.root is None:
            return None
        secrets = self._settings.security.secrets
        try:
            with anyio.fail_after(seconds):
                return await off_loop_cancellable(
                    check_citations, answer, plan.root, secrets, plan.visibility, seconds
                )
        except TimeoutError:
            raise
        except Exception:  # the answer was paid for, and is worth more than its check
            _log.warning("An answer's citations could not be checked", exc_info=True)
            return None


class _ConsultantSupervisor(BudgetGuard):
    def __init__(
        self,
        inputs: RoutingInputs,
        model: ModelSpec,
        plan: Consultation,
        monitor: Monitor,
        observer: Observer,
        tally: Tally,
    ) -> None:
        super().__init__(inputs, model, Allowance(inputs.settings.budget))
        self.label, self.tally = _label(model, inputs.settings), tally
        self._plan, self._monitor, self._observer = plan, monitor, observer
        monitor.tallies.append(self.tally)

    async def before_call(self) -> None:
        await super().before_call()
        rounds = self.tally.tool_rounds
        after = f" after tool round {rounds}" if rounds else ""
        await self._observer.step(f"{self.label} is thinking{after}", len(self._plan.models))

    async def after_call(self, usage: Usage) -> None:
        with _logging_failure("A model call could not be charged"):
            await super().after_call(usage)

    def emit(self, event: Event) -> None:
        self._monitor.emit(replace(event, model=self.label))


def _label(model: ModelSpec, settings: Settings) -> str:
    return str(model.code_name) if settings.anonymous_perspectives else model.name


@contextmanager
def _logging_failure(warning: str) -> Iterator[None]:
    """For a side job, whose failure must not cost answers that were paid for."""
    try:
        yield
    except Exception:
        _log.warning(warning, exc_info=True)
