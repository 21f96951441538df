"""One container engine: its containers, from creation to removal, and its volumes."""

import os
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from orchestrator.config.sandbox import EngineSettings, SandboxSettings
from orchestrator.domain.errors import CouncilError, SandboxError
from orchestrator.domain.events import Notify
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.wire import Json
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.container import Container, CopiedTree
from orchestrator.sandbox.docker import volumes
from orchestrator.sandbox.docker.client import (
    DockerClient,
    EngineFacts,
    EngineRefusal,
    unless_status,
    wait_for_removal,
)
from orchestrator.sandbox.docker.container_config import container_config
from orchestrator.sandbox.docker.images import DockerImages
from orchestrator.sandbox.docker.stdio import DockerStdio
from orchestrator.sandbox.engine import OWNER_LABEL, STORE_LABEL, EngineCheck, Load, Tenant
from orchestrator.sandbox.images.catalogue import Recipe, describe_images, ensure_image
from orchestrator.sandbox.mount_points import folders_above, mountable
from orchestrator.sandbox.spec import ContainerSpec, VolumeInfo
from orchestrator.sandbox.startup import resident_code, start_request
from orchestrator.support.threads import off_loop
from orchestrator.workspace.worktrees.worktree import Worktree

if TYPE_CHECKING:
    from docker import APIClient

_STARTS_AT_ONCE = 4  # more than this makes every start slower, and the last no sooner
_START_TIMEOUT_S = 120
_REMOTE = ("tcp://", "ssh://", "http://", "https://")
_PROBE = "/.probe"
_PRIVATE_TREE: Json = {"Type": "volume", "Target": WORKSPACE}


class DockerEngine:
    """One Docker engine, which starts containers over worktrees."""

    def __init__(self, address: EngineSettings, settings: SandboxSettings, tenant: Tenant) -> None:
        self.connection = DockerClient(address)
        self.name = self.connection.name
        self.settings = settings
        self.images = DockerImages(self.connection, settings)
        self.is_remote = self.name.startswith(_REMOTE)
        self._tenant = tenant
        self._labels = tenant.labels
        self._transport = address.transport or settings.transport
        self._mounts = {"mount": True, "copy": False}.get(self._transport)
        """Whether trees are mounted. None until a container has shown if they can be."""
        self._facts: EngineFacts | None = None
        self._starts = anyio.Semaphore(_STARTS_AT_ONCE)
        self._is_closed = False
        self._channels: set[Channel] = set()
        self._ending: deque[str] = deque(maxlen=256)

    async def facts(self, *, fresh: bool = False) -> EngineFacts:
        if fresh or self._facts is None:
            self._facts = await self.connection.facts()
        return self._facts

    async def load(self) -> Load:
        facts = await self.facts(fresh=True)
        return Load(facts.running, facts.cores)

    @asynccontextmanager
    async def open(
        self, spec: ContainerSpec, worktree: Worktree | None, notify: Notify | None = None
    ) -> AsyncIterator[Container]:
        container: Container | None = None

        def retire_if_spoilt() -> None:
            if worktree and container and (container.overflowed or not container.stopped):
                worktree.retire()

        if spec.in_tree:
            in_tree = await off_loop(mountable, spec.in_tree, worktree.path) if worktree else ()
            spec = replace(spec, in_tree=in_tree)
        async with AsyncExitStack() as stack:
            stack.callback(retire_if_spoilt)
            if worktree and self._mounts is not False:
                await self._hand_over(worktree.hand_to)
                container = await self._mounted(stack, spec, worktree.path)
            if container is None:
                copied = worktree.path if worktree else None
                container = await stack.enter_async_context(
                    self._running(spec, [_PRIVATE_TREE], copied)
                )
                if worktree:
                    self._mounts = False
            yield container

    async def shell(self, container: Container) -> int:
        from orchestrator.sandbox.docker.terminal import interact

        env = await container.variables()
        return await self.connection.ask(lambda api: interact(api, container.id, env))

    async def sees(self, folder: Path) -> bool:
        """Whether a container can read and write what this host keeps in `folder`."""
        spec = ContainerSpec(await ensure_image(self, Recipe("base"), lambda _: None))
        folder.mkdir(parents=True, exist_ok=True)
        async with AsyncExitStack() as stack:
            return await self._probed(stack, spec, _PRIVATE_TREE, folder) is not None

    async def has_volume(self, name: str) -> bool:
        return await self.connection.ask(lambda api: volumes.is_sealed(api, name))

    async def create_volume(
        self, name: str, labels: Mapping[str, str], notify: Notify | None = None
    ) -> None:
        labels = {**labels, STORE_LABEL: self._tenant.store_id}
        await self.connection.ask(lambda api: api.create_volume(name, labels=dict(labels)))

    async def seal_volume(self, name: str, labels: Mapping[str, str]) -> None:
        await self.create_volume(name + volumes.SEAL, labels)

    async def remove_volume(self, name: str) -> bool:
        return await self.connection.ask(lambda api: volumes.remove(api, name, set(self._ending)))

    async def volumes(self) -> list[VolumeInfo]:
        label = f"{STORE_LABEL}={self._tenant.store_id}"
        return await self.connection.ask(lambda api: volumes.labelled(api, label))

    async def sweep(self, is_alive: Callable[[str], bool]) -> None:
        def job(api: "APIClient") -> None:
            label = f"{STORE_LABEL}={self._tenant.store_id}"
            for container in api.containers(all=True, filters={"label": label}):
                if not is_alive(container["Labels"].get(OWNER_LABEL, "")):
                    _remove(api, container["Id"])

        await self.connection.ask(job)

    async def examine(self, worktrees: Path, notify: Notify) -> AsyncIterator[EngineCheck]:
        check = "engine"
        try:
            load = await self.load()
            yield EngineCheck(
                check, f"{self.name}: {load.cores} cores, {load.containers} containers"
            )
            check = "images"
            image = await ensure_image(self, Recipe("base"), notify)
            yield EngineCheck(check, describe_images(await self.images.listing()))
            check = "worktree"
            yield EngineCheck(check, await self._try_transport(image, worktrees))
        except CouncilError as error:
            yield EngineCheck(check, str(error), passed=False)

    async def aclose(self) -> None:
        """Waits for the starts under way: a container that was never started does not end."""
        self._is_closed = True
        while self._starts.value < _STARTS_AT_ONCE:
            await anyio.sleep(0.02)
        for channel in self._channels:
            channel.close()

    async def _try_transport(self, image: str, folder: Path) -> str:
        if self._transport != "copy" and await self.sees(folder):
            return f"A container reads and writes {folder}."
        if self._transport == "mount":
            raise SandboxError(
                f"A container cannot see {folder}; share that folder with the engine, "
                "or set sandbox.transport to auto."
            )
        async with self.open(ContainerSpec(image), None):
            why = "as configured" if self._transport == "copy" else f"since it cannot see {folder}"
            return f"A container starts, and trees are copied to it, {why}."

    async def _mounted(
        self, stack: AsyncExitStack, spec: ContainerSpec, tree: Path
    ) -> Container | None:
        """The first container is also the probe, which spares a local engine a second start."""
        if self._mounts:
            return await stack.enter_async_context(self._running(spec, [_bind(tree, WORKSPACE)]))
        container = await self._probed(stack, spec, _bind(tree, WORKSPACE), tree.parent)
        if container:
            self._mounts = True
        return container

    async def _probed(
        self, stack: AsyncExitStack, spec: ContainerSpec, tree: Json, folder: Path
    ) -> Container | None:
        """A container, left on `stack`, if what it writes in `folder` arrives on this host."""
        with tempfile.TemporaryDirectory(prefix=".probe-", dir=folder) as name:
            probe = Path(name)
            await self._hand_over(lambda uid, gid: os.chown(probe, uid, gid))
            async with AsyncExitStack() as pending:
                try:
                    mounts = [tree, _bind(probe, _PROBE)]
                    container = await pending.enter_async_context(self._running(spec, mounts))
                except EngineRefusal:  # it has no such folder; any other cause will show again
                    return None
                await container.run(f"echo > {_PROBE}/seen", 30)
                if not (probe / "seen").exists():
                    return None
                stack.push_async_exit(pending.pop_all())
                return container

    async def _hand_over(self, change_owner: Callable[[int, int], None]) -> None:
        """Only root's files are of no use to the container's user."""
        facts = await self.facts()
        if os.getuid() == 0 and not facts.rootless:
            await off_loop(change_owner, *facts.user)

    @asynccontextmanager
    async def _running(
        self, spec: ContainerSpec, mounts: list[Json], copied: Path | None = None
    ) -> AsyncIterator[Container]:
        image, python = await self.images.runnable(spec.image)
        spec = replace(spec, image=image)
        facts = await self.facts()
        config = container_config(spec, python, mounts, self._labels, self.settings, facts)
        request = start_request(spec, python, self.settings, self._tenant, copied=bool(copied))
        async with self._starts:
            if self._is_closed:
                raise SandboxError("The program is shutting down; run the task again.")
            # Not abandoned on cancellation, or nobody would know the container's id.
            container_id, attached = await off_loop(self._start, spec, config)
        channel = Channel(DockerStdio(attached), greeting=resident_code())
        copy = CopiedTree(copied, channel, self.settings.disk_mb) if copied else None
        container = Container(container_id, channel, self.settings, copy)
        self._channels.add(channel)
        ready = False
        try:
            await channel.request("start", request, timeout=_START_TIMEOUT_S)
            if copy:
                await copy.put()
            ready = True
            yield container
        finally:
            with anyio.CancelScope(shield=True):
                await self._end(container, channel, ready)

    def _start(self, spec: ContainerSpec, config: Json) -> tuple[str, Any]:
        with self.connection.client() as api:
            for volume in spec.volumes:
                if not volumes.exists(api, volume.name):  # the engine would mount an empty one
                    raise SandboxError(f"The volume {volume.name} is gone; run the task again.")
                if volume.writable:
                    volumes.make_writable(api, volume.name, spec.image, self._labels)
            container_id: str = api.create_container_from_config(config)["Id"]  # type: ignore[no-untyped-call]
            try:
                folders = folders_above(spec.in_tree)
                if folders and _PRIVATE_TREE in config["HostConfig"]["Mounts"]:
                    # The engine would make them as root, and the tree could not be copied in.
                    user = [int(number) for number in config["User"].split(":")]
                    archive = volumes.archive_of_folders(folders, 0o755, user)
                    api.put_archive(container_id, WORKSPACE, archive)
                streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                attached = api.attach_socket(container_id, streams)
                api.start(container_id)
            except BaseException:
                _remove(api, container_id)
                raise
            return container_id, attached

    async def _end(self, container: Container, channel: Channel, ready: bool) -> None:
        """Once no command is left, the engine can take its time over the removal."""
        try:
            with suppress(SandboxError):
                container.stopped = ready and await container.stop()
        finally:
            self._ending.append(container.id)
            self._channels.discard(channel)
            channel.close()
        if not container.stopped:
            with suppress(SandboxError):
                await self.connection.ask(lambda api: _remove(api, container.id), 30)
                container.stopped = True


def _bind(source: Path, target: str) -> Json:
    return {"Type": "bind", "Source": str(source.resolve()), "Target": target}


def _remove(api: "APIClient", container_id: str) -> None:
    with unless_status(404):
        with unless_status(409):  # the engine is removing it already
            api.remove_container(container_id, v=True, force=True)
            return
        if not wait_for_removal(api, container_id, 30):
            raise SandboxError(f"The engine did not remove the container {container_id[:12]}.")
