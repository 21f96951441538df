"""Finding what changed in a worktree, and deciding which of it makes the patch."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.domain.trees import Change, Omission, Project, TreeId
from orchestrator.workspace.storage.entries import (
    EXECUTABLE,
    FILE,
    SYMLINK,
    Blob,
    TreeEntry,
    folders_of,
    is_safe,
    mode_of,
    parents,
    stamp_of,
)
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.storage.objects import Edit, Objects
from orchestrator.workspace.withholding import exclusions
from orchestrator.workspace.withholding.exclusions import (
    GIT_METADATA,
    SECRET,
    UNREADABLE,
    Limits,
    Rules,
)
from orchestrator.workspace.withholding.ignore_rules import ignored_among
from orchestrator.workspace.worktrees import run_output
from orchestrator.workspace.worktrees.lost_work import Authorship, build_copies, lines_of, moved_out
from orchestrator.workspace.worktrees.pool import Manifest

ABSENT = "absent"
_MOST_OMISSIONS = 200
_PROGRAM_START = b"\x7fELF"


@dataclass(slots=True, kw_only=True)
class Scan:
    """What may have changed in a worktree, from names and stamps alone."""

    touched: dict[str, os.stat_result] = field(default_factory=dict)
    """New files, and those whose stamp moved."""
    deleted: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)
    """Folders that were not entered, and why."""
    generated: set[str] = field(default_factory=set)
    """New caches and dependency folders, which were not entered either."""
    cache_files: set[str] = field(default_factory=set)
    """New files with a cache's name."""
    renamed: set[str] = field(default_factory=set)
    """New files that are files of the base under another name."""
    base_folders: set[str] = field(default_factory=set)


def scan(folder: Folder, manifest: Manifest, limits: Limits) -> Scan:
    """Caches and dependency folders that the base did not have are passed over in silence."""
    base = {path for path in manifest.stamps if not path.startswith(".git/")}
    found = Scan(deleted=base, base_folders=folders_of(base))

    def enter(path: str, status: os.stat_result) -> bool:
        if path == ".git":
            return False
        if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            with suppress(PermissionError):
                folder.chmod(path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        if path in found.base_folders:
            return True
        if reason := _reason_to_skip(path, found, limits):
            found.skipped[path] = reason
        elif _is_generated(folder, path, found):
            found.generated.add(path)
        else:
            return True
        return False

    for path, status in folder.walk(enter):
        if path in found.deleted:
            found.deleted.remove(path)
            if stamp_of(status) != manifest.stamps[path]:
                found.touched[path] = status
        elif exclusions.is_generated(path.rpartition("/")[2]):
            found.cache_files.add(path)
        elif path != ".git":
            found.touched[path] = status
    # A rename changes only the last part of a stamp.
    gone = {manifest.stamps[path].rpartition(" ")[0] for path in found.deleted}
    found.renamed = {p for p, s in found.touched.items() if stamp_of(s).rpartition(" ")[0] in gone}
    return found


def _reason_to_skip(folder: str, found: Scan, limits: Limits) -> str | None:
    if not is_safe(folder):
        return GIT_METADATA
    if folder.count("/") + 1 >= limits.depth:
        return f"nested deeper than {limits.depth} levels"
    return "too many new files" if len(found.touched) > 2 * limits.files else None


def _is_generated(folder: Folder, path: str, found: Scan) -> bool:
    try:
        return exclusions.is_generated(path.rpartition("/")[2]) or any(
            folder.status(f"{path}/{marker}") for marker in exclusions.MARKERS
        )
    except PermissionError:
        found.skipped[path] = UNREADABLE
        return True


@dataclass(frozen=True, slots=True)
class Capture:
    """The tree that an expert left, and what was kept out of it."""

    tree: TreeId
    omitted: tuple[Omission, ...] = ()
    lost: tuple[Omission, ...] = ()
    """What is left out although it is, or may be, the expert's work."""

    def all_lost(
        self, earlier: Iterable[Omission], since: Iterable[Change]
    ) -> tuple[Omission, ...]:
        """What was lost `earlier` stays lost, unless one of the changes `since` made up for it."""
        changed = {change.path for change in since}
        still = (each for each in earlier if each.path not in changed)
        return tuple(dict.fromkeys([*still, *self.lost]))


class Differences:
    """One look at a worktree."""

    def __init__(self, folder: Folder, found: Scan, rules: Rules) -> None:
        self._folder = folder
        self._found = found
        self._rules = rules
        self._omitted = dict(found.skipped)
        self._lost = {path: why for path, why in found.skipped.items() if why != GIT_METADATA}

    def contents(self) -> dict[str, str]:
        """For each path that may have changed, a name for what it holds."""
        touched = {path: self._content(path) for path in self._found.touched}
        return touched | dict.fromkeys(self._found.deleted, ABSENT)

    def capture(
        self,
        objects: Objects,
        project: Project,
        base: TreeId,
        settled: Mapping[str, str],
        authorship: Authorship,
        output: Mapping[str, str],
    ) -> Capture:
        """`output` holds the stamps of what tests and builds wrote. A later change keeps a file."""
        files = objects.files(base)
        deleted = [path for path in self._found.deleted if settled.get(path) != ABSENT]
        changed = self._changed(files, settled)
        unwanted = [p for p, status in changed.items() if output.get(p) == stamp_of(status)]
        for path in unwanted:
            del changed[path]
        new = changed.keys() - files.keys()
        self._leave_out_excluded(changed, new, objects, project)
        kept = self._within_limits(changed, new)
        self._find_lost_writes(authorship, files)
        untouched = self._find_moves(objects, files, deleted, kept, changed, authorship)
        deleted = [path for path in deleted if path not in untouched]
        kept = [path for path in kept if path not in untouched]
        self._omitted |= dict.fromkeys(unwanted, run_output.REASON)  # only now: none of it is lost

        def edits() -> Iterator[Edit]:
            yield from ((path, None) for path in deleted)
            for path in kept:
                if blob := self._read(path):
                    yield path, blob
                else:
                    self._omitted[path] = self._lost[path] = UNREADABLE

        tree = objects.write(base, edits()) if deleted or kept else base
        used_folders = self._found.base_folders | folders_of(kept)
        return Capture(
            tree=tree,
            omitted=_grouped(self._omitted, used_folders),
            lost=_grouped(self._lost, used_folders),
        )

    def stamps(self, files: Mapping[str, TreeEntry], settled: Mapping[str, str]) -> dict[str, str]:
        """Of each path that differs from the base and from what set-up left."""
        deleted = [path for path in self._found.deleted if settled.get(path) != ABSENT]
        changed = {path: stamp_of(status) for path, status in self._changed(files, settled).items()}
        return changed | dict.fromkeys(deleted, ABSENT)

    def written(self, path: str, *, is_new: bool, was_output: bool) -> run_output.Written:
        is_executable = mode_of(self._found.touched[path]) == EXECUTABLE
        blob = self._read(path) if is_new and is_executable else None
        new_folders = [folder for folder in parents(path) if folder not in self._found.base_folders]
        return run_output.Written(
            path=path,
            is_new=is_new,
            new_folders=tuple(folder.rpartition("/")[2] for folder in new_folders),
            is_program=blob is not None and blob.content.startswith(_PROGRAM_START),
            was_output=was_output,
        )

    def ignored(self, new: set[str], objects: Objects, project: Project) -> set[str]:
        if not (asked := set(filter(is_safe, new))):
            return set()
        ignore_files = self._ignore_files(folders_of(asked))
        return ignored_among(asked, ignore_files, objects, project)

    def _changed(
        self, files: Mapping[str, TreeEntry], settled: Mapping[str, str]
    ) -> dict[str, os.stat_result]:
        changed = {}
        for path, status in self._found.touched.items():
            same = {settled.get(path), files[path].key if path in files else None} - {None}
            if not same or self._content(path) not in same:
                changed[path] = status
        return changed

    def _leave_out_excluded(
        self, changed: dict[str, os.stat_result], new: set[str], objects: Objects, project: Project
    ) -> None:
        """Takes out of `changed` what no patch may hold, and new files that git would ignore."""
        never = {p: why for p, s in changed.items() if (why := self._rules.against_file(p, s))}
        ignored = self.ignored(new, objects, project)
        for path, reason in (dict.fromkeys(ignored, "ignored by git") | never).items():
            self._omitted[path] = reason
            status = changed.pop(path)
            is_past_limit = reason not in (SECRET, GIT_METADATA) and mode_of(status) is not None
            if path not in new or (is_past_limit and path not in ignored):
                self._lost[path] = reason

    def _find_lost_writes(self, authorship: Authorship, files: Mapping[str, TreeEntry]) -> None:
        self._lost |= {path: why for path, why in self._omitted.items() if authorship.covers(path)}
        named = authorship.paths | authorship.by_commands
        for path in named - files.keys() - self._found.touched.keys():
            with suppress(PermissionError):
                status = None if path.startswith("..") else self._folder.status(path)
                if status and not stat.S_ISDIR(status.st_mode):
                    self._lost[path] = "in a cache, a dependency folder or git's metadata"

    def _find_moves(
        self,
        objects: Objects,
        files: Mapping[str, TreeEntry],
        deleted: list[str],
        kept: list[str],
        changed: Mapping[str, os.stat_result],
        authorship: Authorship,
    ) -> set[str]:
        """Notes the files whose content left the patch. Returns those to leave as they were."""
        paths = [*deleted, *(path for path in kept if path in files)]
        removed = {
            path: blob.content
            for path, blob in zip(paths, objects.blobs(files[p] for p in paths), strict=True)
            if path not in changed or 2 * changed[path].st_size < len(blob.content)
        }
        if not removed:
            return set()
        left_out = set(self._left_out(removed, authorship))
        for path in build_copies(left_out, removed, files.keys() - removed.keys()):
            is_own = any(map(authorship.covers, (path, *parents(path))))
            if not is_own and path not in self._found.renamed:
                left_out.remove(path)
        left_out |= changed.keys() - kept
        moved = moved_out(removed, self._with_content(kept), self._with_content(sorted(left_out)))
        rewritten = {
            path
            for path, content in self._with_content(moved.keys() & kept)
            if content.strip() and lines_of(path, content) - lines_of(path, removed[path])
        }
        for path, destination in moved.items():
            outcome = "shortened" if path in rewritten else "not deleted or emptied"
            self._lost[path] = f"{outcome}, since it went to {destination}, which is left out"
        return moved.keys() - rewritten

    def _left_out(self, removed: Mapping[str, bytes], authorship: Authorship) -> Iterator[str]:
        """The excluded files that a removed one may have become."""
        yield from self._found.cache_files
        yield from (path for path in self._omitted if path in self._found.touched)
        # These folders may be huge and are full of copies, so a name or a size has to match too.
        names = {path.rpartition("/")[2] for path in removed}
        sizes = set(map(len, removed.values()))
        for top in (".git", *self._found.generated, *self._found.skipped):
            with suppress(PermissionError):
                for path, status in self._folder.walk(lambda *_: True, top):
                    is_alike = path.rpartition("/")[2] in names or status.st_size in sizes
                    if (is_alike or authorship.covers(path)) and ".git/objects/" not in path:
                        yield path

    def _with_content(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        return ((path, blob.content) for path in paths if (blob := self._read(path)))

    def _content(self, path: str) -> str:
        blob = self._read(path)
        return blob.entry.key if blob else stamp_of(self._found.touched[path])

    def _read(self, path: str) -> Blob | None:
        with suppress(PermissionError):
            status = self._folder.status(path)
            if status and stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IRUSR:
                self._folder.chmod(path, stat.S_IMODE(status.st_mode) | stat.S_IRUSR)
            return self._folder.read(path, self._rules.limits.file_bytes)
        return None

    def _ignore_files(self, folders: set[str]) -> dict[str, bytes]:
        paths = [".gitignore", *(f"{folder}/.gitignore" for folder in folders)]
        blobs = {path: self._read(path) or Blob(FILE, b"") for path in paths}
        return {p: b.content for p, b in blobs.items() if b.content and b.mode != SYMLINK}

    def _within_limits(self, changed: Mapping[str, os.stat_result], new: set[str]) -> list[str]:
        """Edits come first, then new folders whole, smallest first: junk cannot crowd out work."""
        limits = self._rules.limits
        group_of = {path: _outermost(path, self._found.base_folders) for path in changed}
        counts, sizes = Counter(group_of.values()), Counter[str]()
        for path, group in group_of.items():
            sizes[group] += changed[path].st_size
        fitting, count, size = set(), 0, 0
        for group in sorted(counts, key=lambda g: (g in new or g not in changed, sizes[g], g)):
            if count + counts[group] > limits.patch_files:
                reason = f"a patch holds at most {limits.patch_files:,} files"
                self._omitted[group] = self._lost[group] = reason
            elif size + sizes[group] > limits.patch_bytes:
                reason = f"a patch holds at most {exclusions.in_mib(limits.patch_bytes)}"
                self._omitted[group] = self._lost[group] = reason
            else:
                fitting.add(group)
                count, size = count + counts[group], size + sizes[group]
        return sorted(path for path, group in group_of.items() if group in fitting)


def _grouped(reasons: Mapping[str, str], used_folders: set[str]) -> tuple[Omission, ...]:
    """Many files of one folder that was left out whole are reported as that folder."""
    group_of = {path: _outermost(path, used_folders) for path in reasons}
    counts = Counter((group_of[path], reason) for path, reason in reasons.items())
    omissions = sorted(
        {
            (group_of[path] if counts[group_of[path], reason] > 3 else path, reason)
            for path, reason in reasons.items()
        }
    )
    if (more := len(omissions) - _MOST_OMISSIONS) > 0:
        omissions[_MOST_OMISSIONS:] = [("…", f"{more:,} more")]
    return tuple(Omission(*omission) for omission in omissions)


def _outermost(path: str, known_folders: set[str]) -> str:
    return next((folder for folder in parents(path) if folder not in known_folders), path)
