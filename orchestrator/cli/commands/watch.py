"""`watch`: one execution's events, or a live table of everything that is running."""

import json
import math
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import anyio
from cyclopts import Parameter, validators
from rich.console import Console
from rich.live import Live

from orchestrator.cli.durations import timeout_in_ms
from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.views.events import Panels, plain
from orchestrator.cli.views.status import running_table
from orchestrator.cli.views.terminal import console, note, print_json
from orchestrator.council.services import Services
from orchestrator.domain.events import EventKind, RecordedEvent
from orchestrator.domain.tool_arguments import ExecutionCall
from orchestrator.domain.wire import parse
from orchestrator.store.streams import stream_path
from orchestrator.support.threads import off_loop_quick

_ATTEMPT_ENDINGS = (EventKind.STOPPED, EventKind.COMPLETED, EventKind.FAILED)
Show = Callable[[RecordedEvent], None]
Milliseconds = Annotated[int, Parameter(validator=validators.Number(gte=1))]


@dataclass(frozen=True, slots=True)
class Patience:
    """How long `watch` keeps looking."""

    follow: bool
    interval_s: float
    timeout_s: float
    quiet_s: float


def watch(
    *,
    execution: Annotated[str | None, Parameter(name="--exec")] = None,
    follow: bool = False,
    folder: Annotated[Path | None, Parameter(name="--dir")] = None,
    interval_ms: Milliseconds = 1_000,
    timeout: str | None = None,
    timeout_ms: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    quiet_ms: Milliseconds = 15_000,
    style: Literal["auto", "plain", "panel"] = "auto",
    columns: Annotated[int | None, Parameter(validator=validators.Number(gte=20))] = None,
    color: Annotated[bool | None, Parameter(negative="--no-color")] = None,
    max_lines: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=50))] = 10,
    max_chars: Annotated[int, Parameter(validator=validators.Number(gte=20, lte=400))] = 120,
    hold: Annotated[bool, Parameter(show=False)] = False,
    common: Common = DEFAULTS,
) -> int:
    """Watch everything that is running, or one expert's steps.

    What tools and models said is recorded only if `expertWindow` is `interactive`.

    Examples: `expert-council watch`, `expert-council watch --exec 3fa9 --follow`

    Parameters
    ----------
    execution
        Show this execution's steps instead of the table.
    follow
        Keep going until it ends.
    folder
        Where the streams are.
    interval_ms
        How often to look.
    timeout
        When to stop looking, such as 90s; for one execution, by default 5m.
    timeout_ms
        The same, in milliseconds.
    quiet_ms
        How long a stream with no final event may be silent after an attempt has ended.
    style
        auto is panel in a terminal, and plain in a pipe.
    columns
        The width to draw for.
    color
        Override what the terminal and NO_COLOR say.
    max_lines
        Lines shown of each tool's output.
    max_chars
        Characters shown of each such line.
    """
    out, timeout_ms = console(color=color, columns=columns), timeout_in_ms(timeout, timeout_ms)
    if execution is None:
        live = follow or (sys.stdout.isatty() and not common.json)
        limit_s = timeout_ms and timeout_ms / 1000
        with_services(
            common.load(), lambda c: _table(c, out, common.json, live, interval_ms / 1000, limit_s)
        )
        return 0
    patience = Patience(follow, interval_ms / 1000, (timeout_ms or 300_000) / 1000, quiet_ms / 1000)
    is_panel = style == "panel" or (style == "auto" and sys.stdout.isatty())
    panels = Panels(out, max_lines, max_chars)

    def show(event: RecordedEvent) -> None:
        if common.json:
            print(json.dumps(event.to_json()), flush=True)
        elif is_panel:
            panels.show(event)
        else:
            out.print(plain(event, max_chars), soft_wrap=True)

    execution_id = parse(ExecutionCall, {"execution_id": execution}).execution_id
    if folder and (stream := stream_path(folder, execution_id)).exists():
        anyio.run(_follow_stream, stream, patience, show)
    else:
        with_services(common.load(), lambda s: _follow(s, execution_id, folder, patience, show))
    if hold and sys.stdin.isatty():
        note("Press Enter to close.")
        sys.stdin.readline()
    return 0


async def _table(
    services: Services,
    out: Console,
    as_json: bool,
    live: bool,
    interval_s: float,
    limit_s: float | None,
) -> None:
    with (
        Live(console=out, auto_refresh=False, redirect_stdout=False)
        if out.is_terminal and not as_json
        else nullcontext() as screen,
        anyio.move_on_after(limit_s),
    ):
        while True:
            if as_json:
                print_json((await services.status.status("running")).to_json())
            elif screen:
                screen.update(running_table(out, await services.lookup.running()), refresh=True)
            else:
                out.print(running_table(out, await services.lookup.running()))
            if not live:
                return
            await anyio.sleep(interval_s)


async def _follow(
    services: Services, given: str, folder: Path | None, patience: Patience, show: Show
) -> None:
    """Its stream, if one was recorded, and otherwise its event log."""
    streams, seen = folder or services.paths.streams, 0
    execution_id = given
    if stream_path(streams, given).exists():
        await services.lookup.find(given)  # closes the stream of a dead owner
    else:
        execution_id = (await services.lookup.require(given)).id
    if (stream := stream_path(streams, execution_id)).exists():
        return await _follow_stream(stream, patience, show)

    async def read() -> list[RecordedEvent] | None:
        nonlocal seen
        has_ended = (await services.lookup.require(execution_id)).result is not None
        events = await off_loop_quick(services.executions.events, execution_id, seen)
        seen += len(events)
        return events if events or not has_ended else None

    return await _show_events(read, replace(patience, quiet_s=math.inf), show)


async def _follow_stream(path: Path, patience: Patience, show: Show) -> None:
    async def read() -> list[RecordedEvent] | None:
        return list(_whole_lines(stream)) or ([] if path.exists() else None)

    with path.open("rb") as stream:
        await _show_events(read, patience, show)


async def _show_events(
    read: Callable[[], Awaitable[list[RecordedEvent] | None]], patience: Patience, show: Show
) -> None:
    """`read` gives the events that are new, or None if no more can come."""
    began = heard = time.monotonic()
    between_attempts = False
    while (events := await read()) is not None:
        for event in events:
            show(event)
            if event.kind == EventKind.DELEGATION_FINAL:
                return None
            heard, between_attempts = time.monotonic(), event.kind in _ATTEMPT_ENDINGS
        if not patience.follow:
            return None
        if between_attempts and time.monotonic() - heard >= patience.quiet_s:
            return note("The stream went quiet after an attempt ended, with no final event.")
        if (left := patience.timeout_s - (time.monotonic() - began)) <= 0:
            return note("--timeout-ms expired; the expert may still be running.")
        await anyio.sleep(min(patience.interval_s, left))
    return note("Its events were deleted, or were never recorded.")


def _whole_lines(stream: BinaryIO) -> Iterator[RecordedEvent]:
    while (raw := stream.readline()).endswith(b"\n"):
        with suppress(ValueError):  # a line that a full disk cut short
            yield RecordedEvent.model_validate(json.loads(raw))
    stream.seek(-len(raw), os.SEEK_CUR)
