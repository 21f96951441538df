"""Where a project's code can run: the engines, its environments on one of them, and its gate."""

from collections.abc import Callable, Sequence

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.projects import Projects
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Notify
from orchestrator.domain.executions import Subject
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.provisioner import Provisioner
from orchestrator.gate.gate import Gate
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import (
    ImageInfo,
    Recipe,
    ensure_image,
    recipe_names,
)
from orchestrator.support.threads import off_loop


class Sandboxes:
    """One for the process, so that its limits on installs and container starts hold across runs."""

    def __init__(
        self, settings: Settings, paths: Paths, projects: Projects, store_id: str, owner: str
    ) -> None:
        self._settings, self._paths, self._projects = settings, paths, projects
        tenant = Tenant(
            store_id=store_id,
            owner=owner,
            secret_files=settings.security.secret_patterns,
            secret_exemptions=settings.security.secret_exemptions,
        )
        self.engines = EnginePool(settings.sandbox, paths, tenant)
        self.provisioner = Provisioner(settings, paths)

    async def require_writing(self) -> None:
        """Raises unless a writer could work now."""
        if self._settings.security.workspace_strategy == "read-only":
            raise UsageError("security.workspaceStrategy is read-only; use a role that only reads.")
        await self.engines.pick()

    async def environments(self, subject: Subject) -> ProjectEnvironments:
        return ProjectEnvironments(
            provisioner=self.provisioner,
            engine=await self.engines.pick(),
            store=await off_loop(self._projects.store, subject.project),
            snapshot=subject.snapshot,
            subfolder=subject.project.subfolder,
        )

    def gate(self, environments: ProjectEnvironments) -> Gate:
        return Gate(self._settings.gate, self._paths, environments)

    async def sweep(self, is_alive: Callable[[str], bool]) -> None:
        """Removes the containers of dead owners, and installs past their age or size limit."""
        for engine in await self.engines.sweep(is_alive):
            await self.provisioner.evict(engine)

    async def build_images(self, names: Sequence[str], every: bool, notify: Notify) -> list[str]:
        engine = await self.engines.pick()
        wanted = recipe_names() if every else names or ("base", "python")
        return [await ensure_image(engine, Recipe(name), notify) for name in wanted]

    async def images(self) -> Sequence[ImageInfo]:
        return await (await self.engines.pick()).images.listing()

    async def prune(self) -> list[str]:
        engine = await self.engines.pick()
        await self.provisioner.evict(engine)
        return await engine.images.prune()
