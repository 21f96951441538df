"""A project's files as immutable values. A patch is the difference between two trees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NewType, Protocol

TreeId = NewType("TreeId", str)


class TreeView(Protocol):
    """Read access to one tree, without checking it out."""

    @property
    def id(self) -> TreeId: ...

    @property
    def paths(self) -> Sequence[str]:
        """Every file and symlink, relative to the root, with forward slashes."""
        ...

    def read(self, path: str) -> bytes | None:
        """None unless the path is a regular file."""
        ...

    def read_each(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The regular files among them, for the cost of about one `read`."""
        ...


@dataclass(frozen=True, slots=True)
class Omission:
    """A file that was left out, and why."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path} ({self.reason})"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The user's files at one moment."""

    tree: TreeId
    version: str | None = None
    """The user's nearest tag, for builds that take their version from git."""
    omitted: tuple[Omission, ...] = ()
    ignored: tuple[str, ...] | None = None
    """The ignored files that `carry` brought along. If unknown, any that it matches may be one."""


@dataclass(frozen=True, slots=True)
class Change:
    """A rename is one deletion and one addition."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    symlink: bool = False
    added_lines: int = 0
    removed_lines: int = 0


@dataclass(frozen=True, slots=True)
class Project:
    """A repository or a plain folder, and the subfolder of it that a task is about."""

    root: Path
    subfolder: str = ""
    is_repository: bool = False


def is_prose(path: str) -> bool:
    return path.endswith((".md", ".markdown", ".rst", ".adoc"))
