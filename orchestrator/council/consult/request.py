"""From the arguments of `consult` to who is asked what, and where they may read."""

import os
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.settings import Settings
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.consultations import ConsultRefused, ConsultRequest, Mode
from orchestrator.domain.errors import ConfigError, UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.trees import Project
from orchestrator.experts.consultant import ConsultantJob
from orchestrator.support.text import clamp
from orchestrator.workspace.location import locate
from orchestrator.workspace.withholding.visibility import ProjectVisibility

_DEFAULT_TIMEOUT_S = 300
_LONGEST_TIMEOUT_S = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Consultation:
    """A request that can go ahead. Only a scribe may have no project."""

    job: ConsultantJob
    models: tuple[ModelSpec, ...]
    project: Project | None
    visibility: ProjectVisibility | None
    warnings: tuple[str, ...]
    has_timeout: bool
    """The caller or the operator chose one, and so is ready to wait that long."""

    @property
    def root(self) -> Path | None:
        return self.project.root / self.project.subfolder if self.project else None


def prepare(request: ConsultRequest, inputs: RoutingInputs, caller: Caller) -> Consultation:
    settings = inputs.settings
    job = _job(request, settings)
    wanted, warnings = _wanted(request, inputs)
    try:
        barred = {m.key: why for m in wanted if (why := inputs.why_barred(m, caller.session))}
    except ConfigError as error:
        raise ConsultRefused("NOT_ENOUGH_MODELS_ENABLED", str(error)) from error
    for model in wanted:
        label = model.code_name if settings.anonymous_perspectives else model.name
        warnings += [f"{label} is {barred[model.key]}."] if model.key in barred else []
    if not (models := tuple(model for model in wanted if model.key not in barred)):
        problem = "The route policy or a spending limit leaves no model to ask."
        raise ConsultRefused("NO_MATCHING_MODELS", problem, clamp(" ".join(warnings), 1_000))
    named = request.workspace_root.strip() or settings.synthesizer_tools.workspace_root
    project = visibility = None
    # A scribe's material may come from anywhere, so its citations need a folder that was named.
    if named or job.mode != "scribe":
        try:
            project = _project(named, caller.workspace, inputs)
            texts, secrets = (job.question, job.context, job.scope_hint), settings.security.secrets
            visibility = ProjectVisibility(
                project, secrets, inputs.paths, texts, from_subfolder=True
            )
        except UsageError as error:
            problem = f"workspace_root: {clamp(str(error), 1_000)}"
            if job.mode != "scribe":
                raise ConsultRefused("INVALID_INPUT", problem) from error
            warnings.append(f"Citations were not checked. {problem}")
    return Consultation(
        job=job,
        models=models if request.models else models[: settings.max_models],
        project=project,
        visibility=visibility,
        warnings=tuple(warnings),
        has_timeout=_timeout(request, settings) is not None,
    )


def _timeout(request: ConsultRequest, settings: Settings) -> int | None:
    chosen = request.timeout or settings.parallel_timeout
    return chosen and min(chosen, settings.parallel_timeout or _LONGEST_TIMEOUT_S)


def _job(request: ConsultRequest, settings: Settings) -> ConsultantJob:
    tools = settings.synthesizer_tools
    agentic = tools.enabled if request.agentic is None else request.agentic
    mode: Mode = request.mode or ("translator" if agentic else "scribe")
    budget = tools.scholar_max_tool_iterations if mode == "scholar" else tools.max_tool_iterations
    return ConsultantJob(
        question=request.question,
        context=request.context,
        scope_hint=request.scope_hint,
        mode=mode if tools.allowed_tools else "scribe",
        tool_budget=min(request.tool_budget or budget, budget),
        timeout_s=_timeout(request, settings) or _DEFAULT_TIMEOUT_S,
    )


def _wanted(
    request: ConsultRequest, inputs: RoutingInputs
) -> tuple[tuple[ModelSpec, ...], list[str]]:
    inventory, enabled = inputs.inventory, inputs.inventory.enabled
    if not enabled:
        message = "No model is enabled; run `expert-council init`, or enable one under `models`."
        raise ConsultRefused("NOT_ENOUGH_MODELS_ENABLED", message, " ".join(inventory.notes))
    if not request.models:
        return enabled, []
    wanted = {name: inventory.find(name) for name in request.models}
    found = tuple(model for model in enabled if model in wanted.values())
    unknown = ", ".join(repr(name) for name, model in wanted.items() if model not in enabled)
    problem = f"No enabled model is called {clamp(unknown, 500)}"
    choices = clamp(", ".join(model.name for model in enabled), 1_000)
    if not found:
        raise ConsultRefused("NO_MATCHING_MODELS", f"{problem}; choose from: {choices}.")
    is_anonymous = inputs.settings.anonymous_perspectives
    remedy = "see list_models" if is_anonymous else f"choose from: {choices}"
    return found, [f"{problem}; {remedy}."] if unknown else []


def _project(named: str | Path | None, default: Path | None, inputs: RoutingInputs) -> Project:
    folder = Path(os.path.expanduser(named)) if named else Path()
    if not folder.is_absolute():
        if default is None:
            raise UsageError("No workspace is known; give the absolute path of your project.")
        folder = default / folder
    return locate(folder, inputs.settings.security.allowed_workspace_roots, inputs.paths)
