"""From the raw arguments of `consult` to who is asked what, and where they may read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import Field, ValidationError, field_validator

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult.reply import Refusal
from orchestrator.domain.errors import UsageError
from orchestrator.domain.models import Inventory, ModelSpec
from orchestrator.domain.requests import Text
from orchestrator.domain.wire import Section, explain
from orchestrator.experts.consultant import ConsultantJob, Mode
from orchestrator.support.text import clamp
from orchestrator.workspace.location import locate


class ConsultRequest(Section):
    question: Text = Field(max_length=10_000)
    context: str = Field("", max_length=200_000)
    mode: Mode | None = None
    agentic: bool | None = None
    workspace_root: str = Field("", max_length=32_768)
    scope_hint: str = Field("", max_length=10_000)
    models: list[str] = Field([], max_length=100)
    tool_budget: int | None = Field(None, ge=1)
    timeout: int | None = Field(None, ge=5)

    @field_validator("mode", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> str | None:
        mode = str(given).strip().lower()
        if mode and mode not in get_args(Mode):
            raise ValueError(
                f"{clamp(str(given), 40)!r} is unknown; use scribe, translator or scholar"
            )
        return mode or None


@dataclass(frozen=True, slots=True)
class Consultation:
    job: ConsultantJob
    roster: tuple[ModelSpec, ...]
    root: Path | None
    """None only for a scribe."""
    warnings: tuple[str, ...]


def read_request(arguments: Mapping[str, Any]) -> ConsultRequest:
    try:
        return ConsultRequest.model_validate(dict(arguments))
    except ValidationError as error:
        raise Refusal("INVALID_INPUT", clamp(explain(error), 1_000)) from error


def prepare(
    request: ConsultRequest,
    settings: Settings,
    inventory: Inventory,
    barred: Mapping[str, str],
    default_root: Path | None,
    paths: Paths,
) -> Consultation:
    """`barred`: by a model's key, why the route policy or a spending limit rules it out."""
    job = _job(request, settings)
    wanted, warnings = _wanted(request, settings, inventory)
    roster = tuple(model for model in wanted if model.key not in barred)
    for model in wanted:
        label = model.code_name if settings.anonymous_perspectives else model.name
        warnings += [f"{label} is {barred[model.key]}."] if model.key in barred else []
    if not roster:
        problem = "The route policy or a spending limit leaves no model to ask."
        raise Refusal("NO_MATCHING_MODELS", problem, clamp(" ".join(warnings), 1_000))
    roster = roster if request.models else roster[: settings.max_models]
    named = request.workspace_root.strip() or settings.synthesizer_tools.workspace_root
    root = None
    # A scribe's material may come from anywhere, so its citations need a folder that was named.
    if named or job.mode != "scribe":
        try:
            root = _root(named, default_root, settings, paths)
        except UsageError as error:
            problem = f"workspace_root: {clamp(str(error), 1_000)}"
            if job.mode != "scribe":
                raise Refusal("INVALID_INPUT", problem) from error
            warnings.append(f"Citations were not checked. {problem}")
    return Consultation(job, roster, root, tuple(warnings))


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
        timeout_s=min(request.timeout or settings.parallel_timeout, settings.parallel_timeout),
    )


def _wanted(
    request: ConsultRequest, settings: Settings, inventory: Inventory
) -> tuple[tuple[ModelSpec, ...], list[str]]:
    enabled = inventory.enabled
    if not enabled:
        message = "No model is enabled; run `expert-council init`, or enable one under `models`."
        raise Refusal("NOT_ENOUGH_MODELS_ENABLED", message, " ".join(inventory.notes))
    if not request.models:
        return enabled, []
    wanted = {name: inventory.find(name) for name in request.models}
    roster = tuple(model for model in enabled if model in wanted.values())
    unknown = ", ".join(repr(name) for name, model in wanted.items() if model not in enabled)
    problem = f"No enabled model is called {clamp(unknown, 500)}"
    choices = clamp(", ".join(model.name for model in enabled), 1_000)
    if not roster:
        raise Refusal("NO_MATCHING_MODELS", f"{problem}; choose from: {choices}.")
    remedy = "see list_models" if settings.anonymous_perspectives else f"choose from: {choices}"
    return roster, [f"{problem}; {remedy}."] if unknown else []


def _root(named: str | Path | None, default: Path | None, settings: Settings, paths: Paths) -> Path:
    folder = Path(os.path.expanduser(named)) if named else Path()
    if not folder.is_absolute():
        if default is None:
            raise UsageError("No workspace is known; give the absolute path of your project.")
        folder = default / folder
    project = locate(folder, settings.security.allowed_workspace_roots, paths)
    return project.root / project.subfolder
