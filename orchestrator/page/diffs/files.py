"""Reading the patches that git wrote for us."""

import re
from dataclasses import dataclass, field
from typing import Literal

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_ESCAPED = re.compile(rb"\\([0-7]{3}|.)")
_LETTER_ESCAPES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_MODES = {"100644": "a plain file", "100755": "executable", "120000": "a symbolic link"}


@dataclass(slots=True)
class Line:
    """One line of a hunk."""

    kind: Literal["added", "removed", "context"]
    text: str
    old: int
    new: int
    """In the patched file. A removed line has the number of the line that follows it."""
    ending: str = ""
    """Named only if it is no plain line feed."""


@dataclass(slots=True)
class Hunk:
    """Changed lines that lie close together, with those around them."""

    header: str
    lines: list[Line] = field(default_factory=list)


@dataclass(slots=True)
class FileDiff:
    """What a patch does to one file."""

    path: str
    notes: list[str] = field(default_factory=list)
    """What its lines do not show, such as a rename or a new mode."""
    hunks: list[Hunk] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for hunk in self.hunks for line in hunk.lines)


def files_of(patch: str) -> list[FileDiff]:
    files: list[FileDiff] = []
    old = new = 0
    # Only a line feed ends a line for git, and each line of a hunk starts with its sign.
    for row in patch.split("\n"):
        if row.startswith("diff --git "):
            files.append(FileDiff(_path_in(row.removeprefix("diff --git "))))
        elif not (row and files):
            continue
        elif found := _HUNK.match(row):
            old, new = int(found[1]), int(found[2])
            new += f"+{new},0 @@" in found[0]  # an empty side names the line before it
            files[-1].hunks.append(Hunk(row.removesuffix("\r")))
        elif not files[-1].hunks:
            _read_header(row, files[-1])
        elif row.startswith("\\"):
            last = files[-1].hunks[-1].lines[-1]
            last.text += "\r" if last.ending else ""
            last.ending = "no newline"
        else:
            files[-1].hunks[-1].lines.append(_line(row, old, new))
            old, new = old + (row[0] != "+"), new + (row[0] != "-")
    return files


def _line(row: str, old: int, new: int) -> Line:
    text, ending = (row[1:-1], "CRLF") if row.endswith("\r") else (row[1:], "")
    if row[0] == "+":
        return Line("added", text, old, new, ending)
    return Line("removed" if row[0] == "-" else "context", text, old, new, ending)


def _read_header(row: str, file: FileDiff) -> None:
    mode = row.rpartition(" ")[2]
    if row.startswith("new file mode "):
        file.notes += ["new"] if mode == "100644" else ["new", _MODES.get(mode, mode)]
    elif row.startswith("deleted file mode "):
        file.notes.append("deleted")
    elif row.startswith("new mode "):
        file.notes.append(f"now {_MODES.get(mode, mode)}")
    elif row.startswith("index ") and mode == "120000":
        file.notes.append(_MODES[mode])
    elif row.startswith("rename from "):
        file.notes.append(f"renamed from {_unquoted(row.removeprefix('rename from '))}")
    elif row.startswith("rename to "):
        file.path = _unquoted(row.removeprefix("rename to "))
    elif row == "GIT binary patch":
        file.notes.append("binary, so its content is not shown")


def _path_in(both: str) -> str:
    """Of `a/NAME b/NAME`. The two differ only in a rename, whose own header corrects this."""
    return _unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        given = found[1]
        return bytes(
            [int(given, 8) if len(given) == 3 else _LETTER_ESCAPES.get(given[0], given[0])]
        )

    if not name.startswith('"'):
        return name
    quoted = name[1:-1].encode(errors="surrogateescape")
    return _ESCAPED.sub(byte, quoted).decode(errors="surrogateescape")
