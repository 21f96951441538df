"""Writing to the terminal. Whatever a model, a repository or a user wrote goes through `text`."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from orchestrator.domain.executions import short_id as short_id
from orchestrator.domain.wire import Json
from orchestrator.support.text import one_line, printable
from orchestrator.support.units import dollars as dollars
from orchestrator.support.units import duration as duration

_UNWRAPPED = 10_000
STYLES = {
    **dict.fromkeys(("proven", "self-tested", "success", "applied", "undone", "approve"), "green"),
    **dict.fromkeys(("no-regression", "running", "working", "gate"), "cyan"),
    **dict.fromkeys(
        ("needs-review", "unverified", "partial", "aborted", "asking", "unsure"), "yellow"
    ),
    **dict.fromkeys(("failed", "conflict", "refused", "reject"), "red"),
}


def console(
    *, stderr: bool = False, color: bool | None = None, columns: int | None = None
) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    if color is None and os.environ.get("NO_COLOR"):
        color = False
    return Console(
        stderr=stderr,
        # A pipe gets whole lines: nothing is wrapped for a width that it does not have.
        width=columns or (None if is_terminal else _UNWRAPPED),
        force_terminal=color or None,
        no_color=color is False,
        color_system="auto" if color is None else "256" if color else None,
        markup=False,
        emoji=False,
        highlight=False,
    )


def text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def line(value: object, style: str = "") -> Text:
    return Text(one_line(str(value)), style, no_wrap=True, overflow="ellipsis")


def state(word: str | None) -> Text:
    return line(word or "", STYLES.get(word or "", ""))


class Trimmed:
    """A table without the spaces that pad its last column, which a pipe or a copy would keep."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segments in console.render_lines(self._table, options, pad=False):
            row = Text.assemble(*((each.text, each.style or "") for each in segments))
            row.rstrip()
            yield row


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, wrap: str = "") -> Trimmed:
    """Only the column `wrap` takes more than a line; the others are cut if they must be."""
    made = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        made.add_column(heading, overflow="fold" if heading == wrap else "ellipsis")
    for row in rows:
        made.add_row(
            *(
                cell
                if isinstance(cell, Text)
                else (text if heading == wrap else line)("" if cell is None else cell)
                for heading, cell in zip(headings, row, strict=True)
            )
        )
    return Trimmed(made)


def labelled(rows: Sequence[tuple[str, RenderableType]], gap: int = 2) -> Trimmed:
    grid = Table.grid(padding=(0, gap))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return Trimmed(grid)


def print_json(reply: Json) -> None:
    """Escaped to ASCII, so that no control character reaches a terminal."""
    print(json.dumps(reply, indent=2 if sys.stdout.isatty() else None), flush=True)


def complain(message: str) -> None:
    console(stderr=True).print(Text.assemble(("error: ", "red"), text(message)), soft_wrap=True)


def warn(*messages: str) -> None:
    for message in messages:
        shown = Text.assemble(("warning: ", "yellow"), text(message))
        console(stderr=True).print(shown, soft_wrap=True)


def note(message: object) -> None:
    console(stderr=True).print(line(message, "dim"))


def name_hosts(hosts: Sequence[str]) -> None:
    console(stderr=True).print(text(f"Code goes to {', '.join(hosts)}.", "dim"), soft_wrap=True)
