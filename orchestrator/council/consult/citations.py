"""Checking that each `path:line` in an answer exists."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.domain.consultations import Citations
from orchestrator.experts.toolboxes import host_ripgrep
from sandbox_tools.read_tools import files, open_text, skip_lines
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


class _Citation(NamedTuple):
    text: str
    path: str
    first: int
    last: int


def check_citations(
    answer: str, folder: Path, secrets: SecretFiles, visibility: Visibility | None = None
) -> Citations | None:
    """None if nothing is cited. Blocks."""
    root = Root(folder, secrets, visibility)
    matches = {match[0]: match for match in _CITATION.finditer(_URL.sub(" ", answer))}
    citations = [_citation(root, match) for match in islice(matches.values(), _MAX_CHECKED)]
    meant = {citation.path: _file(root, citation.path) for citation in citations}
    # `localhost:8080` and `12:30` are no citations, but `Makefile:3` is.
    citations = [c for c in citations if meant[c.path] or _FILE_NAME.fullmatch(_name(c.path))]
    if shortened := {c.path for c in citations if not meant[c.path]}:
        _complete(root, shortened, meant)
    missing = [c.text for c in citations if not any(_has(file, c) for file in meant[c.path])]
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


def _has(file: Path, citation: _Citation) -> bool:
    line = max(citation.first, citation.last)
    try:
        with open_text(file) as stream:
            return citation.first > 0 and skip_lines(stream, line) == line
    except OSError:
        return False
