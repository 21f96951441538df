"""The one place where a path from a model becomes a path on disk."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Protocol

from sandbox_tools.secret_files import SecretFiles, is_git_metadata
from sandbox_tools.signatures import ToolError

_CONTAINER_ROOT = Path("/workspace")
_SECRET = "secret file"


class Visibility(Protocol):
    """What may be seen of a folder that holds more than a snapshot would."""

    def against(self, relative: str) -> str | None:
        """Why the path is hidden, if it is. A folder's ends in a slash."""
        ...

    def shown_though_ignored(self) -> Sequence[str]:
        """The files and folders that may be seen although an ignore rule covers them."""
        ...


def on_same_drive(folder: PurePath, path: PurePath) -> bool:
    """Ask this first: merely to look `//host/share` up, Windows sends the user's login there."""
    return path.drive.lower() == folder.drive.lower()


class Root:
    """A folder that tools cannot leave. `withheld` collects what they were refused, and why."""

    def __init__(
        self,
        path: Path,
        secrets: SecretFiles,
        visibility: Visibility | None = None,
        withheld: dict[str, str] | None = None,
    ) -> None:
        self.visibility = visibility
        self._withheld = {} if withheld is None else withheld
        self.path = Path(os.path.realpath(path))
        self._as_given = path.absolute()
        self._prefix = self.path.as_posix() + "/"
        self._secrets = secrets

    def resolve(self, name: str) -> Path:
        """The real path, which need not exist. Refuses whatever is outside, secret or hidden."""
        named = self.path / self._without_root(Path(name))
        outside = ToolError(f"{name} is outside the workspace; give a path relative to its root.")
        if not on_same_drive(self.path, named):
            raise outside
        real = Path(os.path.realpath(named))
        # A symlink loop ends `realpath` early, and what follows the loop is left unresolved.
        if not real.is_relative_to(self.path) or Path(os.path.realpath(real)) != real:
            raise outside
        # A folder may be called `credentials` or `.env` without being a secret file.
        slash = "/" if real.is_dir() else ""
        spellings = [real, Path(os.path.normpath(named))]
        # Where case does not count, the ordinary Token.json would open the secret token.json.
        if real.is_file() and real.name not in os.listdir(real.parent):
            spellings.append(real.with_name(real.name.lower()))
        for path in spellings:
            if self.path in path.parents and self._is_secret(self.relative(path) + slash):
                self._note(self.relative(path), _SECRET)
                raise ToolError(f"{name} may hold secrets, so it is withheld; go on without it.")
        is_below = real != self.path and os.path.lexists(real)
        if is_below and (reason := self.against(self.relative(real) + slash, asked_for=True)):
            raise ToolError(f"{name} is withheld ({reason}); go on without it.")
        return real

    def shows(self, name: str) -> bool:
        """Whether `resolve` would take it. Nobody asked for it, so a refusal is not noted."""
        try:
            Root(self.path, self._secrets, self.visibility).resolve(name)
        except ToolError:
            return False
        return True

    def file(self, name: str) -> Path:
        """An existing regular file; opening a FIFO or a device could block for ever."""
        path = self.resolve(name)
        if path.is_file():
            return path
        if path.is_dir():
            raise ToolError(f"{name} is a folder; use list_dir.")
        if path.exists():
            raise ToolError(f"{name} is not a regular file, so it cannot be opened.")
        raise ToolError(f"{name} does not exist; find the right path with glob_search.")

    def relative(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def against(self, relative: str, *, asked_for: bool = False) -> str | None:
        """Why a path that passes through no symlink is withheld, if it is."""
        reason: str | None = _SECRET if self._is_secret(relative) else None
        if reason is None and self.visibility:
            reason = self.visibility.against(relative)
        if reason and asked_for:
            self._note(relative, reason)
        return reason

    def _note(self, relative: str, reason: str) -> None:
        if not is_git_metadata(relative):
            self._withheld.setdefault(relative, reason)

    def _is_secret(self, relative: str) -> bool:
        # The whole path counts too, since the root itself may lie in `.ssh` or `.git`.
        return self._secrets.matches(relative) or self._secrets.lists(self._prefix + relative)

    def _without_root(self, path: Path) -> Path:
        for root in (self.path, self._as_given, _CONTAINER_ROOT):
            if path.is_relative_to(root):
                return path.relative_to(root)
        return path
