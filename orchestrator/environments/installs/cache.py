"""Installs, kept in the engine's volumes.

Each try gets a volume of its own. It counts only once it is sealed, so one that was cut short is
never used. A file on the host describes each volume, and says when it was last used. A key has
several if a script read files that differed. Which files a script has read is told by their
access times.
"""

import math
import posixpath
import re
import secrets
import shlex
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from pydantic import TypeAdapter

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.domain.tools import WORKSPACE, Sandbox
from orchestrator.sandbox.engine import Engine
from orchestrator.sandbox.losses import again_if_lost
from orchestrator.sandbox.spec import VolumeInfo
from orchestrator.support.files import digest, exclusive
from orchestrator.support.threads import off_loop

KEY_LABEL = "expert-council.install"
_RECORD_LABEL = "expert-council.record"
_GRACE_S = 6 * 3600
"""A volume this fresh may be under way, or between two containers of a run."""

_now = time.time

Reads = tuple[str, ...] | None
"""Files, and folders that were listed, with a slash at the end. None stands for everything."""

_MOST_READS = 2_000
_MOST_SEARCHED = 40
_WATCH_TIMEOUT_S = 300
_PROBE = ".expert-council-probe"
_NOTES = "/tmp/.expert-council-reads"
_WALK = "find . -path ./.git -prune -o"
_UNREAD = f"{_WALK} -atime +3650 \\( -type f -o -type d \\) -print"
# The probe shows whether this file system records reads at all.
_RESET = f"""cd {WORKSPACE} && echo >{_PROBE} &&
{_WALK} \\( -type f -o -type d \\) -print >{_NOTES} &&
tr '\\n' '\\0' <{_NOTES} | xargs -0 touch -c -a -t 198001010000 &&
cat {_PROBE} && [ -z "$(find {_PROBE} -atime +3650)" ] && rm {_PROBE}"""
_COLLECT = f"cd {WORKSPACE} && {_UNREAD} >>{_NOTES} && LC_ALL=C sort {_NOTES} | LC_ALL=C uniq -u"
_NOT_LOOKED_FOR = (".py", ".md")
"""Python lists every folder that it imports from, so a new module there says nothing."""


@dataclass(frozen=True, slots=True)
class Installed:
    """A finished install."""

    volume: str
    risks: tuple[str, ...] = ()
    reads: Reads = ()
    """What its scripts read of the project."""
    state: str = ""
    """What that held at the time."""
    size: int = 0
    """In bytes. The engine would measure all its images to tell, which can take half a minute."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """The error of each requirement that had to be left out."""
    expires: float | None = None
    """When it is made again, since what was missing may be there by then."""


_INSTALLED = TypeAdapter(Installed)
Fill = Callable[[str], Awaitable[Installed]]
"""Fills the named volume, or raises."""


class InstallCache:
    """The finished installs on one engine, by their key."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        self._folder = folder / digest(engine.name)[:12]
        self._engine = engine

    async def get(
        self, key: str, fill: Fill, is_current: Callable[[Installed], bool], notify: Notify
    ) -> Installed:
        """`is_current` may block."""

        async def find_or_fill() -> Installed:
            found = await self._usable(self._recorded(key), is_current)
            found = found or await self._usable(await self._listed(key), is_current)
            return found or await self._fill(key, fill, notify)

        async with exclusive(self._folder / f"{key}.lock"):
            found = await again_if_lost(find_or_fill)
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
        records = (v.labels[_RECORD_LABEL] for v in volumes if v.sealed)
        sizes = {each.volume: each.size for each in map(_INSTALLED.validate_json, records)}
        for name in expired(sizes, used, _now(), max_age_s, max_bytes):
            await self._engine.remove_volume(name)  # which leaves one that is in use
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
        volumes = await self._engine.volumes()
        return [
            _INSTALLED.validate_json(volume.labels[_RECORD_LABEL])
            for volume in sorted(volumes, key=lambda volume: volume.name)
            if volume.labels.get(KEY_LABEL) == key and volume.sealed
        ]

    async def _usable(
        self, installs: Sequence[Installed], is_current: Callable[[Installed], bool]
    ) -> Installed | None:
        for each in installs:
            current = (each.expires or math.inf) > _now() and await off_loop(is_current, each)
            if current and await self._engine.has_volume(each.volume):
                return each
        return None

    async def _fill(self, key: str, fill: Fill, notify: Notify) -> Installed:
        volume = _prefix(key) + secrets.token_hex(4)
        try:
            await self._engine.create_volume(volume, {KEY_LABEL: key}, notify)
            installed = await fill(volume)
        except BaseException:
            with anyio.move_on_after(30, shield=True), suppress(SandboxError):
                await self._engine.remove_volume(volume)
            raise
        labels = {KEY_LABEL: key, _RECORD_LABEL: _INSTALLED.dump_json(installed).decode()}
        await self._engine.seal_volume(volume, labels)
        return installed


def _prefix(key: str) -> str:
    return f"expert-council-deps-{key[:16]}-"


def expired(
    sizes: Mapping[str, int],
    last_used: Mapping[str, float],
    now: float,
    max_age_s: float,
    max_bytes: int,
) -> list[str]:
    """Those left half done, those too old, and the least recently used beyond the size.

    Only a finished install has an entry in `sizes`.
    """
    names, total = [], 0
    for name in sorted(last_used, key=lambda name: -last_used[name]):
        idle, size = now - last_used[name], sizes.get(name, 0)
        unwanted = name not in sizes or idle > max_age_s or total + size > max_bytes
        if unwanted and idle > _GRACE_S:
            names.append(name)
        else:
            total += size
    return names


async def size_of(sandbox: Sandbox, folder: str) -> int:
    measured = await sandbox.run(f"du -sk {shlex.quote(folder)} 2>/dev/null", _WATCH_TIMEOUT_S)
    kilobytes = re.match(r"\d{1,15}", measured.output)
    return int(kilobytes[0]) * 1024 if kilobytes else 0


async def start_watching(sandbox: Sandbox) -> bool:
    """False if reads cannot be told here."""
    return (await sandbox.run(_RESET, _WATCH_TIMEOUT_S)).exit_code == 0


async def reads_since(
    sandbox: Sandbox, paths: Collection[str], ignore: Callable[[str], bool]
) -> Reads:
    """Those of `paths`, and of their folders, that were read, replaced or removed."""
    result = await sandbox.run(_COLLECT, _WATCH_TIMEOUT_S)
    lines = set(result.output.split("\n"))
    if result.exit_code or f"./{_PROBE}" not in lines or len(result.output) > 1 << 20:
        return None
    folders = {f"{folder}/" for path in paths for folder in _folders(path)}
    found = [path for path in paths if f"./{path}" in lines or "\n" in path]
    found += [folder for folder in folders if f"./{folder}".rstrip("/") in lines]
    return tuple(path for path in found if not ignore(path))


def joined(first: Reads, second: Reads) -> Reads:
    if first is None or second is None:
        return None
    both = {*first, *second}
    return tuple(sorted(both)) if len(both) <= _MOST_READS else None


def state_of(
    reads: Reads, files: Mapping[str, str], read: Callable[[str], bytes | None], command: str
) -> str:
    """Changes when what was read does. `files` has an id of each file's content."""
    if reads is None:
        return digest(dict(files))
    listed = {path.removesuffix("/") for path in reads if path.endswith("/")}
    entries = {
        entry
        for path in (files if listed else ())
        for entry in (path, *_folders(path))
        if posixpath.dirname(entry) in listed and not entry.endswith(_NOT_LOOKED_FOR)
    }
    contents = {path: files.get(path) for path in reads}
    return digest(contents, sorted(entries), _mentioned(reads, files, read, command))


def _mentioned(
    reads: Sequence[str], paths: Collection[str], read: Callable[[str], bytes | None], command: str
) -> list[str]:
    """Looking for a file that is missing leaves no trace, but the script then holds its name."""
    nearest = sorted((p for p in reads if p in paths), key=lambda path: path.count("/"))
    texts = [(read(path) or b"")[:100_000] for path in nearest[:_MOST_SEARCHED]]
    words = set(re.findall(r"[\w.-]+", b" ".join(texts).decode(errors="replace") + f" {command}"))
    return sorted(path for path in paths if words.issuperset(path.split("/")))


def _folders(path: str) -> list[str]:
    steps = path.split("/")
    return ["/".join(steps[:count]) for count in range(len(steps))]
