"""How long the record that undoes an apply is kept, and the trees that it needs."""

import logging
import time
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import WorkspaceError
from orchestrator.support.files import locked
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.git import as_lines
from orchestrator.workspace.ignores import repository_at
from orchestrator.workspace.journal import Journal, Swap
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.objects import Objects, stores

_log = logging.getLogger(__name__)


def keep_trees(objects: Objects, swap: Swap) -> None:
    """Under a name of their own, so that they outlast the clean-up of the patch."""
    trees = [tree for step in swap.history() for tree in (step.before, step.after)]
    objects.keep(_trees_name(swap.name), *trees)


def forget(objects: Objects, journal: Journal, name: str) -> None:
    journal.forget(name)
    objects.forget(_trees_name(name))


def expire(paths: Paths, max_age_s: float) -> None:
    """Removes old records, except those that hold the last copy of something of the user's."""
    for head in stores(paths).glob("*/store.git/HEAD"):
        objects, journal = Objects(head.parent.parent), Journal(head.parent.parent)
        try:
            with locked(journal.lock):
                for swap in journal.applied_before(time.time() - max_age_s):
                    if any(_holds_last_copy(objects, step) for step in swap.history()):
                        journal.renew(swap.name)
                    else:
                        forget(objects, journal, swap.name)
        except (OSError, WorkspaceError) as error:  # its project may only be unmounted
            _log.info("The undo records in %s were kept: %s", objects.folder, error)


def _holds_last_copy(objects: Objects, swap: Swap) -> bool:
    """Whether it replaced content that is neither in the user's git nor back in its place."""
    root, before = Path(swap.root), objects.files(swap.before)
    replaced = set()
    with Folder(root) as folder:
        for path in before.keys() & swap.take_out:
            status = folder.status(path)
            now = status and folder.read(path, status.st_size)
            if not now or now.entry.id != before[path].id:
                replaced.add(before[path].id)
    if not replaced or not is_repository(root):
        return bool(replaced)
    answer = repository_at(root).run("cat-file", "--batch-check", feed=[as_lines(replaced)])
    return b" missing" in answer


def _trees_name(name: str) -> str:
    return f"undo {name}"
