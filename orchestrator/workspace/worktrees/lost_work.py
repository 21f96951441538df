"""Telling whether files that an expert wrote or moved lie outside its patch. Pure."""

import bz2
import gzip
import lzma
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from orchestrator.domain.tools import WORKSPACE

_REDIRECT = re.compile(r""">\s*["']?([^\s"';&|<>()]+)""")
_COMMAND = re.compile(r"(?:^|[;&|(])\s*(?:git\s+)?(cd|mv|cp|tee)\s((?:(?!\d>)[^;&|<>()\n])*)", re.M)
_ANY_FOLDER = "*/"
_MOST_FOLDERS = 64
# Where people send a command's output, or keep a copy.
_SCRATCH_SUFFIXES = (".log", ".out", ".txt", ".tmp", ".bak", ".orig", ".diff", ".patch")
_ARCHIVES = (".zip", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z")
_MOST_UNPACKED = 100 * 2**20
_BUILD_OUTPUT = re.compile(
    r"(^|/)(target/(test-)?classes|build/(classes|resources|intermediates|lib(\.[^/]+)?)"
    r"|out/production|(bin|obj)/(Debug|Release)|site-packages)/"
    r"|(^|/)(dist|target|build)/(.*/)?[^/]+-\d+(\.\d+)*(\.?[a-z]+\d+)?\.(tar\.gz|tgz|zip)$"
)


@dataclass(frozen=True, slots=True)
class Authorship:
    """The paths that were given to the edit tools, and those that a shell command wrote."""

    paths: frozenset[str] = frozenset()
    by_commands: frozenset[str] = frozenset()

    def after(self, tool: str, arguments: Mapping[str, Any]) -> "Authorship":
        """With what one more tool call wrote."""
        if tool in ("write_file", "edit_file"):
            return replace(self, paths=self.paths | {_path(".", str(arguments.get("path")))})
        if tool == "run":
            written = _written_by(str(arguments.get("command")))
            return replace(self, by_commands=self.by_commands | written)
        return self

    def covers(self, path: str) -> bool:
        anywhere = _ANY_FOLDER + posixpath.basename(path)
        return path in self.paths or path in self.by_commands or anywhere in self.by_commands


def _written_by(command: str) -> set[str]:
    """Each target counts in every folder that the command enters."""
    folders, targets = {"."}, _REDIRECT.findall(command)
    for program, arguments in _COMMAND.findall(command):
        words = [word.strip("\"'") for word in arguments.split()]
        operands = [word for word in words if not word.startswith("-")]
        if program == "tee":
            targets += operands
        elif operands and program != "cd":
            target = operands.pop(0 if "-t" in words else -1)
            targets += [target, *(f"{target}/{PurePosixPath(each).name}" for each in operands)]
        elif operands and len(folders) < _MOST_FOLDERS:
            folders |= {_path(folder, operands[0]) for folder in folders}
    targets = [target for target in targets if not target.endswith(_SCRATCH_SUFFIXES)]
    paths = {_path(folder, target) for folder in folders for target in targets}
    return {_ANY_FOLDER + posixpath.basename(path) if "$" in path else path for path in paths}


def _path(folder: str, name: str) -> str:
    return posixpath.relpath(posixpath.join(WORKSPACE, folder, name), WORKSPACE)


def moved_out(
    removed: Mapping[str, bytes],
    kept: Iterable[tuple[str, bytes]],
    left_out: Iterable[tuple[str, bytes]],
) -> dict[str, str]:
    """For each removed file whose content went to paths that are left out, one of those.

    A file may be edited and split as it is moved, so half of what the patch lacks is enough.
    """
    in_patch = {line for path, content in kept for line in lines_of(path, content)}
    missing: dict[str, int] = {}
    sources_by_line = defaultdict(list)
    for source, content in removed.items():
        lines = lines_of(source, content)
        # A rename within the patch is no loss, even if a build left another copy.
        if (size := _size(lines - in_patch)) > 0.1 * _size(lines):
            missing[source] = size
            for line in lines - in_patch:
                sources_by_line[line].append(source)
    found: dict[str, set[bytes]] = defaultdict(set)
    destinations: dict[str, str] = {}
    for path, packed in left_out:
        unpacked = _unpacked(path, packed)
        # An archive that cannot be read may hold anything.
        lines = set(sources_by_line) if unpacked is None else lines_of(path, unpacked)
        shared = defaultdict(set)
        for line in lines:
            for source in sources_by_line.get(line, ()):
                shared[source].add(line)
        half_of_it = _size(lines) / 2
        for source, common in shared.items():
            if _size(common) >= min(missing[source] / 5, half_of_it):  # less is chance
                found[source] |= common
                destinations.setdefault(source, path)
    return {s: path for s, path in destinations.items() if _size(found[s]) >= missing[s] / 2}


def build_copies(left_out: Collection[str], gone: Iterable[str], rest: Iterable[str]) -> set[str]:
    """The left-out files that a build made. `rest` holds the project's files that are not `gone`.

    A folder is a build's copy of another if it has a file for each one that is still there.
    """
    outputs, remaining = _stems_by_folder(left_out), _stems_by_folder(rest)
    sources = [remaining[folder] - {"", "__init__", "index"} for folder in _stems_by_folder(gone)]
    copies = {
        folder
        for folder, stems in outputs.items()
        if not remaining[folder] and any(source and source <= stems for source in sources)
    }
    return {p for p in left_out if _BUILD_OUTPUT.search(p) or p.rpartition("/")[0] in copies}


def lines_of(path: str, content: bytes) -> set[bytes]:
    """NULs part the files in a tar. A blank file has nothing but its name to be known by."""
    lines = set(map(bytes.strip, content.replace(b"\0", b"\n").splitlines())) - {b""}
    return lines or {PurePosixPath(path).name.encode(errors="replace")}


def _size(lines: Iterable[bytes]) -> int:
    return sum(map(len, lines))


def _stems_by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    stems = defaultdict(set)
    for folder, _, name in (path.rpartition("/") for path in paths):
        stems[folder].add(name.partition(".")[0])
    return stems


def _unpacked(path: str, content: bytes) -> bytes | None:
    """None for an archive that is too large, damaged or of an unknown kind."""
    suffix, stream = PurePosixPath(path).suffix.lower(), BytesIO(content)
    if suffix not in _ARCHIVES:
        return content
    try:
        if suffix == ".zip":
            archive = zipfile.ZipFile(stream)
            fits = sum(member.file_size for member in archive.infolist()) <= _MOST_UNPACKED
            return b"\n".join(map(archive.read, archive.infolist())) if fits else None
        library = {".bz2": bz2, ".xz": lzma}.get(suffix, gzip)
        unpacked: bytes = library.open(stream).read(_MOST_UNPACKED)
    except Exception:  # each format has errors of its own
        return None
    return unpacked if len(unpacked) < _MOST_UNPACKED else None
