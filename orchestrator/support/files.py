"""Our own files: whole writes, locks, and names for what is cached."""

import hashlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import AsyncFileLock, BaseFileLock, FileLock, Timeout


@asynccontextmanager
async def exclusive(path: Path) -> AsyncIterator[None]:
    """A lock across tasks and processes, which a dead holder gives up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    async with await AsyncFileLock(path, run_in_executor=False).acquire(poll_interval=0.05):
        yield


def write_whole(
    path: Path, content: bytes, *, durable: bool = False, like: Path | None = None
) -> None:
    """Readers see the old content or the new.

    With `like`, the file gets that file's owner and mode, or is private if that does not exist.
    """
    draft = path.with_name(f"{secrets.token_hex(8)}.lock")  # git skips this suffix among refs
    try:
        with open(draft, "wb", opener=partial(os.open, mode=0o600 if like else 0o666)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if like and like.exists():
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(draft, like.stat().st_uid, like.stat().st_gid)
            shutil.copymode(like, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with FileLock(path).acquire(poll_interval=0.005):
        yield


def try_lock(path: Path, patience_s: float = 0) -> BaseFileLock | None:
    lock = FileLock(path, timeout=patience_s, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock


def is_locked(path: Path) -> bool:
    """Whether a live process holds the lock. Unlike taking it, this changes no file."""
    if sys.platform == "win32":  # which removes a lock's file with the lock
        lock = try_lock(path)
        if lock:
            lock.release()
        return lock is None
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def digest(*values: object) -> str:
    """Of plain data: text, bytes, numbers, and lists and mappings of them."""
    text = json.dumps(values, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:32]
