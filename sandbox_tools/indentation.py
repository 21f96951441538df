"""Placing an edit whose `old` has the file's text, but not its indentation."""

from __future__ import annotations

from collections.abc import Sequence

_TAB_WIDTHS = (4, 2, 8, 3)
_BLANKS = b" \t"


def loose_places(lines: Sequence[bytes], old: Sequence[bytes]) -> list[int]:
    """The first line of each run that equals `old`, but for the blanks at its lines' ends."""
    text, wanted = [line.strip() for line in lines], [line.strip() for line in old]
    if not any(wanted):
        return []
    return [
        n for n, line in enumerate(text) if line == wanted[0] and text[n : n + len(old)] == wanted
    ]


def reindented(
    found: Sequence[bytes], old: Sequence[bytes], new: Sequence[bytes], *, prefers_tabs: bool
) -> list[bytes] | None:
    """`new` as the file would indent it, given that `old` stands for the lines `found`.

    None unless all of `old` is off in the same way, and every such reading gives the same lines.
    """
    if [line.strip() for line in old] == [line.strip() for line in new]:
        return None  # an edit of indentation alone, which may already have been made
    pairs = [(_indent(a), _indent(b)) for a, b in zip(old, found, strict=True) if a.strip()]
    indents = b"".join(real for _, real in pairs)
    uses_tabs = b"\t" in indents if indents else prefers_tabs
    if all(typed == real for typed, real in pairs):  # only trailing blanks differed
        readings = {tuple(new): 0}
    elif _may_begin_mid_line(pairs, new):
        return None
    else:
        readings = _readings(pairs, new, uses_tabs)
    if not readings and old[0].strip() and not _indent(old[0]):
        # Copied from the middle of its first line, so the others stand where they really do.
        first = _indent(found[0]) + new[0] if new and new[0].strip() else b""
        rest = _readings(pairs[1:], new[1:], uses_tabs) if new else {}
        readings = {(first, *lines): 0 for lines, shift in rest.items() if shift == 0}
    best = [lines for lines, shift in readings.items() if shift == 0] or list(readings)
    if len(best) != 1:
        return None
    # A line that the edit only repeats keeps its bytes, trailing blanks included.
    kept = {line.rstrip(): line for line in found if line.strip()}
    return [
        line if typed not in old else kept.get(line.rstrip(), line)
        for typed, line in zip(new, best[0], strict=True)
    ]


def _may_begin_mid_line(pairs: Sequence[tuple[bytes, bytes]], new: Sequence[bytes]) -> bool:
    """One line without its indent cannot show whether the later lines of `new` have theirs."""
    later = [line for line in new if line.strip()][1:]
    return len(pairs) == 1 and not pairs[0][0] and bool(later) and all(map(_indent, later))


def _readings(
    pairs: Sequence[tuple[bytes, bytes]], new: Sequence[bytes], uses_tabs: bool
) -> dict[tuple[bytes, ...], int]:
    """For each width of a tab that explains the difference: the lines, and how far they moved."""
    readings: dict[tuple[bytes, ...], int] = {}
    # Whoever typed the file's tabs means spaces as spaces, as in a comment or a string.
    means_spaces = any(b"\t" in typed for typed, _ in pairs)
    for width in _TAB_WIDTHS:
        shifts = {
            len(real.expandtabs(width)) - len(typed.expandtabs(width)) for typed, real in pairs
        }
        if len(shifts) != 1:
            continue
        shift, seen, lines = shifts.pop(), dict(pairs), []
        for line in new:
            typed = _indent(line)
            columns = len(typed.expandtabs(width)) + shift
            can_be_tabs = not (means_spaces and b" " in typed)
            if not line.strip():
                lines.append(b"")
            elif typed in seen:
                lines.append(seen[typed] + line.lstrip(_BLANKS))
            elif columns < 0 or (uses_tabs and (columns % width or not can_be_tabs)):
                break
            else:
                indent = b"\t" * (columns // width) if uses_tabs else b" " * columns
                lines.append(indent + line.lstrip(_BLANKS))
        else:
            if shift == 0 or tuple(lines) not in readings:
                readings[tuple(lines)] = shift
    return readings


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(_BLANKS))]
