"""What carries out a model's tool calls: a toolbox, and the running container behind a writer's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

WORKSPACE = "/workspace"
"""Where every container sees its tree."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool, as a model is told of it."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ToolOutcome:
    """What a model is told of its call."""

    text: str
    ok: bool = True


class Toolbox(Protocol):
    """The tools that one model may call."""

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        """A mistake of the model's is an outcome. Only a dead sandbox raises."""
        ...


class ProjectToolbox(Toolbox, Protocol):
    """The tools over one project's files, and what is known of it before any call."""

    async def paths(self) -> Sequence[str]:
        """Every file that the model may see, from the root."""
        ...

    @property
    def red_tests(self) -> Sequence[str]:
        """The tests that fail without a patch. Empty while that is not known."""
        ...


@dataclass(frozen=True, slots=True)
class CommandResult:
    """How a shell command ended."""

    exit_code: int
    output: str
    """Both streams in order. Of a long output, the head and the tail."""
    timed_out: bool = False
    duration_ms: int = 0
    limits: tuple[str, ...] = ()
    """Which of memory, processes and disk ran out. The end of the output says so too."""


class Sandbox(Protocol):
    """Every method raises SandboxError once the container is dead or has broken protocol."""

    @property
    def limits_reached(self) -> Sequence[str]:
        """A sentence on each limit that it has run into."""
        ...

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        """One of the tools in `sandbox_tools`, answered in words for a model."""
        ...

    async def run(
        self,
        command: str,
        timeout: float,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> CommandResult:
        """A shell command, from the root of the tree.

        `on_output` gets its output so far, every few seconds, in a worker thread.
        """
        ...

    async def read(self, path: str, limit: int) -> bytes | None:
        """A file anywhere in the container. None if it is missing or over `limit` bytes."""
        ...

    async def sync(self) -> None:
        """Makes the host's worktree equal to the container's."""
        ...
