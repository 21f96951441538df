"""When a repository, or some of its files, last changed. Blocks."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path

from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.git import repository_at

_LAST_SECOND = 2**33


def last_commit_day(root: Path, paths: Sequence[str] = ()) -> date | None:
    """Of the last commit that changed one of `paths`, or with none given, anything."""
    if not is_repository(root):
        return None
    literal = (f":(literal){path}" for path in paths)
    found = repository_at(root).line("rev-list", "-1", "--timestamp", "HEAD", "--", *literal)
    seconds = (found or "").partition(" ")[0]
    if not seconds.isdigit():
        return None
    return datetime.fromtimestamp(min(int(seconds), _LAST_SECOND), UTC).date()
