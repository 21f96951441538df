"""Finding what may have changed in a worktree, from names and stamps alone."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.workspace import exclusions
from orchestrator.workspace.entries import folders_of, is_safe, stamp_of
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.limits import Limits
from orchestrator.workspace.slot import Ledger


@dataclass(slots=True)
class Scan:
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


def open_worktree(root: Path) -> Folder:
    root.chmod(0o755)
    return Folder(root)


def scan(folder: Folder, ledger: Ledger, limits: Limits) -> Scan:
    """Caches and dependency folders that the base did not have are passed over in silence."""
    base = {path for path in ledger.stamps if not path.startswith(".git/")}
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
            if stamp_of(status) != ledger.stamps[path]:
                found.touched[path] = status
        elif exclusions.is_generated(path.rpartition("/")[2]):
            found.cache_files.add(path)
        elif path != ".git":
            found.touched[path] = status
    # A rename changes only the last part of a stamp.
    gone = {ledger.stamps[path].rpartition(" ")[0] for path in found.deleted}
    found.renamed = {p for p, s in found.touched.items() if stamp_of(s).rpartition(" ")[0] in gone}
    return found


def _reason_to_skip(folder: str, found: Scan, limits: Limits) -> str | None:
    if not is_safe(folder):
        return exclusions.GIT_METADATA
    if folder.count("/") + 1 >= limits.depth:
        return f"nested deeper than {limits.depth} levels"
    return "too many new files" if len(found.touched) > 2 * limits.files else None


def _is_generated(folder: Folder, path: str, found: Scan) -> bool:
    try:
        return exclusions.is_generated(path.rpartition("/")[2]) or any(
            folder.status(f"{path}/{marker}") for marker in exclusions.MARKERS
        )
    except PermissionError:
        found.skipped[path] = exclusions.UNREADABLE
        return True
