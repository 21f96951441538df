"""The flags that every command takes, and running a command against the services."""

import os
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated, TypeVar

import anyio
from cyclopts import Parameter

from orchestrator.cli.views.terminal import console, note, print_json, state, text, warn
from orchestrator.config.loading import Configuration, load_configuration
from orchestrator.config.paths import absolute
from orchestrator.council.services import Services, open_services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.executions import Caller
from orchestrator.domain.wire import Wire

if TYPE_CHECKING:
    from orchestrator.council.executions.lookup import ExecutionReply

T = TypeVar("T")
WireT = TypeVar("WireT", bound=Wire)
_TIME_TO_STOP_S = 3
_FAILED = ("error", "failed", "conflict", "refused", "no-pending", "model-assessment-required")


@Parameter(name="*", group="Common")
@dataclass(frozen=True)
class Common:
    """The flags that every command takes."""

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


def with_services(configuration: Configuration, command: Callable[[Services], Awaitable[T]]) -> T:
    def show_step(event: Event) -> None:
        if event.kind is EventKind.STEP:
            note(event.text)

    async def run() -> T:
        with _repeated_interrupt_as_one():
            async with open_services(configuration) as services:
                services.runner.listener = show_step
                warn(*services.warnings)
                return await command(services)

    return anyio.run(run)


@contextmanager
def _repeated_interrupt_as_one() -> Iterator[None]:
    """At a second one, asyncio raises in whatever code runs, which can leave a thread waiting.

    That is a last resort, and programs such as `timeout` deliver each interrupt twice.
    """
    cancel, ignored_until = signal.getsignal(signal.SIGINT), 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal ignored_until
        if callable(cancel) and time.monotonic() >= ignored_until:
            ignored_until = ignored_until or time.monotonic() + _TIME_TO_STOP_S
            cancel(number, frame)

    signal.signal(signal.SIGINT, interrupt if callable(cancel) else cancel)
    try:
        yield
    finally:
        if not ignored_until:  # otherwise the process is ending, and repeats may still come
            signal.signal(signal.SIGINT, cancel)


def answer(
    common: Common, ask: Callable[[Services], Awaitable[WireT]], show: Callable[[WireT], None]
) -> int:
    """Prints a use case's reply, as JSON or through `show`, and returns the exit code."""
    reply = with_services(common.load(), ask)
    status = getattr(reply, "status", None)
    is_misuse = status in ("not-found", "kind-mismatch")
    if common.json:
        print_json(reply.to_json())
    elif is_misuse:
        raise UsageError(getattr(reply, "message", status))
    else:
        show(reply)
    return 2 if is_misuse else int(status in _FAILED)


def show_status(reply: "ExecutionReply") -> None:
    parts = [state(reply.status), text(reply.execution_id), text(reply.message or "")]
    console().print(*(part for part in parts if part))
