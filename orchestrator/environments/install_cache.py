"""Installs, kept in the engine's volumes.

Each try gets a volume of its own. It counts only once an empty second volume marks it as ready,
so one that was cut short is never used. A file on the host describes each volume, and says when
it was last used. A key has several if a script read files that differed.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from pydantic import TypeAdapter

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.docker.engine import Engine
from orchestrator.sandbox.spec import VolumeInfo
from orchestrator.support.files import digest, exclusive

KEY_LABEL = "expert-council.install"
_RECORD_LABEL = "expert-council.record"
_READY = "-ready"
_GRACE_S = 6 * 3600
"""A volume this fresh may be under way, or between two containers of a run."""

_now = time.time


@dataclass(frozen=True, slots=True)
class Installed:
    """A finished install."""

    volume: str
    risks: tuple[str, ...] = ()
    reads: tuple[str, ...] | None = ()
    """What its scripts read of the project. None stands for everything."""
    state: str = ""
    """What that held at the time."""


_INSTALLED = TypeAdapter(Installed)
Fill = Callable[[str], Awaitable[Installed]]
"""Fills the named volume, or raises."""


class InstallCache:
    def __init__(self, folder: Path, engine: Engine) -> None:
        self._folder = folder / digest(engine.name)[:12]
        self._engine = engine

    async def get(self, key: str, fill: Fill, is_current: Callable[[Installed], bool]) -> Installed:
        """`is_current` may block."""
        async with exclusive(self._folder / f"{key}.lock"):
            found = await self._usable(self._recorded(key), is_current)
            found = found or await self._usable(await self._listed(key), is_current)
            found = found or await self._fill(key, fill)
            with suppress(OSError):  # on a full disk the engine's own list still finds it
                self._record(found.volume).write_bytes(_INSTALLED.dump_json(found))
            return found

    def approve(self, key: str) -> None:
        """Remembered for as long as an install is."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._record(f"approved-{key}").write_text("{}")

    def is_approved(self, key: str) -> bool:
        return self._record(f"approved-{key}").exists()

    async def evict(self, max_age_s: float, max_bytes: int) -> None:
        volumes = [volume for volume in await self._engine.volumes() if KEY_LABEL in volume.labels]
        used = {volume.name: self._last_used(volume) for volume in volumes}
        for name in expired(volumes, used, _now(), max_age_s, max_bytes):
            # The engine refuses to remove one that is in use.
            if await self._engine.remove_volume(name):
                await self._engine.remove_volume(name + _READY)
        for record in self._folder.glob("*.json"):
            with suppress(FileNotFoundError):
                if _now() - record.stat().st_mtime > max(max_age_s, _GRACE_S):
                    record.unlink()

    def _record(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _last_used(self, volume: VolumeInfo) -> float:
        with suppress(OSError):
            return max(volume.created, self._record(volume.name).stat().st_mtime)
        return volume.created

    def _recorded(self, key: str) -> list[Installed]:
        found = []
        for record in sorted(self._folder.glob(f"{_prefix(key)}*.json")):
            with suppress(OSError, ValueError):
                found.append(_INSTALLED.validate_json(record.read_bytes()))
        return found

    async def _listed(self, key: str) -> list[Installed]:
        volumes = await self._engine.volumes(sizes=False)
        return [
            _INSTALLED.validate_json(volume.labels[_RECORD_LABEL])
            for volume in sorted(volumes, key=lambda volume: volume.name)
            if volume.labels.get(KEY_LABEL) == key and _RECORD_LABEL in volume.labels
        ]

    async def _usable(
        self, installs: Sequence[Installed], is_current: Callable[[Installed], bool]
    ) -> Installed | None:
        has = self._engine.has_volume
        for each in installs:
            current = await anyio.to_thread.run_sync(is_current, each)
            if current and await has(each.volume + _READY) and await has(each.volume):
                return each
        return None

    async def _fill(self, key: str, fill: Fill) -> Installed:
        volume = _prefix(key) + secrets.token_hex(4)
        try:
            await self._engine.create_volume(volume, {KEY_LABEL: key})
            installed = await fill(volume)
        except BaseException:
            with anyio.move_on_after(30, shield=True), suppress(SandboxError):
                await self._engine.remove_volume(volume)
            raise
        labels = {KEY_LABEL: key, _RECORD_LABEL: _INSTALLED.dump_json(installed).decode()}
        await self._engine.create_volume(volume + _READY, labels)
        return installed


def _prefix(key: str) -> str:
    return f"expert-council-deps-{key[:16]}-"


def expired(
    volumes: Iterable[VolumeInfo],
    last_used: Mapping[str, float],
    now: float,
    max_age_s: float,
    max_bytes: int,
) -> list[str]:
    """Those left half done, those too old, and the least recently used beyond the size."""
    by_name = {volume.name: volume for volume in volumes}
    names, total = [], 0
    for name in sorted(by_name, key=lambda name: -last_used[name]):
        if name.endswith(_READY) and name.removesuffix(_READY) in by_name:
            continue
        idle, size = now - last_used[name], by_name[name].size
        unwanted = name + _READY not in by_name or idle > max_age_s or total + size > max_bytes
        if unwanted and idle > _GRACE_S:
            names.append(name)
        else:
            total += size
    return names
