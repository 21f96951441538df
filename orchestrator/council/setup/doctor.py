"""Checking an installation. Nothing that is broken stops the other checks."""

import re
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from orchestrator.config.compositions import read_compositions
from orchestrator.config.loading import Configuration, load_configuration
from orchestrator.config.paths import Paths
from orchestrator.config.route_policy import RoutePolicy, read_route_policy
from orchestrator.config.settings import Settings
from orchestrator.council.services import open_services
from orchestrator.council.setup.findings import Finding, failed, ok, warning
from orchestrator.council.setup.model_checks import check_models
from orchestrator.domain.errors import ConfigError, CouncilError
from orchestrator.domain.events import Notify
from orchestrator.domain.platforms import NEEDS_WSL, is_windows
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.support.threads import off_loop

# From this release on, git can be told to ignore the user's own settings.
_OLDEST_GIT = (2, 32)


async def examine(
    config: Path | None,
    environ: Mapping[str, str],
    report: Callable[[Finding], None],
    notify: Notify,
    *,
    live: bool,
) -> None:
    try:
        configuration, is_sound = load_configuration(config, environ), True
    except ConfigError as error:
        report(failed("configuration", error))
        configuration = Configuration(
            settings=Settings(), paths=Paths.from_environment(environ), environ=environ
        )
        is_sound = False
    else:
        files = ", ".join(map(str, configuration.files))
        report(ok("configuration", files or "No file; `expert-council init` writes one."))
    policy = _check_routing_files(configuration.paths, report)
    report(await off_loop(_check_git))
    try:
        async with open_services(configuration) as services:
            for message in services.warnings:
                report(warning("configuration", message))
            engines = services.sandboxes.engines
            async for finding in _check_sandboxes(configuration, engines, notify):
                report(finding)
            if is_sound:
                try:
                    pool, inputs = services.pool, await services.routing.inputs()
                except ConfigError as error:
                    report(failed("models", error))
                    return
                async for finding in check_models(pool, inputs, environ, policy, notify, live=live):
                    report(finding)
    except* CouncilError as errors:
        report(failed("state", errors.exceptions[0]))
    except* OSError as errors:
        remedy = "fix that, or set EXPERT_COUNCIL_DATA_DIR"
        report(failed("state", f"{errors.exceptions[0]}; {remedy}."))


def _check_routing_files(paths: Paths, report: Callable[[Finding], None]) -> RoutePolicy | None:
    try:
        read_compositions(paths.compositions)
    except ConfigError as error:
        report(failed("compositions", error))
    try:
        policy = read_route_policy(paths.route_policy)
    except ConfigError as error:
        report(failed("route policy", f"Nothing is routed until it is fixed. {error}"))
        return None
    exists = paths.route_policy.exists()
    report(ok("route policy", paths.route_policy if exists else "None; every model is allowed."))
    return policy


def _check_git() -> Finding:
    try:
        said = subprocess.check_output(["git", "--version"], encoding="utf-8", timeout=30).strip()
    except (OSError, subprocess.SubprocessError) as error:
        return failed("git", f"git does not run ({error}); install it, and put it on the PATH.")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        return warning("git", f"{said} is old; install {_OLDEST_GIT[0]}.{_OLDEST_GIT[1]} or later.")
    return ok("git", said)


async def _check_sandboxes(
    configuration: Configuration, engines: EnginePool, notify: Notify
) -> AsyncIterator[Finding]:
    settings, paths = configuration.settings, configuration.paths
    yield ok("state", paths.data)
    if is_windows():
        yield warning("engine", NEEDS_WSL)
        return
    if not engines.has_room():
        yield warning("room", "Memory or disk is short, so writers will queue; free some.")
    if settings.security.workspace_strategy == "read-only":
        yield ok("engine", "None is needed: security.workspaceStrategy is read-only.")
        return
    for engine in engines.all:
        async for check in engine.examine(paths.worktrees, notify):
            yield (ok if check.passed else failed)(check.name, check.message)
