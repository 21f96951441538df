"""`consult`: each model's answer, as it arrives."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from cyclopts import Parameter

from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.piped_input import read_piped_input
from orchestrator.cli.views.page_link import link_to_page
from orchestrator.cli.views.result import show_consult_totals, show_perspective
from orchestrator.cli.views.terminal import (
    console,
    name_hosts,
    note,
    print_json,
    short_id,
)
from orchestrator.config.loading import Configuration
from orchestrator.council.services import Services
from orchestrator.domain.consultations import LONGEST_CONTEXT, ConsultRefused, ConsultRequest
from orchestrator.domain.errors import CouncilError, UsageError
from orchestrator.domain.results import Status
from orchestrator.domain.wire import parse

T = TypeVar("T")


def consult(
    question: str,
    /,
    *,
    context: str | None = None,
    mode: Literal["scribe", "translator", "scholar"] | None = None,
    models: Annotated[list[str] | None, Parameter(name="--model", alias="--models")] = None,
    workspace: Annotated[Path | None, Parameter(alias="--workspace-root")] = None,
    scope_hint: str | None = None,
    tool_budget: int | None = None,
    timeout: int | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Ask several models one question, and show every answer unmerged.

    Example: `expert-council consult "Is the cache safe under threads?" --mode scholar`

    Piped input is added to the context: `git diff | expert-council consult "Review this"`

    Parameters
    ----------
    question
        What to ask.
    context
        Background to the question.
    mode
        scribe reads no files, translator a few, scholar as many as it needs.
    models
        A model to ask; repeat it for more.
    workspace
        The folder that they may read.
    scope_hint
        Where to start reading.
    tool_budget
        The most rounds of tool calls.
    timeout
        Seconds for each model.
    """
    configuration, here = common.load(), common.caller.workspace
    tools = configuration.settings.synthesizer_tools
    is_in_repository = here and any((f / ".git").exists() for f in (here, *here.parents))
    if is_in_repository and not (workspace or tools.workspace_root):
        workspace = here  # so that citations are checked, also where no file is read
    if is_in_repository and mode is None and not tools.enabled:
        note("The models read no files; --mode scholar lets them.")
    piped = read_piped_input(LONGEST_CONTEXT)
    arguments = {
        "question": question,
        "context": "\n\n".join(filter(None, [context, piped])),
        "mode": mode,
        "models": models,
        "workspace_root": workspace and str(workspace.absolute()),
        "scope_hint": scope_hint,
        "tool_budget": tool_budget,
        "timeout": timeout,
    }

    from orchestrator.council.consult.service import Observer
    from orchestrator.server import consult_reply

    out, observer = console(), Observer(on_hosts=name_hosts)
    if common.json:
        reply = _after_tidying(
            configuration, lambda s: consult_reply.consult(s, arguments, common.caller, observer)
        )
        print_json(reply)
        kind = reply.get("error", {}).get("type")
        return 2 if kind in ("user_input_error", "configuration_error") else int(bool(kind))
    observer.on_answer = lambda perspective: show_perspective(out, perspective)
    request = parse(ConsultRequest, arguments)
    try:
        execution_id, result = _after_tidying(
            configuration,
            lambda services: services.consult.consult(request, common.caller, observer),
        )
    except ConsultRefused as refusal:
        raise UsageError(" ".join(dict.fromkeys([str(refusal), refusal.details]))) from refusal
    if result.status is not Status.SUCCESS:  # each model's own failure is on the screen already
        raise CouncilError("No model answered.")
    show_consult_totals(result)
    link_to_page(configuration.paths, execution_id)
    note(f"To read it again: expert-council result {short_id(execution_id)}")
    return 0


def _after_tidying(configuration: Configuration, work: Callable[[Services], Awaitable[T]]) -> T:
    """Or someone who only consults would keep every question and answer."""

    async def run(services: Services) -> T:
        await services.cleanup.tidy()
        return await work(services)

    return with_services(configuration, run)
