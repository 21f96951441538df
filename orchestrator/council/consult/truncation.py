"""Keeping a reply within a host's output limit, with every cut answer whole in a file."""

import json
import logging
import os
import tempfile
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.domain.wire import Json
from orchestrator.support.text import even_cap

_log = logging.getLogger(__name__)

KEEP_S = 7 * 24 * 3600
_OWN_FILES = f"{'[0-9]' * 8}-{'[0-9]' * 6}-{'?' * 8}.md"
_FEW_PATHS = 5
_NOTE = "\n\n[Cut to fit; the whole answer is in the file at analysis_path.]"


def fit(reply: Json, perspectives: Sequence[Json], limit: int, folder: Path) -> None:
    """Shortens `perspectives`, which are part of `reply`, in place. Blocks."""
    _prune(folder)
    if _size(reply) <= limit:
        return
    sizes = [_size(perspective["analysis"]) for perspective in perspectives]
    if _size(reply) - sum(sizes) > limit // 2:
        for perspective in perspectives:
            _shorten_paths(perspective["telemetry"])
    cap = even_cap(sizes, limit - _size(reply) + sum(sizes))
    for perspective, size in zip(perspectives, sizes, strict=True):
        if size > cap:
            try:
                _cut(perspective, cap, folder)
            except OSError as error:  # too long a reply is better than a lost answer
                _log.warning("A long answer is sent whole, as it could not be saved: %s", error)


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _shorten_paths(telemetry: Json) -> None:
    for paths in (telemetry["files_read"], telemetry["paths_listed"]):
        if len(paths) > _FEW_PATHS:
            paths[_FEW_PATHS:] = [f"…[cut: {len(paths) - _FEW_PATHS} more]"]


def _cut(perspective: Json, cap: int, folder: Path) -> None:
    whole = perspective["analysis"]
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".md", time.strftime("%Y%m%d-%H%M%S-"), folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(whole.encode())
    room = cap - _size({"analysis_path": path}) - _size(_NOTE)
    lengths = range(1, min(len(whole), cap) + 1)
    kept = bisect_right(lengths, room, key=lambda length: _size(whole[:length]))
    perspective.update(analysis=whole[:kept] + _NOTE, analysis_path=path)


def _prune(folder: Path) -> None:
    for path in folder.glob(_OWN_FILES):
        with suppress(OSError):  # another process may be pruning too
            if path.stat().st_mtime < time.time() - KEEP_S:
                path.unlink()
