"""Putting line evidence on a patch: a mark on each line, and the places that are left to read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from markupsafe import Markup

from orchestrator.domain.lines import Advice, LineRange, LineState, MarkedLines, ToRead
from orchestrator.domain.verdicts import GateReport
from orchestrator.page.diffs.colours import coloured
from orchestrator.page.diffs.files import FileDiff, Hunk, Line, files_of
from orchestrator.support.text import printable, valid_unicode

MOST_LINES = 30_000
"""A browser cannot lay out many more."""
_LONG = 500
_SOME_ARE_HELD = (Advice.SKIM, Advice.READ_LISTED)
RangeT = TypeVar("RangeT", bound=LineRange)


@dataclass(slots=True)
class Row:
    """A line, ready to show."""

    line: Line
    html: Markup
    state: LineState | None = None
    is_to_read: bool = False
    stops: list[ToRead] = field(default_factory=list)
    """The places to read that begin here."""


@dataclass(frozen=True, slots=True)
class MarkedFile:
    """One file of a patch, ready to show."""

    diff: FileDiff
    hunks: list[tuple[str, list[Row]]]
    stops: list[ToRead]
    """Places to read that are on none of its rows."""
    lines_not_shown: int


@dataclass(frozen=True, slots=True)
class MarkedDiff:
    """A whole patch, ready to show."""

    files: list[MarkedFile]
    stops_elsewhere: list[ToRead]
    """Places to read in files that the patch does not change."""
    is_measured: bool
    """If not, every hunk is left to read."""
    stop_count: int
    lacks_colours: bool
    is_long: bool


def mark_patch(patch: str, gate: GateReport | None, most_coloured: int) -> MarkedDiff:
    is_measured = gate is not None and bool(gate.to_read or gate.advice in _SOME_ARE_HELD)
    marks = _by_path(gate.marked_lines or () if gate else ())
    to_read = _by_path(gate.to_read or () if gate else ())
    files, shown = [], 0
    for diff in files_of(patch):
        hunks, key = [], _key(diff.path)
        states = _states(marks[key]) if is_measured else None
        for hunk in diff.hunks:
            if lines := hunk.lines[: MOST_LINES - shown]:
                html = coloured(diff.path, lines, most_coloured - shown)
                hunks.append((hunk.header, list(_rows(hunk, html, states))))
                shown += len(lines)
        rows = [row for _, part in hunks for row in part]
        left = sum(len(hunk.lines) for hunk in diff.hunks) - len(rows)
        files.append(MarkedFile(diff, hunks, _place(to_read.pop(key, []), rows), left))
    hunk_count = sum(len(file.hunks) or 1 for file in files)
    return MarkedDiff(
        files=files,
        stops_elsewhere=[stop for stops in to_read.values() for stop in stops],
        is_measured=is_measured,
        stop_count=len(gate.to_read or ()) if gate and is_measured else hunk_count,
        lacks_colours=shown > most_coloured,
        is_long=shown > _LONG,
    )


def _key(path: str) -> str:
    """As a stored result has it, which need not be as git does."""
    return printable(valid_unicode(path))


def _by_path(ranges: Sequence[RangeT]) -> defaultdict[str, list[RangeT]]:
    grouped = defaultdict(list)
    for each in ranges:
        grouped[_key(each.path)].append(each)
    return grouped


def _states(marks: Sequence[MarkedLines]) -> dict[int, LineState]:
    return {number: each.state for each in marks for number in range(each.start, each.end + 1)}


def _rows(hunk: Hunk, html: Sequence[Markup], states: dict[int, LineState] | None) -> Iterator[Row]:
    for line, shown in zip(hunk.lines, html, strict=False):
        if line.kind != "added":
            yield Row(line, shown)
        elif states is None:
            yield Row(line, shown, LineState.UNKNOWN if line.text.strip() else None)
        else:
            yield Row(line, shown, states.get(line.new))


def _place(stops: Sequence[ToRead], rows: Sequence[Row]) -> list[ToRead]:
    """Puts each on its first changed row, and returns those that have none."""
    changed = defaultdict(list)
    for row in rows:
        if row.line.kind != "context":
            changed[row.line.new].append(row)
    last = max(changed, default=0)
    unplaced: list[ToRead] = []
    for stop in stops:
        numbers = range(stop.start, min(stop.end, last) + 1)
        covered = [row for number in numbers for row in changed.get(number, ())]
        for row in covered:
            row.is_to_read = True
        (covered[0].stops if covered else unplaced).append(stop)
    return unplaced
