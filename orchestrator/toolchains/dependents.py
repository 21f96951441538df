"""Which packages of a repository depend on which, as far as their manifests say.

The manifests of all languages are read alike, as words and relative paths. That finds more
dependencies than there are, which costs only time: one that is missed would hide a broken package.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher, within

_BESIDE_MANIFESTS = (
    "*requirements*.txt", "*requirements*.in", "pytest.ini", "pytest.toml", "tsconfig*.json",
    "jsconfig.json", "jest.config.*", "vite*.config.*", "settings.gradle*",
)  # fmt: skip
_NAME = re.compile(
    r"""(?:(?<![\w-])(?:name|app)["']?\s*[=:]\s*["':]?|^module\s+"?|<(?:artifactId|PackageId)>)"""
    r"([\w@][\w@./-]*)",
    re.MULTILINE,
)
_MAVEN_OTHERS = re.compile(r"<(parent|dependencies|build)>.*?</\1>", re.DOTALL)
_MAX_NAMES = 3
"""An author's or an index's name may come before the package's own."""
_WORD = re.compile(r"@?\w[\w./-]*")
_PATH = re.compile(r"(?:\.\.?/)[\w./@-]*|[\w.-]+/[\w./@-]*")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Package:
    folder: str
    names: frozenset[str]
    words: frozenset[str]
    """Those of its manifests, but for its own name."""
    paths: frozenset[str]
    """What its manifests point to, from the repository's root."""

    def uses(self, other: "_Package") -> bool:
        points_at_it = not within(self.folder, other.folder) and any(
            within(path, other.folder) for path in self.paths
        )
        return points_at_it or not self.words.isdisjoint(other.names)


def find_dependents(
    tree: TreeFolder,
    projects: Sequence[DetectedProject],
    folders: Collection[str],
    paths: Collection[str],
) -> set[str]:
    """The packages that depend, at any distance, on those in `folders` or on one of `paths`."""
    packages = list(_packages(tree, projects))
    changed = {each for path in paths for each in _with_folders_above(path)}
    reached = [p for p in packages if p.folder in folders or not changed.isdisjoint(p.paths)]
    found = {package.folder for package in reached}
    for package in reached:
        users = [each for each in packages if each.folder not in found and each.uses(package)]
        found.update(each.folder for each in users)
        reached += users
    return found.difference(folders)


def _with_folders_above(path: str) -> Iterator[str]:
    while path:
        yield path
        path = posixpath.dirname(path)


def _packages(tree: TreeFolder, projects: Sequence[DetectedProject]) -> Iterator[_Package]:
    manifests = [name for project in projects for name in project.toolchain.manifests]
    files: dict[str, list[str]] = {folder: [] for each in projects for folder in each.folders}
    for path in tree.find(*dict.fromkeys(manifests), *_BESIDE_MANIFESTS):
        files.get(posixpath.dirname(path), []).append(path)
    is_manifest = matcher(*dict.fromkeys(manifests))
    for folder, own in files.items():
        texts = {path: decode(text).replace("\\", "/") for path, text in tree.read_each(own)}
        declared = [_declared(path, text) for path, text in texts.items() if is_manifest(path)]
        names = {posixpath.basename(folder), *(name for each in declared for name in each)}
        text = "\n".join(texts.values())
        yield _Package(
            folder=folder,
            names=frozenset(map(_normal, filter(None, names))),
            words=frozenset(_words(text)) - {_normal(each[0]) for each in declared if each},
            paths=frozenset(join(folder, path) for path in _PATH.findall(text)),
        )


def _declared(path: str, text: str) -> list[str]:
    """The names that the package may go by, the likeliest first."""
    stem, extension = posixpath.splitext(posixpath.basename(path))
    by_file = [stem] if extension.endswith(("proj", "gemspec")) else []
    return [*by_file, *_NAME.findall(_MAVEN_OTHERS.sub("", text))[:_MAX_NAMES]]


def _words(text: str) -> Iterator[str]:
    for word in _WORD.findall(text):
        # Also the first piece of `core.workspace = true`.
        yield from (_normal(word), _normal(word.partition(".")[0]))


def _normal(name: str) -> str:
    return re.sub(r"[_.-]+", "-", name.lower())
