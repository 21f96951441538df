"""Giving a whole new text the line endings and byte-order mark of the file that it replaces."""

from __future__ import annotations

import codecs
import fnmatch
from pathlib import Path

_ENCODINGS = (  # UTF-32's little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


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
