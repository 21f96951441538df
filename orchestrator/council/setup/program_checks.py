"""Whether each configured program can be a worker. No model is called."""

from collections.abc import Sequence

from orchestrator.council.setup.findings import Finding, failed, ok
from orchestrator.domain.chat import ChatRequest
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.models import ModelSpec
from orchestrator.experts.toolboxes import WRITER_TOOLS
from orchestrator.providers.programs.catalogue import Installation
from orchestrator.providers.programs.worker import examine, list_models


async def check_program(installation: Installation, models: Sequence[ModelSpec]) -> Finding:
    """Each model is rehearsed, since a program's tools can depend on the model."""
    program, version = installation.program, ""
    opening = ChatRequest("This is a check.", (), WRITER_TOOLS)
    try:
        for model in models or await list_models(installation):
            version = await examine(installation, model.model_id, opening)
    except ProviderError as error:
        return failed(program.provider, error)
    return ok(
        program.provider,
        f"`{program.command}` {version} is signed in to a {program.plan} plan, and offers its "
        "model no tools but Expert Council's.",
    )
