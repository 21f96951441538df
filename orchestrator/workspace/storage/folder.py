"""Files below one folder, reached without following a symlink, even one swapped in meanwhile."""

import errno
import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from orchestrator.workspace.storage.entries import SYMLINK, Blob, mode_of, parents

if TYPE_CHECKING:
    from xattr import xattr

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
# The file system has no extended attributes, or this one is the system's to read or set.
_OUT_OF_REACH = (errno.ENOTSUP, errno.EPERM, errno.EACCES)
# Privileges granted to a program; the kernel too drops them when its content changes.
_CAPABILITIES = "security.capability"


class Owner(NamedTuple):
    """The user and group of a file."""

    uid: int
    gid: int


class Folder:
    """A context manager, for one thread. Paths are relative and must be safe."""

    def __init__(self, root: Path) -> None:
        self._root = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        self._parent = ("", os.dup(self._root))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._parent[1])
        os.close(self._root)

    def status(self, path: str) -> os.stat_result | None:
        """None if nothing is there, or if the way leads through a file or a symlink."""
        try:
            parent, name = self._locate(path)
            return os.stat(name, dir_fd=parent, follow_symlinks=False)
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise

    def is_spelled(self, path: str) -> bool:
        """False if a path that exists only answers for one that differs in case, as on macOS."""
        splits = (part.rpartition("/") for part in (*parents(path), path))
        return all(name in os.listdir(self._locate(f"{above}/")[0]) for above, _, name in splits)

    def read(self, path: str, limit: float = math.inf) -> Blob | None:
        """None unless it is a symlink, or a regular file of at most `limit` bytes."""
        status = self.status(path)
        if status is None or (mode := mode_of(status)) is None or status.st_size > limit:
            return None
        parent, name = self._locate(path)
        try:
            if mode == SYMLINK:
                return Blob(mode, os.readlink(os.fsencode(name), dir_fd=parent))
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except FileNotFoundError:
            return None
        with open(descriptor, "rb") as file:
            return Blob(mode, file.read(os.fstat(descriptor).st_size) or b"")

    def walk(
        self, enter: Callable[[str, os.stat_result], bool], top: str = ""
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Everything but folders. `enter` is asked about each of those."""
        pending = [top]
        while pending:
            folder = pending.pop()
            prefix = f"{folder}/" if folder else ""
            for name, status in self._list(prefix):
                if not stat.S_ISDIR(status.st_mode):
                    yield prefix + name, status
                elif enter(prefix + name, status):
                    pending.append(prefix + name)

    def create(self, path: str, blob: Blob, permissions: int, *, durable: bool = False) -> None:
        """The umask applies to `permissions`."""
        parent, name = self._locate(path)
        if blob.mode == SYMLINK:
            os.symlink(blob.content, os.fsencode(name), dir_fd=parent)
            return
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(name, flags, permissions, dir_fd=parent), "wb") as file:
            file.write(blob.content)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def make_folder(self, path: str, permissions: int = 0o777) -> None:
        parent, name = self._locate(path)
        os.mkdir(name, permissions, dir_fd=parent)

    def remove_if_empty(self, path: str) -> None:
        with suppress(OSError):
            parent, name = self._locate(path)
            os.rmdir(name, dir_fd=parent)

    def unlink(self, path: str) -> None:
        parent, name = self._locate(path)
        os.unlink(name, dir_fd=parent)

    def move(self, source: str, target: str) -> None:
        parent, name = self._locate(source)
        origin = os.dup(parent)
        try:
            parent, new_name = self._locate(target)
            os.rename(name, new_name, src_dir_fd=origin, dst_dir_fd=parent)
        finally:
            os.close(origin)

    def chown(self, path: str, owner: Owner) -> None:
        parent, name = self._locate(path)
        os.chown(name, *owner, dir_fd=parent, follow_symlinks=False)

    def chmod(self, path: str, permissions: int) -> None:
        parent, name = self._locate(path)
        try:
            os.chmod(name, permissions, dir_fd=parent, follow_symlinks=False)
        except (NotImplementedError, ValueError) as error:  # how Python reports a symlink
            raise OSError(errno.ELOOP, "Cannot change the mode", path) from error

    def attributes(self, path: str) -> dict[str, bytes]:
        """The extended attributes of a file or a folder, which hold its access control list."""
        found = {}
        with _within_reach(), self._extended(path) as attributes:
            for name in set(attributes.list()) - {_CAPABILITIES}:
                with _within_reach():
                    found[name] = attributes.get(name)
        return found

    def set_attributes(self, path: str, values: Mapping[str, bytes]) -> None:
        for name, value in values.items():
            with _within_reach(), self._extended(path) as attributes:
                attributes.set(name, value)

    @contextmanager
    def _extended(self, path: str) -> Iterator["xattr"]:
        from xattr import xattr  # Windows has none, and imports this module too

        parent, name = self._locate(path)
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            yield xattr(descriptor)
        finally:
            os.close(descriptor)

    def _list(self, prefix: str) -> list[tuple[str, os.stat_result]]:
        listing = []
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self._locate(prefix)[0]) as entries,
        ):
            for entry in entries:
                try:
                    listing.append((entry.name, entry.stat(follow_symlinks=False)))
                except FileNotFoundError:
                    continue
        return listing

    def _locate(self, path: str) -> tuple[int, str]:
        """The open parent and the name in it. Neighbours come in a row, so the last one is kept."""
        folder, _, name = path.rpartition("/")
        if folder != self._parent[0]:
            descriptor = os.dup(self._root)
            for part in folder.split("/") if folder else ():
                try:
                    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                    inner = os.open(part, flags, dir_fd=descriptor)
                finally:
                    os.close(descriptor)
                descriptor = inner
            os.close(self._parent[1])
            self._parent = (folder, descriptor)
        return self._parent[1], name or "."


@contextmanager
def _within_reach() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _OUT_OF_REACH:
            raise
