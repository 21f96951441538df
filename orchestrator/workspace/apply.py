"""Bringing patches into the user's working files, and taking them out again."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.workspace.journal import Swap, forget_undo, keep_undo_trees, plan_swap, write_swap
from orchestrator.workspace.storage.diffs import differing_paths
from orchestrator.workspace.storage.disk import explained
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.trees import TreeStore

_Change = tuple[TreeId, TreeId]
"""From one tree to another."""


@dataclass(frozen=True, slots=True)
class NamedPatch:
    """The change from `base` to `tree`. Undo finds it by its name."""

    name: str
    base: TreeId
    tree: TreeId
    earlier: tuple[TreeId, ...] = ()
    """For a follow-up: `base` with each patch that led to it, the oldest first."""


@dataclass(frozen=True, slots=True)
class Applied:
    """How an apply or an undo ended. `moved`: the files are not those that the caller expected."""

    status: Literal["applied", "undone", "conflict", "moved", "not-found"]
    files: tuple[str, ...] = ()
    """The patch's files, or those in conflict."""
    tree_moved: bool = False
    """The user's files are no longer those that the patch was made, or applied, on."""
    wrote: bool = False


@dataclass(frozen=True, slots=True)
class Preview:
    """The user's files as they are now, and what they would become. No tree means a conflict."""

    current: TreeId
    tree: TreeId | None
    conflicts: tuple[str, ...] = ()
    in_conflict: str | None = None
    """The name of the first patch that does not merge."""
    steps: tuple[TreeId, ...] = ()
    """The files after each patch."""


@explained("read the project's files")
def preview(store: TreeStore, patches: Sequence[NamedPatch]) -> Preview:
    with store.user_files() as folder:
        return _merged_patches(store, folder, patches)


@explained("apply the patch")
def apply(
    store: TreeStore, patches: Sequence[NamedPatch], *, expected: TreeId | None = None
) -> Applied:
    """Merges them in turn with the files, if those are still as `expected`, and writes once."""
    with store.user_files() as folder:
        merge = _merged_patches(store, folder, patches)
        moved = any(merge.current != patch.base for patch in patches)
        if merge.tree is None:
            return Applied("conflict", merge.conflicts, moved)
        if expected not in (None, merge.current):
            return Applied("moved", tree_moved=moved)
        swap = _new_swap(store, patches[0].name, merge.current, merge.tree, is_undo=False)
        if blocked := plan_swap(swap, folder, store.objects):
            return Applied("conflict", blocked, moved)
        if wrote := merge.tree != merge.current:
            steps = zip(patches, pairwise((merge.current, *merge.steps)), strict=True)
            swap.records = [
                _undo_record(store, swap, patch.name, before, after)
                for patch, (before, after) in steps
                if before != after
            ]
            write_swap(swap, folder, store.objects, store.journal)
        changes = [(merge.current, merge.tree), *((patch.base, patch.tree) for patch in patches)]
        return Applied("applied", _paths(store, changes), moved, wrote)


@explained("undo the patch")
def undo(store: TreeStore, *names: str) -> Applied:
    """Takes back every apply of those names in one step: the last name and the latest first."""
    with store.user_files() as folder:
        history = _history(store, names)
        if not history:
            return Applied("not-found")
        changes = [(step.after, step.before) for step in history]
        merge = _merged(store, changes, _current_with(store, folder, changes))
        moved = merge.current != history[0].after
        if merge.tree is None:
            return Applied("conflict", merge.conflicts, moved)
        swap = _new_swap(store, names[0], merge.current, merge.tree, is_undo=True)
        if blocked := plan_swap(swap, folder, store.objects):
            return Applied("conflict", blocked, moved)
        if wrote := merge.tree != merge.current:
            swap.emptied = sorted({path for step in history for path in step.new_folders})
            swap.records = [replace(step, earlier=[]) for step in history]
            write_swap(swap, folder, store.objects, store.journal, undoing=history)
        for name in names:
            forget_undo(store.objects, store.journal, name)
        return Applied("undone", _paths(store, changes), moved, wrote)


def reverse_patch(store: TreeStore, *names: str) -> bytes:
    """What `undo` would do to files that nobody had edited since."""
    return b"".join(store.patch(step.after, step.before) for step in _history(store, names))


def merge_base(store: TreeStore, patch: NamedPatch, files: TreeId) -> TreeId:
    """The patch's base, with each file of an earlier patch whose change `files` already hold.

    A follow-up may rewrite that change or take it back, which its own diff does not show.
    """
    base = patch.base
    for earlier in patch.earlier:
        merge = store.merge_with_markers(base, files, earlier)
        lacking = {*differing_paths(store.objects, files, merge.tree), *merge.unmerged}
        held = set(differing_paths(store.objects, base, earlier)) - lacking
        base = store.edit(base, take_from=earlier, take=held)
    return base


def _history(store: TreeStore, names: Sequence[str]) -> list[Swap]:
    records = filter(None, map(store.journal.applied, reversed(names)))
    return [step for record in records for step in record.history()]


def _undo_record(store: TreeStore, swap: Swap, name: str, before: TreeId, after: TreeId) -> Swap:
    """One patch's share of a swap, so that it can be undone without the others."""
    paths, earlier = set(differing_paths(store.objects, before, after)), store.journal.applied(name)
    record = replace(
        swap,
        name=name,
        before=before,
        after=after,
        take_out=[path for path in swap.take_out if path in paths],
        earlier=[replace(step, earlier=[]) for step in earlier.history()] if earlier else [],
    )
    keep_undo_trees(store.objects, record)
    return record


def _merged_patches(store: TreeStore, folder: Folder, patches: Sequence[NamedPatch]) -> Preview:
    for path in _paths(store, [(patch.base, patch.tree) for patch in patches]):
        if reason := store.rules.against_path(path):
            raise WorkspaceError(
                f"The patch touches {path!r}, which no patch may ({reason}); start its task again."
            )
    trees = [tree for patch in patches for tree in (patch.base, *patch.earlier, patch.tree)]
    current = store.read_current(folder, *trees)
    so_far, steps = current, []
    for patch in patches:
        merge = _merged(store, [(merge_base(store, patch, so_far.tree), patch.tree)], so_far)
        if merge.tree is None:
            return Preview(current.tree, None, merge.conflicts, in_conflict=patch.name)
        so_far = replace(so_far, tree=merge.tree)
        steps.append(merge.tree)
    return Preview(current.tree, so_far.tree, steps=tuple(steps))


def _current_with(store: TreeStore, folder: Folder, changes: Sequence[_Change]) -> Snapshot:
    """A file that has become secret since an apply is the user's to get back all the same."""
    current = store.read_current(folder, *(tree for change in changes for tree in change))
    secret = {path for path in _paths(store, changes) if store.rules.against_path(path)}
    edits = [(path, folder.read(path, store.rules.limits.file_bytes)) for path in sorted(secret)]
    return Snapshot(
        store.objects.write(current.tree, edits) if edits else current.tree,
        omitted=tuple(each for each in current.omitted if each.path not in secret),
    )


def _merged(store: TreeStore, changes: Sequence[_Change], current: Snapshot) -> Preview:
    unseen = {omission.path for omission in current.omitted}.intersection(_paths(store, changes))
    merged = current.tree
    for old, new in changes:
        merge = store.merge(old, merged, new)
        if merge.tree is None or unseen:
            return Preview(current.tree, None, tuple(sorted(unseen.union(merge.conflicts))))
        merged = merge.tree
    return Preview(current.tree, merged)


def _paths(store: TreeStore, changes: Sequence[_Change]) -> tuple[str, ...]:
    return tuple(sorted({p for each in changes for p in differing_paths(store.objects, *each)}))


def _new_swap(store: TreeStore, name: str, before: TreeId, after: TreeId, *, is_undo: bool) -> Swap:
    return Swap(
        name=name,
        root=str(store.project.root),
        staging=f".expert-council-{secrets.token_hex(6)}",
        before=before,
        after=after,
        is_undo=is_undo,
    )
