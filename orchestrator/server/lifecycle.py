"""Running the server, with its log, until its host goes away or a signal says to stop."""

import asyncio
import gc
import json
import logging
import math
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import anyio
from anyio.abc import TaskStatus

from orchestrator.config.loading import Configuration
from orchestrator.config.settings import Settings
from orchestrator.council.services import Services, open_services
from orchestrator.domain.tool_arguments import ToolList
from orchestrator.support.text import iso_time, printable

if TYPE_CHECKING:
    from fastmcp import FastMCP

_log = logging.getLogger(__name__)
_TIDY_AFTER_SECONDS = 0.5
_FLUSH_SECONDS = 20
_THREAD_TURN_SECONDS = 0.001
"""A reply waits this long, after each row and read, for a thread that parses a large report."""

Transport = Callable[[Services, ToolList], Awaitable[None]]


def assemble(services: Services, listed: ToolList) -> "FastMCP":
    """Importing FastMCP makes many objects and no garbage, so the collector rests meanwhile."""
    gc.disable()
    try:
        from orchestrator.server.app import build_server

        return build_server(services, listed)
    finally:
        gc.freeze()
        gc.enable()


async def over_stdio(services: Services, listed: ToolList) -> None:
    await assemble(services, listed).run_stdio_async(show_banner=False)


async def serve(configuration: Configuration, transport: Transport, listed: ToolList) -> None:
    # FastMCP reads these as it is imported; left alone, it would read the working folder's .env.
    os.environ |= {
        "FASTMCP_ENV_FILE": os.devnull,
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_LOG_ENABLED": "false",
    }
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    async with open_services(configuration) as services:
        _start_logging(services.settings, services.pool.redact)  # a wrong model entry ends us now
        for warning in services.warnings:
            _log.warning("%s", warning)
        await services.runner.tasks.start(_exit_on_signal, services)
        services.runner.tasks.start_soon(_tidy, services)
        await transport(services, listed)
        await _stop(services, "The host closed.")


async def _tidy(services: Services) -> None:
    await anyio.sleep(_TIDY_AFTER_SECONDS)  # the host's first requests go first
    await (await services.get(lambda s: s.cleanup)).tidy_regularly()


async def _exit_on_signal(services: Services, *, task_status: TaskStatus[None]) -> None:
    with _stop_signals() as signals:
        task_status.started()
        await _stop(services, f"The server got {(await anext(signals)).name}.")


@contextmanager
def _stop_signals() -> Iterator[AsyncIterator[signal.Signals]]:
    if sys.platform != "win32":
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            yield signals
    else:  # the event loop takes no signal handlers there
        loop = asyncio.get_running_loop()
        send, receive = anyio.create_memory_object_stream[signal.Signals](math.inf)

        def forward(number: int, _: object) -> None:
            loop.call_soon_threadsafe(send.send_nowait, signal.Signals(number))

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, forward)
        yield receive


async def _stop(services: Services, reason: str) -> NoReturn:
    """Exits at once after storing results: threads that read stdin or build an image never end.

    Whatever is not stored in time is recovered by the next process.
    """
    with anyio.move_on_after(_FLUSH_SECONDS, shield=True):
        await services.stop_work(reason)
    logging.shutdown()
    os._exit(0)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._as_json, self._redact = as_json, redact

    def format(self, record: logging.LogRecord) -> str:
        time, message = iso_time(record.created), self._redact(super().format(record))
        if self._as_json:
            return json.dumps({"time": time, "level": record.levelname, "message": message})
        return f"{time} {record.levelname} {printable(message)}"


def _start_logging(settings: Settings, redact: Callable[[str], str]) -> None:
    """On stderr, as text or JSON, with no key in it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json", redact))
    # Libraries stay at warnings, since their debug output holds prompts and headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("orchestrator").setLevel(settings.log_level)
