"""The difference between two trees: as a list, and merged into a third tree."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.domain.trees import Change, TreeId
from orchestrator.workspace.storage.entries import SYMLINK, Blob, TreeEntry, folders_of, parents
from orchestrator.workspace.storage.git import Git
from orchestrator.workspace.storage.objects import Objects, checked

_KINDS: dict[str, Literal["added", "deleted"]] = {"A": "added", "D": "deleted"}
_SIDES = ("the files as they are now", "the files as they were", "the earlier patch")
OURS_MARKER, THEIRS_MARKER = f"<<<<<<< {_SIDES[0]}", f">>>>>>> {_SIDES[2]}"
MARKERS = (OURS_MARKER, f"||||||| {_SIDES[1]}", THEIRS_MARKER)
_MOST_CONFLICTS = 127  # git's exit status counts them; a higher one is an error


def list_changes(git: Git, base: TreeId, tree: TreeId) -> tuple[Change, ...]:
    records = git.records(
        "diff-tree", "-r", "-z", "--raw", "--numstat", *map(checked, (base, tree))
    )
    count = len(records) // 3  # for each file a description and a path; then, its line counts
    changes = []
    for description, counts in zip(records[: 2 * count : 2], records[2 * count :], strict=True):
        old_mode, new_mode, _, _, letter = description.removeprefix(":").split()
        added, removed, path = counts.split("\t", 2)
        changes.append(
            Change(
                path,
                _KINDS.get(letter, "modified"),
                symlink=(old_mode if letter == "D" else new_mode) == SYMLINK,
                added_lines=int(added) if added.isdigit() else 0,
                removed_lines=int(removed) if removed.isdigit() else 0,
            )
        )
    return tuple(changes)


@dataclass(frozen=True, slots=True)
class Merge:
    """The merged tree, or the paths in conflict."""

    tree: TreeId | None
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class MarkedMerge:
    """A merge for someone to finish."""

    tree: TreeId
    marked: tuple[str, ...] = ()
    """Files that hold conflict markers."""
    unmerged: tuple[str, ...] = ()
    """Conflicts that markers cannot show, as with a deleted or a binary file. Ours is kept."""


def differing_paths(objects: Objects, base: TreeId, tree: TreeId) -> list[str]:
    old, new = objects.files(base), objects.files(tree)
    return sorted({path for path, _ in old.items() ^ new.items()})


def merge_trees(objects: Objects, base: TreeId, ours: TreeId, theirs: TreeId) -> Merge:
    if ours in (base, theirs):
        return Merge(theirs)
    old, mine, new = objects.files(base), objects.files(ours), objects.files(theirs)
    edits: dict[str, Blob | TreeEntry | None] = {}
    conflicts = set()
    for path in differing_paths(objects, base, theirs):
        if mine.get(path) == new.get(path):
            continue
        if mine.get(path) == old.get(path):
            edits[path] = new.get(path)
        elif merged := _merge_file(objects, old.get(path), mine.get(path), new.get(path)):
            edits[path] = merged
        else:
            conflicts.add(path)
    removed = {path for path, value in edits.items() if value is None}
    files = (mine.keys() | edits.keys()) - removed
    folders = folders_of(files)
    for path in edits.keys() - removed:
        if path in folders or not files.isdisjoint(parents(path)):
            conflicts.add(path)
    if conflicts:
        return Merge(None, tuple(sorted(conflicts)))
    return Merge(objects.write(ours, sorted(edits.items(), key=lambda edit: edit[1] is not None)))


def merge_with_markers(objects: Objects, base: TreeId, ours: TreeId, theirs: TreeId) -> MarkedMerge:
    old, mine, new = objects.files(base), objects.files(ours), objects.files(theirs)
    conflicts: set[str] = set()
    # Taking out one change can uncover another, where a file and a folder swap places.
    while (merge := merge_trees(objects, base, ours, theirs)).tree is None:
        conflicts.update(merge.conflicts)
        theirs = objects.write(theirs, [(path, old.get(path)) for path in merge.conflicts])
    marked = {
        path: blob
        for path in sorted(conflicts)
        if (blob := _marked_file(objects, old.get(path), mine.get(path), new.get(path)))
    }
    tree = objects.write(merge.tree, marked.items()) if marked else merge.tree
    return MarkedMerge(tree, tuple(marked), tuple(sorted(conflicts - marked.keys())))


def _marked_file(
    objects: Objects, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
) -> Blob | None:
    """Two new files of one name are merged from an empty one."""
    if not (ours and theirs) or SYMLINK in (ours.mode, theirs.mode, base and base.mode):
        return None
    mine, new, *old = (b.content for b in objects.blobs(filter(None, (ours, theirs, base))))
    contents = (mine, b"".join(old), new)
    if any(b"\0" in content for content in contents):
        return None
    with objects.scratch() as scratch:
        for name, content in zip(_SIDES, contents, strict=True):
            (scratch / name).write_bytes(content)
        labels = [word for name in _SIDES for word in ("-L", name)]
        files = [str(scratch / name) for name in _SIDES]
        merged = objects.git.run(
            "merge-file", "--stdout", "--diff3", *labels, *files, accept=range(_MOST_CONFLICTS + 1)
        )
    return Blob(ours.mode if base and theirs.mode == base.mode else theirs.mode, merged)


def _merge_file(
    objects: Objects, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
) -> Blob | TreeEntry | None:
    """None is a conflict."""
    if not (base and ours and theirs) or SYMLINK in (base.mode, ours.mode, theirs.mode):
        return None
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    if ours.id in (base.id, theirs.id):
        return TreeEntry(mode, theirs.id)
    if theirs.id == base.id:
        return TreeEntry(mode, ours.id)
    with objects.scratch() as scratch:
        sides = [scratch / name for name in ("ours", "base", "theirs")]
        for side, blob in zip(sides, objects.blobs((ours, base, theirs)), strict=True):
            side.write_bytes(blob.content)
        if not objects.git.succeeds("merge-file", "--quiet", *map(str, sides)):
            return None
        return Blob(mode, sides[0].read_bytes())
