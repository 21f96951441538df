"""The repairs of one project, kept for as long as its set-up stays the same. Blocks."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.environments.repairs.repair import Repair
from orchestrator.support.files import write_whole

_KEEP_S = 30 * 86_400


def recall(folder: Path, key: str) -> tuple[Repair, ...]:
    with suppress(OSError, ValueError):
        return _codec().validate_json((folder / f"{key}.json").read_bytes())
    return ()


def remember(folder: Path, key: str, repairs: Iterable[Repair]) -> None:
    with suppress(OSError):  # without the file, the next run finds them again
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / f"{key}.json", _codec().dump_json(tuple(repairs)))
        for old in folder.glob("[0-9a-f]" * 32 + ".json"):
            if time.time() - old.stat().st_mtime > _KEEP_S:
                old.unlink()


@cache
def _codec() -> TypeAdapter[tuple[Repair, ...]]:
    return TypeAdapter(tuple[Repair, ...])
