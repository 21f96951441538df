"""Looking at one folder of a tree."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pathspec import GitIgnoreSpec

from orchestrator.domain.trees import TreeView


@lru_cache(maxsize=512)
def matcher(*patterns: str) -> Callable[[str], bool]:
    """Patterns are as in .gitignore: `*.py` and `tests/` match at any depth, `/setup.py` on top."""
    spec = GitIgnoreSpec([])
    for pattern in patterns:
        try:
            spec += GitIgnoreSpec.from_lines([pattern])
        except ValueError:  # as git does, a malformed pattern matches nothing
            continue
    return spec.match_file


def within(path: str, folder: str) -> bool:
    """The root is the empty string."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def relative(path: str, folder: str) -> str:
    return path[len(folder) :].removeprefix("/")


def join(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join("", *parts))
    return "" if path == "." else path


@dataclass(frozen=True)
class TreeFolder:
    """Every path given or returned is relative to `root`."""

    tree: TreeView
    root: str = ""

    @cached_property
    def paths(self) -> frozenset[str]:
        if not self.root:
            return frozenset(self.tree.paths)
        return frozenset(relative(p, self.root) for p in self.tree.paths if within(p, self.root))

    def has(self, *paths: str) -> bool:
        """Whether any of these files exists."""
        return not self.paths.isdisjoint(paths)

    def find(self, *patterns: str) -> list[str]:
        return sorted(self.matching(*patterns))

    def matching(self, *patterns: str) -> Iterator[str]:
        likely = {path for pattern in patterns for path in self._with_words_of(pattern)}
        return filter(matcher(*patterns), likely)

    def read(self, path: str) -> bytes | None:
        return self.tree.read(join(self.root, path)) if self._may_hold(path) else None

    def text(self, path: str) -> str:
        """Empty if the file is missing."""
        return decode(self.read(path))

    def contents(self, paths: Iterable[str]) -> dict[str, bytes]:
        return {path: content for path in paths if (content := self.read(path)) is not None}

    def into(self, folder: str) -> "TreeFolder":
        return TreeFolder(self.tree, join(self.root, folder)) if folder else self

    @cached_property
    def _listing(self) -> str:
        return "\n".join(self.paths)

    def _with_words_of(self, pattern: str) -> Iterable[str]:
        """A sieve, since matching all of a large tree against every pattern takes seconds."""
        plain = re.split(r"[\[\\]", pattern)[0]
        words = re.findall(r"[^*?/\s]+", plain)
        if not all(word in self._listing for word in words):
            return ()
        longest = max(words, key=len, default="")
        return [path for path in self.paths if longest in path]

    def _may_hold(self, path: str) -> bool:
        if path.startswith("../"):
            return join(self.root, path) in self.tree.paths
        return join(path) in self.paths


def decode(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")
