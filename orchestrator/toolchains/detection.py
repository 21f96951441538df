"""The list of toolchains, and finding their projects in a repository."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.domain.errors import ConfigError
from orchestrator.toolchains.base import Toolchain
from orchestrator.toolchains.dotnet import DOTNET
from orchestrator.toolchains.elixir import ELIXIR
from orchestrator.toolchains.folders import TreeFolder, join, matcher, relative, within
from orchestrator.toolchains.go import GO
from orchestrator.toolchains.jvm import JVM
from orchestrator.toolchains.node.toolchain import NODE
from orchestrator.toolchains.php import PHP
from orchestrator.toolchains.python.toolchain import PYTHON
from orchestrator.toolchains.ruby import RUBY
from orchestrator.toolchains.rust.toolchain import RUST

# Images are stacked in this order.
TOOLCHAINS: tuple[Toolchain, ...] = (PYTHON, NODE, RUST, GO, JVM, DOTNET, RUBY, PHP, ELIXIR)
_FOREIGN = (
    ".*/", "node_modules/", "vendor/", "_vendor/", "third_party/", "third-party/",
    "site-packages/", "venv/", "testdata/", "fixtures/", "__fixtures__/", "templates/",
    "example/", "examples/", "samples/", "doc/", "docs/", "benchmarks/", "fuzz/",
)  # fmt: skip
_TEST_FOLDERS = ("test/", "tests/", "testing/")


@dataclass(frozen=True, slots=True)
class DetectedProject:
    """A project's folder, and the folders below it that have a manifest of their own."""

    toolchain: Toolchain
    root: str
    members: tuple[str, ...] = ()

    @property
    def folders(self) -> tuple[str, ...]:
        """Of all its packages, from the repository's root."""
        return (self.root, *(join(self.root, member) for member in self.members))


def detect(tree: TreeFolder, names: Sequence[str] = (), focus: str = "") -> list[DetectedProject]:
    """One entry for each language and each folder with no manifest of that language above it."""
    if list(names) == ["none"]:
        return []
    chosen = [_named(name) for name in names]
    toolchains = [toolchain for toolchain in TOOLCHAINS if not chosen or toolchain in chosen]
    found = []
    for toolchain in toolchains:
        projects = _projects(toolchain, tree, focus)
        found += [DetectedProject(toolchain, "")] if chosen and not projects else projects
    by_source = (each for each in toolchains if any(_own(tree, each.sources, focus)))
    return found or [DetectedProject(each, "") for each in by_source][:1]


def _named(name: str) -> Toolchain:
    for toolchain in TOOLCHAINS:
        if name.lower() == toolchain.name:
            return toolchain
    known = ", ".join(toolchain.name for toolchain in TOOLCHAINS)
    raise ConfigError(
        f".expert-council.yaml: there is no toolchain {name!r}; choose from {known} or none."
    )


def _own(tree: TreeFolder, patterns: Sequence[str], focus: str) -> Iterator[str]:
    """The matching files but those of samples and vendored code, unless the task is set there."""
    foreign = matcher(*_FOREIGN)
    return (
        path
        for path in tree.matching(*patterns)
        if not foreign(relative(path, focus) if within(path, focus) else path)
    )


def _projects(toolchain: Toolchain, tree: TreeFolder, focus: str) -> list[DetectedProject]:
    manifests = list(_own(tree, toolchain.manifests, focus))
    # A manifest among tests is a sample's, unless it is a test project of its own.
    is_test = matcher(*_TEST_FOLDERS)
    own = [p for p in manifests if not is_test(p) or p.endswith("proj")] or manifests
    folders = {posixpath.dirname(path) for path in own}
    loose = list(_own(tree, toolchain.loose_tests, focus))
    only_among_tests = bool(own) and all(is_test(path) for path in own)
    if loose and (only_among_tests or any(_is_outside(path, folders) for path in loose)):
        folders = {""} if only_among_tests else {"", *folders}
    roots = [folder for folder in sorted(folders) if _is_outside(folder, folders - {folder})]
    return [
        DetectedProject(
            toolchain,
            root,
            tuple(relative(f, root) for f in sorted(folders - {root}) if within(f, root)),
        )
        for root in roots
    ]


def _is_outside(path: str, folders: set[str]) -> bool:
    return not any(within(path, folder) for folder in folders)
