"""Commands that stay running for a host."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import anyio

from orchestrator.config.loading import Configuration, load_configuration
from orchestrator.config.paths import absolute
from orchestrator.domain.errors import UsageError
from orchestrator.domain.tool_arguments import ToolList


def serve(
    *,
    config: Path | None = None,
    http: str | None = None,
    root: Path | None = None,
    tools: ToolList = "all",
) -> None:
    """Run the MCP server, on stdio unless --http is given.

    Example: `expert-council serve --config ~/services.yaml`

    Parameters
    ----------
    config
        The configuration file.
    http
        Listen on `[HOST:]PORT`, by default on loopback. Needs `EXPERT_COUNCIL_HTTP_TOKEN`.
    root
        Refuse every project outside this folder. HTTP needs it beyond loopback.
    tools
        core lists only what daily work needs, which takes less of a host's context.
    """
    configuration = load_configuration(config, os.environ)
    _serve(_confined(configuration, root) if root else configuration, http, tools)


def ai_council(
    *,
    config: Path | None = None,
    max_models: int | None = None,
    parallel_timeout: int | None = None,
    log_level: str | None = None,
    log_format: str | None = None,
    openai_api_key: str | None = None,
    openrouter_api_key: str | None = None,
) -> None:
    """Expert Council's MCP server, under House of Wisdom's launch command.

    Each flag overrides the setting of the same name.

    Example: `ai-council --config ~/services.yaml --max-models 2`
    """
    flags = {
        "max_models": max_models,
        "parallel_timeout": parallel_timeout,
        "log_level": log_level,
        "log_format": log_format,
        "openai_api_key": openai_api_key,
        "openrouter_api_key": openrouter_api_key,
    }
    _serve(load_configuration(config, os.environ, flags))


def own(execution_id: str, /, *, config: Path | None = None) -> None:
    """Internal: run one detached execution to its end."""
    from orchestrator.council.services import open_services

    configuration = load_configuration(config, os.environ, json.load(sys.stdin))

    async def run() -> None:
        async with open_services(configuration) as services:
            await services.delegator.take_over(execution_id, lambda: print("owned", flush=True))

    anyio.run(run)


def _serve(
    configuration: Configuration, address: str | None = None, tools: ToolList = "all"
) -> None:
    from orchestrator.server import lifecycle

    transport: lifecycle.Transport = lifecycle.over_stdio
    if address is not None:
        from orchestrator.server.http import over_http

        has_root = bool(configuration.settings.security.allowed_workspace_roots)
        transport = over_http(address, configuration.environ, has_root=has_root)
    anyio.run(lifecycle.serve, configuration, transport, tools)


def _confined(configuration: Configuration, folder: Path) -> Configuration:
    """Allows only what both `folder` and the configuration allow."""
    root, settings = absolute(folder).resolve(), configuration.settings
    if not root.is_dir():
        raise UsageError(f"--root {folder} is not a folder; name the one that holds your projects.")
    allowed = [absolute(path).resolve() for path in settings.security.allowed_workspace_roots]
    roots = tuple(
        path if path.is_relative_to(root) else root
        for path in allowed or [root]
        if path.is_relative_to(root) or root.is_relative_to(path)
    )
    if not roots:
        raise UsageError(
            f"--root {folder} is outside security.allowedWorkspaceRoots; add it there."
        )
    security = settings.security.model_copy(update={"allowed_workspace_roots": roots})
    return replace(configuration, settings=settings.model_copy(update={"security": security}))
