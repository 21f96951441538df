"""Which of the user's files belong in a snapshot."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.domain.errors import UsageError
from orchestrator.workspace import exclusions
from orchestrator.workspace.entries import folders_of, is_safe, parents
from orchestrator.workspace.exclusions import Rules
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.git import Git
from orchestrator.workspace.ignores import global_excludes, repository_at
from orchestrator.workspace.limits import in_mib
from orchestrator.workspace.location import is_repository

_REMEDY = "ignore what is generated in .gitignore, or name a smaller workspace"


class Survey:
    """Looks at names and sizes only, so that a refusal is quick."""

    def __init__(
        self, root: Path, folder: Folder, store: Git, rules: Rules, own_folders: Sequence[Path]
    ) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.omitted: dict[str, str] = {}
        self.sparse: set[str] = set()
        """Tracked files that a sparse checkout keeps off the disk."""
        self._root = root
        self._folder = folder
        self._store = store
        self._rules = rules
        self._bytes = 0
        self._own = tuple(
            f"{own.relative_to(root).as_posix()}/"
            for own in own_folders
            if own.is_relative_to(root)
        )

    def add_checkout(self, prefix: str = "") -> None:
        """The index, and what is neither tracked nor ignored, of the repository at `prefix`."""
        git = self._git(prefix)
        records = git.records(
            *("-c", f"core.excludesFile={global_excludes(git)}"),
            *("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"),
        )
        tracked = [prefix + record[2:] for record in records if record[0] != "?"]
        skipped = (prefix + record[2:] for record in records if record[0] == "S")
        self.sparse.update(path for path in skipped if not os.path.lexists(self._root / path))
        untracked = [prefix + record[2:] for record in records if record[0] == "?"]
        paths = tracked + self._without_generated(untracked, tracked)
        for path in self.add(path.removesuffix("/") for path in paths):
            if is_repository(self._root / path):
                self.add_checkout(f"{path}/")
            elif not any(other.startswith(f"{path}/") for other in untracked):
                self.omitted[path] = "submodule that is not checked out"

    def add_matching(self, patterns: Sequence[str]) -> list[str]:
        """Untracked files that match the .gitignore-style patterns, ignored or not."""
        if not patterns:
            return []
        options = [f"--exclude={pattern.removeprefix('./')}" for pattern in patterns]
        paths = self._git("").records("ls-files", "-z", "--others", "--ignored", *options)
        self.add(paths)
        return paths

    def add(self, paths: Iterable[str]) -> list[str]:
        """Returns those that turned out to be folders."""
        folders = []
        for path in paths:
            if path in self.files or path.startswith(self._own):
                continue
            try:
                status = self._folder.status(path) if is_safe(path) else None
            except PermissionError:
                self.omitted[path] = exclusions.UNREADABLE
                continue
            if status is None:
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif reason := self._rules.against_file(path, status):
                self.omitted[path] = reason
            else:
                self._count(path, status)
        return folders

    def sparse_by_folder(self) -> set[str]:
        """For a report: a folder that is hidden whole stands for its files."""
        shown = folders_of([*self.files, *self.omitted]) if self.sparse else set()
        return {next((f for f in parents(path) if f not in shown), path) for path in self.sparse}

    def sparse_among(self, paths: Iterable[str]) -> set[str]:
        """Those that would take the place of a hidden file, or of a folder of them."""
        if not self.sparse:
            return set()
        taken = self.sparse | folders_of(self.sparse)
        return {p for p in paths if p in taken or not self.sparse.isdisjoint(parents(p))}

    def drop_aliases(self) -> None:
        """Where case does not count, both names of a renamed file exist. One of them is real."""
        spellings = Counter(map(str.casefold, self.files))
        for path in [path for path in self.files if spellings[path.casefold()] > 1]:
            if not self._folder.is_spelled(path):
                del self.files[path]

    def _count(self, path: str, status: os.stat_result) -> None:
        self.files[path] = status
        self._bytes += status.st_size
        limits = self._rules.limits
        if len(self.files) > limits.files:
            raise UsageError(f"{self._root} holds more than {limits.files:,} files; {_REMEDY}.")
        if self._bytes > limits.total_bytes:
            size = in_mib(limits.total_bytes)
            raise UsageError(f"{self._root} holds more than {size}; {_REMEDY}.")

    def _git(self, prefix: str) -> Git:
        root = self._root / prefix
        return repository_at(root) if is_repository(root) else Git(self._store.directory, root)

    def _without_generated(self, untracked: list[str], tracked: list[str]) -> list[str]:
        """The host's own caches and dependencies would not work in a container."""
        names = folders_of(untracked).union(untracked)
        generated = {path for path in names if exclusions.is_generated(path.rpartition("/")[2])}
        for marker in exclusions.MARKERS:
            suffix = f"/{marker}"
            generated.update(p.removesuffix(suffix) for p in untracked if p.endswith(suffix))
        if not generated:
            return untracked
        generated -= folders_of(tracked)
        kept = []
        for path in untracked:
            top = next((part for part in (*parents(path), path) if part in generated), None)
            if top is None:
                kept.append(path)
            elif not exclusions.is_cache(top.rpartition("/")[2]):
                self.omitted[top] = "installed dependencies or build output"
        return kept
