"""A cluster as an `Engine`."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import KubernetesSettings, SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.container import Container
from orchestrator.sandbox.engine import OWNER_LABEL, EngineCheck, Load, Tenant
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.images import RegistryImages
from orchestrator.sandbox.kubernetes.offline import OfflineCheck
from orchestrator.sandbox.kubernetes.pod_config import Network
from orchestrator.sandbox.kubernetes.pod_status import has_ended
from orchestrator.sandbox.kubernetes.pods import PodRequest, Pods
from orchestrator.sandbox.kubernetes.volumes import Claims, claims_of
from orchestrator.sandbox.mount_points import mountable
from orchestrator.sandbox.spec import ContainerSpec, VolumeInfo
from orchestrator.support.threads import off_loop, off_loop_cancellable
from orchestrator.workspace.worktrees.worktree import Worktree


class KubernetesEngine:
    """One namespace of a cluster. Trees are always copied to its pods."""

    is_remote = True

    def __init__(
        self, where: KubernetesSettings, settings: SandboxSettings, paths: Paths, tenant: Tenant
    ) -> None:
        self.name = "/".join(filter(None, ("kubernetes", where.context, where.namespace)))
        self.settings, self.where = settings, where
        self.cluster = Cluster(where)
        self.images = RegistryImages(where.registry, settings, self._try_image)
        self._pods = Pods(self.cluster, where, settings, tenant)
        self._claims = Claims(self.cluster, where, settings.disk_mb, tenant.store_id)
        self.offline = OfflineCheck(
            self.cluster,
            self._pods,
            where,
            tenant,
            folder=paths.data / "clusters",
            plain_pod=self._plain_pod,
        )

    async def load(self) -> Load:
        """The cluster does its own scheduling and is never weighed against another engine."""
        first = await self.cluster.ask("GET", "pods", query={"limit": "1"})
        return Load(len(first["items"]) + first["metadata"].get("remainingItemCount", 0), cores=1)

    @asynccontextmanager
    async def open(
        self, spec: ContainerSpec, worktree: Worktree | None, notify: Notify | None = None
    ) -> AsyncIterator[Container]:
        notify = notify or (lambda _: None)
        await self.offline.require(notify)
        for name in {volume.name for volume in (*spec.volumes, *spec.in_tree)}:
            if not await self._claims.find(name):  # the pod would wait for it without end
                raise SandboxError(f"The volume {name} is gone; run the task again.")
        image, python = await self.images.pullable(spec.image, notify)
        tree = worktree.path if worktree else None
        in_tree = await off_loop(mountable, spec.in_tree, tree) if tree and spec.in_tree else ()
        request = PodRequest(
            spec=replace(spec, image=image, in_tree=in_tree),
            python=python,
            network=Network.INSTALL if spec.network else Network.NONE,
            tree=tree,
        )
        pod = None
        try:
            async with self._pods.running(request, notify) as pod:
                yield pod.container
        finally:
            if worktree and pod and pod.container.overflowed:
                worktree.retire()

    async def shell(self, container: Container) -> int:
        from orchestrator.sandbox.kubernetes.terminal import SAVE_VARIABLES, interact

        await container.run(SAVE_VARIABLES, 30)
        return await off_loop_cancellable(interact, self.cluster, container.id)

    async def create_volume(
        self, name: str, labels: Mapping[str, str], notify: Notify | None = None
    ) -> None:
        await self._claims.create(name, labels, notify or (lambda _: None))

    async def seal_volume(self, name: str, labels: Mapping[str, str]) -> None:
        await self._claims.seal(name, labels)

    async def has_volume(self, name: str) -> bool:
        volume = await self._claims.find(name)
        return volume is not None and volume.sealed

    async def remove_volume(self, name: str) -> bool:
        pods = await self._pods.of_store()
        is_in_use = any(name in claims_of(pod) and not has_ended(pod) for pod in pods)
        return not is_in_use and await self._claims.delete(name)

    async def volumes(self) -> list[VolumeInfo]:
        return await self._claims.listing()

    async def sweep(self, is_alive: Callable[[str], bool]) -> None:
        for about in (pod["metadata"] for pod in await self._pods.of_store()):
            if not is_alive(about.get("annotations", {}).get(OWNER_LABEL, "")):
                await off_loop_cancellable(self.cluster.delete, f"pods/{about['name']}")

    def examine(self, worktrees: Path, notify: Notify) -> AsyncIterator[EngineCheck]:
        from orchestrator.sandbox.kubernetes.checks import examine

        return examine(self, notify)

    async def aclose(self) -> None:
        await self._pods.aclose()

    async def try_registry(self, notify: Notify) -> None:
        """Pushes the base image, and has a node pull it."""
        await self._try_image((await self._plain_pod(notify)).spec.image, notify)

    async def _plain_pod(self, notify: Notify) -> PodRequest:
        base = await self.images.ensure(Recipe("base"), notify)
        image, python = await self.images.pullable(base, notify)
        return PodRequest(spec=ContainerSpec(image), python=python, network=Network.NONE)

    async def _try_image(self, name: str, notify: Notify) -> None:
        request = PodRequest(spec=ContainerSpec(name), python="system", network=Network.NONE)
        async with self._pods.running(request, notify):
            pass
