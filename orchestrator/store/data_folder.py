"""Making the folder that holds all state: the product's alone, private, and invisible to git."""

import stat
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import ConfigError

_REMEDY = "set EXPERT_COUNCIL_DATA_DIR to a folder that is used for nothing else"


def prepare_data_folder(paths: Paths) -> None:
    folder = paths.data
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if other_use := _other_use(paths):
            raise ConfigError(f"The data folder {folder} is {other_use}; {_REMEDY}.")
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
            folder.chmod(mode & ~0o077)
        # It may lie inside a project, whose `git add -A` must not pick it up.
        if not (folder / ".gitignore").exists() and not (folder / ".git").exists():
            (folder / ".gitignore").write_bytes(b"*\n")
    except OSError as error:
        raise ConfigError(
            f"The data folder {folder} cannot be made private ({error.strerror}); {_REMEDY}."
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
