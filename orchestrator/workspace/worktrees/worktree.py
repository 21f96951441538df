"""A leased folder that a container may do anything to. Host git is never pointed at it."""

import itertools
import os
import re
import shutil
import stat
import threading
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import Project, TreeId
from orchestrator.workspace.storage.disk import explained, read_json, remove_folder, write_json
from orchestrator.workspace.storage.entries import (
    EXECUTABLE,
    FILE,
    SYMLINK,
    Blob,
    folders_of,
    object_id,
    stamp_of,
)
from orchestrator.workspace.storage.folder import Folder, Owner
from orchestrator.workspace.storage.git import Git, as_lines
from orchestrator.workspace.storage.objects import Objects
from orchestrator.workspace.withholding.exclusions import Rules
from orchestrator.workspace.worktrees.capture import ABSENT, Capture, Differences, scan
from orchestrator.workspace.worktrees.command_lines import CommandLine
from orchestrator.workspace.worktrees.lost_work import Authorship
from orchestrator.workspace.worktrees.pool import Manifest, Slot
from orchestrator.workspace.worktrees.run_output import is_output

_FOLDER_MODE = 0o755
_ONE_PACK_UP_TO = 1_000
_INDEX = ".git/index"
_CONFIG = b"""[core]
\trepositoryformatversion = 0
[user]
\tname = Expert
\temail = expert@localhost
[gc]
\tauto = 0
"""
# The files are the user's bytes as they are, so nothing may look changed through a conversion.
_ATTRIBUTES = b"* -text -filter -ident !eol !working-tree-encoding\n"
_PLAIN_TAG = re.compile(r"[\w+@-]+([./][\w+@-]+)*(?<!\.lock)")
_AUTHOR = "Expert Council <council@localhost> 946684800 +0000"


class Worktree:
    """A tree checked out for one container, from which its changes are captured."""

    def __init__(
        self, slot: Slot, manifest: Manifest, objects: Objects, project: Project, rules: Rules
    ) -> None:
        lease = read_json(slot.lease)
        self.path: Path = slot.tree
        self.base = TreeId(lease["base"])
        self._slot = slot
        self._manifest = manifest
        self._objects = objects
        self._project = project
        self._rules = rules
        self._settled: dict[str, str] | None = lease["settled"]
        self.authorship = Authorship(
            frozenset(lease.get("written_paths", ())), frozenset(lease.get("written_names", ()))
        )
        self._output: dict[str, str] = lease.get("output", {})
        """The stamps of the files that tests and builds wrote."""
        self._guard = threading.Lock()
        self._retired = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def hand_to(self, uid: int, gid: int) -> None:
        """Gives every file to that user. The pool remembers, so only the first time costs."""
        with self._held("hand the worktree to the container's user"):
            if self._manifest.owner != (uid, gid):
                change_owner(self._slot, self._manifest, Owner(uid, gid))

    def settle(self) -> None:
        """What differs now is set-up output, and stays out of captures unless changed again.

        Only the first call of a lease counts: a later one would take the work for set-up.
        """
        if self._settled is not None:
            return
        with self._differences() as differences:
            self._settled = differences.contents()
            self._save_lease()

    def record_authorship(self, authorship: Authorship) -> None:
        """Stored with the lease, so that a capture after a crash knows it too."""
        with self._held("record the expert's edits"):
            self.authorship = authorship
            with suppress(OSError):  # a full disk must not end the work
                self._save_lease()

    def stamps(self) -> dict[str, str]:
        """Of what has changed so far, for `record_output` to compare with."""
        with self._differences() as differences:
            return differences.stamps(self._objects.files(self.base), self._settled or {})

    def record_output(self, before: Mapping[str, str], line: CommandLine) -> list[str]:
        """Keeps what the line's tests and builds wrote out of captures. Returns the new paths."""
        with self._differences() as differences:
            files, output = self._objects.files(self.base), {}
            for path, stamp in differences.stamps(files, self._settled or {}).items():
                was_output = path in before and before[path] == self._output.get(path)
                is_work = (path in before and not was_output) or self.authorship.covers(path)
                if is_work or stamp in (ABSENT, before.get(path)):
                    continue
                file = differences.written(path, is_new=path not in files, was_output=was_output)
                if is_output(file, line):
                    output[path] = stamp
            first_seen = output.keys() - self._output.keys()
            ignored = differences.ignored(first_seen - files.keys(), self._objects, self._project)
            self._output |= {path: stamp for path, stamp in output.items() if path not in ignored}
            if output:
                with suppress(OSError):  # a full disk must not end the work
                    self._save_lease()
            return sorted(first_seen - ignored)

    def capture(self) -> Capture:
        with self._differences() as differences:
            settled = self._settled or {}
            return differences.capture(
                self._objects, self._project, self.base, settled, self.authorship, self._output
            )

    def retire(self) -> None:
        """It can still be captured, but its release deletes it, and no other run gets it."""
        self._retired = True

    def release(self) -> None:
        """Unless retired, the container must be gone. The next lease does the cleaning."""
        with self._guard, explained("release the worktree"):
            if not self._slot.lock.is_locked:
                return
            try:
                with suppress(OSError):  # a lease that stays keeps it out of use until pruned
                    if self._retired:
                        remove_folder(self.path)
                    self._slot.lease.unlink()
                os.utime(self._slot.folder)
                self._objects.forget(self._slot.folder.name)
            finally:
                self._slot.lock.release()

    def abandon(self) -> None:
        """Lets go as a dead owner would: the files stay as they are until someone adopts them."""
        with self._guard:
            self._slot.lock.release()

    def _save_lease(self) -> None:
        lease = {
            "base": self.base,
            "settled": self._settled,
            "written_paths": sorted(self.authorship.paths),
            "written_names": sorted(self.authorship.by_commands),
            "output": self._output,
        }
        write_json(self._slot.lease, lease)

    @contextmanager
    def _held(self, action: str) -> Iterator[None]:
        with self._guard, explained(action):
            if not self._slot.lock.is_locked:
                raise WorkspaceError(f"Could not {action} after its release; lease another.")
            yield

    @contextmanager
    def _differences(self) -> Iterator[Differences]:
        with self._held("read the worktree"):
            self.path.chmod(0o755)
            with Folder(self.path) as folder:
                found = scan(folder, self._manifest, self._rules.limits)
                yield Differences(folder, found, self._rules)


def restore(slot: Slot, objects: Objects, tree: TreeId, head: TreeId, tag: str | None) -> Manifest:
    """No container is running on the slot."""
    files, metadata = objects.files(tree), ContainerGit(objects, head, tag)
    previous = slot.read_manifest()
    contents = {path: entry.key for path, entry in files.items()} | metadata.contents()
    manifest = Manifest(contents, owner=previous.owner)
    slot.tree.chmod(_FOLDER_MODE)
    with Folder(slot.tree) as folder:
        for path in sorted(_clear(slot.tree, folder, previous, manifest)):
            with suppress(FileExistsError):  # names that this file system takes for the same
                folder.make_folder(path)
                _hand_over(folder, path, _FOLDER_MODE, manifest.owner)
        missing = [path for path in files if path not in manifest.stamps]
        for path, source in itertools.chain(
            zip(missing, objects.blobs(files[path] for path in missing), strict=True),
            metadata.produce(contents.keys() - manifest.stamps.keys() - files.keys()),
        ):
            with suppress(FileExistsError):
                _put(slot.tree, folder, path, source, manifest)
    if manifest != previous:
        slot.write_manifest(manifest)
    return manifest


def change_owner(slot: Slot, manifest: Manifest, owner: Owner) -> None:
    """A change of owner moves the stamp, so the files that were intact are stamped anew."""
    with Folder(slot.tree) as folder:

        def enter(path: str, _: os.stat_result) -> bool:
            folder.chown(path, owner)
            return True

        folder.chown("", owner)
        for path, status in folder.walk(enter):
            folder.chown(path, owner)
            if manifest.stamps.get(path) == stamp_of(status) and (now := folder.status(path)):
                manifest.stamps[path] = stamp_of(now)
    manifest.owner = owner
    slot.write_manifest(manifest)


def _clear(root: Path, folder: Folder, previous: Manifest, manifest: Manifest) -> set[str]:
    """Removes all but the files that are right, which it stamps. Returns the missing folders."""
    missing = folders_of(manifest.contents)

    def enter(path: str, status: os.stat_result) -> bool:
        if path not in missing:
            remove_folder(root / path)
            return False
        missing.remove(path)
        owned = manifest.owner in (None, (status.st_uid, status.st_gid))
        if not owned or stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
            _hand_over(folder, path, _FOLDER_MODE, manifest.owner)
        return True

    for path, status in folder.walk(enter):
        stamp = stamp_of(status)
        if stamp == previous.stamps.get(path) and (
            previous.contents[path] == manifest.contents.get(path)
        ):
            manifest.stamps[path] = stamp
        else:
            folder.unlink(path)
    return missing


def _put(root: Path, folder: Folder, path: str, source: Blob | Path, manifest: Manifest) -> None:
    permissions: int | None = 0o644
    if isinstance(source, Path):
        (root / path).unlink(missing_ok=True)
        shutil.move(source, root / path)
    else:
        permissions = {EXECUTABLE: 0o755, SYMLINK: None}.get(source.mode, permissions)
        folder.create(path, source, 0o600)
    _hand_over(folder, path, permissions, manifest.owner)
    if status := folder.status(path):
        manifest.stamps[path] = stamp_of(status)


def _hand_over(folder: Folder, path: str, permissions: int | None, owner: Owner | None) -> None:
    if permissions:
        folder.chmod(path, permissions)
    if owner:
        folder.chown(path, owner)


class ContainerGit:
    """The .git that a container sees: one tagged commit, in packs that a later lease can keep."""

    def __init__(self, objects: Objects, head: TreeId, tag: str | None) -> None:
        self._objects = objects
        self._head = head
        self._plain = _plain_files(head, tag)
        self._packs = _packs(objects, head)

    def contents(self) -> dict[str, str]:
        """Each file's path, and a name for what it holds."""
        return {
            _INDEX: self._head,
            **{path: object_id("blob", content) for path, content in self._plain.items()},
            **{f"{pack}.{suffix}": "" for pack in self._packs for suffix in ("pack", "idx")},
        }

    def produce(self, paths: Collection[str]) -> Iterator[tuple[str, Blob | Path]]:
        """A Path is a file to copy, good until the next item."""
        for path in self._plain.keys() & paths:
            yield path, Blob(FILE, self._plain[path])
        with self._objects.scratch() as scratch:
            git = self._writing_to(scratch)
            if _INDEX in paths:
                git.run("read-tree", self._head)
                yield _INDEX, scratch / "index"
            for pack, ids in self._packs.items():
                if f"{pack}.pack" in paths or f"{pack}.idx" in paths:
                    name = git.run(
                        *("-c", "core.fsync=none", "pack-objects", "--quiet", "--window=0"),
                        str(scratch / "pack"),
                        feed=[ids],
                    )
                    for suffix in ("pack", "idx"):
                        yield f"{pack}.{suffix}", scratch / f"pack-{name.decode().strip()}.{suffix}"

    def _writing_to(self, scratch: Path) -> Git:
        """Keeps unfinished packs out of the store, where a concurrent prune would delete them."""
        store = self._objects.git.directory
        environment = {
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_OBJECT_DIRECTORY": str(scratch),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": "objects",  # relative: a path may hold a colon
        }
        return Git(store, environment=environment)


def _plain_files(head: TreeId, tag: str | None) -> dict[str, bytes]:
    commit = f"tree {head}\nauthor {_AUTHOR}\ncommitter {_AUTHOR}\n\nSnapshot\n".encode()
    name = object_id("commit", commit)
    files = {
        ".git/HEAD": b"ref: refs/heads/main\n",
        ".git/config": _CONFIG,
        ".git/info/attributes": _ATTRIBUTES,
        ".git/refs/heads/main": f"{name}\n".encode(),
        **_loose_object("commit", commit),
    }
    if tag and _PLAIN_TAG.fullmatch(tag):  # annotated, so that `git describe` needs no --tags
        note = f"object {name}\ntype commit\ntag {tag}\ntagger {_AUTHOR}\n\n{tag}\n".encode()
        files[".git/packed-refs"] = f"{object_id('tag', note)} refs/tags/{tag}\n".encode()
        files |= _loose_object("tag", note)
    return files


def _loose_object(kind: str, content: bytes) -> dict[str, bytes]:
    name, header = object_id(kind, content), f"{kind} {len(content)}\0".encode()
    return {f".git/objects/{name[:2]}/{name[2:]}": zlib.compress(header + content)}


def _packs(objects: Objects, head: TreeId) -> dict[str, bytes]:
    listing = objects.listing(head)
    groups = defaultdict(set, {"": {head, *listing.subtrees}})
    digits = 1 if len(listing.files) > _ONE_PACK_UP_TO else 0
    for entry in listing.files.values():
        groups[entry.id[:digits]].add(entry.id)
    lists = (as_lines(sorted(group)) for group in groups.values())
    return {f".git/objects/pack/pack-{object_id('blob', ids)}": ids for ids in lists}
