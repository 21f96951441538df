"""Planning a swap of the user's files, and giving the new ones the right modes and owners."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.domain.errors import WorkspaceError
from orchestrator.workspace.entries import EXECUTABLE, SYMLINK, Blob, folders_of, parents
from orchestrator.workspace.folder import Folder, Owner
from orchestrator.workspace.journal import Journal, Swap
from orchestrator.workspace.merge import differing_paths
from orchestrator.workspace.objects import Objects

Access = tuple[int, int, int]


def plan(swap: Swap, folder: Folder, objects: Objects) -> tuple[str, ...]:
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


def write(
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
        status = folder.status(path)
        blob = status and folder.read(path, status.st_size)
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
