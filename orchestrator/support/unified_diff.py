"""The rows of a diff in git's format, each with its file and its line numbers."""

import re
from codecs import escape_decode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_HUNK = re.compile(r"@@ -(\d+)(,\d+)? \+(\d+)(,\d+)? @@")
RowKind = Literal["file", "header", "hunk", "added", "removed", "context", "note"]
_KINDS: dict[str, RowKind] = {"+": "added", "-": "removed", " ": "context", "": "context"}


@dataclass(frozen=True, slots=True)
class DiffRow:
    """A `file` row starts each file, and `header` rows follow it. Binary content has no rows."""

    kind: RowKind
    text: str
    """With its sign."""
    path: str = ""
    """The patched file's path, or a deleted file's. In a rename, only from `rename to` on."""
    old_line: int = 0
    new_line: int = 0
    """For a line that one side lacks, that side's number is of the line that follows."""
    is_crlf: bool = False
    """A carriage return was taken from the end of `text`."""


def diff_rows(diff: str) -> Iterator[DiffRow]:
    path, old, new, is_header, is_binary = "", 0, 0, True, False
    for whole in diff.removesuffix("\n").split("\n") if diff else ():
        text = whole.removesuffix("\r")
        if text.startswith("diff --git "):
            both, is_header, is_binary = text.removeprefix("diff --git "), True, False
            path = unquoted(both[len(both) // 2 + 1 :]).partition("/")[2]
            yield DiffRow("file", text, path)
        elif is_binary:
            continue
        elif hunk := _HUNK.match(text):
            # An empty side is given by the line before it.
            old, new = int(hunk[1]) + (hunk[2] == ",0"), int(hunk[3]) + (hunk[4] == ",0")
            is_header = False
            yield DiffRow("hunk", text, path)
        elif is_header:
            if text.startswith(("--- ", "+++ ")) and text[4:] != "/dev/null":
                path = unquoted(text[4:].removesuffix("\t")).partition("/")[2]
            elif text.startswith("rename to "):
                path = unquoted(text.removeprefix("rename to "))
            is_binary = text == "GIT binary patch"
            yield DiffRow("header", text, path)
        elif kind := _KINDS.get(text[:1]):
            yield DiffRow(kind, text, path, old, new, text != whole)
            old, new = old + (kind != "added"), new + (kind != "removed")
        else:
            yield DiffRow("note", text, path)


def unquoted(name: str) -> str:
    """A file's name, from the form in which git prints it."""
    if not name.startswith('"'):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    return escape_decode(escaped, "replace")[0].decode(errors="surrogateescape")
