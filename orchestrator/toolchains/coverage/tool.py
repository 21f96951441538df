"""The shape of a coverage tool: shell text to put before a test command, and a reader."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import ClassVar

from orchestrator.toolchains.folders import TreeFolder

FOLDER = "/tmp/council/lines"
"""Holds the tools' scripts."""
OUTPUT = f"{FOLDER}/output"
"""A folder that is empty as each run starts."""
WANTED = f"{OUTPUT}/wanted.json"
"""The lines to measure, by absolute path. It exists only in a run that measures."""
ANY_TEST = ""

Wanted = Mapping[str, Collection[int]]
"""Line numbers by path, from the repository's root."""

Coverage = Mapping[str, Mapping[int, Collection[str]]]
"""By path and line, the scopes that ran it. A line that was not measured has no entry.

A scope is a test's id, the file or package with which ids start, or `ANY_TEST`.
"""

Hit = tuple[str, int, str | None]
"""A path, a line and a scope. With None for the scope, it says only that the line was measured."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CoverageTool:
    """Serves all projects of one language in a repository."""

    suffixes: ClassVar[tuple[str, ...]]
    result: ClassVar[str]
    """The file that `read` takes."""
    runs_whole_files: ClassVar[bool] = False
    """Whether asking for a test runs every test of its file."""

    tree: TreeFolder
    scratches: Sequence[str]
    """`ProjectContext.scratch` of each project."""
    is_test: Callable[[str], bool]
    is_built: bool
    """Whether tests may run what a build step made of the source."""

    @staticmethod
    def started_with(test: str) -> str:
        """The program or file that is built and started for it. Empty where one serves all."""
        return ""

    def files(self) -> dict[str, str]:
        """Scripts to write into the container, by absolute path."""
        raise NotImplementedError

    def before(self, wanted: Wanted, *, stops_early: bool) -> str:
        """Runs before a test command, in its shell. Nothing is wanted unless the run measures."""
        raise NotImplementedError

    def after(self, wanted: Wanted) -> str | None:
        """Makes `result`, unless the tests have."""
        return None

    def read(self, text: str, wanted: Wanted) -> Iterable[Hit]:
        raise NotImplementedError

    def narrowed(self, command: str, tests: Collection[str]) -> str:
        """A detected suite's command, without work that these tests do not need."""
        return command


def coverage_of(hits: Iterable[Hit], wanted: Wanted) -> Coverage:
    found: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for path, line, scope in hits:
        if line in wanted.get(path, ()):
            found[path][line].update(() if scope is None else [scope])
    return {path: dict(lines) for path, lines in found.items()}


def script(name: str) -> str:
    return (resources.files(__package__) / "scripts" / name).read_text("utf-8")
