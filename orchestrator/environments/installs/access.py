"""What each container of an install gets. Toolchains only say what kind of step it runs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.domain.trees import TreeView
from orchestrator.toolchains.base import StepKind

_RUNS_NOTHING = re.compile(
    r"(PIP|UV)_(\w*INDEX(_URL)?|FIND_LINKS)|NPM_CONFIG_REGISTRY|YARN_NPM_REGISTRY_SERVER"
    r"|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB)|CARGO_REGISTRIES_\w+_INDEX|(C|CXX|CPP|LD)FLAGS|CMAKE_ARGS",
    re.IGNORECASE,
)


class Visibility(Enum):
    """How much of the tree a container holds. It never holds an ignored file."""

    DECLARED = auto()
    """Only `Install.files`."""
    NAMES = auto()
    """Also every other file, emptied."""
    SOURCE = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    """What one kind of step is given, and what follows for the cache."""

    visibility: Visibility
    network: bool = False
    credentials: bool = False
    writes: bool = True
    """Whether it can change the install. Nothing with credentials may follow a script that can."""
    one_project: bool = False
    """Whether the install then serves this project alone."""
    watched: bool = False
    """Whether the files that it reads join the cache's key."""
    finishing: bool = False
    """Whether it comes after `setup`, and may fail."""


ACCESS = {
    StepKind.FETCH: Access(visibility=Visibility.DECLARED, network=True, credentials=True),
    StepKind.HOOKED_FETCH: Access(visibility=Visibility.DECLARED, network=True, one_project=True),
    StepKind.SCRIPT: Access(
        visibility=Visibility.SOURCE, network=True, one_project=True, watched=True
    ),
    StepKind.QUESTION: Access(
        visibility=Visibility.SOURCE, writes=False, one_project=True, watched=True
    ),
    StepKind.BUILD: Access(visibility=Visibility.DECLARED, finishing=True),
    StepKind.LINK: Access(visibility=Visibility.NAMES, finishing=True),
    StepKind.PROJECT_HOOK: Access(
        visibility=Visibility.SOURCE, one_project=True, watched=True, finishing=True
    ),
    StepKind.WARM: Access(visibility=Visibility.SOURCE, one_project=True, finishing=True),
}


def beside_credentials(env: Mapping[str, str], chosen: Collection[str]) -> dict[str, str]:
    """Of the variables that the repository has `chosen`, many could make a tool run its code."""
    return {n: v for n, v in env.items() if n not in chosen or _RUNS_NOTHING.fullmatch(n)}


class MaskedTree:
    """A tree in which some files have no content, so that no plan can pass it on."""

    def __init__(self, tree: TreeView, paths: Collection[str]) -> None:
        self._tree, self._unreadable = tree, paths
        self.id, self.paths = tree.id, tree.paths

    def read(self, path: str) -> bytes | None:
        return None if path in self._unreadable else self._tree.read(path)

    def read_each(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        return self._tree.read_each(path for path in paths if path not in self._unreadable)
