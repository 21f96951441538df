"""Which files an expert wrote on purpose, as opposed to what its builds and tests wrote. Pure."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.domain.tools import WORKSPACE

_REDIRECT = re.compile(r""">\s*["']?([^\s"';&|<>()]+)""")
_WRITING_COMMAND = re.compile(r"(?:^|[;&|(])\s*(?:git\s+)?(?:mv|cp|tee)\s([^;&|<>\n]*)", re.M)
# Where people send a command's output, or keep a copy.
_SCRATCH_SUFFIXES = (".log", ".out", ".txt", ".tmp", ".bak", ".orig", ".diff", ".patch")


@dataclass(frozen=True, slots=True)
class Authorship:
    """Paths given to the edit tools, and names of files that a shell command wrote or moved."""

    paths: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()

    def after(self, tool: str, arguments: Mapping[str, Any]) -> "Authorship":
        """With what one more tool call wrote."""
        if tool in ("write_file", "edit_file"):
            path = posixpath.join(WORKSPACE, str(arguments.get("path")))
            return Authorship(self.paths | {posixpath.relpath(path, WORKSPACE)}, self.names)
        if tool == "run":
            return Authorship(self.paths, self.names | _names_in(str(arguments.get("command"))))
        return self

    def covers(self, path: str) -> bool:
        return path in self.paths or posixpath.basename(path) in self.names


def _names_in(command: str) -> set[str]:
    operands = [word for words in _WRITING_COMMAND.findall(command) for word in words.split()]
    targets = [word.strip("\"'") for word in (*_REDIRECT.findall(command), *operands)]
    return {posixpath.basename(path) for path in targets if not path.endswith(_SCRATCH_SUFFIXES)}
