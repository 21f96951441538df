"""Which of the files that a test run or a build wrote are not the expert's work. Pure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestrator.workspace.worktrees.command_lines import CommandLine, Step

REASON = "written by a test run or a build"
# A runner records these as a part of the change, without being asked to.
_RECORDS = re.compile(
    r"snapshot|golden|cassette|\.(snap|ambr)$|\.(approved|verified)\.|-regressions(/|$)"
    r"|[.-]lock(\.json|\.ya?ml|b|file)?$|(^|/)(go\.(mod|sum|work\.sum)|package\.json)$",
    re.IGNORECASE,
)
# A build step or a hook of the tests may generate or format source.
_SOURCE = re.compile(
    r"\.(pyi?|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|java|kts?|scala|rb|php|cs|fs|exs?|erl|swift|dart"
    r"|[ch](pp|xx)?|cc|sh|sql|proto|graphql|s?css)$"
)
_LOG_OR_OBJECT = re.compile(r"\.(log|o|obj|d|a|so|class|gcda|gcno|profraw)$")
_LOG_OR_DATABASE = re.compile(r"\.(log|db|sqlite3?)$")
_OUTPUT_FOLDERS = frozenset(
    {"build", "_build", "dist", "out", "target", "obj", "coverage", "htmlcov", "TestResults"}
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Written:
    """A file that changed while a command line ran, and held none of the expert's work before."""

    path: str
    is_new: bool
    new_folders: tuple[str, ...] = ()
    """The names of the folders above it that the project did not have."""
    is_program: bool = False
    """A compiled executable."""
    was_output: bool = False
    """An earlier test run or build wrote it."""


def is_output(file: Written, line: CommandLine) -> bool:
    if _is_named(file.path, line.written):
        return False
    if not file.is_new and _is_named(file.path, line.removed):
        return False
    if Step.UNKNOWN in line.steps:
        # Any of its commands may have written the file, unless the tests are known to write it.
        return file.was_output and line.ends_with_tests
    if not _OUTPUT_FOLDERS.isdisjoint(file.new_folders):
        return True
    if _RECORDS.search(file.path) or _SOURCE.search(file.path):
        return False
    if Step.BUILDS in line.steps:  # a build is often run for what it generates
        return file.is_new and (file.is_program or bool(_LOG_OR_OBJECT.search(file.path)))
    if Step.TEST_SCRIPT in line.steps and not file.is_new:
        return bool(_LOG_OR_DATABASE.search(file.path))
    return True


def _is_named(path: str, globs: Iterable[str]) -> bool:
    parts = path.split("/")
    return any(glob in parts or any(fnmatchcase(part, glob) for part in parts) for glob in globs)
