"""The page's address, and how the user's other processes learn it."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import UsageError
from orchestrator.support.files import is_locked, try_lock, write_whole

_ADDRESS, _LOCK, _OPENER = "page.json", "page.lock", "open-page.html"


@dataclass(frozen=True, slots=True)
class Address:
    """Where one start of the page listens, and the secret that lets a browser in."""

    origin: str
    prefix: str = field(default_factory=lambda: f"/{secrets.token_hex(8)}/")
    """A browser sends a cookie to every port of its host, but only for paths under the cookie's.

    With a path that nobody can guess, no other server on this machine is ever sent ours.
    """
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def home(self) -> str:
        return self.origin + self.prefix

    @property
    def with_secret(self) -> str:
        return f"{self.home}?secret={self.secret}"

    def of_run(self, execution_id: str) -> str:
        return f"{self.home}runs/{execution_id}"


def current_address(paths: Paths) -> Address | None:
    """None unless the page is up."""
    try:
        if is_locked(paths.data / _LOCK):
            return Address(**json.loads((paths.data / _ADDRESS).read_bytes()))
    except (OSError, ValueError, TypeError):  # it is just starting or stopping
        pass
    return None


@contextmanager
def published(address: Address, paths: Paths) -> Iterator[None]:
    lock = try_lock(paths.data / _LOCK, patience_s=1)
    if lock is None:
        raise UsageError("The page is just starting in another process; try again.")
    try:
        _write_private(paths.data / _ADDRESS, json.dumps(asdict(address)))
        yield
    finally:
        for name in (_ADDRESS, _OPENER):
            (paths.data / name).unlink(missing_ok=True)
        lock.release()


def opener_file(address: Address, paths: Paths) -> Path:
    """A file that leads a browser to the page, since other users can read a command's arguments."""
    path = paths.data / _OPENER
    _write_private(path, f'<meta http-equiv="refresh" content="0; url={address.with_secret}">')
    return path


def _write_private(path: Path, content: str) -> None:
    path.unlink(missing_ok=True)
    write_whole(path, content.encode(), like=path)
