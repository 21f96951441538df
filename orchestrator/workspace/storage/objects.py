"""The private bare repository that holds one project's trees."""

import functools
import hashlib
import os
import re
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import TreeId
from orchestrator.support.files import locked, write_whole
from orchestrator.workspace.storage.disk import remove_folder
from orchestrator.workspace.storage.entries import Blob, TreeEntry
from orchestrator.workspace.storage.git import Git

EMPTY_TREE = TreeId("4b825dc642cb6eb9a060e54bf8d69288fbee4904")
Edit = tuple[str, Blob | TreeEntry | None]
"""What a path becomes: new content, content that the store has, or nothing."""

_GRACE_S = 3600
"""How long a tree that nobody keeps is safe at least, since its maker may still be using it."""
_CONFIG = b"""[core]
bare = true
compression = 1
[gc]
packRefs = false
writeCommitGraph = false
[repack]
writeBitmaps = false
"""
_NEEDS_ESCAPE = re.compile(rb'["\\\n]')
_BLOCK = 2**20
_CHECKSUM_BYTES = 20


@dataclass(frozen=True, slots=True)
class Listing:
    """All that one tree holds."""

    files: Mapping[str, TreeEntry]
    subtrees: tuple[str, ...]


class Objects:
    """Reads, writes and expires the trees of one project."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.git = Git(folder / "store.git", on_failure=self._distrust)
        self.last_snapshot = folder / "snapshot.json"
        """Which files the store is believed to hold already."""
        self._checked = folder / "checked"
        self._damaged = folder / "damaged"
        self._refs = self.git.directory / "refs"
        self.listing = functools.lru_cache(maxsize=4)(functools.partial(_list, self.git))

    def create(self) -> None:
        if (self.git.directory / "HEAD").exists():
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("objects/pack", "refs/kept", "refs/recent", "scratch"):
            (self.git.directory / name).mkdir(parents=True, exist_ok=True)
        write_whole(self.git.directory / "config", _CONFIG, durable=True)
        write_whole(self.git.directory / "HEAD", b"ref: refs/heads/unused\n", durable=True)

    def repair(self) -> None:
        """Sets damaged files aside, so that the next snapshot stores their content again.

        Everything sound stays, and with it every patch and undo record that can still be read.
        """
        with locked(self.folder / "objects.lock"):
            since = self._checked.stat().st_mtime_ns if self._checked.exists() else 0
            damaged = list(damaged_files(self.git.directory / "objects", since))
            if damaged:
                self.last_snapshot.unlink(missing_ok=True)
                self._damaged.mkdir(exist_ok=True)
                for path in damaged:
                    self._set_aside(path)
                for ref in filter(Path.is_file, self._refs.rglob("?" * len(EMPTY_TREE))):
                    if not ref.stat().st_size:
                        self._point(ref.parent, TreeId(ref.name))
            with suppress(OSError):  # on a full disk, the next check is merely longer
                self._checked.touch()

    def files(self, tree: TreeId) -> Mapping[str, TreeEntry]:
        return self.listing(tree).files

    def blobs(self, entries: Iterable[TreeEntry]) -> Iterator[Blob]:
        wanted = list(entries)
        for entry, content in zip(wanted, self.git.blobs(e.id for e in wanted), strict=True):
            if content is None:
                raise WorkspaceError(
                    f"The store {self.folder} has lost a file; {self._distrust()}."
                )
            yield Blob(entry.mode, content)

    def write(self, base: TreeId, edits: Iterable[Edit]) -> TreeId:
        """`base` with the edits made in order. A path replaces whatever is in its way."""
        with locked(self.folder / "objects.lock"):
            script = _import_script(base, edits)
            try:
                answer = self.git.run("fast-import", "--quiet", "--done", "--depth=0", feed=script)
            except BaseException:
                self._remove_debris()
                raise
            tree = EMPTY_TREE if answer.startswith(b"missing") else answer.split()[2].decode()
            self._point(self._refs / "recent", TreeId(tree))
        return TreeId(tree)

    def renew(self, tree: TreeId) -> bool:
        """Puts off the tree's expiry. False if it has expired."""
        with locked(self.folder / "objects.lock"):
            try:
                os.utime(self._refs / "recent" / tree)
            except FileNotFoundError:
                return False
        return True

    def keep(self, name: str, *trees: TreeId) -> None:
        folder = self._refs / "kept" / file_name(name)
        with locked(self.folder / "objects.lock"):
            folder.mkdir(exist_ok=True)
            for tree in trees:
                self._point(folder, tree)

    def forget(self, name: str) -> None:
        """Its trees become recent, so that their expiry is what starts the next collection."""
        folder = self._refs / "kept" / file_name(name)
        with locked(self.folder / "objects.lock"), suppress(FileNotFoundError):
            for ref in list(folder.iterdir()):
                ref.replace(self._refs / "recent" / ref.name)
                os.utime(self._refs / "recent" / ref.name)
            folder.rmdir()

    def prune(self, max_age_s: float) -> None:
        deadline = time.time() - max(max_age_s, _GRACE_S)
        with locked(self.folder / "objects.lock"):
            self._remove_debris()
            for abandoned in _older(self.git.directory / "scratch", deadline):
                remove_folder(abandoned)
            expired = _older(self._refs / "recent", deadline)
            for ref in expired:
                ref.unlink()
            if expired and self._is_whole():
                self.git.run("gc", "--quiet", "--prune=now")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.git.directory / "scratch") as folder:
            yield Path(folder)

    def _set_aside(self, path: Path) -> None:
        if path.parent.name != "pack":
            path.replace(self._damaged / f"{path.parent.name}{path.name}")
            return
        for part in list(path.parent.glob(f"{path.stem}.*")):
            part.replace(self._damaged / part.name)
        with suppress(FileNotFoundError), (self._damaged / f"{path.stem}.pack").open("rb") as pack:
            blocks = iter(lambda: pack.read(2**20), b"")
            self.git.run("unpack-objects", "-q", "-r", feed=blocks, accept=range(-64, 256))

    def _is_whole(self) -> bool:
        """Git collects nothing while a tree lacks a file, so that waits for the tree's expiry."""
        if not self._damaged.exists():
            return True
        return self.git.succeeds("rev-list", "--objects", "--all", "--quiet")

    def _distrust(self) -> str:
        for belief in (self.last_snapshot, self._checked):
            with suppress(OSError):
                belief.unlink()
        return (
            "check the disk's space and try again: the store is then rebuilt from your files, "
            "and keeps its patches and undo records"
        )

    def _remove_debris(self) -> None:
        """What a failed import leaves would otherwise keep a full disk full."""
        for pattern in ("objects/*/tmp_*", "objects/pack/*.keep", "fast_import_crash_*"):
            for path in self.git.directory.glob(pattern):
                path.unlink(missing_ok=True)

    def _point(self, folder: Path, tree: TreeId) -> None:
        if checked(tree) != EMPTY_TREE:
            write_whole(folder / tree, f"{tree}\n".encode())


def stores(paths: Paths) -> Path:
    return paths.data / "projects"


def file_name(name: str) -> str:
    """Stands for any text in a path or a ref."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:20]


def checked(tree: TreeId) -> TreeId:
    if not re.fullmatch("[0-9a-f]{40}", tree):
        raise WorkspaceError(f"{tree!r} is not the id of a tree; take a new snapshot.")
    return tree


def _older(folder: Path, deadline: float) -> list[Path]:
    old = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < deadline:
                old.append(path)
    return old


def _list(git: Git, tree: TreeId) -> Listing:
    files, subtrees = {}, []
    for record in git.records("ls-tree", "-r", "-t", "-z", checked(tree)):
        description, _, path = record.partition("\t")
        mode, kind, name = description.split(" ")
        if kind == "tree":
            subtrees.append(name)
        else:
            files[path] = TreeEntry(mode, name)
    return Listing(files, tuple(subtrees))


def _import_script(base: TreeId, edits: Iterable[Edit]) -> Iterator[bytes]:
    """fast-import builds trees only inside a commit, which the closing `reset` abandons."""
    yield b"commit refs/heads/unused\ncommitter <> 0 +0000\ndata 0\n"
    if base != EMPTY_TREE:
        yield f'M 040000 {checked(base)} ""\n'.encode()
    for path, value in edits:
        quoted = _NEEDS_ESCAPE.sub(lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
        if value is None:
            yield b'D "%b"\n' % quoted
        elif isinstance(value, TreeEntry):
            yield b'M %b %b "%b"\n' % (value.mode.encode(), value.id.encode(), quoted)
        else:
            yield b'M %b inline "%b"\ndata %d\n' % (value.mode.encode(), quoted, len(value.content))
            yield value.content
            yield b"\n"
    yield b'ls ""\n\nreset refs/heads/unused\n\ndone\n'


def damaged_files(objects: Path, checked_ns: int) -> Iterator[Path]:
    """Empty files, and those changed since `checked_ns` that do not fit their checksum."""
    for folder in objects.iterdir():
        if folder.name != "pack" and len(folder.name) != 2:
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                is_packed = entry.name.endswith((".pack", ".idx"))
                if not is_packed and (folder.name == "pack" or len(entry.name) != 38):
                    continue
                status = entry.stat()
                if status.st_size and status.st_ctime_ns < checked_ns:
                    continue
                path = Path(entry.path)
                if not (_is_sound_pack(path) if is_packed else _is_sound_object(path)):
                    yield path


def _is_sound_object(path: Path) -> bool:
    try:
        content = zlib.decompress(path.read_bytes())
    except zlib.error:
        return False
    return hashlib.sha1(content, usedforsecurity=False).hexdigest() == path.parent.name + path.name


def _is_sound_pack(path: Path) -> bool:
    """A pack, and its index too, ends with the checksum of all before it."""
    digest = hashlib.sha1(usedforsecurity=False)
    left = path.stat().st_size - _CHECKSUM_BYTES
    with path.open("rb") as stream:
        while left > 0 and (block := stream.read(min(left, _BLOCK))):
            digest.update(block)
            left -= len(block)
        return stream.read() == digest.digest()
