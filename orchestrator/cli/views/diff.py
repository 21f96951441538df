"""A patch in the terminal, with what the tests showed about each changed line."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from orchestrator.cli.views.terminal import text
from orchestrator.domain.lines import LineState, MarkedLines, ToRead
from orchestrator.domain.verdicts import GateReport
from orchestrator.support.unified_diff import DiffRow, diff_rows

_STYLES = {"file": "bold", "hunk": "cyan", "added": "green", "removed": "red"}
_STATE_STYLES = {LineState.HELD: "dim", LineState.NOT_RUN: "bold yellow"}
_MARK_WIDTH = max(map(len, LineState))
_LEGEND = "> marks what to read. held: a test fails without it. run: it runs, but is not held."


def show_diff(console: Console, patch: bytes, gate: GateReport | None = None) -> None:
    for shown in _rows(patch.decode(errors="replace"), gate):
        console.print(shown, soft_wrap=True)


def _rows(diff: str, gate: GateReport | None) -> Iterator[Text]:
    margin = _Margin(gate) if gate and (gate.marked_lines or gate.to_read) else None
    for row in diff_rows(diff):
        if row.kind == "header" and row.text.startswith(("index ", "--- ", "+++ ")):
            continue
        shown = text(row.text, _STYLES.get(row.kind, ""))
        yield Text.assemble(margin.beside(row), shown) if margin and row.new_line else shown
    if margin:
        yield text(_LEGEND, "dim")


class _Margin:
    def __init__(self, gate: GateReport) -> None:
        self._marked: defaultdict[str, list[MarkedLines]] = defaultdict(list)
        self._to_read: defaultdict[str, list[ToRead]] = defaultdict(list)
        for marked in gate.marked_lines or ():
            self._marked[marked.path].append(marked)
        for listed in gate.to_read or ():
            self._to_read[listed.path].append(listed)

    def beside(self, row: DiffRow) -> Text:
        is_listed = any(each.includes(row.new_line) for each in self._to_read[row.path])
        marked = self._marked[row.path] if row.kind == "added" else []
        state = next((each.state for each in marked if each.includes(row.new_line)), None)
        return Text.assemble(
            ("> " if is_listed else "  ", "bold yellow"),
            (f"{state or '':{_MARK_WIDTH}} ", _STATE_STYLES.get(state, "yellow") if state else ""),
        )
