"""Copying a tree, and later its changes, as batches of frames. Both sides run this code."""

from __future__ import annotations

import os
import shutil
import stat
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum
from typing import IO, NamedTuple

from sandbox_tools.limits import walk

_CHUNK = 1 << 20
BATCH_LIMIT = 3 * _CHUNK

_HEADER = struct.Struct(">BHqHI")
_CLOCK_TICK_NS = 12_000_000
_COST_OF_AN_ENTRY = 1024
_STAGING = ".expert-council-arriving"


class BadTransfer(Exception):
    """A batch is malformed, or names something outside the tree."""


class TooMuch(Exception):
    """More has arrived than the receiver takes."""


class FrameKind(IntEnum):
    """What a frame describes."""

    GONE = 0
    FOLDER = 1
    LINK = 2
    PART = 3
    """Content that comes before that of the next FILE."""
    FILE = 4


class Frame(NamedTuple):
    """One change to one path, or a part of a large file."""

    kind: FrameKind
    path: str
    data: bytes = b""
    mode: int = 0
    mtime_ns: int = 0

    def pack(self) -> bytes:
        path = os.fsencode(self.path)
        mtime = min(max(self.mtime_ns, 0), 2**63 - 1)
        return (
            _HEADER.pack(self.kind, self.mode, mtime, len(path), len(self.data)) + path + self.data
        )


class Sender:
    """Sends what has changed in a folder since its last transfer."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._sent: dict[str, object] = {}
        self._last_paths: list[str] = []

    def skip_what_is_there(self) -> None:
        self._sent = {path: _stamp(status) for path, status in self._scan().items()}

    def batches(self, *, again: bool = False) -> Iterator[bytes]:
        """What differs from the last time. With `again`, also what was sent then."""
        if again:
            self._sent |= dict.fromkeys(self._last_paths)
        batch = bytearray()
        present = self._scan()
        for frame in self._frames(present):
            batch += frame.pack()
            if len(batch) >= _CHUNK:
                yield bytes(batch)
                batch.clear()
        if batch:
            yield bytes(batch)
        self._sent = {path: _stamp(status) for path, status in present.items()}

    def _scan(self) -> dict[str, os.stat_result]:
        present = {
            path[len(self._root) + 1 :]: status
            for path, status in walk(self._root)
            if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        }
        # Another change within the same tick of the clock would leave a stamp as it is.
        newest = max((status.st_ctime_ns for status in present.values()), default=0)
        time.sleep(min(max(newest + _CLOCK_TICK_NS - time.time_ns(), 0), _CLOCK_TICK_NS) / 1e9)
        return present

    def _frames(self, present: dict[str, os.stat_result]) -> Iterator[Frame]:
        gone = sorted(self._sent.keys() - present.keys(), reverse=True)
        changed = [path for path in present if self._sent.get(path) != _stamp(present[path])]
        self._last_paths = [*gone, *changed]
        self._sent |= dict.fromkeys(self._last_paths)  # until all of it has been read
        yield from (Frame(FrameKind.GONE, path) for path in gone)
        folders = [path for path in changed if stat.S_ISDIR(present[path].st_mode)]
        yield from (Frame(FrameKind.FOLDER, path) for path in folders)
        # Small files first: if the receiver's limit is reached, edits to source have arrived.
        for path in sorted({*changed} - {*folders}, key=lambda path: present[path].st_size):
            with suppress(FileNotFoundError, NotADirectoryError):
                yield from self._content(path, present[path])

    def _content(self, path: str, status: os.stat_result) -> Iterator[Frame]:
        source = f"{self._root}/{path}"
        if stat.S_ISLNK(status.st_mode):
            yield Frame(FrameKind.LINK, path, os.readlink(os.fsencode(source)))
            return
        if not status.st_mode & stat.S_IRUSR:
            os.chmod(source, status.st_mode | stat.S_IRUSR)
        with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            for _ in range(status.st_size // _CHUNK):
                yield Frame(FrameKind.PART, path, file.read(_CHUNK))
            rest = file.read(status.st_size % _CHUNK)
        yield Frame(FrameKind.FILE, path, rest, status.st_mode & 0o777, status.st_mtime_ns)


class Receiver:
    """Trusts nothing: it follows no link, stays below the root, and takes at most `limit` bytes.

    A file appears whole or not at all.
    """

    def __init__(self, root: str, limit: int) -> None:
        self._root = root
        self._limit = limit
        self._sizes: dict[str, int] = {}
        self._held = 0
        self._arrived = 0
        self._parts: IO[bytes] | None = None

    def begin(self) -> None:
        """Call before the first batch of each transfer."""
        self._arrived = 0
        self._drop_parts()

    def take(self, batch: bytes) -> None:
        owner = os.stat(self._root)
        for frame in _unpack(batch):
            self._count(frame)
            if frame.kind is FrameKind.PART:
                self._parts = self._parts or tempfile.TemporaryFile(dir=self._root)  # noqa: SIM115
                self._parts.write(frame.data)
                continue
            try:
                with self._parent(frame.path) as (parent, name):
                    self._apply(frame, parent, name)
                    if frame.kind is not FrameKind.GONE and os.getuid() == 0:
                        os.chown(
                            name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False
                        )
            except (FileNotFoundError, NotADirectoryError) as error:
                if frame.kind is not FrameKind.GONE:
                    raise BadTransfer("a path that leads through a link or a file") from error

    def _count(self, frame: Frame) -> None:
        size = len(frame.data) + _COST_OF_AN_ENTRY
        self._arrived += size
        waiting = self._parts.tell() if self._parts else 0
        self._held -= self._sizes.pop(frame.path, 0)
        if frame.kind is not FrameKind.GONE:
            self._sizes[frame.path] = size + waiting
            self._held += size + waiting
        if max(self._held, self._arrived) > self._limit:
            raise TooMuch

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        *folders, name = path.split("/")
        flags = os.O_RDONLY | os.O_DIRECTORY
        descriptor = os.open(self._root, flags)
        try:
            for folder in folders:
                inner = os.open(folder, flags | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor, name
        finally:
            os.close(descriptor)

    def _apply(self, frame: Frame, parent: int, name: str) -> None:
        is_folder = False
        with suppress(FileNotFoundError):
            is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
        if is_folder and frame.kind is FrameKind.FOLDER:
            return
        if is_folder:
            shutil.rmtree(name, dir_fd=parent)
        if frame.kind is FrameKind.FILE:
            self._write(frame, parent, name)
            return
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        if frame.kind is FrameKind.FOLDER:
            os.mkdir(name, 0o755, dir_fd=parent)
        elif frame.kind is FrameKind.LINK:
            os.symlink(frame.data, os.fsencode(name), dir_fd=parent)

    def _write(self, frame: Frame, parent: int, name: str) -> None:
        def discard() -> None:
            with suppress(FileNotFoundError):
                os.unlink(_STAGING, dir_fd=parent)

        discard()
        with ExitStack() as on_failure:
            on_failure.callback(discard)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(_STAGING, flags, 0o600, dir_fd=parent), "wb") as file:
                if self._parts:
                    self._parts.seek(0)
                    shutil.copyfileobj(self._parts, file)
                    self._drop_parts()
                file.write(frame.data)
                file.flush()
                os.fchmod(file.fileno(), frame.mode & 0o755 | stat.S_IRUSR)
                os.utime(file.fileno(), ns=(frame.mtime_ns, frame.mtime_ns))
            os.rename(_STAGING, name, src_dir_fd=parent, dst_dir_fd=parent)
            on_failure.pop_all()

    def _drop_parts(self) -> None:
        if self._parts:
            self._parts.close()
            self._parts = None


def _stamp(status: os.stat_result) -> object:
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    return status.st_ino, status.st_size, status.st_ctime_ns


def _unpack(batch: bytes) -> Iterator[Frame]:
    position = 0
    while position < len(batch):
        try:
            number, mode, mtime_ns, path_size, data_size = _HEADER.unpack_from(batch, position)
            kind = FrameKind(number)
        except (struct.error, ValueError) as error:
            raise BadTransfer("a malformed frame") from error
        start = position + _HEADER.size
        position = start + path_size + data_size
        path = os.fsdecode(batch[start : start + path_size])
        data = batch[start + path_size : position]
        if position > len(batch) or (kind is FrameKind.LINK and b"\0" in data):
            raise BadTransfer("a malformed frame")
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            raise BadTransfer("a path outside the tree")
        yield Frame(kind, path, data, mode, mtime_ns)
