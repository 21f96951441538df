"""Replacing several of the user's files, all or none, even if killed, and the record to undo it.

New files are first written to a staging folder in the project. From then on there are only
renames, which need no free space and can be taken back: old files out, new files in.
"""

import logging
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import TreeId
from orchestrator.support.files import locked, try_lock
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.diffs import differing_paths
from orchestrator.workspace.storage.disk import read_json, remove_folder, write_json
from orchestrator.workspace.storage.entries import (
    EXECUTABLE,
    FILE,
    SYMLINK,
    Blob,
    folders_of,
    parents,
)
from orchestrator.workspace.storage.folder import Folder, Owner
from orchestrator.workspace.storage.git import as_lines, repository_at
from orchestrator.workspace.storage.objects import Objects, file_name, stores

_log = logging.getLogger(__name__)
Access = tuple[int, int, int]


@dataclass(slots=True, kw_only=True)
class Swap:
    """The steps of one apply or undo, as the journal stores them."""

    name: str
    root: str
    staging: str
    before: TreeId
    after: TreeId
    is_undo: bool
    take_out: list[str] = field(default_factory=list)
    new_folders: list[str] = field(default_factory=list)
    put_in: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each new file's content, as a name and a size."""
    emptied: list[str] = field(default_factory=list)
    """Folders to remove afterwards, if nothing is left in them."""
    old_access: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    """Permissions, uid and gid, for an undo to give back."""
    old_attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    """Extended attributes, with their values in hexadecimal."""
    earlier: list["Swap"] = field(default_factory=list)
    """Applies of the same patch that were not undone, the latest first."""
    records: list["Swap"] = field(default_factory=list)
    """The undo record of each patch: what an apply leaves, and what an undo removes."""

    def history(self) -> list["Swap"]:
        return [self, *self.earlier]

    def old(self, number: int) -> str:
        return f"{self.staging}/old-{number}"

    def new(self, number: int) -> str:
        return f"{self.staging}/new-{number}"

    @property
    def ready(self) -> str:
        return f"{self.staging}/ready"


class Journal:
    """Hold `lock` to carry out or recover."""

    def __init__(self, store: Path) -> None:
        self.lock = store / "files.lock"
        self._started = store / "swap-started.json"
        self._finished = store / "swap-finished.json"
        self._applied = store / "applied"

    @property
    def is_open(self) -> bool:
        return self._started.exists() or self._finished.exists()

    def applied(self, name: str) -> Swap | None:
        return _load(self._applied / file_name(name))

    def applied_before(self, moment: float) -> list[Swap]:
        old = [path for path in self._applied.glob("*") if path.stat().st_mtime < moment]
        return [swap for swap in map(_load, old) if swap]

    def renew(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._applied / file_name(name))

    def forget(self, name: str) -> None:
        (self._applied / file_name(name)).unlink(missing_ok=True)

    def carry_out(
        self, swap: Swap, folder: Folder, stage: Callable[[], None], make: Callable[[str], None]
    ) -> None:
        """`stage` writes each `swap.new(n)`, and `make` creates one of the new folders."""
        self._applied.mkdir(exist_ok=True)
        write_json(self._started, asdict(swap), durable=True)
        try:
            for record in () if swap.is_undo else swap.records:
                write_json(self._staged(record), asdict(record), durable=True)
            folder.make_folder(swap.staging, 0o700)
            folder.create(f"{swap.staging}/.gitignore", Blob(FILE, b"*\n"), 0o600)
            stage()
            folder.create(swap.ready, Blob(FILE, b""), 0o600, durable=True)
            for number, path in enumerate(swap.take_out):
                folder.move(path, swap.old(number))
            for path in swap.new_folders:
                make(path)
            for number, path in enumerate(swap.put_in):
                folder.move(swap.new(number), path)
            self._started.replace(self._finished)
        finally:
            self.recover()

    def recover(self) -> None:
        """Takes back a swap that was only started, and tidies up after one that finished."""
        if swap := _load(self._started):
            with Folder(Path(swap.root)) as folder:
                _take_back(swap, folder)
            _remove_staging(swap)
            for record in swap.records:
                self._staged(record).unlink(missing_ok=True)
            self._started.unlink()
        if swap := _load(self._finished):
            _remove_staging(swap)
            with Folder(Path(swap.root)) as folder:
                for path in sorted(swap.emptied, reverse=True):
                    folder.remove_if_empty(path)
            for record in swap.records or [swap]:  # a21cfe3 may have left one without any
                if swap.is_undo:
                    self.forget(record.name)
                elif (staged := self._staged(record)).exists():
                    staged.replace(self._applied / file_name(record.name))
                elif record is swap:
                    write_json(self._applied / file_name(swap.name), asdict(swap), durable=True)
            self._finished.unlink()

    def _staged(self, record: Swap) -> Path:
        """Written before any file moves, since a disk that has filled up can still rename."""
        return self._started.with_name(f"undo-{file_name(record.name)}.json")


def _load(path: Path) -> Swap | None:
    saved = read_json(path)
    return _from_json(saved) if saved else None


def _from_json(saved: dict[str, Any]) -> Swap:
    earlier, records = ([*map(_from_json, saved.pop(key, ()))] for key in ("earlier", "records"))
    return Swap(**saved, earlier=earlier, records=records)


def _take_back(swap: Swap, folder: Folder) -> None:
    """May itself be cut short and run again. What the user has written since then stays."""
    if not folder.status(swap.ready):
        return
    for number, (path, (content, size)) in enumerate(swap.put_in.items()):
        if not folder.status(swap.new(number)):
            blob = folder.read(path, size)
            if blob and blob.entry.key == content:
                folder.move(path, swap.new(number))
    for path in reversed(swap.new_folders):
        folder.remove_if_empty(path)
    for number, path in reversed(list(enumerate(swap.take_out))):
        if folder.status(swap.old(number)) and not folder.status(path):
            with suppress(FileNotFoundError, NotADirectoryError):  # its folder was deleted since
                folder.move(swap.old(number), path)
    folder.unlink(swap.ready)


def _remove_staging(swap: Swap) -> None:
    staging = Path(swap.root, swap.staging)
    if os.path.lexists(staging):
        remove_folder(staging)


def plan_swap(swap: Swap, folder: Folder, objects: Objects) -> tuple[str, ...]:
    """Fills in the steps. Returns the paths where something that no tree holds is in the way."""
    old, new = objects.files(swap.before), objects.files(swap.after)
    paths = differing_paths(objects, swap.before, swap.after)
    leaving = {path for path in paths if path in old}
    arriving = [path for path in paths if path in new]
    swap.take_out = sorted(leaving)
    for path, blob in zip(arriving, objects.blobs(new[path] for path in arriving), strict=True):
        swap.put_in[path] = (new[path].key, len(blob.content))
    blocked = set()
    for path in swap.put_in.keys() - leaving:
        if status := folder.status(path):
            if stat.S_ISDIR(status.st_mode) and _holds_only(folder, path, leaving):
                swap.take_out.append(path)
            elif path.casefold() not in map(str.casefold, leaving) or folder.is_spelled(path):
                blocked.add(path)
    for path in sorted(folders_of(arriving)):
        status = folder.status(path)
        if status is None or path in leaving:
            swap.new_folders.append(path)
        elif not stat.S_ISDIR(status.st_mode):
            blocked.update(file for file in arriving if file.startswith(f"{path}/"))
    swap.emptied = sorted(folders_of(leaving - new.keys()))
    for path in (*swap.take_out, *swap.emptied):
        if (status := folder.status(path)) and not stat.S_ISLNK(status.st_mode):
            swap.old_access[path] = (status.st_mode, status.st_uid, status.st_gid)
            if attributes := folder.attributes(path):
                swap.old_attributes[path] = {n: value.hex() for n, value in attributes.items()}
    return tuple(sorted(blocked))


def write_swap(
    swap: Swap, folder: Folder, objects: Objects, journal: Journal, undoing: Sequence[Swap] = ()
) -> None:
    """`undoing` holds the applies that this swap takes back, the latest first."""
    new = objects.files(swap.after)
    earlier = {path: access for step in undoing for path, access in step.old_access.items()}
    attributes = {
        path: {name: bytes.fromhex(value) for name, value in named.items()}
        for step in (*undoing, swap)
        for path, named in step.old_attributes.items()
    }

    def stage() -> None:
        blobs = objects.blobs(new[path] for path in swap.put_in)
        for number, (path, blob) in enumerate(zip(swap.put_in, blobs, strict=True)):
            permissions = 0o777 if blob.mode == EXECUTABLE else 0o666
            folder.create(swap.new(number), blob, permissions, durable=True)
            access = _file_access(blob, swap.old_access.get(path), earlier.get(path))
            if access:  # before the mode, which may forbid it
                folder.set_attributes(swap.new(number), attributes.get(path, {}))
            _give(folder, swap.new(number), path, access)
        _require_unchanged(swap, folder, objects)

    def make(path: str) -> None:
        folder.make_folder(path)
        access = earlier.get(path)
        was_folder = access is not None and stat.S_ISDIR(access[0])
        if was_folder:
            folder.set_attributes(path, attributes.get(path, {}))
        _give(folder, path, path, access if was_folder else None)

    journal.carry_out(swap, folder, stage, make)


def _holds_only(folder: Folder, path: str, files: set[str]) -> bool:
    return all(inner in files for inner, _ in folder.walk(lambda *_: True, path))


def _require_unchanged(swap: Swap, folder: Folder, objects: Objects) -> None:
    """An editor may have saved a file while the new ones were being written."""
    old = objects.files(swap.before)
    for path in dict.fromkeys([*swap.take_out, *swap.put_in]):
        blob = folder.read(path)
        if (blob and blob.entry) != old.get(path) and (path in old or folder.is_spelled(path)):
            raise WorkspaceError(
                f"{path!r} changed during the apply; nothing was written, try again."
            )


def _file_access(blob: Blob, *candidates: Access | None) -> Access | None:
    """That of the file being replaced, changed only if the patch turns execution on or off."""
    known = [access for access in candidates if access and stat.S_ISREG(access[0])]
    if blob.mode == SYMLINK or not known:
        return None
    executable = blob.mode == EXECUTABLE
    for access in known:
        if bool(access[0] & stat.S_IXUSR) == executable:
            return access
    mode, uid, gid = known[0]
    return (mode | (mode & 0o444) >> 2 if executable else mode & ~0o111, uid, gid)


def _give(folder: Folder, written: str, destination: str, access: Access | None) -> None:
    if access:
        with suppress(PermissionError):  # only root can give a file away
            folder.chown(written, Owner(*access[1:]))
        folder.chmod(written, stat.S_IMODE(access[0]))
    elif os.geteuid() == 0:
        above = (folder.status(path) for path in reversed(["", *parents(destination)]))
        nearest = next(status for status in above if status and stat.S_ISDIR(status.st_mode))
        with suppress(PermissionError):
            folder.chown(written, Owner(nearest.st_uid, nearest.st_gid))


def keep_undo_trees(objects: Objects, swap: Swap) -> None:
    """Under a name of their own, so that they outlast the clean-up of the patch."""
    trees = [tree for step in swap.history() for tree in (step.before, step.after)]
    objects.keep(_trees_name(swap.name), *trees)


def forget_undo(objects: Objects, journal: Journal, name: str) -> None:
    journal.forget(name)
    objects.forget(_trees_name(name))


def expire_undo_records(paths: Paths, max_age_s: float) -> None:
    """Removes old records, except those that hold the last copy of something of the user's."""
    for head in stores(paths).glob("*/store.git/HEAD"):
        objects, journal = Objects(head.parent.parent), Journal(head.parent.parent)
        try:
            with locked(journal.lock):
                for swap in journal.applied_before(time.time() - max_age_s):
                    if any(_holds_last_copy(objects, step) for step in swap.history()):
                        journal.renew(swap.name)
                    else:
                        forget_undo(objects, journal, swap.name)
        except (OSError, WorkspaceError) as error:  # its project may only be unmounted
            _log.info("The undo records in %s were kept: %s", objects.folder, error)


def _holds_last_copy(objects: Objects, swap: Swap) -> bool:
    """Whether it replaced content that is neither in the user's git nor back in its place."""
    root, before = Path(swap.root), objects.files(swap.before)
    replaced = set()
    with Folder(root) as folder:
        for path in before.keys() & swap.take_out:
            now = folder.read(path)
            if not now or now.entry.id != before[path].id:
                replaced.add(before[path].id)
    if not replaced or not is_repository(root):
        return bool(replaced)
    answer = repository_at(root).run("cat-file", "--batch-check", feed=[as_lines(replaced)])
    return b" missing" in answer


def _trees_name(name: str) -> str:
    return f"undo {name}"


def roll_back_interrupted(paths: Paths) -> None:
    """A project whose lock is held is left to the holder, who does the same first."""
    for journal in map(Journal, stores(paths).glob("*")):
        if journal.is_open and (lock := try_lock(journal.lock)):
            try:
                journal.recover()
            except OSError as error:  # one unmounted project must not stop every start
                _log.warning("An apply is still half done: %s", error)
            finally:
                lock.release()
