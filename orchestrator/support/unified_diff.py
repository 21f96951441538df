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
    """From the first hunk on: the patched file's path, or a deleted file's."""
    old_line: int = 0
    new_line: int = 0
    """For a line that one side lacks, that side's number is of the line that follows."""


def diff_rows(diff: str) -> Iterator[DiffRow]:
    path, old, new, is_header, is_binary = "", 0, 0, True, False
    for text in diff.replace("\r\n", "\n").removesuffix("\n").split("\n") if diff else ():
        if text.startswith("diff --git "):
            path, is_header, is_binary = "", True, False
            yield DiffRow("file", text)
        elif is_binary:
            continue
        elif hunk := _HUNK.match(text):
            # An empty side is given by the line before it.
            old, new = int(hunk[1]) + (hunk[2] == ",0"), int(hunk[3]) + (hunk[4] == ",0")
            is_header = False
            yield DiffRow("hunk", text, path)
        elif is_header:
            if text.startswith(("--- ", "+++ ")) and text[4:] != "/dev/null":
                path = _unquoted(text[4:].removesuffix("\t")).partition("/")[2]
            is_binary = text == "GIT binary patch"
            yield DiffRow("header", text)
        elif kind := _KINDS.get(text[:1]):
            yield DiffRow(kind, text, path, old, new)
            old, new = old + (kind != "added"), new + (kind != "removed")
        else:
            yield DiffRow("note", text, path)


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return escape_decode(name[1:-1].encode(), "replace")[0].decode(errors="replace")
