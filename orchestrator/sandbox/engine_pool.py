"""The engines that the operator has, and which of them takes the next run."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import EngineSettings, SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.platforms import require_posix
from orchestrator.sandbox.docker.engine import DockerEngine
from orchestrator.sandbox.engine import Engine, Tenant

_ROOM_IN_MEMORY = 512 << 20
_ROOM_ON_DISK = 512 << 20
_TIME_TO_START_S = 3


class EnginePool:
    """The cluster, or every configured engine, or the local one."""

    def __init__(self, settings: SandboxSettings, paths: Paths, tenant: Tenant) -> None:
        addresses = settings.engines or (EngineSettings(),)
        self.all: tuple[Engine, ...]
        if settings.kubernetes:
            from orchestrator.sandbox.kubernetes.engine import KubernetesEngine

            self.all = (KubernetesEngine(settings.kubernetes, settings, paths, tenant),)
        else:
            self.all = tuple(DockerEngine(address, settings, tenant) for address in addresses)
        self._settings = settings
        self._paths = paths
        self._picked: deque[tuple[float, Engine]] = deque(maxlen=256)

    async def pick(self) -> Engine:
        """The live engine with the fewest containers to a core."""
        require_posix()
        live, errors = {}, []

        async def look(engine: Engine) -> None:
            try:
                live[engine] = await engine.load()
            except SandboxError as error:
                errors.append(str(error))

        async with anyio.create_task_group() as group:
            for engine in self.all:
                group.start_soon(look, engine)
        if not live:
            raise SandboxError(" ".join(sorted(errors)))

        # A run that has just been sent somewhere has no container there yet.
        now = time.monotonic()
        coming = [engine for when, engine in self._picked if now - when < _TIME_TO_START_S]
        chosen = min(
            (engine for engine in self.all if engine in live),
            key=lambda engine: (
                (live[engine].containers + coming.count(engine)) / live[engine].cores
            ),
        )
        self._picked.append((now, chosen))
        return chosen

    async def sweep(self, is_alive: Callable[[str], bool]) -> list[Engine]:
        """Removes what dead owners left. Returns the engines that answered."""
        swept = []
        for engine in self.all:
            with suppress(SandboxError):  # one that is down is swept another time
                await engine.sweep(is_alive)
                swept.append(engine)
        return swept

    def has_room(self) -> bool:
        """Whether this machine has the memory and the disk for one more run."""
        import psutil

        folder = self._paths.worktrees
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        needed = min(self._settings.memory_mb << 20, _ROOM_IN_MEMORY)
        # Worktrees are always here, but a remote engine's containers use its own memory.
        is_remote = any(engine.is_remote for engine in self.all)
        has_memory = is_remote or psutil.virtual_memory().available >= needed
        return has_memory and psutil.disk_usage(str(existing)).free >= _ROOM_ON_DISK

    async def aclose(self) -> None:
        for engine in self.all:
            await engine.aclose()
