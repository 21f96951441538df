"""The data directory, and the SQLite file in it that all of a user's processes share."""

import sqlite3
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import ConfigError, CouncilError

_MIGRATIONS = Path(__file__).with_name("migrations")
_BUSY_SECONDS = 30
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_REMEDY = "set EXPERT_COUNCIL_DATA_DIR to a folder that is used for nothing else"


class StoreError(CouncilError):
    """The state file could not be read or written."""


class Database:
    """Safe to share between threads. A write may wait for another process: keep it off the loop."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # Readers have a connection of their own, so that they never queue behind a writer.
        self._read_lock, self._write_lock = threading.Lock(), threading.Lock()
        with self._translated():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Switching to WAL does not honour the busy timeout.
            with FileLock(path.with_suffix(".lock")):
                self._writer = self._connect()
                self._migrate()
            self._reader = self._connect()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[sqlite3.Row]:
        with self._read_lock, self._translated():
            return self._reader.execute(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """One statement in its own transaction. Returns the number of rows changed."""
        with self.transaction() as connection:
            return connection.execute(sql, parameters).rowcount

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the write lock from the start, so that what was read stays true."""
        with self._write_lock, self._translated(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def store_id(self) -> str:
        """Tells this store's containers and volumes from those of another data directory."""
        return str(self.query("SELECT value FROM meta WHERE key = 'store_id'")[0][0])

    def close(self) -> None:
        with self._read_lock, self._write_lock:
            self._reader.close()
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _migrate(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        scripts = sorted(_MIGRATIONS.glob("*.sql"))
        if version > len(scripts):
            raise StoreError(
                f"{self._path} was written by a newer Expert Council; upgrade this one."
            )
        for number, script in enumerate(scripts, 1):
            if number > version:
                sql = script.read_text(encoding="utf-8")
                self._writer.executescript(f"BEGIN; {sql} PRAGMA user_version = {number}; COMMIT;")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED
            remedy = (
                "it is damaged, so move it away to start afresh (the patches beside it stay)"
                if is_damaged
                else "check its disk's space and permissions"
            )
            raise StoreError(
                f"Cannot use {self._path} ({error}); {remedy}, "
                "or set EXPERT_COUNCIL_DATA_DIR to another folder."
            ) from error


def prepare_data_directory(paths: Paths) -> None:
    folder = paths.data
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if other_use := _other_use(paths):
            raise ConfigError(f"The data directory {folder} is {other_use}; {_REMEDY}.")
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
            folder.chmod(mode & ~0o077)
        # It may lie inside a project, whose `git add -A` must not pick it up.
        if not (folder / ".gitignore").exists() and not (folder / ".git").exists():
            (folder / ".gitignore").write_bytes(b"*\n")
    except OSError as error:
        raise ConfigError(
            f"The data directory {folder} cannot be made private ({error.strerror}); {_REMEDY}."
        ) from error


def _other_use(paths: Paths) -> str | None:
    folder = paths.data.resolve()
    if Path("~").expanduser().resolve().is_relative_to(folder):
        return "your home folder or above it"
    if folder.stat().st_mode & stat.S_ISVTX:
        return "shared between users"
    # State that is already stored there must still open.
    if (folder / ".git").exists() and not paths.database.exists():
        return "a git repository"
    return None
