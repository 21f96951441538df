"""What a tree holds at a path, and which paths it can hold."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

FILE = "100644"
EXECUTABLE = "100755"
SYMLINK = "120000"

# NTFS and HFS+ take several other spellings to mean .git.
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])")
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_NOT_NAMES = frozenset({"", ".", ".."})


class TreeEntry(NamedTuple):
    """A file in a tree: its mode, and the id of its content."""

    mode: str
    id: str

    @property
    def key(self) -> str:
        """Mode and content as one word, for records on disk."""
        return self.mode + self.id


class Blob(NamedTuple):
    """A file's mode and content."""

    mode: str
    content: bytes

    @property
    def entry(self) -> TreeEntry:
        return TreeEntry(self.mode, object_id("blob", self.content))


def object_id(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(f"{kind} {len(content)}\0".encode(), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def mode_of(status: os.stat_result) -> str | None:
    """None for anything that git cannot hold."""
    if stat.S_ISREG(status.st_mode):
        return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    return SYMLINK if stat.S_ISLNK(status.st_mode) else None


def stamp_of(status: os.stat_result) -> str:
    """Differs after any change to a file. A program can forge the mtime, but not the ctime."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_safe(path: str) -> bool:
    """Whether the path stays below the root and out of every .git."""
    if "\0" in path or not _NOT_NAMES.isdisjoint(path.split("/")):
        return False
    seen = (path if path.isascii() else _INVISIBLE.sub("", path)).lower()
    return "git" not in seen or not _GIT_FOLDER.search(seen)


def parents(path: str) -> Iterator[str]:
    """The folders above a path, outermost first, without the root."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def folders_of(paths: Iterable[str]) -> set[str]:
    nearest = {path[: path.rfind("/") + 1] for path in paths}
    return {folder for path in nearest for folder in parents(path)}
