"""The two sides of a change, and what differs between them where no tree can show it. All block.

A tree leaves out secret files, submodules that are not checked out and more. Git's ids of their
content tell whether the change touched them, and none of that content is stored.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import filterfalse, groupby
from pathlib import Path
from typing import NamedTuple

from orchestrator.domain.trees import Omission, Snapshot, TreeId
from orchestrator.workspace.changes.history import History
from orchestrator.workspace.history.secret_names import mostly_among
from orchestrator.workspace.history.secrets_on_disk import secrets_on_disk
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.entries import (
    EXECUTABLE,
    FILE,
    TreeEntry,
    is_safe,
    parents,
    stamp_of,
)
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.storage.git import repository_at
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.marks import Marks

SUBMODULE = "160000"
_INDEX_ENTRY = re.compile(
    rb"(?P<tag>\S) (?P<mode>\d+) (?P<id>\w+) \d\t(?P<path>[^\0]*)\0"
    rb" +ctime: (?P<ctime>\d+:\d+)\n.*\n.*\n.*\n +size: (?P<size>\d+)"
)
_SETTINGS_FILE = re.compile(r"(^|/)(\.[^/]+|\.claude/[^/]+|gradle\.properties)\Z")
_NOT_SHOWN = "the sandbox does not get it as it is"


@dataclass(frozen=True, slots=True)
class Side:
    """The files before a change, or after it."""

    snapshot: Snapshot
    git_ids: Mapping[str, str]
    """Of each tracked file and submodule that the tree lacks, or holds with other content."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """A change as two trees, with the parts of it that they do not hold."""

    base: Snapshot
    tree: TreeId
    untested: tuple[Omission, ...] = ()
    """Tracked files that it changes or newly withholds, and that no test can see."""
    untracked: tuple[Omission, ...] = ()
    """New files that git does not track, and that stay out of the tree."""


class _Committed(NamedTuple):
    repository: Path
    path: str
    mode: str
    id: str


def working_side(store: TreeStore, carry: Sequence[str]) -> Side:
    snapshot, root = store.snapshot("working", carry), store.project.root
    if not store.project.is_repository:
        return Side(snapshot, {})
    with Folder(root) as folder:
        index = _Index(store, folder, store.objects.files(snapshot.tree))
        return Side(snapshot, dict(index.ids("")))


def commit_side(store: TreeStore, commit: str, carry: Sequence[str]) -> Side:
    root = store.project.root
    History(root).require_content(commit)
    may_be_crlf = History(root).converts_line_endings()
    snapshot = store.snapshot("head", carry, revision=commit, may_be_crlf=may_be_crlf)
    files = store.objects.files(snapshot.tree)
    ids = {
        each.path: each.id
        for each in _committed(root, commit)
        if each.path not in files or files[each.path].id != each.id
    }
    return Side(snapshot, ids)


@contextmanager
def settings_of(store: TreeStore, commit: str) -> Iterator[Path]:
    """A folder with the commit's dot-files, for what is otherwise read from the working files."""
    History(store.project.root).require_content(commit)
    wanted = [
        each
        for each in _committed(store.project.root, commit)
        if each.mode in (FILE, EXECUTABLE) and _SETTINGS_FILE.search(each.path)
        if is_safe(each.path) and not store.rules.secrets.matches(each.path)
    ]
    with store.objects.scratch() as scratch:
        for repository, group in groupby(wanted, lambda each: each.repository):
            files = list(group)
            contents = repository_at(repository).blobs(each.id for each in files)
            for each, content in zip(files, contents, strict=True):
                (scratch / each.path).parent.mkdir(parents=True, exist_ok=True)
                (scratch / each.path).write_bytes(content or b"")
        yield scratch


def compare(store: TreeStore, base: Side, head: Side, base_marks: Marks | None) -> Difference:
    """`base_marks` are those of the base's commit. A base from the working files has none."""
    before, after = (store.objects.files(side.snapshot.tree) for side in (base, head))
    reasons = {each.path: each.reason for each in (*base.snapshot.omitted, *head.snapshot.omitted)}
    untested, withheld = {}, set()
    for path in base.git_ids.keys() | head.git_ids.keys():
        old, new = _content_id(base, before, path), _content_id(head, after, path)
        if (old and path not in before) or (new and path not in after):
            withheld.add(path)
        if old != new and (path in withheld or before.get(path) == after.get(path)):
            said = (reasons[each] for each in (path, *parents(path)) if each in reasons)
            untested[path] = next(said, _NOT_SHOWN)
    # Marking a test as secret would otherwise take it out of both sides, with no trace.
    was_visible = {*before, *(p for p in base.git_ids if base_marks and not base_marks.against(p))}
    marked = {
        path: reason
        for path in was_visible - after.keys()
        if (reason := store.rules.marked(path)) and reason == store.rules.against_path(path)
    }
    if base_marks:
        once_secret = _with_secret_content(store, before, after, base_marks)
        marked |= once_secret
        withheld.update(once_secret)
    base_tree = store.edit(base.snapshot.tree, take=marked)
    known = {*before, *base.git_ids, *head.git_ids, *(each.path for each in base.snapshot.omitted)}
    known.update(folder for path in withheld for folder in parents(path))
    ignored = sorted({*(base.snapshot.ignored or ()), *(head.snapshot.ignored or ())})
    return Difference(
        base=replace(base.snapshot, tree=base_tree, ignored=tuple(ignored)),
        # A file that one side withholds was neither added nor deleted.
        tree=store.edit(head.snapshot.tree, take_from=base_tree, take=withheld),
        untested=tuple(Omission(*each) for each in sorted((untested | marked).items())),
        untracked=tuple(each for each in head.snapshot.omitted if each.path not in known),
    )


def _with_secret_content(
    store: TreeStore, before: Mapping[str, TreeEntry], after: Mapping[str, TreeEntry], marks: Marks
) -> dict[str, str]:
    """The files whose removed lines the diff must not show, although their names are not secret."""
    rules = store.rules
    changed = [p for p in before if before[p] != after.get(p) and not rules.secrets.exempts(p)]
    found = {path: f"before the change, {why}" for path in changed if (why := marks.against(path))}
    deleted = [path for path in changed if path not in after and not rules.against_path(path)]
    if deleted := list(filterfalse(rules.secrets.is_template, deleted)):
        contents = (blob.content for blob in store.objects.blobs(before[path] for path in deleted))
        on_disk = secrets_on_disk(store.project.root, rules.matches_a_pattern).contents
        moved = mostly_among(zip(deleted, contents, strict=True), on_disk)
        found |= dict.fromkeys(moved, "its content is now in a secret file")
    return found


def _content_id(side: Side, files: Mapping[str, TreeEntry], path: str) -> str | None:
    return side.git_ids.get(path) or (files[path].id if path in files else None)


def _committed(root: Path, commit: str, prefix: str = "") -> Iterator[_Committed]:
    """A submodule stands for its files only where they cannot be had."""
    for record in repository_at(root).records("ls-tree", "-r", "-z", "--full-tree", commit):
        description, _, name = record.partition("\t")
        mode, _, object_id = description.split()
        inner = root / name
        if mode == SUBMODULE and is_repository(inner) and History(inner).find(object_id):
            yield from _committed(inner, object_id, f"{prefix}{name}/")
        else:
            yield _Committed(root, prefix + name, mode, object_id)


class _Index:
    """Gives the ids that a commit of the working files would have, and runs no filter for it."""

    def __init__(self, store: TreeStore, folder: Folder, files: Mapping[str, TreeEntry]) -> None:
        self._root, self._limit = store.project.root, store.rules.limits.file_bytes
        self._folder, self._files = folder, files
        self._may_be_crlf = History(self._root).converts_line_endings()

    def ids(self, prefix: str) -> Iterator[tuple[str, str]]:
        git = repository_at(self._root / prefix)
        for entry in _INDEX_ENTRY.finditer(git.run("ls-files", "-z", "-t", "--stage", "--debug")):
            path, staged = prefix + os.fsdecode(entry["path"]), entry["id"].decode()
            if not is_safe(path) or (path in self._files and self._files[path].id == staged):
                continue
            if entry["mode"].decode() != SUBMODULE:
                if found := self._id_on_disk(path, entry):
                    yield path, found
            elif is_repository(self._root / path):
                yield from self.ids(f"{path}/")
            else:
                yield path, staged

    def _id_on_disk(self, path: str, entry: re.Match[bytes]) -> str | None:
        staged, blob = entry["id"].decode(), None
        try:
            status = self._folder.status(path)
        except PermissionError:
            return staged
        if status is None:
            return staged if entry["tag"] == b"S" else None  # S: kept off by a sparse checkout
        seen = (b"%d:%d" % divmod(status.st_ctime_ns, 10**9), b"%d" % (status.st_size % 2**32))
        if seen == (entry["ctime"], entry["size"]):
            return staged
        if os.path.isdir(self._root / path) and not os.path.islink(self._root / path):
            return None
        with suppress(PermissionError):
            blob = self._folder.read(path, self._limit)
        if blob is None:
            return stamp_of(status)
        with_lf = blob.content.replace(b"\r\n", b"\n")
        if self._may_be_crlf(path) and _blob_id(with_lf, staged) == staged:
            return staged
        return _blob_id(blob.content, staged)


def _blob_id(content: bytes, like: str) -> str:
    """By the hash function that made `like`."""
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", usedforsecurity=False)
    digest.update(b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()
