"""The difference between two trees: as a list, and merged into a third tree."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.domain.trees import Change, TreeId
from orchestrator.workspace.entries import SYMLINK, Blob, TreeEntry, folders_of, parents
from orchestrator.workspace.git import Git
from orchestrator.workspace.objects import Objects, checked

_KINDS: dict[str, Literal["added", "deleted"]] = {"A": "added", "D": "deleted"}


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
