"""Replacing several of the user's files, all or none, even if the process is killed.

New files are first written to a staging folder in the project. From then on there are only
renames, which need no free space and can be taken back: old files out, new files in.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.domain.trees import TreeId
from orchestrator.workspace.disk import read_json, remove_folder, write_json
from orchestrator.workspace.entries import FILE, Blob
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.objects import file_name


@dataclass(slots=True)
class Swap:
    name: str
    root: str
    staging: str
    before: TreeId
    after: TreeId
    is_undo: bool
    take_out: list[str] = field(default_factory=list)
    new_folders: list[str] = field(default_factory=list)
    put_in: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each new file's content, as a name and a size."""
    emptied: list[str] = field(default_factory=list)
    """Folders to remove afterwards, if nothing is left in them."""
    old_access: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    """Permissions, uid and gid, for an undo to give back."""
    old_attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    """Extended attributes, with their values in hexadecimal."""
    earlier: list["Swap"] = field(default_factory=list)
    """Applies of the same patch that were not undone, the latest first."""

    def history(self) -> list["Swap"]:
        return [self, *self.earlier]

    def old(self, number: int) -> str:
        return f"{self.staging}/old-{number}"

    def new(self, number: int) -> str:
        return f"{self.staging}/new-{number}"

    @property
    def ready(self) -> str:
        return f"{self.staging}/ready"


class Journal:
    """Hold `lock` to carry out or recover."""

    def __init__(self, store: Path) -> None:
        self.lock = store / "files.lock"
        self._started = store / "swap-started.json"
        self._finished = store / "swap-finished.json"
        self._applied = store / "applied"

    @property
    def is_open(self) -> bool:
        return self._started.exists() or self._finished.exists()

    def applied(self, name: str) -> Swap | None:
        return _load(self._applied / file_name(name))

    def applied_before(self, moment: float) -> list[Swap]:
        old = [path for path in self._applied.glob("*") if path.stat().st_mtime < moment]
        return [swap for swap in map(_load, old) if swap]

    def renew(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._applied / file_name(name))

    def forget(self, name: str) -> None:
        (self._applied / file_name(name)).unlink(missing_ok=True)

    def carry_out(
        self, swap: Swap, folder: Folder, stage: Callable[[], None], make: Callable[[str], None]
    ) -> None:
        """`stage` writes each `swap.new(n)`, and `make` creates one of the new folders."""
        self._applied.mkdir(exist_ok=True)
        write_json(self._started, asdict(swap), durable=True)
        try:
            folder.make_folder(swap.staging, 0o700)
            folder.create(f"{swap.staging}/.gitignore", Blob(FILE, b"*\n"), 0o600)
            stage()
            folder.create(swap.ready, Blob(FILE, b""), 0o600, durable=True)
            for number, path in enumerate(swap.take_out):
                folder.move(path, swap.old(number))
            for path in swap.new_folders:
                make(path)
            for number, path in enumerate(swap.put_in):
                folder.move(swap.new(number), path)
            self._started.replace(self._finished)
        finally:
            self.recover()

    def recover(self) -> None:
        """Takes back a swap that was only started, and tidies up after one that finished."""
        if swap := _load(self._started):
            with Folder(Path(swap.root)) as folder:
                _take_back(swap, folder)
            _remove_staging(swap)
            self._started.unlink()
        if swap := _load(self._finished):
            _remove_staging(swap)
            with Folder(Path(swap.root)) as folder:
                for path in sorted(swap.emptied, reverse=True):
                    folder.remove_if_empty(path)
            if swap.is_undo:
                self.forget(swap.name)
                self._finished.unlink()
            else:
                self._finished.replace(self._applied / file_name(swap.name))


def _load(path: Path) -> Swap | None:
    saved = read_json(path)
    if not saved:
        return None
    earlier = [Swap(**step) for step in saved.pop("earlier", ())]
    return Swap(**saved, earlier=earlier)


def _take_back(swap: Swap, folder: Folder) -> None:
    """May itself be cut short and run again. What the user has written since then stays."""
    if not folder.status(swap.ready):
        return
    for number, (path, (content, size)) in enumerate(swap.put_in.items()):
        if not folder.status(swap.new(number)):
            blob = folder.read(path, size)
            if blob and blob.entry.key == content:
                folder.move(path, swap.new(number))
    for path in reversed(swap.new_folders):
        folder.remove_if_empty(path)
    for number, path in reversed(list(enumerate(swap.take_out))):
        if folder.status(swap.old(number)) and not folder.status(path):
            with suppress(FileNotFoundError, NotADirectoryError):  # its folder was deleted since
                folder.move(swap.old(number), path)
    folder.unlink(swap.ready)


def _remove_staging(swap: Swap) -> None:
    staging = Path(swap.root, swap.staging)
    if os.path.lexists(staging):
        remove_folder(staging)
