"""Asking each consultant, and putting their answers side by side."""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult.citations import check_citations
from orchestrator.council.consult.request import Consultation, prepare
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.council.models.budget import Allowance, BudgetGuard
from orchestrator.council.models.inputs import Routing, RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.consultations import (
    Citations,
    Consensus,
    ConsultRequest,
    ConsultResult,
    Perspective,
    Telemetry,
)
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.events import Event, Phase, Progress
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.models import ModelSpec, hosts_of
from orchestrator.domain.results import ExpertReport, Status
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import Toolbox
from orchestrator.experts.consultant import ConsultantJob, run_consultant
from orchestrator.experts.toolboxes import ReadOnlyToolbox, WithHistory, describe_withheld
from orchestrator.providers.pool import ModelPool
from orchestrator.support.text import clamp, valid_unicode
from orchestrator.support.threads import off_loop, off_loop_cancellable
from orchestrator.workspace.history.views import ProjectHistory

_log = logging.getLogger(__name__)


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
        self, request: ConsultRequest, caller: Caller, observer: Observer | None = None
    ) -> tuple[str, ConsultResult]:
        """Gives the id under which it is recorded too. Raises ConsultRefused before any call."""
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

        async def work(monitor: Monitor) -> ConsultResult:
            started, arrived = time.monotonic(), dict[str, Perspective]()

            async def ask(model: ModelSpec) -> None:
                supervisor = _ConsultantSupervisor(inputs, model, plan, monitor, watcher)
                answer = arrived[model.key] = await self._perspective(model, plan, supervisor)
                with _logging_failure("An answer could not be shown as it arrived"):
                    watcher.on_answer(answer)
                outcome = "answered" if answer.status == "ok" else "failed"
                await watcher.step(f"{answer.label} {outcome}", len(plan.models), finished=True)

            async with anyio.create_task_group() as group:
                for model in plan.models:
                    group.start_soon(ask, model)
            answers = tuple(arrived[model.key] for model in plan.models)
            return _result(answers, plan.warnings, time.monotonic() - started)

        return execution.id, await self._runner.run_here(execution, work)

    async def _perspective(
        self, model: ModelSpec, plan: Consultation, supervisor: "_ConsultantSupervisor"
    ) -> Perspective:
        async with self._slots:  # its time starts once it has a slot
            started = time.monotonic()
            report = await self._ask(model, plan, supervisor)
            seconds = time.monotonic() - started
        is_answer, tally = report.status is Status.SUCCESS, supervisor.tally
        text = valid_unicode(self._pool.redact(report.summary))
        citations = await self._citations(text, plan) if is_answer else None
        if self._settings.anonymous_perspectives:
            text = _anonymised(text, model, plan.job, is_answer)
        mode = plan.job.mode if report.had_tools else "scribe"
        return Perspective(
            label=supervisor.label,
            model_name=supervisor.label,
            code_name=model.code_name,
            analysis=text,
            status="ok" if is_answer else "error",
            mode=mode,
            telemetry=_telemetry(
                tally, seconds, None if mode == "scribe" else plan.job.tool_budget
            ),
            warnings=tuple(map(valid_unicode, (*report.risks, *describe_withheld([tally]))))
            or None,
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
            return await run_consultant(chat, toolbox, plan.job, supervisor, tally)
        except ConfigError as error:
            return ExpertReport(Status.FAILED, str(error))
        except Exception as error:  # one consultant's end must not cost the others their answers
            _log.error("A consultant failed unexpectedly", exc_info=error)
            cause = clamp(self._pool.redact(repr(error)), 1_000)
            return ExpertReport(Status.FAILED, f"This consultant failed: {cause}")

    async def _citations(self, answer: str, plan: Consultation) -> Citations | None:
        with _logging_failure("An answer's citations could not be checked"):
            if plan.root:
                secrets = self._settings.security.secrets
                return await off_loop_cancellable(
                    check_citations, answer, plan.root, secrets, plan.visibility
                )
        return None


class _ConsultantSupervisor(BudgetGuard):
    def __init__(
        self,
        inputs: RoutingInputs,
        model: ModelSpec,
        plan: Consultation,
        monitor: Monitor,
        observer: Observer,
    ) -> None:
        super().__init__(inputs, model, Allowance(inputs.settings.budget))
        self.label = str(model.code_name) if inputs.settings.anonymous_perspectives else model.name
        self.tally = Tally()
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


@contextmanager
def _logging_failure(warning: str) -> Iterator[None]:
    """For a side job, whose failure must not cost answers that were paid for."""
    try:
        yield
    except Exception:
        _log.warning(warning, exc_info=True)


def _telemetry(tally: Tally, seconds: float, tool_budget: int | None) -> Telemetry:
    usage, ending = tally.usage, tally.finish_reason
    return Telemetry(
        duration_s=round(seconds, 2),
        tokens_in=usage.input_tokens,
        tokens_out=usage.output_tokens,
        api_calls=usage.requests,
        cost_usd=None if usage.cost_usd is None else round(usage.cost_usd, 8),
        tool_rounds_used=tally.tool_rounds,
        tool_rounds_budget=tool_budget,
        files_read=tuple(map(valid_unicode, tally.files_read)),
        paths_listed=tuple(map(valid_unicode, tally.paths_listed)),
        tool_calls={valid_unicode(name): count for name, count in tally.tool_calls.items()},
        finish_reason=ending,
        truncated=ending == "length" if ending else None,
        tokens_estimated=usage.estimated or None,
    )


def _result(
    answers: tuple[Perspective, ...], warnings: tuple[str, ...], seconds: float
) -> ConsultResult:
    spent = [answer.telemetry for answer in answers]
    costs = [one.cost_usd for one in spent if one.cost_usd is not None]
    unpriced = sum(one.cost_usd is None and one.tokens_in > 0 for one in spent)
    succeeded = sum(answer.status == "ok" for answer in answers)
    consensus = Consensus(
        models_queried=len(answers),
        models_succeeded=succeeded,
        models_failed=len(answers) - succeeded,
        wall_clock_s=round(seconds, 2),
        total_tokens_in=sum(one.tokens_in for one in spent),
        total_tokens_out=sum(one.tokens_out for one in spent),
        total_cost_usd=round(sum(costs), 8) if costs else None,
        models_unpriced=unpriced if costs and unpriced else None,
        tokens_estimated=any(one.tokens_estimated for one in spent) or None,
    )
    return ConsultResult(
        status=Status.SUCCESS if succeeded else Status.FAILED,
        summary=f"{succeeded} of {len(answers)} answered.",
        perspectives=answers,
        consensus=consensus,
        warnings=warnings or None,
    )


def _anonymised(text: str, model: ModelSpec, job: ConsultantJob, is_answer: bool) -> str:
    """In an answer, a name that the caller used is subject matter: hiding it would give it away."""
    names = [model.key, model.model_id, model.name]
    if is_answer:
        names = [n for n in names if len(n) > 1 and n not in job.question and n not in job.context]
    else:
        names += [model.account, model.provider]
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda _: str(model.code_name), text)
