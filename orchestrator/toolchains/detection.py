"""The list of toolchains, and finding their projects in a repository."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.domain.errors import ConfigError
from orchestrator.toolchains.base import Toolchain
from orchestrator.toolchains.dotnet import DOTNET
from orchestrator.toolchains.elixir import ELIXIR
from orchestrator.toolchains.folders import TreeFolder, join, matcher, relative, within
from orchestrator.toolchains.go import GO
from orchestrator.toolchains.jvm import JVM
from orchestrator.toolchains.node.packages import LOCKFILES
from orchestrator.toolchains.node.toolchain import NODE
from orchestrator.toolchains.php import PHP
from orchestrator.toolchains.python.toolchain import PYTHON
from orchestrator.toolchains.ruby import RUBY
from orchestrator.toolchains.rust.toolchain import RUST

TOOLCHAINS: tuple[Toolchain, ...] = (PYTHON, NODE, RUST, GO, JVM, DOTNET, RUBY, PHP, ELIXIR)
_VENDORED = (
    "node_modules/", "vendor/", "_vendor/", "vendored/", "third_party/", "third-party/",
    "thirdparty/", "3rdparty/", "deps/", "extern/", "site-packages/", "venv/",
    "bower_components/",
)  # fmt: skip
_SAMPLES = (
    ".*/", "testdata/", "test_data/", "fixtures/", "__fixtures__/", "templates/", "example/",
    "examples/", "sample/", "samples/", "demo/", "demos/", "doc/", "docs/", "benchmarks/", "fuzz/",
    "*{{*}}*/",
)  # fmt: skip
_MOST_FOREIGN = 50
_BUILDS = r"setuptools|distutils|skbuild|cx_Freeze|(?<!def )(?<![\w.])setup\("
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


def detect(
    tree: TreeFolder, names: Sequence[str] = (), focus: str = "", exclude: Sequence[str] = ()
) -> list[DetectedProject]:
    """One entry for each language and each folder with no manifest of that language above it.

    `focus` is the folder that the task is set in. `exclude` is the key of `.expert-council.yaml`.
    """
    if list(names) == ["none"]:
        return []
    chosen = [_named(name) for name in names]
    toolchains = [toolchain for toolchain in TOOLCHAINS if not chosen or toolchain in chosen]
    foreign = (*_VENDORED, *_SAMPLES, *_copied_assets(tree))
    found, is_foreign = [], _foreign_rule(tree, exclude, focus, foreign)
    for toolchain in toolchains:
        projects = _projects(toolchain, tree, is_foreign)
        found += [DetectedProject(toolchain, "")] if chosen and not projects else projects
    by_source = (each for each in toolchains if any(_own(tree, each.sources, is_foreign)))
    return found or [DetectedProject(each, "") for each in by_source][:1]


def _copied_assets(tree: TreeFolder) -> list[str]:
    """Libraries for the browser, with their manifests. A project's own would have a lockfile."""
    manifests = tree.matching("**/static/*/**/package.json", "**/static/*/**/composer.json")
    folders = set(map(posixpath.dirname, manifests))
    return [f"/{each}/" for each in sorted(folders) if not tree.into(each).has(*LOCKFILES)]


def _named(name: str) -> Toolchain:
    for toolchain in TOOLCHAINS:
        if name.lower() == toolchain.name:
            return toolchain
    known = ", ".join(toolchain.name for toolchain in TOOLCHAINS)
    raise ConfigError(
        f".expert-council.yaml: there is no toolchain {name!r}; choose from {known} or none."
    )


def foreign_folders(tree: TreeFolder, exclude: Sequence[str], focus: str) -> tuple[str, ...]:
    """The outermost ones with tests that are not the project's own."""
    is_vendored = _foreign_rule(tree, exclude, focus, _VENDORED)
    is_sample = _foreign_rule(tree, exclude, focus, _SAMPLES)
    manifests = tree.matching(*PYTHON.manifests)
    # A project's tests may include those of its examples, unless these have their own manifest.
    apart = {posixpath.dirname(path) for path in manifests if is_sample(path)}
    folders = set()
    for path in tree.matching(*PYTHON.loose_tests, "conftest.py"):
        above = ["/".join(path.split("/")[:depth]) for depth in range(1, path.count("/") + 1)]
        if is_vendored(path) or apart.intersection(above):
            folders.update([f for f in above if f in apart or is_vendored(f"{f}/")][:1])
    return tuple(sorted(f for f in folders if not f.startswith(".")))[:_MOST_FOREIGN]


def _foreign_rule(
    tree: TreeFolder, exclude: Sequence[str], focus: str, names: Sequence[str]
) -> Callable[[str], bool]:
    """The user's patterns have the last word, and a task may be set in any folder."""
    submodules = re.findall(r'^\s*path\s*=\s*"?(.*?)"?\s*$', tree.text(".gitmodules"), re.MULTILINE)
    marked = re.findall(
        r"^(\S+)\s.*(?<!-)linguist-vendored(?!=false)", tree.text(".gitattributes"), re.M
    )
    # A repository may be nothing but its submodules, which are then what people work on.
    is_sample = matcher(*_VENDORED, *_SAMPLES)
    manifests = (path for each in TOOLCHAINS for path in tree.matching(*each.manifests))
    if submodules and not any(_is_outside(p, submodules) and not is_sample(p) for p in manifests):
        submodules = []
    excluded = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in exclude]
    taken_back = matcher(*(pattern[1:] for pattern in excluded if pattern.startswith("!")))
    by_name, by_place = matcher(*names), matcher(*marked, *excluded)

    def is_foreign(path: str) -> bool:
        if taken_back(path):
            return False
        is_placed = by_place(path) or not _is_outside(path, submodules)
        if focus and within(path, focus):
            holds_focus = by_place(f"{focus}/") or not _is_outside(focus, submodules)
            return by_name(relative(path, focus)) or (is_placed and not holds_focus)
        return by_name(path) or is_placed

    return is_foreign


def _own(
    tree: TreeFolder, patterns: Sequence[str], is_foreign: Callable[[str], bool]
) -> Iterator[str]:
    return (path for path in tree.matching(*patterns) if not is_foreign(path))


def _is_module(tree: TreeFolder, path: str) -> bool:
    """An application's own `core/setup.py` builds nothing."""
    text = tree.text(path) if path.endswith("/setup.py") else ""
    return bool(text) and not re.search(_BUILDS, text)


def _projects(
    toolchain: Toolchain, tree: TreeFolder, is_foreign: Callable[[str], bool]
) -> list[DetectedProject]:
    manifests = [p for p in _own(tree, toolchain.manifests, is_foreign) if not _is_module(tree, p)]
    # A manifest among tests is a sample's, unless it is a test project of its own.
    is_test = matcher(*_TEST_FOLDERS)
    own = [p for p in manifests if not is_test(p) or p.endswith("proj")] or manifests
    folders = {posixpath.dirname(path) for path in own}
    loose = list(_own(tree, toolchain.loose_tests, is_foreign))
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


def _is_outside(path: str, folders: Collection[str]) -> bool:
    return not any(within(path, folder) for folder in folders)
