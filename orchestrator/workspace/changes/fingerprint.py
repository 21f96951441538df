"""Telling quickly, from names and stamps, that no working file has changed. It blocks."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR

from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.entries import stamp_of
from orchestrator.workspace.storage.git import repository_at


def fingerprint(root: Path) -> str:
    """It may also differ where no content does."""
    listed = repository_at(root).records(
        "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    stamps = []
    for path in sorted(listed):  # so that `git add` makes no difference
        with suppress(OSError):
            status = os.lstat(f"{root}/{path}")
            is_inner = S_ISDIR(status.st_mode) and is_repository(root / path)
            stamps.append(f"{path}\0{fingerprint(root / path) if is_inner else stamp_of(status)}\0")
    return hashlib.sha256(os.fsencode("".join(stamps))).hexdigest()
