"""A cluster's images: built by a Docker engine, and pushed to the operator's registry."""

from collections.abc import Awaitable, Callable

import anyio.from_thread

from orchestrator.config.sandbox import EngineSettings, SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.docker.client import DockerClient, EngineFacts
from orchestrator.sandbox.docker.images import DockerImages
from orchestrator.sandbox.images.build import REPOSITORY
from orchestrator.sandbox.images.catalogue import ImageInfo, ImageRequest, Recipe, recipe_build
from orchestrator.sandbox.kubernetes.pod_status import ImageMissing
from orchestrator.sandbox.losses import again_if_lost

_PUSH_TIMEOUT_S = 3600


class RegistryImages:
    """The `ImageStore` of a cluster. With no engine, it has the recipes that were pushed before."""

    def __init__(
        self,
        registry: str,
        settings: SandboxSettings,
        try_in_pod: Callable[[str, Notify], Awaitable[None]],
    ) -> None:
        self._registry, self._settings, self._try_in_pod = registry, settings, try_in_pod
        self._connection = DockerClient((*settings.engines, EngineSettings())[0])
        self._builder = DockerImages(self._connection, settings)
        self._facts: EngineFacts | None = None
        self._pushed: dict[str, tuple[str, str]] = {}

    async def ensure(self, request: ImageRequest, notify: Notify) -> str:
        tag = recipe_build(request, self._settings).tag if isinstance(request, Recipe) else None
        if tag and tag in self._pushed:
            return tag
        if why := await self.why_no_builder():
            return await self._pushed_before(tag, why, notify)
        image = await self._builder.ensure(request, notify)
        await self.pullable(image, notify)
        return image

    async def pullable(self, image: str, notify: Notify) -> tuple[str, str]:
        """What the nodes pull for `image`, and its PYTHON_LABEL."""
        from orchestrator.sandbox.docker.registry import push

        if image in self._pushed:
            return self._pushed[image]
        runnable, python = await self._builder.runnable(image)

        def tell(line: str) -> None:
            anyio.from_thread.run_sync(notify, line)

        name = await self._connection.ask(
            lambda api: push(api, runnable, self._registry, tell), _PUSH_TIMEOUT_S
        )
        if image.startswith(f"{REPOSITORY}/"):
            self._pushed[image] = name, python
        return name, python

    async def listing(self) -> list[ImageInfo]:
        return await self._builder.listing()

    async def prune(self) -> list[str]:
        """On the engine. The registry has its own rules for what it keeps."""
        return await self._builder.prune()

    async def why_no_builder(self) -> str | None:
        try:
            self._facts = self._facts or await self._connection.facts()
        except SandboxError as error:
            return str(error)
        return None

    async def _pushed_before(self, tag: str | None, why: str, notify: Notify) -> str:
        """A pod finds out, since only the nodes may have a login to the registry."""
        from orchestrator.sandbox.docker.registry import name_in

        if tag is None:
            raise SandboxError(
                f"This project needs an image of its own; name an engine that builds it in "
                f"sandbox.engines. {why}"
            )
        name = name_in(self._registry, tag)
        try:
            await again_if_lost(lambda: self._try_in_pod(name, notify))
        except ImageMissing as error:
            raise SandboxError(
                f"The nodes cannot pull {name}, and no engine is here to build it; push it with "
                "`expert-council images build`, or `check` in the project, where Docker runs. "
                f"{why} {error}"
            ) from error
        self._pushed[tag] = name, "system"
        return tag
