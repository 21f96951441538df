"""Checking that each `path:line` in an answer exists."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.domain.consultations import Citations
from orchestrator.experts.toolboxes import host_ripgrep
from sandbox_tools.read_tools import files
from sandbox_tools.root import Root, Visibility
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import ToolError

_URL = re.compile(r"://\S+")
_CITATION = re.compile(
    r"(?<![\w./@+$-])"
    r"(?P<path>(?:[\w./@+$-]|(?<=/)[\[(]{1,2}[\w.-]{1,40}[\])]{1,2}){1,250})"  # app/[id]/page.tsx
    r":L?(?P<first>[0-9]{1,9})(?:[-–]L?(?P<last>[0-9]{1,9}))?(?![A-Za-z0-9]|\.[0-9])"
)
_FILE_NAME = re.compile(r".*\.(?!(com|org|net|io|dev|ai|local|internal|test)$)[A-Za-z]\w*")
_UNSPACED_PROSE = re.compile(r".*[\u2e80-\ud7ff](?=[A-Za-z_])")  # Chinese, Japanese, Korean
_MAX_CHECKED = 500
_MAX_LISTED = 20
_BLOCK_BYTES = 1 << 20


class _Citation(NamedTuple):
    text: str
    path: str
    first: int
    last: int


@dataclass(slots=True)
class _Counted:
    offset: int = 0
    newlines: int = 0
    is_in_a_line: bool = False

    @property
    def lines(self) -> int:
        return self.newlines + self.is_in_a_line


def check_citations(
    answer: str,
    folder: Path,
    secrets: SecretFiles,
    visibility: Visibility | None = None,
    seconds: float = math.inf,
) -> Citations | None:
    """None if nothing is cited. Blocks, and raises TimeoutError after `seconds`."""
    lines = _LineCounts(time.monotonic() + seconds)
    root = Root(folder, secrets, visibility)
    matches = {match[0]: match for match in _CITATION.finditer(_URL.sub(" ", answer))}
    citations = [_citation(root, match) for match in islice(matches.values(), _MAX_CHECKED)]
    meant = {citation.path: _file(root, citation.path) for citation in citations}
    # `localhost:8080` and `12:30` are no citations, but `Makefile:3` is.
    citations = [c for c in citations if meant[c.path] or _FILE_NAME.fullmatch(_name(c.path))]
    if shortened := {c.path for c in citations if not meant[c.path]}:
        _complete(root, shortened, meant)
    missing = [c.text for c in citations if not any(lines.has(file, c) for file in meant[c.path])]
    if len(missing) > _MAX_LISTED:
        missing[_MAX_LISTED:] = [f"…[cut: {len(missing) - _MAX_LISTED} more]"]
    return Citations(checked=len(citations), missing=tuple(missing)) if citations else None


def _citation(root: Root, match: re.Match[str]) -> _Citation:
    text, path = match[0], match["path"]
    if (prose := _UNSPACED_PROSE.match(path)) and not _file(root, path):
        text, path = text[prose.end() :], path[prose.end() :]
    return _Citation(text, path, int(match["first"]), int(match["last"] or match["first"]))


def _name(path: str) -> str:
    return PurePosixPath(path).name


def _file(root: Root, path: str) -> list[Path]:
    try:
        return [root.file(path)]
    except (ToolError, OSError):
        return []


def _complete(root: Root, paths: Iterable[str], meant: dict[str, list[Path]]) -> None:
    """Models write `loop.py:12` for a file deep in the tree; any with that ending will do."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(_name(path), []).append(path)
    for file in files(root, host_ripgrep()):
        # A citation of a path with spaces is seen only from the last of them.
        for path in by_name.get(file.rpartition("/")[2].rpartition(" ")[2], ()):
            if file.endswith((f"/{path}", f" {path}")):
                meant[path].append(root.path / file)


class _LineCounts:
    """Reads each file once, and only as far as its citations reach."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._read: dict[Path, _Counted] = {}

    def has(self, file: Path, citation: _Citation) -> bool:
        line = max(citation.first, citation.last)
        try:
            return citation.first > 0 and self._count(file, line) >= line
        except TimeoutError:
            raise
        except OSError:
            return False

    def _count(self, file: Path, enough: int) -> int:
        counted = self._read.setdefault(file, _Counted())
        with file.open("rb") as stream:
            stream.seek(counted.offset)
            while counted.lines < enough and (block := stream.read(_BLOCK_BYTES)):
                if time.monotonic() > self._deadline:
                    raise TimeoutError
                counted.offset += len(block)
                counted.newlines += block.count(b"\n")
                counted.is_in_a_line = not block.endswith(b"\n")
        return counted.lines
