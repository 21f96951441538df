"""Which processes are alive. A file lock tells, where pids and heartbeats would lie."""

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.support.files import is_locked


class Owners:
    """This process's own name as an owner, and whether another is still running."""

    def __init__(self, data: Path) -> None:
        self._folder = data / "owners"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.me = secrets.token_hex(8)
        self._lock = FileLock(self._folder / self.me, thread_local=False)
        self._lock.acquire()

    def holds_lock(self, owner: str) -> bool:
        """Like `is_alive`, for a caller that must write nothing."""
        return is_locked(self._folder / owner)

    def is_alive(self, owner: str) -> bool:
        """Removes the lock's file of a dead one."""
        if owner == self.me:
            return True
        path = self._folder / owner
        if not path.exists():
            return False
        try:
            # Windows deletes no file that is open. There the lock removes its own.
            with FileLock(path, blocking=False), suppress(PermissionError):
                path.unlink(missing_ok=True)
        except Timeout:
            return True
        return False

    def close(self) -> None:
        self._lock.release()
        with suppress(PermissionError):
            (self._folder / self.me).unlink(missing_ok=True)
