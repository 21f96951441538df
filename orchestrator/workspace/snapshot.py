"""Choosing the user's files for a snapshot, and storing them as on disk or as last committed."""

import hashlib
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from orchestrator.domain.errors import UsageError
from orchestrator.domain.trees import TreeId
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.disk import read_json, write_json
from orchestrator.workspace.storage.entries import (
    SYMLINK,
    Blob,
    TreeEntry,
    folders_of,
    is_safe,
    parents,
    stamp_of,
)
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.storage.git import Git, repository_at
from orchestrator.workspace.storage.objects import EMPTY_TREE, Edit, Objects
from orchestrator.workspace.withholding import exclusions
from orchestrator.workspace.withholding.exclusions import UNREADABLE, Limits, Rules, in_mib
from orchestrator.workspace.withholding.ignore_rules import global_excludes

_REMEDY = "ignore what is generated in .gitignore, or name a smaller workspace"
_CLOCK_TICK_NS = 2_000_000_000
"""The coarsest file system's. A file younger than this could change and keep its stamp."""
_LFS_POINTER = re.compile(rb"version \S+git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_NOT_FETCHED = "content that has not been fetched"


class FileSelection:
    """Looks at names and sizes only, so that a refusal is quick."""

    def __init__(
        self, root: Path, folder: Folder, store: Git, rules: Rules, own_folders: tuple[str, ...]
    ) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.omitted: dict[str, str] = {}
        self.sparse: set[str] = set()
        """Tracked files that a sparse checkout keeps off the disk."""
        self._root = root
        self._folder = folder
        self._store = store
        self._rules = rules
        self._bytes = 0
        self._own = own_folders

    def add_checkout(self, prefix: str = "") -> None:
        """The index, and what is neither tracked nor ignored, of the repository at `prefix`."""
        git = self._git(prefix)
        records = git.records(
            *("-c", f"core.excludesFile={global_excludes(git)}"),
            *("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"),
        )
        tracked = [prefix + record[2:] for record in records if record[0] != "?"]
        skipped = (prefix + record[2:] for record in records if record[0] == "S")
        self.sparse.update(path for path in skipped if not os.path.lexists(self._root / path))
        untracked = [prefix + record[2:] for record in records if record[0] == "?"]
        paths = tracked + self._without_generated(untracked, tracked)
        for path in self.add(path.removesuffix("/") for path in paths):
            if is_repository(self._root / path):
                self.add_checkout(f"{path}/")
            elif not any(other.startswith(f"{path}/") for other in untracked):
                self.omitted[path] = "submodule that is not checked out"

    def add_matching(self, patterns: Sequence[str]) -> list[str]:
        """Untracked files that match the .gitignore-style patterns, ignored or not."""
        if not patterns:
            return []
        options = [f"--exclude={pattern.removeprefix('./')}" for pattern in patterns]
        paths = self._git("").records("ls-files", "-z", "--others", "--ignored", *options)
        self.add(paths)
        return paths

    def add(self, paths: Iterable[str]) -> list[str]:
        """Returns those that turned out to be folders."""
        folders = []
        for path in paths:
            if path in self.files or path.startswith(self._own):
                continue
            try:
                status = self._folder.status(path) if is_safe(path) else None
            except PermissionError:
                self.omitted[path] = exclusions.UNREADABLE
                continue
            if status is None:
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif reason := self._rules.against_file(path, status):
                self.omitted[path] = reason
            else:
                self._count(path, status)
        return folders

    def sparse_by_folder(self) -> set[str]:
        """For a report: a folder that is hidden whole stands for its files."""
        shown = folders_of([*self.files, *self.omitted]) if self.sparse else set()
        return {next((f for f in parents(path) if f not in shown), path) for path in self.sparse}

    def sparse_among(self, paths: Iterable[str]) -> set[str]:
        """Those that would take the place of a hidden file, or of a folder of them."""
        if not self.sparse:
            return set()
        taken = self.sparse | folders_of(self.sparse)
        return {p for p in paths if p in taken or not self.sparse.isdisjoint(parents(p))}

    def drop_aliases(self) -> None:
        """Where case does not count, both names of a renamed file exist. One of them is real."""
        spellings = Counter(map(str.casefold, self.files))
        for path in [path for path in self.files if spellings[path.casefold()] > 1]:
            if not self._folder.is_spelled(path):
                del self.files[path]

    def _count(self, path: str, status: os.stat_result) -> None:
        self.files[path] = status
        self._bytes += status.st_size
        limits = self._rules.limits
        if len(self.files) > limits.files:
            raise UsageError(f"{self._root} holds more than {limits.files:,} files; {_REMEDY}.")
        if self._bytes > limits.total_bytes:
            size = in_mib(limits.total_bytes)
            raise UsageError(f"{self._root} holds more than {size}; {_REMEDY}.")

    def _git(self, prefix: str) -> Git:
        root = self._root / prefix
        return repository_at(root) if is_repository(root) else Git(self._store.directory, root)

    def _without_generated(self, untracked: list[str], tracked: list[str]) -> list[str]:
        """The host's own caches and dependencies would not work in a container."""
        names = folders_of(untracked).union(untracked)
        generated = {path for path in names if exclusions.is_generated(path.rpartition("/")[2])}
        for marker in exclusions.MARKERS:
            suffix = f"/{marker}"
            generated.update(p.removesuffix(suffix) for p in untracked if p.endswith(suffix))
        if not generated:
            return untracked
        generated -= folders_of(tracked)
        kept = []
        for path in untracked:
            top = next((part for part in (*parents(path), path) if part in generated), None)
            if top is None:
                kept.append(path)
            elif not exclusions.is_cache(top.rpartition("/")[2]):
                self.omitted[top] = "installed dependencies or build output"
        return kept


def store_files(
    selection: FileSelection, folder: Folder, objects: Objects, limits: Limits
) -> TreeId:
    """The caller holds the project's lock."""
    memory = objects.last_snapshot
    last = read_json(memory)
    if not last or not objects.renew(last["tree"]):
        last = {"tree": EMPTY_TREE, "stamps": {}}
    known: dict[str, str | None] = last["stamps"]
    settled_before = time.time_ns() - _CLOCK_TICK_NS
    stamps = {
        path: stamp_of(status) if status.st_ctime_ns < settled_before else None
        for path, status in selection.files.items()
    }
    gone = known.keys() - stamps.keys()
    stale = [path for path, stamp in stamps.items() if stamp is None or stamp != known.get(path)]
    if not gone and not stale:
        return TreeId(last["tree"])

    def edits() -> Iterator[Edit]:
        yield from ((path, None) for path in gone)
        for path in stale:
            try:
                blob = folder.read(path, limits.file_bytes)
            except PermissionError:
                blob = None
                selection.omitted[path] = UNREADABLE
            if blob is None:
                del stamps[path]
            yield path, blob

    tree = objects.write(last["tree"], edits())
    write_json(memory, {"tree": tree, "stamps": stamps})
    return tree


class LastCommit:
    """Starts from the working tree, and takes back what differs from the commit."""

    def __init__(self, root: Path, objects: Objects, rules: Rules, working: TreeId) -> None:
        self.omitted: dict[str, str] = {}
        self._root = root
        self._objects = objects
        self._rules = rules
        self._working = working
        self._on_disk = objects.files(working)
        self._committed: set[str] = set()
        self._differing: list[tuple[Git, dict[str, TreeEntry]]] = []

    def store(
        self, carried: Collection[str], revision: str, *, may_be_crlf: Callable[[str], bool]
    ) -> TreeId:
        """`may_be_crlf` is false for a path whose line endings git is known to leave alone."""
        self._may_be_crlf = may_be_crlf
        if not self._compare("", revision):
            raise UsageError(
                f"{self._root} has no commit to start from; commit first, or use base 'working'."
            )
        return self._objects.write(self._working, self._edits(carried))

    def _compare(self, prefix: str, revision: str) -> bool:
        root = self._root / prefix
        git = repository_at(root)
        if not is_repository(root) or not git.line(
            "rev-parse", "--quiet", "--verify", f"{revision}^{{tree}}"
        ):
            return False
        differing = {}
        for record in git.records("ls-tree", "-r", "-l", "-z", "--full-tree", revision):
            description, _, name = record.partition("\t")
            mode, kind, oid, size = description.split()
            path = prefix + name
            if reason := self._rules.against_path(path):
                self.omitted[path] = reason
            elif kind == "commit":
                if not self._compare(f"{path}/", oid):
                    self.omitted[path] = "submodule that is not checked out"
            elif reason := self._rules.against_size(int(size)) if size.isdigit() else _NOT_FETCHED:
                self.omitted[path] = reason
            else:
                self._committed.add(path)
                if self._on_disk.get(path) != (mode, oid):
                    differing[path] = TreeEntry(mode, oid)
        self._differing.append((git, differing))
        return True

    def _edits(self, carried: Collection[str]) -> Iterator[Edit]:
        for path in self._on_disk.keys() - self._committed - set(carried):
            yield path, None
        for git, entries in self._differing:
            present = self._objects.blobs(self._on_disk[p] for p in entries if p in self._on_disk)
            contents = git.blobs(entry.id for entry in entries.values())
            for (path, entry), content in zip(entries.items(), contents, strict=True):
                on_disk = next(present).content if path in self._on_disk else b""
                if content is not None and entry.mode != SYMLINK:
                    content = self._as_checked_out(git, path, content, on_disk)
                if content is None:
                    self.omitted[path] = _NOT_FETCHED
                yield path, None if content is None else Blob(entry.mode, content)

    def _as_checked_out(self, git: Git, path: str, content: bytes, on_disk: bytes) -> bytes | None:
        """Does what LFS and line-ending conversion did to the user's copy, running neither."""
        if (pointer := _LFS_POINTER.fullmatch(content)) and content != on_disk:
            digest = pointer[1].decode()
            if hashlib.sha256(on_disk).hexdigest() == digest:
                return on_disk
            shared = self._root / (git.line("rev-parse", "--git-common-dir") or git.directory)
            stored = shared / "lfs/objects" / digest[:2] / digest[2:4] / digest
            if not stored.is_file() or self._rules.against_size(stored.stat().st_size):
                return None
            large = stored.read_bytes()
            return large if hashlib.sha256(large).hexdigest() == digest else None
        mostly_crlf = 2 * on_disk.count(b"\r\n") > on_disk.count(b"\n")
        if (
            self._may_be_crlf(path)
            and mostly_crlf
            and b"\r" not in content
            and b"\0" not in content
        ):
            return content.replace(b"\n", b"\r\n")
        return content
