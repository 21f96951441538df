"""Bringing a patch into the user's working files, and taking it out again."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.workspace.diffs import differing_paths
from orchestrator.workspace.disk import explained
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.journal import Swap, forget_undo, keep_undo_trees, plan_swap, write_swap
from orchestrator.workspace.trees import TreeStore

_Change = tuple[TreeId, TreeId]
"""From one tree to another."""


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


@explained("read the project's files")
def preview(store: TreeStore, base: TreeId, tree: TreeId) -> Preview:
    with store.user_files() as folder:
        return _merged_patch(store, folder, base, tree)


@explained("apply the patch")
def apply(
    store: TreeStore, name: str, base: TreeId, tree: TreeId, *, expected: TreeId | None = None
) -> Applied:
    """Merges the change from `base` to `tree` with the files, if they are still as `expected`."""
    with store.user_files() as folder:
        merge = _merged_patch(store, folder, base, tree)
        moved = merge.current != base
        if merge.tree is None:
            return Applied("conflict", merge.conflicts, moved)
        if expected not in (None, merge.current):
            return Applied("moved", tree_moved=moved)
        swap = _new_swap(store, name, merge.current, merge.tree, is_undo=False)
        if blocked := plan_swap(swap, folder, store.objects):
            return Applied("conflict", blocked, moved)
        if wrote := merge.tree != merge.current:
            if earlier := store.journal.applied(name):
                swap.earlier = [replace(step, earlier=[]) for step in earlier.history()]
            keep_undo_trees(store.objects, swap)
            write_swap(swap, folder, store.objects, store.journal)
        return Applied("applied", tuple(differing_paths(store.objects, base, tree)), moved, wrote)


@explained("undo the patch")
def undo(store: TreeStore, name: str) -> Applied:
    """Takes back every apply of that name, the latest first, in one step."""
    with store.user_files() as folder:
        applied = store.journal.applied(name)
        if applied is None:
            return Applied("not-found")
        history = applied.history()
        changes = [(step.after, step.before) for step in history]
        merge = _merged(store, changes, _current_with(store, folder, changes))
        moved = merge.current != applied.after
        if merge.tree is None:
            return Applied("conflict", merge.conflicts, moved)
        swap = _new_swap(store, name, merge.current, merge.tree, is_undo=True)
        if blocked := plan_swap(swap, folder, store.objects):
            return Applied("conflict", blocked, moved)
        if wrote := merge.tree != merge.current:
            swap.emptied = sorted({path for step in history for path in step.new_folders})
            write_swap(swap, folder, store.objects, store.journal, undoing=history)
        forget_undo(store.objects, store.journal, name)
        return Applied("undone", _paths(store, changes), moved, wrote)


def reverse_patch(store: TreeStore, name: str) -> bytes:
    """What `undo` would do to files that nobody had edited since."""
    applied = store.journal.applied(name)
    history = applied.history() if applied else []
    return b"".join(store.patch(step.after, step.before) for step in history)


def _merged_patch(store: TreeStore, folder: Folder, base: TreeId, tree: TreeId) -> Preview:
    for path in differing_paths(store.objects, base, tree):
        if reason := store.rules.against_path(path):
            raise WorkspaceError(
                f"The patch touches {path!r}, which no patch may ({reason}); delegate it again."
            )
    return _merged(store, [(base, tree)], store.read_current(folder, base, tree))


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
