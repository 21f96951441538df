"""A leased folder that a container may do anything to. Host git is never pointed at it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import Project, TreeId
from orchestrator.workspace.capture import Capture, Differences, scan
from orchestrator.workspace.checkout import change_owner
from orchestrator.workspace.disk import explained, read_json, remove_folder, write_json
from orchestrator.workspace.exclusions import Rules
from orchestrator.workspace.folder import Folder, Owner
from orchestrator.workspace.lost_work import Authorship
from orchestrator.workspace.objects import Objects
from orchestrator.workspace.pool import Manifest, Slot


class Worktree:
    """A tree checked out for one container, from which its changes are captured."""

    def __init__(
        self, slot: Slot, manifest: Manifest, objects: Objects, project: Project, rules: Rules
    ) -> None:
        lease = read_json(slot.lease)
        self.path: Path = slot.tree
        self.base = TreeId(lease["base"])
        self._slot = slot
        self._manifest = manifest
        self._objects = objects
        self._project = project
        self._rules = rules
        self._settled: dict[str, str] | None = lease["settled"]
        self.authorship = Authorship(
            frozenset(lease.get("written_paths", ())), frozenset(lease.get("written_names", ()))
        )
        self._guard = threading.Lock()
        self._retired = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def hand_to(self, uid: int, gid: int) -> None:
        """Gives every file to that user. The pool remembers, so only the first time costs."""
        with self._held("hand the worktree to the container's user"):
            if self._manifest.owner != (uid, gid):
                change_owner(self._slot, self._manifest, Owner(uid, gid))

    def settle(self) -> None:
        """What differs now is set-up output, and stays out of captures unless changed again.

        Only the first call of a lease counts: a later one would take the work for set-up.
        """
        if self._settled is not None:
            return
        with self._differences() as differences:
            self._settled = differences.contents()
            self._save_lease()

    def record_authorship(self, authorship: Authorship) -> None:
        """Stored with the lease, so that a capture after a crash knows it too."""
        with self._held("record the expert's edits"):
            self.authorship = authorship
            with suppress(OSError):  # a full disk must not end the work
                self._save_lease()

    def capture(self) -> Capture:
        with self._differences() as differences:
            return differences.capture(
                self._objects, self._project, self.base, self._settled or {}, self.authorship
            )

    def retire(self) -> None:
        """It can still be captured, but its release deletes it, and no other run gets it."""
        self._retired = True

    def release(self) -> None:
        """Unless retired, the container must be gone. The next lease does the cleaning."""
        with self._guard, explained("release the worktree"):
            if not self._slot.lock.is_locked:
                return
            try:
                with suppress(OSError):  # a lease that stays keeps it out of use until pruned
                    if self._retired:
                        remove_folder(self.path)
                    self._slot.lease.unlink()
                os.utime(self._slot.folder)
                self._objects.forget(self._slot.folder.name)
            finally:
                self._slot.lock.release()

    def abandon(self) -> None:
        """Lets go as a dead owner would: the files stay as they are until someone adopts them."""
        with self._guard:
            self._slot.lock.release()

    def _save_lease(self) -> None:
        lease = {
            "base": self.base,
            "settled": self._settled,
            "written_paths": sorted(self.authorship.paths),
            "written_names": sorted(self.authorship.by_commands),
        }
        write_json(self._slot.lease, lease)

    @contextmanager
    def _held(self, action: str) -> Iterator[None]:
        with self._guard, explained(action):
            if not self._slot.lock.is_locked:
                raise WorkspaceError(f"Could not {action} after its release; lease another.")
            yield

    @contextmanager
    def _differences(self) -> Iterator[Differences]:
        with self._held("read the worktree"):
            self.path.chmod(0o755)
            with Folder(self.path) as folder:
                found = scan(folder, self._manifest, self._rules.limits)
                yield Differences(folder, found, self._rules)
