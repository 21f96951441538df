"""edit_file and write_file. Edits work on bytes, so all outside the match stays as it was."""

from __future__ import annotations

import codecs
import difflib
import fnmatch
import re
from collections.abc import Mapping
from itertools import accumulate, islice
from pathlib import Path

from sandbox_tools import syntax
from sandbox_tools.indentation import loose_places, reindented
from sandbox_tools.read_tools import whole_words
from sandbox_tools.root import Root
from sandbox_tools.signatures import ToolError

_MAX_BYTES = 16 * 2**20
_PLACES_SHOWN = 5
_LINES_SHOWN = 20
_ENCODINGS = (  # UTF-32's little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def write_file(root: Root, env: Mapping[str, str] | None, path: str, content: str) -> str:
    target = root.resolve(path)
    old = b""
    if target.exists():
        with root.file(path).open("rb") as stream:
            old = stream.read(_MAX_BYTES)
    data = encode_like(old, content, crlf=wants_crlf(root.path, target))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    name = root.relative(target)
    return f"Wrote {len(data)} bytes to {name}.{syntax.warning(name, old, data, env)}"


def edit_file(
    root: Root,
    env: Mapping[str, str] | None,
    path: str,
    old: str,
    new: str,
    replace_all: bool = False,
) -> str:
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
    name = root.relative(target)
    return f"Edited {name} {where}.{syntax.warning(name, data, edited, env)}"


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
        if forgiven := _replace_loosely(data, old_lines, new_lines):
            return forgiven
        raise ToolError(_missing(data, old))
    if len(places) > 1 and not replace_all:
        raise ToolError(_ambiguous(data, places))
    if len(new_lines) == 1:
        return re.sub(pattern, lambda _: new_lines[0], data), places
    return re.sub(pattern, lambda m: _ending_at(data, m.start()).join(new_lines), data), places


def _replace_loosely(
    data: bytes, old: list[bytes], new: list[bytes]
) -> tuple[bytes, list[int]] | None:
    """For an `old` that fits one run of whole lines, but for its indentation or trailing blanks."""
    takes_line_break = len(old) > 1 and not old[-1].strip()
    if takes_line_break:
        if new[-1] != old[-1]:
            return None  # it would join the next line, or indent it
        old, new = old[:-1], new[:-1]
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    rows = data[len(mark) :].split(b"\n")
    lines = [row.removesuffix(b"\r") for row in rows]
    firsts = loose_places(lines, old)
    starts = list(accumulate((len(row) + 1 for row in rows), initial=len(mark)))
    if len(firsts) > 1:
        raise ToolError(
            "`old` was not found as you indented it, and nothing was changed. Its text is in "
            f"{len(firsts)} places; copy one exactly:\n{_places(data, [starts[n] for n in firsts])}"
        )
    if not firsts:
        return None
    first, last = firsts[0], firsts[0] + len(old) - 1
    prefers_tabs = data.count(b"\n\t") > data.count(b"\n ")
    written = reindented(lines[first : last + 1], old, new, prefers_tabs=prefers_tabs)
    if written is None:
        return None
    start = starts[first]
    end = starts[last] + len(lines[last]) if written else starts[last + 1]
    return data[:start] + _ending_at(data, start).join(written) + data[end:], [start]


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
    return (
        f"`old` occurs {len(places)} times, and nothing was changed. Add neighbouring lines to "
        "make it unique, or set replace_all. The first places:\n" + _places(data, places)
    )


def _places(data: bytes, places: list[int]) -> str:
    lines = _lines(data)
    numbers = dict.fromkeys(_line_at(data, place) for place in places[:_PLACES_SHOWN])
    return "\n...\n".join(_numbered(lines, number - 2, number + 1) for number in numbers)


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


def encode_like(old: bytes, content: str, *, crlf: bool) -> bytes:
    """`crlf` counts only if `old` has no line break to go by."""
    mark, encoding = next((pair for pair in _ENCODINGS if old.startswith(pair[0])), (b"", "utf-8"))
    if mark:
        content = content.removeprefix("\ufeff")
    before = old[len(mark) :].decode(encoding, errors="replace")
    if "\n" in before and "\0" not in before:
        content = _with_endings_of(before, content)
    elif crlf and "\0" not in content:
        content = content.replace("\r\n", "\n").replace("\n", "\r\n")
    return mark + content.encode(encoding)


def _with_endings_of(before: str, content: str) -> str:
    """A line that was there keeps its own ending. A new one gets the commoner."""
    usual = "\r\n" if 2 * before.count("\r\n") > before.count("\n") else "\n"
    endings: dict[str, list[str]] = {}
    for line in reversed(before.split("\n")[:-1]):
        ending = "\r\n" if line.endswith("\r") else "\n"
        endings.setdefault(line.removesuffix("\r"), []).append(ending)
    *lines, last = content.replace("\r\n", "\n").split("\n")
    return "".join(line + (endings.get(line) or [usual]).pop() for line in lines) + last


def wants_crlf(root: Path, target: Path) -> bool:
    """Whether a .gitattributes gives the file `eol=crlf`. The nearest, and its last line, win."""
    wanted = False
    for folder in reversed(target.parents):
        attributes = folder / ".gitattributes"
        if not folder.is_relative_to(root) or not attributes.is_file():
            continue
        below = target.relative_to(folder).as_posix()
        for line in attributes.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            pattern, *settings = line.split() or [""]
            for setting in settings if _fits(pattern, below) else ():
                if setting.startswith("eol=") or setting in ("-text", "binary", "-eol", "!eol"):
                    wanted = setting == "eol=crlf"
    return wanted


def _fits(pattern: str, path: str) -> bool:
    if "/" not in pattern:
        return fnmatch.fnmatchcase(path.rpartition("/")[2], pattern)
    pattern = pattern.removeprefix("/")
    if "**" not in pattern and pattern.count("/") != path.count("/"):
        return False
    return any(fnmatch.fnmatchcase(path, form) for form in (pattern, pattern.replace("**/", "")))
