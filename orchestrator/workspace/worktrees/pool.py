"""One project's reusable worktrees. Whoever holds a slot's lock has it."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock

from orchestrator.support.files import try_lock
from orchestrator.workspace.storage.disk import read_json, remove_folder, write_json
from orchestrator.workspace.storage.folder import Owner
from orchestrator.workspace.storage.objects import Objects

Purpose = Literal["expert", "gate"]

_PASSER_BY_S = 2
"""A lease or a prune holds each free lock for a moment, which must not pass for a live owner."""


@dataclass(slots=True)
class Manifest:
    """Every file that we put in a worktree. It holds that content while its stamp is unchanged."""

    contents: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    owner: Owner | None = None


@dataclass(frozen=True, slots=True)
class Slot:
    """A folder for a container, and beside it our record of what is there."""

    folder: Path
    lock: BaseFileLock

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def lease(self) -> Path:
        """Exists from lease to release, and so outlasts an owner that died."""
        return self.folder / "lease.json"

    def read_manifest(self) -> Manifest:
        saved = read_json(self.folder / "ledger.json")
        if saved is None:
            return Manifest()
        return Manifest(
            saved["contents"], saved["stamps"], saved["owner"] and Owner(*saved["owner"])
        )

    def write_manifest(self, manifest: Manifest) -> None:
        """Returns once the file system's clock has moved, so any later change shows in a stamp."""
        os.utime(self.folder)
        stamped = self.folder.stat().st_ctime_ns
        saved = {"contents": manifest.contents, "stamps": manifest.stamps, "owner": manifest.owner}
        write_json(self.folder / "ledger.json", saved)
        while self.folder.stat().st_ctime_ns == stamped:
            time.sleep(0.001)
            os.utime(self.folder)


class WorktreePool:
    """Hands out and prunes one project's slots."""

    def __init__(self, folder: Path, objects: Objects) -> None:
        self._folder = folder
        self._objects = objects

    def take_free(self, purpose: Purpose) -> Slot | None:
        for slot in self._unheld(f"{purpose}-*"):
            if slot.tree.exists() and not slot.lease.exists():
                return slot
            slot.lock.release()
        return None

    def take_new(self, purpose: Purpose) -> Slot:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        while not (slot := self._hold(self._folder / f"{purpose}-{secrets.token_hex(6)}")):
            continue
        slot.tree.mkdir(parents=True)
        return slot

    def take_abandoned(self, tree: Path) -> Slot | None:
        if tree.parent.parent != self._folder or not tree.exists():
            return None
        slot = self._hold(tree.parent, _PASSER_BY_S)
        if slot and not slot.lease.exists():
            slot.lock.release()
            return None
        return slot

    def discard(self, slot: Slot) -> None:
        try:
            remove_folder(slot.folder)
            self._objects.forget(slot.folder.name)
            Path(slot.lock.lock_file).unlink(missing_ok=True)  # safe: a name is never used again
        finally:
            slot.lock.release()

    def prune(self, max_age_s: float) -> None:
        for slot in self._unheld("*"):
            with suppress(OSError):  # one that cannot be removed must not shield the others
                if not slot.folder.exists() or _has_expired(slot, max_age_s):
                    self.discard(slot)
            slot.lock.release()

    def _unheld(self, pattern: str) -> Iterator[Slot]:
        for folder in sorted(self._folder.glob(pattern)):
            if folder.is_dir() and (slot := self._hold(folder)):
                yield slot

    def _hold(self, folder: Path, patience_s: float = 0) -> Slot | None:
        lock = try_lock(folder.with_suffix(".lock"), patience_s)
        return Slot(folder, lock) if lock else None


def _has_expired(slot: Slot, max_age_s: float) -> bool:
    """Work that nobody has stored ages from when it is first found, so recovery has its turn."""
    found = slot.folder / "abandoned"
    if slot.folder.name.startswith("expert-") and slot.lease.exists() and not found.exists():
        found.touch()
        return False
    return time.time() - slot.folder.stat().st_mtime >= max_age_s
