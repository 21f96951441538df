"""The flags that every command takes, and running a command against a council."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import anyio
from cyclopts import Parameter

from orchestrator.cli.views.terminal import console, note, print_json, state, text, warn
from orchestrator.config.loading import Configuration, load_configuration
from orchestrator.config.paths import absolute
from orchestrator.council.reply_size import without_absent
from orchestrator.council.services import Services, open_services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.wire import Json

T = TypeVar("T")
_FAILED = ("error", "failed", "conflict", "refused", "no-pending", "model-assessment-required")


@Parameter(name="*", group="Common")
@dataclass(frozen=True)
class Common:
    json: Annotated[bool, Parameter(help="Print JSON.")] = False
    config: Annotated[Path | None, Parameter(help="The configuration file.")] = None
    cwd: Annotated[Path | None, Parameter(help="The project; by default, this folder.")] = None
    state: Annotated[str | None, Parameter(show=False)] = None
    telemetry: Annotated[str | None, Parameter(show=False)] = None

    def load(self) -> Configuration:
        configuration = load_configuration(self.config, os.environ)
        if self.state or self.telemetry:
            warn(
                f"--state and --telemetry are ignored: state is in {configuration.paths.database}."
            )
        return configuration

    @property
    def caller(self) -> Caller:
        default = os.environ.get("EXPERT_COUNCIL_WORKSPACE") or "."
        return Caller(workspace=absolute(self.cwd or default))


DEFAULTS = Common()


def with_council(configuration: Configuration, command: Callable[[Services], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_services(configuration) as council:
            council.listener = lambda heard: note(heard) if isinstance(heard, str) else None
            for warning in council.warnings:
                warn(warning)
            return await command(council)

    return anyio.run(run)


def answer(
    common: Common,
    ask: Callable[[Services], Awaitable[Json]],
    show: Callable[[Json], None],
) -> int:
    """Prints a use case's reply, as JSON or through `show`, and returns the exit code."""
    reply = without_absent(with_council(common.load(), ask))
    status = reply.get("status")
    is_misuse = status in ("not-found", "kind-mismatch")
    if common.json:
        print_json(reply)
    elif is_misuse:
        raise UsageError(reply.get("message", status))
    else:
        show(reply)
    return 2 if is_misuse else int(status in _FAILED)


def show_status(reply: Json) -> None:
    parts = [
        state(reply["status"]),
        text(reply.get("executionId", "")),
        text(reply.get("message", "")),
    ]
    console().print(*(part for part in parts if part))
