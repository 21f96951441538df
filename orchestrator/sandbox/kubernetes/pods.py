"""One pod, from its creation to its removal."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from orchestrator.config.sandbox import KubernetesSettings, SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.domain.wire import Json
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.container import Container, CopiedTree
from orchestrator.sandbox.engine import STORE_LABEL, Tenant
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.lease import Lease
from orchestrator.sandbox.kubernetes.pod_config import (
    START_LIMIT_S,
    Network,
    on_node,
    pod_metadata,
    pod_spec,
)
from orchestrator.sandbox.kubernetes.pod_status import is_running, start_error, why_waiting
from orchestrator.sandbox.kubernetes.quota import within_quota
from orchestrator.sandbox.spec import ContainerSpec
from orchestrator.sandbox.startup import resident_code, start_request
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

_GREETING_TIMEOUT_S = 120
_WATCH_S = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class PodRequest:
    """A container whose image has the name by which the nodes pull it."""

    spec: ContainerSpec
    python: str
    network: Network
    tree: Path | None = None
    node: str | None = None
    """By default the cluster chooses."""


@dataclass(frozen=True, slots=True)
class RunningPod:
    """Its container, and where other pods would reach it."""

    container: Container
    address: str
    node: str


class Pods:
    """The pods of one process."""

    def __init__(
        self, cluster: Cluster, where: KubernetesSettings, settings: SandboxSettings, tenant: Tenant
    ) -> None:
        self._cluster, self._where, self._settings, self._tenant = cluster, where, settings, tenant
        self._lease = Lease(cluster, {STORE_LABEL: tenant.store_id})
        self._channels: set[Channel] = set()

    @asynccontextmanager
    async def running(self, request: PodRequest, notify: Notify) -> AsyncIterator[RunningPod]:
        name = f"sandbox-{secrets.token_hex(6)}"
        manifest = {
            "metadata": pod_metadata(name, request.spec, request.network, self._tenant),
            "spec": pod_spec(request.spec, request.python, self._where, self._settings)
            | (on_node(request.node) if request.node else {}),
        }
        try:
            pod = await self._await_start(await self._create(manifest, notify), notify)
            async with self._attached(pod, request) as container:
                yield RunningPod(container, pod["status"]["podIP"], pod["spec"]["nodeName"])
        finally:
            with anyio.CancelScope(shield=True), suppress(SandboxError):  # or the lease removes it
                self._lease.discard(name)
                await off_loop_cancellable(self._cluster.delete, f"pods/{name}")

    async def of_store(self) -> list[Json]:
        """Also those of other processes."""
        query = {"labelSelector": f"{STORE_LABEL}={self._tenant.store_id}"}
        return list((await self._cluster.ask("GET", "pods", query=query))["items"])

    async def aclose(self) -> None:
        for channel in self._channels:
            channel.close()
        await off_loop_cancellable(self._lease.end)

    async def _create(self, manifest: Json, notify: Notify) -> Json:
        async def create() -> Json:
            with anyio.CancelScope(shield=True):  # or it might be made after its removal
                owned = await off_loop_cancellable(self._lease.add, manifest)
                return await off_loop_cancellable(self._cluster.create, "pods", owned)
            raise AssertionError("nothing cancels this scope")

        return await within_quota(create, notify)

    async def _await_start(self, pod: Json, notify: Notify) -> Json:
        """For room it waits without end. A pod that has a node must start in time."""
        told, warning, deadline = "", "", None

        def has_news(now: Json) -> bool:
            return is_running(now) or bool(start_error(now)) or why_waiting(now) not in ("", told)

        while True:
            seen = await off_loop_cancellable(self._cluster.watch_pod, pod, has_news, _WATCH_S)
            if error := start_error(seen):
                raise error
            assert seen
            if is_running(pod := seen):
                return pod
            if pod["spec"].get("nodeName"):
                deadline = deadline or time.monotonic() + START_LIMIT_S
                warning = await self._latest_event(pod)
            reason = why_waiting(pod) or warning
            if deadline and time.monotonic() > deadline:
                raise SandboxError(f"A pod did not start ({reason}); check its node.")
            if reason and reason != told:
                notify(f"Waiting for the cluster: {(told := reason)}")

    async def _latest_event(self, pod: Json) -> str:
        """Only events tell of a slow pull, or of a volume that cannot be mounted."""
        query = {"fieldSelector": f"involvedObject.uid={pod['metadata']['uid']}"}
        events = (await self._cluster.ask("GET", "events", query=query))["items"]
        latest: Json = max(events, key=lambda event: event.get("lastTimestamp") or "", default={})
        return clamp(one_line(latest.get("message", "")), 400)

    @asynccontextmanager
    async def _attached(self, pod: Json, request: PodRequest) -> AsyncIterator[Container]:
        from orchestrator.sandbox.kubernetes.stdio import PodStdio

        settings, tree, key = self._settings, request.tree, secrets.token_hex(32)
        start = start_request(
            request.spec, request.python, settings, self._tenant, copied=bool(tree)
        )
        start |= {"output_key": key, "process_limit": settings.processes}
        stdio = await off_loop_cancellable(PodStdio, self._cluster, pod, key)
        channel = Channel(stdio, greeting=resident_code())
        copy = CopiedTree(tree, channel, settings.disk_mb) if tree else None
        container = Container(pod["metadata"]["name"], channel, settings, copy)
        self._channels.add(channel)
        ready = False
        try:
            await channel.request("start", start, timeout=_GREETING_TIMEOUT_S)
            if copy:
                await copy.put()
            ready = True
            yield container
        finally:
            try:
                with anyio.CancelScope(shield=True), suppress(SandboxError):
                    container.stopped = ready and await container.stop()
            finally:
                self._channels.discard(channel)
                channel.close()
