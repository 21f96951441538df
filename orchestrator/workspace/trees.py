"""One project's trees and worktrees. Blocking, and safe across threads and processes."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Literal

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import UsageError, WorkspaceError
from orchestrator.domain.platforms import require_posix
from orchestrator.domain.trees import Change, Omission, Project, Snapshot, TreeId, TreeView
from orchestrator.support.files import locked
from orchestrator.support.threads import off_loop
from orchestrator.workspace.journal import Journal, keep_undo_trees
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.snapshot import FileSelection, LastCommit, store_files
from orchestrator.workspace.storage.diffs import (
    MARKERS,
    MarkedMerge,
    Merge,
    list_changes,
    merge_trees,
    merge_with_markers,
)
from orchestrator.workspace.storage.disk import explained, read_json, write_json
from orchestrator.workspace.storage.entries import EXECUTABLE, FILE, SYMLINK, Blob, is_safe, parents
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.storage.git import repository_at, split_records
from orchestrator.workspace.storage.objects import Edit, Objects, checked, file_name, stores
from orchestrator.workspace.withholding.exclusions import SPARSE, Limits, Rules, own_folders
from orchestrator.workspace.withholding.marks import Marks
from orchestrator.workspace.worktrees.pool import Purpose, Slot, WorktreePool
from orchestrator.workspace.worktrees.worktree import Worktree, restore
from sandbox_tools.secret_files import SecretFiles


class TreeStore:
    """Takes a project's snapshots, compares and edits its trees, and leases worktrees."""

    def __init__(
        self, paths: Paths, project: Project, secrets: SecretFiles, limits: Limits | None = None
    ) -> None:
        require_posix()
        key = file_name(str(project.root))
        self.project = project
        self.rules = Rules(project.root, secrets, limits or Limits(), Marks(project.root).against)
        self.objects = Objects(stores(paths) / key)
        self.journal = Journal(self.objects.folder)
        self._pool = WorktreePool(paths.worktrees / key, self.objects)
        self._own_folders = own_folders(paths, project.root)
        with explained("create the project's store"):
            self.objects.create()

    @explained("take a snapshot")
    def snapshot(
        self,
        base: Literal["working", "head"] = "working",
        carry: Sequence[str] = (),
        *,
        revision: str = "HEAD",
        may_be_crlf: Callable[[str], bool] = lambda _: True,
    ) -> Snapshot:
        """`carry` names ignored files to bring along, in the patterns of a .gitignore.

        With `head`, `revision` is the commit to take.
        """
        root = self.project.root
        with self.user_files() as folder:
            selection = self._selection(folder)
            not_ignored = set(selection.files)
            carried = selection.add_matching(carry)
            tree = store_files(selection, folder, self.objects, self.rules.limits)
        omitted = selection.omitted | dict.fromkeys(selection.sparse_by_folder(), SPARSE)
        if base == "head":
            commit = LastCommit(root, self.objects, self.rules, tree)
            tree = commit.store(set(carried) - not_ignored, revision, may_be_crlf=may_be_crlf)
            omitted = commit.omitted | {path: omitted[path] for path in omitted.keys() & carried}
        ignored = tuple(sorted(selection.files.keys() - not_ignored))
        return Snapshot(tree, self._nearest_tag(revision), _omissions(omitted), ignored)

    def read_current(self, folder: Folder, *trees: TreeId) -> Snapshot:
        """The user's files now, with every path of `trees` even if ignored. Hold `user_files`."""
        selection = self._selection(folder)
        for tree in trees:
            files = self.objects.files(tree)
            selection.add(files)
            selection.omitted |= dict.fromkeys(selection.sparse_among(files), SPARSE)
        selection.drop_aliases()
        tree = store_files(selection, folder, self.objects, self.rules.limits)
        return Snapshot(tree, omitted=_omissions(selection.omitted))

    @contextmanager
    def user_files(self) -> Iterator[Folder]:
        """The project's folder, with no apply under way or half done."""
        with locked(self.journal.lock), Folder(self.project.root) as folder:
            self.objects.repair()
            self.journal.recover()
            self._read_marks_again()
            yield folder

    def view(self, tree: TreeId) -> TreeView:
        return _View(self.objects, tree)

    def changes(self, base: TreeId, tree: TreeId) -> tuple[Change, ...]:
        return list_changes(self.objects.git, base, tree)

    def files_holding(self, tree: TreeId, *texts: str) -> list[str]:
        """The text files of `tree` in which one of `texts` occurs."""
        patterns = (word for text in texts for word in ("-e", text))
        arguments = ("grep", "-l", "-z", "-I", "-F", *patterns, checked(tree))
        found = split_records(self.objects.git.run(*arguments, accept=(0, 1)))
        return [record.removeprefix(f"{tree}:") for record in found]

    def patch(self, base: TreeId, tree: TreeId) -> bytes:
        return self.objects.git.run(
            "diff-tree", "-p", "--binary", "-M", checked(base), checked(tree)
        )

    @explained("store a tree")
    def edit(
        self,
        tree: TreeId,
        *,
        take_from: TreeId | None = None,
        take: Iterable[str] = (),
        write: Mapping[str, bytes] = MappingProxyType({}),
    ) -> TreeId:
        """Each file or folder in `take` becomes what it is in `take_from`; then `write` counts."""
        for path in write:
            if not is_safe(path) or path.count("/") >= self.rules.limits.depth:
                raise UsageError(
                    f"{path!r} is not a file of the project; give a plain path from its root, "
                    f"outside .git and at most {self.rules.limits.depth} levels deep."
                )
        files = self.objects.files(tree)
        source = self.objects.files(take_from) if take_from else {}
        named = {path.removesuffix("/") for path in take}
        differing = {path for path, _ in files.items() ^ source.items()} if named else set()
        taken = {path for path in differing if not named.isdisjoint((path, *parents(path)))}
        edits: list[Edit] = [(path, None) for path in taken if path not in source]
        edits += [(path, source[path]) for path in taken if path in source]
        for path, content in write.items():
            old = (source if path in taken else files).get(path)
            mode = EXECUTABLE if old and old.mode == EXECUTABLE else FILE
            edits.append((path, Blob(mode, content)))
        return self.objects.write(tree, edits) if edits else tree

    def without_secrets(self, tree: TreeId) -> TreeId:
        """Files may have been marked as secret since the tree was made."""
        self._read_marks_again()
        return self.edit(tree, take=filter(self.rules.against_path, self.objects.files(tree)))

    @explained("merge trees")
    def merge(self, base: TreeId, ours: TreeId, theirs: TreeId) -> Merge:
        return merge_trees(self.objects, base, ours, theirs)

    @explained("merge trees")
    def merge_with_markers(self, base: TreeId, ours: TreeId, theirs: TreeId) -> MarkedMerge:
        return merge_with_markers(self.objects, base, ours, theirs)

    def unresolved(self, base: TreeId, tree: TreeId) -> list[str]:
        """The changed files that still hold a marker of `merge_with_markers`."""
        options = ("-r", "-z", "--name-only", "--diff-filter=AM", "-G^[<|>]{7} ")
        changed = self.objects.git.records("diff-tree", *options, checked(base), checked(tree))
        view, starts = self.view(tree), tuple(marker.encode() for marker in MARKERS)
        return [
            path
            for path in changed
            if any(line.startswith(starts) for line in (view.read(path) or b"").splitlines())
        ]

    @explained("keep a tree")
    def keep(self, name: str, *trees: TreeId) -> None:
        """Adds to the trees that `prune_all` must leave."""
        self.objects.keep(name, *trees)

    @explained("forget a tree")
    def forget(self, name: str) -> None:
        """What an undo of that name needs stays."""
        if applied := self.journal.applied(name):
            keep_undo_trees(self.objects, applied)
        self.objects.forget(name)

    @explained("prepare a worktree")
    def lease(self, tree: TreeId, *, purpose: Purpose, head: TreeId | None = None) -> Worktree:
        """`head` is what the container's git shows as its last commit."""
        self._read_marks_again()
        if used := self._pool.take_free(purpose):
            with suppress(OSError, WorkspaceError):  # a container can leave what we cannot clean
                return self._fill(used, tree, head or tree)
        return self._fill(self._pool.take_new(purpose), tree, head or tree)

    @asynccontextmanager
    async def leased(
        self, tree: TreeId, purpose: Purpose, *, head: TreeId | None = None
    ) -> AsyncIterator[Worktree]:
        """For work whose changes nobody wants."""
        worktree = await off_loop(self.lease, tree, purpose=purpose, head=head)
        try:
            yield worktree
        finally:
            await off_loop(worktree.release)

    @explained("recover a worktree")
    def adopt(self, path: Path) -> Worktree | None:
        """None unless it was leased, never released, and its owner is dead."""
        slot = self._pool.take_abandoned(path)
        if slot is None:
            return None
        manifest = slot.read_manifest()
        if not manifest.stamps or read_json(slot.lease) is None:
            slot.lock.release()
            raise WorkspaceError(
                f"The record of the worktree {path} is damaged; copy what you need from there."
            )
        worktree = Worktree(slot, manifest, self.objects, self.project, self.rules)
        worktree.retire()  # nobody saw its container end
        return worktree

    def _fill(self, slot: Slot, tree: TreeId, head: TreeId) -> Worktree:
        try:
            manifest = restore(slot, self.objects, tree, head, self._nearest_tag())
            self.objects.keep(slot.folder.name, tree)
            write_json(slot.lease, {"base": tree, "settled": None})
        except BaseException:
            with suppress(OSError):
                self._pool.discard(slot)
            raise
        return Worktree(slot, manifest, self.objects, self.project, self.rules)

    def _nearest_tag(self, revision: str = "HEAD") -> str | None:
        if not is_repository(self.project.root):
            return None
        return repository_at(self.project.root).line("describe", "--tags", "--abbrev=0", revision)

    def _read_marks_again(self) -> None:
        self.rules = replace(self.rules, marked=Marks(self.project.root).against)

    def _selection(self, folder: Folder) -> FileSelection:
        selection = FileSelection(
            self.project.root, folder, self.objects.git, self.rules, self._own_folders
        )
        selection.add_checkout()
        return selection


def prune_all(paths: Paths, max_age_s: float) -> None:
    """Removes old worktrees and trees. A damaged store is reported once the others are done."""
    failure = None
    for head in sorted(stores(paths).glob("*/store.git/HEAD")):
        objects = Objects(head.parent.parent)
        try:
            with explained("prune a project's store"):
                WorktreePool(paths.worktrees / objects.folder.name, objects).prune(max_age_s)
                objects.prune(max_age_s)
        except WorkspaceError as error:
            failure = error
    if failure:
        raise failure


class _View:
    def __init__(self, objects: Objects, tree: TreeId) -> None:
        self._objects = objects
        self._files = objects.files(tree)
        self.id = tree
        self.paths = tuple(self._files)

    def read(self, path: str) -> bytes | None:
        return dict(self.read_each([path])).get(path)

    def read_each(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        files = self._files
        regular = [path for path in paths if path in files and files[path].mode != SYMLINK]
        blobs = self._objects.blobs(files[path] for path in regular)
        return zip(regular, (blob.content for blob in blobs), strict=True)


def _omissions(reasons: Mapping[str, str]) -> tuple[Omission, ...]:
    return tuple(Omission(path, reason) for path, reason in sorted(reasons.items()))
