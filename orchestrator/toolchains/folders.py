"""Looking at one folder of a tree."""

import posixpath
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True, slots=True, kw_only=True)
class LanguageVersions:
    """Versions that no file of a language's own gives, by toolchain."""

    chosen: Mapping[str, str] = field(default_factory=dict)
    """From `.expert-council.yaml`. They come before a version manager's file."""
    tested: Mapping[str, str] = field(default_factory=dict)
    """From the project's CI. They come after it. Empty where our default will do."""
    taken_from_ci: set[str] = field(default_factory=set)
    """The toolchains for which `tested` has decided."""


@dataclass(frozen=True)
class TreeFolder:
    """Every path given or returned is relative to `root`."""

    tree: TreeView
    root: str = ""
    undecodable: set[str] = field(default_factory=set, compare=False)
    """The files of the whole tree that `text` could read only in part."""
    versions: LanguageVersions = field(default_factory=LanguageVersions, compare=False)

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
        """A manifest or a file of settings. Empty if it is missing."""
        try:
            return decode(self.read(path), "strict")
        except UnicodeDecodeError:
            self.undecodable.add(join(self.root, path))
            return decode(self.read(path))

    @property
    def dockerfile(self) -> str:
        """The text of the one that the project is most likely built with."""
        names = ("Dockerfile", "docker/Dockerfile", "Dockerfile.dev", "docker/Dockerfile.dev")
        return next(filter(None, map(self.text, names)), "")

    def all_text(self, *patterns: str) -> str:
        return "\n".join(map(self.text, self.find(*patterns)))

    def contents(self, paths: Iterable[str]) -> dict[str, bytes]:
        return dict(self.read_each(paths))

    def read_each(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        spellings = defaultdict(list)
        for path in filter(self._may_hold, paths):
            spellings[join(self.root, path)].append(path)
        for whole, content in self.tree.read_each(spellings):
            yield from ((path, content) for path in spellings[whole])

    def into(self, folder: str) -> "TreeFolder":
        return replace(self, root=join(self.root, folder)) if folder else self

    @cached_property
    def top(self) -> "TreeFolder":
        return replace(self, root="")

    def path_to(self, path: str) -> str:
        """From here to a path that is given from the top."""
        return posixpath.relpath(f"/{path}", f"/{self.root}")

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


def decode(content: bytes | None, errors: str = "replace") -> str:
    """Text without a byte-order mark or CRLF. PowerShell's `pip freeze >file` writes UTF-16."""
    is_wide = content and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    text = (content or b"").decode("utf-16" if is_wide else "utf-8-sig", errors)
    return text.replace("\r\n", "\n")
