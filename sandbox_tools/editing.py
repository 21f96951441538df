"""edit_file and write_file. Edits work on bytes, so all outside the match stays as it was."""

from __future__ import annotations

import codecs
import difflib
import re
from itertools import islice

from sandbox_tools.line_endings import encode_like, wants_crlf
from sandbox_tools.pages import whole_words
from sandbox_tools.root import Root
from sandbox_tools.signatures import ToolError

_MAX_BYTES = 16 * 2**20
_PLACES_SHOWN = 5
_LINES_SHOWN = 20


def write_file(root: Root, path: str, content: str) -> str:
    target = root.resolve(path)
    old = b""
    if target.exists():
        with root.file(path).open("rb") as stream:
            old = stream.read(_MAX_BYTES)
    data = encode_like(old, content, crlf=wants_crlf(root.path, target))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return f"Wrote {len(data)} bytes to {root.relative(target)}."


def edit_file(root: Root, path: str, old: str, new: str, replace_all: bool = False) -> str:
    target = root.file(path)
    if target.stat().st_size > _MAX_BYTES:
        raise ToolError(f"{path} is over {_MAX_BYTES >> 20} MiB; change it with run.")
    data = target.read_bytes()
    if b"\0" in data:
        raise ToolError(f"{path} is binary or UTF-16, not UTF-8 text; change it with run.")
    if not new.isascii() and data.decode(errors="replace").encode() != data:
        raise ToolError(f"{path} is not UTF-8, so `new` must be ASCII; or change it with run.")
    edited, places = replace(data, old, new, replace_all)
    if data.startswith(codecs.BOM_UTF8):
        edited = codecs.BOM_UTF8 + edited.removeprefix(codecs.BOM_UTF8)
    target.write_bytes(edited)
    where = f"at line {_line_at(data, places[0])}" if len(places) == 1 else f"{len(places)} times"
    return f"Edited {root.relative(target)} {where}."


def replace(data: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, list[int]]:
    """The edited bytes, and where the matches were. A line break matches either kind."""
    old_lines, new_lines = (
        text.encode().replace(b"\r\n", b"\n").split(b"\n") for text in (old, new)
    )
    if not old:
        raise ToolError("`old` is empty; give the text to replace, or use write_file.")
    if old_lines == new_lines:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    pattern = rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old_lines))
    # The look-ahead finds matches that overlap, which are just as ambiguous.
    finder = pattern if replace_all else b"(?=%s)" % pattern
    places = [match.start() for match in re.finditer(finder, data)]
    if not places:
        raise ToolError(_missing(data, old))
    if len(places) > 1 and not replace_all:
        raise ToolError(_ambiguous(data, places))
    if len(new_lines) == 1:
        return re.sub(pattern, lambda _: new_lines[0], data), places
    return re.sub(pattern, lambda m: _ending_at(data, m.start()).join(new_lines), data), places


def _ending_at(data: bytes, place: int) -> bytes:
    """The line ending in use there: the line's own or, on an open last line, the one before."""
    end = data.find(b"\n", place)
    if end < 0:
        end = data.rfind(b"\n")
    return b"\r\n" if end > 0 and data[end - 1 : end] == b"\r" else b"\n"


def _missing(data: bytes, old: str) -> str:
    lines = _lines(data)
    wanted = [line.strip()[:200] for line in old.split("\n")]
    stripped = [line.strip()[:200] for line in lines]
    anchor = max(wanted, key=len)
    message = "`old` was not found, and nothing was changed."
    close = difflib.get_close_matches(anchor, set(stripped), n=1, cutoff=0.4)
    if not close:
        return f"{message} Nothing in the file is like it; read the file first."
    start = max(
        (max(n - wanted.index(anchor), 0) for n, line in enumerate(stripped) if line == close[0]),
        key=lambda n: sum(map(str.__eq__, wanted, stripped[n : n + len(wanted)])),
    )
    nearest = _numbered(lines, start - 1, start + len(wanted) + 1)
    return f"{message} Copy it exactly, without line numbers. The nearest lines:\n{nearest}"


def _ambiguous(data: bytes, places: list[int]) -> str:
    lines = _lines(data)
    numbers = dict.fromkeys(_line_at(data, place) for place in places[:_PLACES_SHOWN])
    return (
        f"`old` occurs {len(places)} times, and nothing was changed. Add neighbouring lines to "
        "make it unique, or set replace_all. The first places:\n"
        + "\n...\n".join(_numbered(lines, number - 2, number + 1) for number in numbers)
    )


def _lines(data: bytes) -> list[str]:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


def _line_at(data: bytes, place: int) -> int:
    return data.count(b"\n", 0, place) + 1


def _numbered(lines: list[str], start: int, stop: int) -> str:
    rows = islice(enumerate(lines[max(start, 0) : stop], max(start, 0) + 1), _LINES_SHOWN)
    return "\n".join(f"{n}\t{_short(line)}" for n, line in rows)


def _short(line: str) -> str:
    return f"{whole_words(line[:200])} [cut]" if len(line) > 200 else line
