"""Storing the surveyed files as a tree, reading only those that changed since the last time."""

import time
from collections.abc import Iterator

from orchestrator.domain.trees import TreeId
from orchestrator.workspace.disk import read_json, write_json
from orchestrator.workspace.entries import stamp_of
from orchestrator.workspace.exclusions import UNREADABLE
from orchestrator.workspace.folder import Folder
from orchestrator.workspace.limits import Limits
from orchestrator.workspace.objects import EMPTY_TREE, Edit, Objects
from orchestrator.workspace.survey import Survey

_CLOCK_TICK_NS = 2_000_000_000
"""The coarsest file system's. A file younger than this could change and keep its stamp."""


def store_files(survey: Survey, folder: Folder, objects: Objects, limits: Limits) -> TreeId:
    """The caller holds the project's lock."""
    memory = objects.last_snapshot
    last = read_json(memory)
    if not last or not objects.renew(last["tree"]):
        last = {"tree": EMPTY_TREE, "stamps": {}}
    known: dict[str, str | None] = last["stamps"]
    settled_before = time.time_ns() - _CLOCK_TICK_NS
    stamps = {
        path: stamp_of(status) if status.st_ctime_ns < settled_before else None
        for path, status in survey.files.items()
    }
    gone = known.keys() - stamps.keys()
    stale = [path for path, stamp in stamps.items() if stamp is None or stamp != known.get(path)]
    if not gone and not stale:
        return TreeId(last["tree"])

    def edits() -> Iterator[Edit]:
        yield from ((path, None) for path in gone)
        for path in stale:
            try:
                blob = folder.read(path, limits.file_bytes)
            except PermissionError:
                blob = None
                survey.omitted[path] = UNREADABLE
            if blob is None:
                del stamps[path]
            yield path, blob

    tree = objects.write(last["tree"], edits())
    write_json(memory, {"tree": tree, "stamps": stamps})
    return tree
