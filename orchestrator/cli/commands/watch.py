"""`watch`: one execution's event stream, or a live table of everything that is running."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import anyio
from cyclopts import Parameter, validators
from rich.console import Console
from rich.live import Live

from orchestrator.cli.options import DEFAULTS, Common, with_council
from orchestrator.cli.views.events import Panels, plain
from orchestrator.cli.views.status import running_table
from orchestrator.cli.views.terminal import console, note, print_json
from orchestrator.council.executions import lookup, status
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import EventKind
from orchestrator.domain.tool_arguments import ExecutionCall
from orchestrator.domain.wire import Json, parse
from orchestrator.store.streams import stream_path

_ATTEMPT_ENDINGS = (EventKind.STOPPED, EventKind.COMPLETED, EventKind.FAILED)
Milliseconds = Annotated[int, Parameter(validator=validators.Number(gte=1))]


@dataclass(frozen=True, slots=True)
class Patience:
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

    Steps are recorded when `security.observability.expertWindow` is `interactive`.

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
    timeout_ms
        When to stop looking; for one execution, by default 300000.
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
    out = console(color=color, columns=columns)
    if execution is None:
        live = follow or (sys.stdout.isatty() and not common.json)
        limit_s = timeout_ms and timeout_ms / 1000
        with_council(
            common.load(), lambda c: _table(c, out, common.json, live, interval_ms / 1000, limit_s)
        )
        return 0
    patience = Patience(follow, interval_ms / 1000, (timeout_ms or 300_000) / 1000, quiet_ms / 1000)
    is_panel = style == "panel" or (style == "auto" and sys.stdout.isatty())
    panels = Panels(out, max_lines, max_chars)
    for event in _events(_find_stream(execution, folder, common), patience):
        if common.json:
            print(json.dumps(event), flush=True)
        elif is_panel:
            panels.show(event)
        else:
            out.print(plain(event, max_chars), soft_wrap=True)
    if hold and sys.stdin.isatty():
        note("Press Enter to close.")
        sys.stdin.readline()
    return 0


async def _table(
    council: Services,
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
                print_json(await status.whole_status(council, "running"))
            elif screen:
                screen.update(running_table(out, await lookup.running(council)), refresh=True)
            else:
                out.print(running_table(out, await lookup.running(council)))
            if not live:
                return
            await anyio.sleep(interval_s)


def _find_stream(given: str, folder: Path | None, common: Common) -> Path:
    execution_id = parse(ExecutionCall, {"execution_id": given}).execution_id
    if folder and stream_path(folder, execution_id).exists():
        return stream_path(folder, execution_id)

    async def find(council: Services) -> Path:
        streams = folder or council.paths.streams
        if stream_path(streams, execution_id).exists():
            await lookup.find(council, execution_id)  # closes the stream of a dead owner
            return stream_path(streams, execution_id)
        execution = await lookup.require(council, execution_id)
        if not stream_path(streams, execution.id).exists():
            raise UsageError(
                f"No steps of {execution.id} were recorded; set security.observability."
                "expertWindow to interactive, or run `expert-council watch` for the table."
            )
        return stream_path(streams, execution.id)

    return with_council(common.load(), find)


def _events(path: Path, patience: Patience) -> Iterator[Json]:
    began = heard = time.monotonic()
    between_attempts = False
    with path.open("rb") as stream:
        while True:
            for event in _whole_lines(stream):
                yield event
                if event.get("kind") == EventKind.DELEGATION_FINAL:
                    return
                heard, between_attempts = time.monotonic(), event.get("kind") in _ATTEMPT_ENDINGS
            if not patience.follow:
                return
            if not path.exists():
                return note("The stream was deleted.")
            if between_attempts and time.monotonic() - heard >= patience.quiet_s:
                return note("The stream went quiet after an attempt ended, with no final event.")
            if (left := patience.timeout_s - (time.monotonic() - began)) <= 0:
                return note("--timeout-ms expired; the expert may still be running.")
            time.sleep(min(patience.interval_s, left))


def _whole_lines(stream: BinaryIO) -> Iterator[Json]:
    while (raw := stream.readline()).endswith(b"\n"):
        with suppress(ValueError):  # a line that a full disk cut short
            if isinstance(event := json.loads(raw), dict):
                yield event
    stream.seek(-len(raw), os.SEEK_CUR)
