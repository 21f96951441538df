"""One question to several models at once. Their answers come back unmerged."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import anyio
from anyio import to_thread

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult import reply as envelope
from orchestrator.council.consult.citations import check_citations
from orchestrator.council.consult.progress import Narrator, OnProgress, Progress, sparing_answers
from orchestrator.council.consult.request import Consultation, prepare, read_request
from orchestrator.council.consult.truncation import fit
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.models import Inventory, ModelSpec, hosts_of
from orchestrator.domain.results import ExpertReport, Status
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.wire import Json
from orchestrator.experts.consultant import WITHOUT_TOOLS, ConsultantJob, run_consultant
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.experts.withholding import describe_withheld
from orchestrator.providers.pool import ModelPool
from orchestrator.support.text import clamp, one_line
from orchestrator.workspace.location import locate
from orchestrator.workspace.visibility import ProjectVisibility

_log = logging.getLogger(__name__)


class Consulting:
    """One per process, so that the cap on concurrent consultants spans calls."""

    def __init__(
        self,
        settings: Settings,
        paths: Paths,
        pool: ModelPool,
        supervise: Callable[[ModelSpec], Supervisor],
        forbidden: Callable[[ModelSpec, str], str | None],
    ) -> None:
        self._settings = settings
        self._paths = paths
        self._long_answers = paths.data / "answers"
        self._pool = pool
        self._supervise = supervise
        self._forbidden = forbidden
        self._seats = anyio.Semaphore(settings.max_concurrent_consultants)

    async def list_models(self) -> Json:
        try:
            inventory = await self._pool.inventory()
        except Exception as error:
            return self._internal_error(error)
        models = [
            {"name": m.name, "model_id": m.model_id, "provider": m.provider, "enabled": m.enabled}
            for m in inventory.models
        ]
        return envelope.success(
            {
                "models": models,
                "max_models": self._settings.max_models,
                "enabled_count": len(inventory.enabled),
                **({"notes": list(inventory.notes)} if inventory.notes else {}),
            }
        )

    async def consult(
        self,
        arguments: Mapping[str, Any],
        *,
        default_root: Path | None,
        session: str = "default",
        on_progress: OnProgress | None = None,
        on_answer: Callable[[Json], None] | None = None,
        on_hosts: Callable[[list[str]], None] | None = None,
    ) -> Json:
        """Only cancellation raises. `on_answer` gets each perspective, uncut, as it arrives."""
        try:
            request = read_request(arguments)
            inventory = await self._pool.inventory()
            barred = await to_thread.run_sync(self._barred, inventory, session)
            plan = await to_thread.run_sync(
                prepare, request, self._settings, inventory, barred, default_root, self._paths
            )
            if on_hosts:
                on_hosts(hosts_of(plan.roster))
            return await self._convene(plan, Progress(len(plan.roster), on_progress), on_answer)
        except envelope.Refusal as refusal:
            return refusal.reply
        except Exception as error:
            return self._internal_error(error)

    def _barred(self, inventory: Inventory, session: str) -> dict[str, str]:
        try:
            return {m.key: why for m in inventory.enabled if (why := self._forbidden(m, session))}
        except ConfigError as error:
            raise envelope.Refusal("NOT_ENOUGH_MODELS_ENABLED", str(error)) from error

    async def _convene(
        self, plan: Consultation, progress: Progress, on_answer: Callable[[Json], None] | None
    ) -> Json:
        started = time.monotonic()
        arrived: dict[str, Json] = {}
        sight = await to_thread.run_sync(self._sight, plan)

        async def hear(model: ModelSpec) -> None:
            perspective = arrived[model.key] = await self._perspective(model, plan, sight, progress)
            if on_answer:
                with sparing_answers("An answer could not be shown as it arrived"):
                    on_answer(deepcopy(perspective))
            outcome = "answered" if perspective["status"] == "ok" else "failed"
            await progress.step(f"{perspective['label']} {outcome}", finished=True)

        async with anyio.create_task_group() as group:
            for model in plan.roster:
                group.start_soon(hear, model)
        perspectives = [arrived[model.key] for model in plan.roster]
        reply = _reply(perspectives, plan, time.monotonic() - started)
        limit = self._settings.synthesizer_tools.max_reply_bytes
        await to_thread.run_sync(fit, reply, perspectives, limit, self._long_answers)
        return reply

    def _sight(self, plan: Consultation) -> ProjectVisibility | None:
        if plan.root is None:
            return None
        security, job = self._settings.security, plan.job
        project = locate(plan.root, security.allowed_workspace_roots)
        request = (job.question, job.context, job.scope_hint)
        return ProjectVisibility(
            project, security.secrets, self._paths, request, from_subfolder=True
        )

    async def _perspective(
        self,
        model: ModelSpec,
        plan: Consultation,
        sight: ProjectVisibility | None,
        progress: Progress,
    ) -> Json:
        anonymous = self._settings.anonymous_perspectives
        label = str(model.code_name) if anonymous else model.name
        tally = Tally()
        async with self._seats:  # its time starts once it has a seat
            started = time.monotonic()
            report = await self._ask(model, plan, sight, progress, label, tally)
            seconds = time.monotonic() - started
        ok = report.status is Status.SUCCESS
        text = self._pool.redact(report.summary).encode(errors="replace").decode()
        mode = "scribe" if WITHOUT_TOOLS in report.risks else plan.job.mode
        budget = None if mode == "scribe" else plan.job.tool_budget
        perspective: Json = {
            "label": label,
            "model_name": label,
            "code_name": model.code_name,
            "analysis": _anonymised(text, model, plan.job, ok) if anonymous else text,
            "status": "ok" if ok else "error",
            "mode": mode,
            "telemetry": envelope.telemetry(tally, seconds, budget),
        }
        if warnings := [*report.risks, *describe_withheld([tally])]:
            perspective["warnings"] = [w.encode(errors="replace").decode() for w in warnings]
        if ok and plan.root:
            secrets = self._settings.security.secrets
            with sparing_answers("An answer's citations could not be checked"):
                citations = await to_thread.run_sync(
                    check_citations, text, plan.root, secrets, sight
                )
                if citations:
                    perspective["citations"] = citations
        return perspective

    async def _ask(
        self,
        model: ModelSpec,
        plan: Consultation,
        sight: ProjectVisibility | None,
        progress: Progress,
        label: str,
        tally: Tally,
    ) -> ExpertReport:
        secrets, tools = self._settings.security.secrets, self._settings.synthesizer_tools
        try:
            chat = self._pool.open(model)
            await chat.begin(tally)
            toolbox = None
            if plan.root:
                files = ReadOnlyToolbox(
                    plan.root, secrets, tools.allowed_tools, sight=sight, withheld=tally.withheld
                )
                toolbox = chat.guarding(files)
            narrator = Narrator(self._supervise(model), progress, label, tally)
            return await run_consultant(chat, toolbox, plan.job, narrator, tally)
        except ConfigError as error:
            return ExpertReport(Status.FAILED, str(error))
        except Exception as error:  # one consultant's end must not cost the others their answers
            return ExpertReport(Status.FAILED, f"This consultant failed: {self._logged(error)}")

    def _internal_error(self, error: Exception) -> Json:
        message = "Expert Council itself failed; please report it with the server's log."
        return envelope.failure("INTERNAL_ERROR", message, self._logged(error))

    def _logged(self, error: Exception) -> str:
        _log.error("A consultation failed unexpectedly", exc_info=error)
        return clamp(self._pool.redact(repr(error)), 1_000)


def _reply(perspectives: list[Json], plan: Consultation, seconds: float) -> Json:
    data: Json = {
        "perspectives": perspectives,
        "consensus": envelope.consensus(perspectives, seconds),
        **({"warnings": list(plan.warnings)} if plan.warnings else {}),
    }
    if data["consensus"]["models_succeeded"]:
        return envelope.success(data)
    causes = "\n".join(f"{p['label']}: {clamp(one_line(p['analysis']), 400)}" for p in perspectives)
    counts = {"attempted_models": len(perspectives), "failed_responses": len(perspectives)}
    message = "No model answered; see `details` for each one's cause."
    return envelope.failure("ALL_MODELS_FAILED", message, causes, counts | data)


def _anonymised(text: str, model: ModelSpec, job: ConsultantJob, is_answer: bool) -> str:
    """In an answer, a name that the caller used is subject matter: hiding it would give it away."""
    names = [model.key, model.model_id, model.name]
    if is_answer:
        names = [n for n in names if len(n) > 1 and n not in job.question and n not in job.context]
    else:
        names += [model.account, model.provider]
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda _: str(model.code_name), text)
