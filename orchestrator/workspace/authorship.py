"""Which files an expert wrote on purpose, as opposed to what its builds and tests wrote. Pure."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from orchestrator.domain.sandboxes import WORKSPACE

_REDIRECT = re.compile(r""">\s*["']?([^\s"';&|<>()]+)""")
_COMMAND = re.compile(r"(?:^|[;&|(])\s*(?:git\s+)?(cd|mv|cp|tee)\s((?:(?!\d>)[^;&|<>()\n])*)", re.M)
_ANY_FOLDER = "*/"
_MOST_FOLDERS = 64
# Where people send a command's output, or keep a copy.
_SCRATCH_SUFFIXES = (".log", ".out", ".txt", ".tmp", ".bak", ".orig", ".diff", ".patch")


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
