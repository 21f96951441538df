"""Which processes are alive. A file lock tells, where pids and heartbeats would lie."""

import secrets
from pathlib import Path

from filelock import FileLock, Timeout


class Owners:
    """This process's own name as an owner, and whether another is still running."""

    def __init__(self, data: Path) -> None:
        self._folder = data / "owners"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.me = secrets.token_hex(8)
        self._lock = FileLock(self._folder / self.me, thread_local=False)
        self._lock.acquire()

    def is_alive(self, owner: str) -> bool:
        if owner == self.me:
            return True
        path = self._folder / owner
        if not path.exists():
            return False
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            return True
        return False

    def close(self) -> None:
        self._lock.release()
        (self._folder / self.me).unlink(missing_ok=True)
