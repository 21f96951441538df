"""The tools of readers, which run in this process, and the list of those of writers."""

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import ToolOutcome, ToolSpec
from orchestrator.support.text import describe_list
from orchestrator.support.threads import off_loop_cancellable
from sandbox_tools.root import Visibility
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import SIGNATURES, Signature
from sandbox_tools.toolset import invoke, read_tools

READ_ONLY_TOOLS = ("read_file", "list_dir", "glob_search", "content_search", "think")
INSTALL_TOOL = ToolSpec(
    "install_dependencies",
    "Install the dependencies again from the manifests as you have edited them.",
    Signature("").schema(),
)


def host_ripgrep() -> str:
    """The `ripgrep` package's, which is not on PATH when this is installed as an isolated tool."""
    return shutil.which("rg", path=str(Path(sys.executable).parent)) or "rg"


def _specs(names: Iterable[str]) -> list[ToolSpec]:
    return [ToolSpec(n, SIGNATURES[n].description, SIGNATURES[n].schema()) for n in names]


WRITER_TOOLS = tuple(_specs(SIGNATURES))


class ReadOnlyToolbox:
    """Tools that only read. They start no program but ripgrep, and git to list files."""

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
        self.specs = _specs(self._tools)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        text, ok = await off_loop_cancellable(invoke, self._tools, name, arguments)
        return ToolOutcome(text, ok)


def describe_withheld(tallies: Sequence[Tally]) -> list[str]:
    """What a model was not shown. It names files and kinds of secret, never a value."""
    withheld = [f"{path} ({why})" for t in tallies for path, why in t.withheld.copy().items()]
    masked = [what for tally in tallies for what in tally.masked.values()]
    return [
        *describe_list("Withheld from the model", list(dict.fromkeys(withheld))),
        *describe_list("Masked for the model", list(dict.fromkeys(masked))),
    ]
