"""Building the use cases from the parts that each needs. Only the server and the CLI hold this.

Each is imported and built on first use, so that a host gets its list of tools quickly.
"""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.loading import Configuration
from orchestrator.council.executions.runner import Runner
from orchestrator.domain.errors import ConfigError
from orchestrator.store.database import Database, prepare_data_directory
from orchestrator.store.execution_files import ExecutionFiles
from orchestrator.store.executions import Executions
from orchestrator.store.owners import Owners
from orchestrator.store.streams import recording_warnings
from orchestrator.support.threads import off_loop_cancellable

if TYPE_CHECKING:
    from orchestrator.council.apply import Applier
    from orchestrator.council.changes.judge import Judge
    from orchestrator.council.check import Checker
    from orchestrator.council.consult.service import ConsultService
    from orchestrator.council.delegation.submit import Delegator
    from orchestrator.council.executions.cleanup import Cleanup
    from orchestrator.council.executions.control import Control
    from orchestrator.council.executions.lookup import Lookup
    from orchestrator.council.executions.status import StatusReader
    from orchestrator.council.models.inputs import Routing
    from orchestrator.council.models.inspection import Inspector
    from orchestrator.council.projects import Projects
    from orchestrator.council.sandboxes import Sandboxes
    from orchestrator.providers.pool import ModelPool

T = TypeVar("T")


class Services:
    """Everything that one process shares."""

    def __init__(self, configuration: Configuration, tasks: TaskGroup) -> None:
        self.configuration = configuration
        self.settings, self.paths = configuration.settings, configuration.paths
        self.warnings = [*configuration.warnings, *recording_warnings(configuration.environ)]
        prepare_data_directory(self.paths)
        self.database = Database(self.paths.database)
        self.executions = Executions(self.database)
        self.owners = Owners(self.paths.data)
        self.files = ExecutionFiles(self.paths)
        self.runner = Runner(
            configuration=configuration,
            executions=self.executions,
            files=self.files,
            owner=self.owners.me,
            tasks=tasks,
            redact=self.redact,
        )
        self._building = threading.Lock()

    async def get(self, service: Callable[["Services"], T]) -> T:
        """Imports and builds it in a thread, so that other calls are answered meanwhile."""

        def build() -> T:
            with self._building:
                return service(self)

        return await off_loop_cancellable(build)

    async def stop_work(self, reason: str) -> None:
        """Returns once every result is stored, and every container is bound to end."""
        await self.runner.abort_all(reason)
        if "sandboxes" in vars(self):
            await self.sandboxes.engines.aclose()

    def redact(self, text: str) -> str:
        # Only a pool can have met secrets in files, and making one can fail.
        return self.pool.redact(text) if "pool" in vars(self) else self._redact_keys(text)

    @cached_property
    def _redact_keys(self) -> Callable[[str], str]:
        from orchestrator.providers.masks import redactor

        return redactor(self.settings, self.configuration.environ)

    @cached_property
    def pool(self) -> "ModelPool":
        from orchestrator.providers.pool import ModelPool

        if self.configuration.unset:
            raise ConfigError(self.configuration.unset)
        return ModelPool(self.settings, self.configuration.environ)

    @cached_property
    def routing(self) -> "Routing":
        from orchestrator.council.models.inputs import Routing

        return Routing(self.settings, self.paths, self.database, self.owners, lambda: self.pool)

    @cached_property
    def projects(self) -> "Projects":
        from orchestrator.council.projects import Projects

        return Projects(self.settings.security, self.paths, self.executions, self.files)

    @cached_property
    def sandboxes(self) -> "Sandboxes":
        from orchestrator.council.sandboxes import Sandboxes

        store_id = self.database.store_id()
        return Sandboxes(self.settings, self.paths, self.projects, store_id, self.owners.me)

    @cached_property
    def lookup(self) -> "Lookup":
        from orchestrator.council.executions.lookup import Lookup

        return Lookup(self.executions, self.owners, self.runner, self.projects)

    @cached_property
    def status(self) -> "StatusReader":
        from orchestrator.council.executions.status import StatusReader

        observability = self.settings.security.observability
        return StatusReader(self.lookup, self.files, self.routing, observability, self.redact)

    @cached_property
    def control(self) -> "Control":
        from orchestrator.council.executions.control import Control

        return Control(self.lookup, self.executions, self.routing, self.redact)

    @cached_property
    def cleanup(self) -> "Cleanup":
        from orchestrator.council.executions.cleanup import Cleanup

        return Cleanup(
            configuration=self.configuration,
            lookup=self.lookup,
            executions=self.executions,
            files=self.files,
            projects=self.projects,
            sweep_engines=self._sweep_engines,
            stop_recheck=self._stop_recheck,
        )

    def _stop_recheck(self, execution_id: str) -> None:
        if "applier" in vars(self):
            self.applier.stop_recheck(execution_id)

    async def _sweep_engines(self) -> None:
        sandboxes = await self.get(lambda s: s.sandboxes)
        await sandboxes.sweep(self.owners.is_alive)

    @cached_property
    def delegator(self) -> "Delegator":
        from orchestrator.council.delegation.submit import Delegator

        return Delegator(
            configuration=self.configuration,
            lookup=self.lookup,
            runner=self.runner,
            routing=self.routing,
            projects=self.projects,
            sandboxes=self.sandboxes,
            pool=self.pool,
        )

    @cached_property
    def applier(self) -> "Applier":
        from orchestrator.council.apply import Applier

        return Applier(
            self.settings.gate,
            self.lookup,
            self.runner,
            self.projects,
            self.sandboxes,
            self.routing.samples,
        )

    @cached_property
    def checker(self) -> "Checker":
        from orchestrator.council.check import Checker

        return Checker(self.lookup, self.runner, self.projects, self.sandboxes)

    @cached_property
    def judge(self) -> "Judge":
        from orchestrator.council.changes.judge import Judge

        return Judge(self.settings, self.runner, self.projects, self.sandboxes)

    @cached_property
    def inspector(self) -> "Inspector":
        from orchestrator.council.models.inspection import Inspector

        return Inspector(self.configuration, self.warnings, self.routing, self.sandboxes)

    @cached_property
    def consult(self) -> "ConsultService":
        from orchestrator.council.consult.service import ConsultService

        return ConsultService(self.settings, self.paths, self.pool, self.routing, self.runner)


@asynccontextmanager
async def open_services(configuration: Configuration) -> AsyncIterator[Services]:
    failure: Exception | None = None
    tasks = anyio.create_task_group()
    services = Services(configuration, tasks)
    async with tasks:
        try:
            yield services
        except Exception as error:  # raised below, so that callers see no exception group
            failure = error
        finally:
            with anyio.CancelScope(shield=True):
                await services.stop_work("The host closed.")
                if "pool" in vars(services):
                    await services.pool.aclose()
            tasks.cancel_scope.cancel()
    services.owners.close()
    services.database.close()
    if failure:
        raise failure
