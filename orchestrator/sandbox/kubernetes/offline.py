"""Seeing that a sandbox has no network. A cluster accepts NetworkPolicies that nothing enforces."""

import ipaddress
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.config.sandbox import KubernetesSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.container import Container
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.kubernetes.client import MANIFEST, Cluster
from orchestrator.sandbox.kubernetes.pod_config import Network, pod_labels
from orchestrator.sandbox.kubernetes.pods import PodRequest, Pods
from orchestrator.sandbox.kubernetes.policies import why_not_offline
from orchestrator.support.files import digest, exclusive

_TRUSTED_S = 3600
_PORT = 8765
_SANDBOX_TRIES_S = 3
_CONTROL_TRIES_S = 60
_REACHED, _NOT_REACHED = 0, 42
# The kernel completes connections to a socket that listens, so nobody need accept them.
_LISTEN = f"""python3 -c '
import os, socket, time
family = socket.AF_INET6 if ":" in os.environ["ADDRESS"] else socket.AF_INET
server = socket.create_server(("", {_PORT}), family=family)
if not os.fork():
    time.sleep(86400)'"""
_CONNECT = f"""python3 -c '
import os, socket, sys, time
end = time.monotonic() + int(os.environ["TRIES_S"])
while time.monotonic() < end:
    try:
        socket.create_connection((os.environ["ADDRESS"], {_PORT}), 1)
        sys.exit({_REACHED})
    except OSError:
        time.sleep(0.1)
sys.exit({_NOT_REACHED})'"""


class OfflineCheck:
    """Reads the policies before every start. Tries them once an hour, and when they change."""

    def __init__(
        self,
        cluster: Cluster,
        pods: Pods,
        where: KubernetesSettings,
        tenant: Tenant,
        *,
        folder: Path,
        plain_pod: Callable[[Notify], Awaitable[PodRequest]],
    ) -> None:
        self._cluster, self._pods, self._where, self._plain_pod = cluster, pods, where, plain_pod
        self._labels = pod_labels(tenant, Network.NONE)
        self._folder = folder

    async def require(self, notify: Notify, *, afresh: bool = False) -> None:
        policies = (await self._cluster.ask("GET", "networkpolicies"))["items"]
        if why := why_not_offline(policies, self._labels):
            raise self._refusal(why)
        where, address = self._where, self._cluster.address
        place = digest(address, where.namespace, where.runtime_class)
        versions = digest([(each["metadata"]["uid"], each["spec"]) for each in policies])
        record = self._folder / f"{place[:16]}.offline"  # every process of this store shares it
        if not afresh and _says(record, versions):
            return
        async with exclusive(record.with_suffix(".lock")):
            if afresh or not _says(record, versions):
                record.unlink(missing_ok=True)
                await self._try(await self._plain_pod(notify), notify)
                with suppress(OSError):  # it is then tried again
                    record.write_text(versions)

    async def _try(self, plain: PodRequest, notify: Notify) -> None:
        """The only address that it connects to is that of its own listener."""
        notify("Testing that the cluster keeps sandboxes offline")
        run = self._pods.running
        async with run(replace(plain, network=Network.LISTENER), notify) as listener:
            address = str(ipaddress.ip_address(listener.address))
            await listener.container.run(_LISTEN, 60, {"ADDRESS": address})

            # First, or it might get the control's address while the rules for that still stand.
            async with run(plain, notify) as sandbox:
                is_online = await _reaches(sandbox.container, address, _SANDBOX_TRIES_S)
            # From another node, a firewall between nodes could pass for the policy.
            beside = replace(plain, network=Network.CONTROL, node=sandbox.node)
            async with run(beside, notify) as control:
                is_reachable = await _reaches(control.container, address, _CONTROL_TRIES_S)
            # Had the listener gone meanwhile, no pod would have reached it.
            is_reachable &= await _reaches(listener.container, address, _SANDBOX_TRIES_S)

        if is_online:
            raise self._refusal(
                "a sandbox pod reached another pod, so nothing enforces NetworkPolicy; install a "
                "network plugin that does, such as Calico or Cilium, or switch on your provider's"
            )
        if not is_reachable:
            raise self._refusal(
                "the test of its NetworkPolicy shows nothing, since even the pod that should "
                f"reach the listener did not; apply {MANIFEST}, and check the pods' network"
            )

    def _refusal(self, why: str) -> SandboxError:
        return SandboxError(
            f"No code is run in the namespace {self._where.namespace}, where it might have a "
            f"network: {why}."
        )


async def _reaches(container: Container, address: str, seconds: int) -> bool:
    result = await container.run(
        _CONNECT, seconds + 60, {"ADDRESS": address, "TRIES_S": str(seconds)}
    )
    if result.exit_code not in (_REACHED, _NOT_REACHED):
        raise SandboxError(
            f"The test of the NetworkPolicy ended with code {result.exit_code}; run it again."
        )
    return result.exit_code == _REACHED


def _says(record: Path, versions: str) -> bool:
    try:
        age_s = time.time() - record.stat().st_mtime
        return abs(age_s) < _TRUSTED_S and record.read_text() == versions
    except (OSError, ValueError):
        return False
