"""A patch's rows, grouped by file and hunk."""

from dataclasses import dataclass, field

from orchestrator.support.unified_diff import RowKind, diff_rows, unquoted

_MODES = {"100644": "a plain file", "100755": "executable", "120000": "a symbolic link"}


@dataclass(slots=True)
class Line:
    """One line of a hunk."""

    kind: RowKind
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
    for row in diff_rows(patch):
        if row.kind == "file":
            files.append(FileDiff(row.path))
        elif row.kind == "header":
            files[-1].path = row.path
            files[-1].notes += _notes_in(row.text)
        elif row.kind == "hunk":
            files[-1].hunks.append(Hunk(row.text))
        elif row.kind == "note":
            last = files[-1].hunks[-1].lines[-1]
            last.text += "\r" if last.ending else ""
            last.ending = "no newline"
        else:
            ending = "CRLF" if row.is_crlf else ""
            line = Line(row.kind, row.text[1:], row.old_line, row.new_line, ending)
            files[-1].hunks[-1].lines.append(line)
    return files


def _notes_in(header: str) -> list[str]:
    mode = header.rpartition(" ")[2]
    if header.startswith("new file mode "):
        return ["new"] if mode == "100644" else ["new", _MODES.get(mode, mode)]
    if header.startswith("deleted file mode "):
        return ["deleted"]
    if header.startswith("new mode "):
        return [f"now {_MODES.get(mode, mode)}"]
    if header.startswith("index ") and mode == "120000":
        return [_MODES[mode]]
    if header.startswith("rename from "):
        return [f"renamed from {unquoted(header.removeprefix('rename from '))}"]
    return ["binary, so its content is not shown"] if header == "GIT binary patch" else []
