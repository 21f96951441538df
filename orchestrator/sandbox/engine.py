"""The seam: all that the product asks of whatever runs its containers.

`docker/` and `kubernetes/` implement it, and `tests/conformance/` holds both to it.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.events import Notify
from orchestrator.sandbox.container import Container
from orchestrator.sandbox.images.catalogue import ImageStore
from orchestrator.sandbox.spec import ContainerSpec, VolumeInfo
from orchestrator.workspace.worktrees.worktree import Worktree
from sandbox_tools.secret_files import DEFAULT_PATTERNS

STORE_LABEL = "expert-council.store"
OWNER_LABEL = "expert-council.owner"


@dataclass(frozen=True, slots=True)
class Tenant:
    """Whose containers these are, and which files their tools refuse."""

    store_id: str
    owner: str
    secret_files: tuple[str, ...] = DEFAULT_PATTERNS
    secret_exemptions: tuple[str, ...] = ()

    @property
    def labels(self) -> dict[str, str]:
        return {STORE_LABEL: self.store_id, OWNER_LABEL: self.owner}


@dataclass(frozen=True, slots=True)
class Load:
    """How busy an engine is."""

    containers: int
    cores: int


@dataclass(frozen=True, slots=True)
class EngineCheck:
    """The outcome of one of `doctor`'s checks of an engine."""

    name: str
    message: str
    passed: bool = True


class Engine(Protocol):
    """A Docker engine or a Kubernetes cluster. Its failures are `SandboxError`s."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> SandboxSettings: ...

    @property
    def images(self) -> ImageStore: ...

    @property
    def is_remote(self) -> bool:
        """Whether its containers use another machine's memory."""

    async def load(self) -> Load:
        """Asks the engine now, so it raises if that is down."""

    def open(
        self, spec: ContainerSpec, worktree: Worktree | None, notify: Notify | None = None
    ) -> AbstractAsyncContextManager[Container]:
        """When the block has been left, nothing writes to the worktree, or it is retired.

        `notify` is told why a start has to wait.
        """

    async def shell(self, container: Container) -> int:
        """A shell on this process's terminal. Gives its exit code."""

    async def create_volume(
        self, name: str, labels: Mapping[str, str], notify: Notify | None = None
    ) -> None:
        """Where there is a quota, it waits for room, and says so."""

    async def seal_volume(self, name: str, labels: Mapping[str, str]) -> None:
        """Marks it as filled, and gives it these labels too."""

    async def has_volume(self, name: str) -> bool:
        """Whether it exists and is sealed."""

    async def remove_volume(self, name: str) -> bool:
        """False if it is missing or in use."""

    async def volumes(self) -> list[VolumeInfo]:
        """Those that this store made."""

    async def sweep(self, is_alive: Callable[[str], bool]) -> None:
        """Removes this store's containers whose owner is dead."""

    def examine(self, worktrees: Path, notify: Notify) -> AsyncIterator[EngineCheck]:
        """Tries all that a run needs of it. A failure is a check that did not pass."""

    async def aclose(self) -> None:
        """Ends every container that is still open."""
