"""The tools that run in this process, and the list of those of writers."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import Toolbox, ToolOutcome, ToolSpec
from orchestrator.experts.orientation import CONVENTION_FILES
from orchestrator.support.text import describe_list
from orchestrator.support.threads import off_loop_cancellable
from orchestrator.workspace.history.views import ProjectHistory
from sandbox_tools.read_tools import files
from sandbox_tools.root import Root, Visibility
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import SIGNATURES, Parameter, Signature, ToolError
from sandbox_tools.toolset import invoke, read_tools

_HISTORY = Signature(
    "Read the git history. view: log (commits), blame (who last changed each line of path) or "
    "show (the diff of commit ref; with a file as path, that file as it was then).",
    (
        Parameter("view", required=True),
        Parameter("path"),
        Parameter("ref"),
        Parameter("offset", "integer"),
    ),
)
HISTORY_TOOL = ToolSpec("git_history", _HISTORY.description, _HISTORY.schema())
READ_ONLY_TOOLS = (
    "read_file",
    "list_dir",
    "glob_search",
    "content_search",
    "think",
    HISTORY_TOOL.name,
)
INSTALL_TOOL = ToolSpec(
    "install_dependencies",
    "Install the dependencies again from the manifests as you have edited them.",
    Signature("").schema(),
)


def host_ripgrep() -> str:
    """The `ripgrep` package's, which is not on PATH when this is installed as an isolated tool."""
    # Not by `shutil.which`, which on Windows looks in the current folder first.
    beside = (Path(sys.executable).with_name(name) for name in ("rg", "rg.exe"))
    return next((str(path) for path in beside if os.access(path, os.X_OK)), "rg")


def _specs(names: Iterable[str]) -> list[ToolSpec]:
    return [ToolSpec(n, SIGNATURES[n].description, SIGNATURES[n].schema()) for n in names]


WRITER_TOOLS = tuple(_specs(SIGNATURES))


class ReadOnlyToolbox:
    """Tools that only read. They start no program but ripgrep, and git to list files."""

    red_tests: Sequence[str] = ()

    def __init__(
        self,
        root: Path,
        secrets: SecretFiles,
        allowed: Sequence[str] | None = None,
        *,
        visibility: Visibility | None = None,
        withheld: dict[str, str] | None = None,
    ) -> None:
        tools = read_tools(root, secrets, host_ripgrep(), visibility, withheld)
        self._tools = {n: tool for n, tool in tools.items() if allowed is None or n in allowed}
        self._root = Root(root, secrets, visibility)
        self.specs = _specs(self._tools)

    async def paths(self) -> list[str]:
        return await off_loop_cancellable(self._list_files)

    def _list_files(self) -> list[str]:
        root = self._root
        with suppress(ToolError, OSError):  # the model is told why when it calls a tool
            # Ripgrep lists no symlink, and these are often links to one shared file.
            links = [n for n in CONVENTION_FILES if os.path.islink(root.path / n) and root.shows(n)]
            return [*files(root, host_ripgrep()), *links]
        return []

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        text, ok = await off_loop_cancellable(invoke, self._tools, name, arguments)
        return ToolOutcome(text, ok)


class WithHistory:
    """Adds `git_history`. It runs here, since a container is never given the old commits."""

    def __init__(self, toolbox: Toolbox, history: ProjectHistory) -> None:
        self._toolbox, self._history = toolbox, history
        self.specs = (*toolbox.specs, HISTORY_TOOL)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        if name != HISTORY_TOOL.name:
            return await self._toolbox.call(name, arguments)
        tools, signatures = {name: self._history.answer}, {name: _HISTORY}
        return ToolOutcome(*await off_loop_cancellable(invoke, tools, name, arguments, signatures))


def describe_withheld(tallies: Sequence[Tally]) -> list[str]:
    """What a model was not shown. It names files and kinds of secret, never a value."""
    withheld = [f"{path} ({why})" for t in tallies for path, why in t.withheld.copy().items()]
    masked = [what for tally in tallies for what in tally.masked.values()]
    return [
        *describe_list("Withheld from the model", list(dict.fromkeys(withheld))),
        *describe_list("Masked for the model", list(dict.fromkeys(masked))),
    ]
