"""The parts that the use cases share. Each is imported and built when it is first needed."""

import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.loading import Configuration
from orchestrator.council.rechecks import Rechecks
from orchestrator.domain.errors import ConfigError, UsageError
from orchestrator.domain.events import Event
from orchestrator.domain.executions import Caller
from orchestrator.domain.models import Inventory
from orchestrator.store.database import Database, prepare_data_folder
from orchestrator.store.executions import Execution, Executions
from orchestrator.store.owners import Owners
from orchestrator.store.streams import recording_warnings
from orchestrator.support.threads import off_loop

if TYPE_CHECKING:
    from orchestrator.council.consult.service import Consulting
    from orchestrator.council.models.selection import Staffing
    from orchestrator.domain.trees import Project
    from orchestrator.environments.provisioner import Provisioner
    from orchestrator.providers.pool import ModelPool
    from orchestrator.sandbox.docker.engine_pool import EnginePool
    from orchestrator.workspace.trees import TreeStore

Listener = Callable[[Event | str], None]
"""Hears this process's own runs: each event unredacted, and what each slow step is doing."""


class Services:
    def __init__(self, configuration: Configuration, tasks: TaskGroup) -> None:
        self.configuration = configuration
        self.settings = configuration.settings
        self.paths = configuration.paths
        self.tasks = tasks
        self._news = anyio.Event()
        self._named: Inventory | None = None
        self.rechecks = Rechecks(tasks)
        prepare_data_folder(self.paths)
        self.database = Database(self.paths.database)
        self.executions = Executions(self.database)
        self.owners = Owners(self.paths.data)
        self.listener: Listener = lambda _: None
        self.stoppers: dict[str, Callable[[str], None]] = {}
        """For each execution that this process is running, how to abort it."""
        self.warnings = [*configuration.warnings, *recording_warnings(configuration.environ)]
        self._consulting: Consulting | None = None
        self._tree_stores: dict[Path, TreeStore] = {}
        self._tree_stores_lock = threading.Lock()

    @cached_property
    def pool(self) -> "ModelPool":
        from orchestrator.providers.pool import ModelPool

        if self.configuration.unset:
            raise ConfigError(self.configuration.unset)
        return ModelPool(self.settings, self.configuration.environ)

    @cached_property
    def redact(self) -> Callable[[str], str]:
        from orchestrator.providers.masks import redactor

        without_keys = redactor(self.settings, self.configuration.environ)
        # Only a pool can have met secrets, and making one can fail.
        return lambda text: (self.pool.redact if "pool" in vars(self) else without_keys)(text)

    @cached_property
    def engines(self) -> "EnginePool":
        from orchestrator.sandbox.docker.engine_pool import EnginePool

        store_id = self.database.query("SELECT value FROM meta WHERE key = 'store_id'")[0][0]
        security = self.settings.security
        return EnginePool(
            self.settings.sandbox,
            self.paths,
            store_id,
            self.owners.me,
            secret_files=security.secret_patterns,
            secret_exemptions=security.secret_exemptions,
        )

    @cached_property
    def provisioner(self) -> "Provisioner":
        from orchestrator.environments.provisioner import Provisioner

        return Provisioner(self.settings, self.paths)

    def announce(self) -> None:
        """One of this process's executions has ended, or asks something."""
        self._news.set()
        self._news = anyio.Event()

    async def news(self, seconds: float) -> None:
        """Other processes announce nothing, so a caller must look again after `seconds`."""
        with anyio.move_on_after(seconds):
            await self._news.wait()

    async def staffing(self, *, discover: bool = True) -> "Staffing":
        from orchestrator.council.models.selection import Staffing

        if discover:
            inventory = await self.pool.inventory()
        else:
            inventory = self._named = self._named or await off_loop(self._named_models)
        return Staffing(self.settings, self.paths, self.database, self.owners, inventory)

    def _named_models(self) -> Inventory:
        try:
            return self.pool.configured()
        except ConfigError:  # a terminal that lacks the IDE's keys can still look and steer
            return Inventory((), ())

    async def consulting(self) -> "Consulting":
        """One for the process, so that its limit on consultants holds across calls."""
        from orchestrator.council.consult.service import Consulting
        from orchestrator.council.models.budget import BudgetGuard

        staffing = await self.staffing(discover=False)
        if self._consulting is None:
            supervise = partial(BudgetGuard, self, staffing)
            self._consulting = Consulting(
                self.settings, self.paths, self.pool, supervise, staffing.forbidden
            )
        return self._consulting

    def locate(self, workspace: str | None, caller: Caller) -> "Project":
        from orchestrator.workspace.location import locate

        path = Path(os.path.expanduser(workspace)) if workspace else caller.workspace
        if path and caller.workspace:
            path = caller.workspace / path
        if path is None or not path.is_absolute():
            raise UsageError("No project is open; pass `workspace` with its absolute path.")
        return locate(path, self.settings.security.allowed_workspace_roots, self.paths)

    def trees(self, where: "Project | Execution") -> "TreeStore":
        from orchestrator.domain.trees import Project
        from orchestrator.workspace.trees import TreeStore

        with self._tree_stores_lock:
            if where.root not in self._tree_stores:
                project = Project(where.root, "", where.is_repository)
                secrets = self.settings.security.secrets
                self._tree_stores[where.root] = TreeStore(self.paths, project, secrets)
            return self._tree_stores[where.root]

    async def abort_all(self, reason: str) -> None:
        """Aborts this process's runs, and waits until each has stored its result and patch."""
        while self.stoppers:
            for stop in list(self.stoppers.values()):
                stop(reason)
            await anyio.sleep(0.02)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.abort_all("The host closed.")
            for part in ("pool", "engines"):
                if part in vars(self):
                    await getattr(self, part).aclose()


@asynccontextmanager
async def open_services(configuration: Configuration) -> AsyncIterator[Services]:
    failure: Exception | None = None
    tasks = anyio.create_task_group()
    council = Services(configuration, tasks)
    async with tasks:
        try:
            yield council
        except Exception as error:  # raised below, so that callers see no exception group
            failure = error
        finally:
            await council.aclose()
            tasks.cancel_scope.cancel()
    council.owners.close()
    council.database.close()
    if failure:
        raise failure
