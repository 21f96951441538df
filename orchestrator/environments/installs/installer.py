"""Getting a project's installs: from the cache, or by running them, if they are allowed."""

import time
from collections.abc import Sequence
from pathlib import Path

import anyio

from orchestrator.config.security import ProvisioningSettings
from orchestrator.domain.events import Notify
from orchestrator.environments.installs.cache import InstallCache, Installed
from orchestrator.environments.installs.installation import Installation, InstallRequest, missing_in
from orchestrator.sandbox.engine import Engine
from orchestrator.support.files import digest
from orchestrator.support.text import clamp, clamp_tail, one_line
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.base import RISK

_PARTIAL_S = 3600
REMEMBER_S = 120
"""How long a failure is not tried again: the expert, the baseline and the gate each ask."""


class InstallFailed(Exception):
    """Holds the end of the install's output."""


class Installer:
    """Runs a bounded number of installs at once, and none twice."""

    def __init__(self, settings: ProvisioningSettings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._slots = anyio.Semaphore(settings.max_concurrent)
        self._failures: dict[str, tuple[float, str]] = {}

    async def installed(self, engine: Engine, request: InstallRequest, notify: Notify) -> Installed:
        key = await off_loop(lambda: request.key)
        attempt = digest(key, request.base) if request.is_watched else key

        async def fill(volume: str) -> Installed:
            until, failure = self._failures.get(attempt, (0, ""))
            if until > time.monotonic():
                raise InstallFailed(failure)
            timeout_s = self._settings.timeout_ms / 1000
            installation = Installation(engine, request, volume, timeout_s, notify)
            async with self._slots:
                place = f" in {request.part.root}" if request.part.root else ""
                notify(f"Installing the {request.part.name} dependencies{place}")
                result = await installation.run()
            if result.exit_code or result.timed_out:
                late = "\nIt ran out of time; raise workspaceProvisioning.timeoutMs."
                failure = clamp_tail(result.output.strip(), 1_500) or f"exit {result.exit_code}"
                failure += late if result.timed_out else ""
                self._failures[attempt] = (time.monotonic() + REMEMBER_S, failure)
                raise InstallFailed(failure)
            notes = (line for line in result.output.splitlines() if line.startswith(RISK))
            risks = [clamp(one_line(line.removeprefix(RISK)), 300) for line in notes][:10]
            state = await off_loop(request.state, installation.reads)
            missing = missing_in(result.output)
            risks += [f"The install had to leave out {clamp(line, 200)}." for line in missing]
            expires = time.time() + _PARTIAL_S if missing else None
            return Installed(
                volume, tuple(risks), installation.reads, state, installation.size, missing, expires
            )

        cache = InstallCache(self._folder, engine)
        return await cache.get(
            key, fill, lambda made: request.state(made.reads) == made.state, notify
        )

    def allowed(
        self,
        engine: Engine,
        before: Sequence[InstallRequest],
        after: Sequence[InstallRequest],
        approved: bool,
    ) -> tuple[list[InstallRequest], list[str]]:
        """The base's install stands in for one with requirements that nobody allowed."""
        cache, asks = (
            InstallCache(self._folder, engine),
            self._settings.install_dependencies == "ask",
        )
        requests, refused = [], []
        for old, new in zip(before, after, strict=True):
            requirements = sorted(new.install.requirements - old.install.requirements)
            keys = {w: digest(str(new.store.project.root), new.part.name, w) for w in requirements}
            for key in keys.values() if asks and approved else ():
                cache.approve(key)
            missing = [
                requirement
                for requirement, key in keys.items()
                if not (asks and cache.is_approved(key))
            ]
            requests.append(old if missing else new)
            refused += missing
        return requests, refused

    async def require_no_more_missing(
        self, engine: Engine, base: InstallRequest, patched: Installed, notify: Notify
    ) -> None:
        """Only what the base lacks too may be left out of a patch's install."""
        try:
            known = (await self.installed(engine, base, notify)).missing
        except InstallFailed:
            return
        if errors := [error for line, error in patched.missing.items() if line not in known]:
            raise InstallFailed(errors[0])
