"""Everything that a pod is allowed, in the cluster's own terms."""

import math
from enum import StrEnum

from orchestrator.config.sandbox import KubernetesSettings, SandboxSettings
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.wire import Json
from orchestrator.sandbox.engine import OWNER_LABEL, STORE_LABEL, Tenant
from orchestrator.sandbox.mount_points import folders_above
from orchestrator.sandbox.spec import HOME, ContainerSpec
from orchestrator.sandbox.startup import ENVIRONMENT, resident_command, scratch_bytes

CONTAINER = "sandbox"
NETWORK_LABEL = "expert-council.network"
START_LIMIT_S = 900
"""From the moment that a pod has a node. Most of it is for pulling the image."""

_USER = 10_001
_HOSTS = "expert-council.hosts"


class Network(StrEnum):
    """The label by which the shipped NetworkPolicies know a pod."""

    NONE = "none"
    INSTALL = "install"
    LISTENER = "listener"
    CONTROL = "control"


def pod_labels(tenant: Tenant, network: Network) -> dict[str, str]:
    return {STORE_LABEL: tenant.store_id, NETWORK_LABEL: network.value}


def pod_metadata(name: str, spec: ContainerSpec, network: Network, tenant: Tenant) -> Json:
    hosts = f"127.0.0.1 localhost {' '.join(spec.hosts)}\n::1 localhost\n"
    annotations = {
        OWNER_LABEL: tenant.owner,
        _HOSTS: hosts,
        # A mesh's proxy would get a network and an identity that the sandbox shares.
        "sidecar.istio.io/inject": "false",
        "linkerd.io/inject": "disabled",
    }
    return {"name": name, "labels": pod_labels(tenant, network), "annotations": annotations}


def pod_spec(
    spec: ContainerSpec, python: str, cluster: KubernetesSettings, settings: SandboxSettings
) -> Json:
    volumes, mounts = _storage(spec, settings)
    container = {
        "name": CONTAINER,
        "image": spec.image,
        "imagePullPolicy": "IfNotPresent",
        "command": [word.replace("$", "$$") for word in resident_command(python)],
        "workingDir": WORKSPACE,
        "env": [{"name": name, "value": value} for name, value in ENVIRONMENT.items()],
        # With stdinOnce the resident's input ends when our connection does, however we die.
        "stdin": True,
        "stdinOnce": True,
        # That file is on the node and anyone may write it, so it goes where commands cannot.
        "terminationMessagePath": "/root/.termination-log",
        "resources": _resources(cluster, settings),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": mounts,
    }
    security = {
        "runAsNonRoot": True,
        "runAsUser": _USER,
        "runAsGroup": _USER,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    if any(volume.writable for volume in spec.volumes):
        security |= {"fsGroup": _USER, "fsGroupChangePolicy": "OnRootMismatch"}
    # A policy drops packets, so a look-up would hang. Here it fails at once.
    no_names = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    return {
        "containers": [container],
        "volumes": volumes,
        "securityContext": security,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "localhost",
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,  # the resident ignores SIGTERM
        "activeDeadlineSeconds": math.ceil(settings.lifetime_ms / 1000) + START_LIMIT_S,
        "nodeSelector": {"kubernetes.io/os": "linux", **cluster.node_selector},
        **({"runtimeClassName": cluster.runtime_class} if cluster.runtime_class else {}),
        **({} if spec.network else no_names),
    }


def _resources(cluster: KubernetesSettings, settings: SandboxSettings) -> Json:
    def amounts(cpus: float, memory_mb: int, disk_mb: int) -> dict[str, str]:
        cpu = f"{round(cpus * 1000)}m"
        return {"cpu": cpu, "memory": f"{memory_mb}Mi", "ephemeral-storage": f"{disk_mb}Mi"}

    return {
        "requests": amounts(
            min(cluster.cpu_request, settings.cpus),
            min(cluster.memory_request_mb, settings.memory_mb),
            min(1024, settings.disk_mb),
        ),
        # The resident holds disk_mb. The node also counts the tree as it came, and the log.
        "limits": amounts(settings.cpus, settings.memory_mb, 3 * settings.disk_mb + 4096),
    }


def _storage(spec: ContainerSpec, settings: SandboxSettings) -> tuple[list[Json], list[Json]]:
    scratch = {"medium": "Memory", "sizeLimit": str(scratch_bytes(settings))}
    in_memory = {"tmp": "/tmp", "home": HOME}
    in_memory |= {f"writable{number}": path for number, path in enumerate(spec.writable)}
    volumes: list[Json] = [{"name": "tree", "emptyDir": {}}]
    volumes += [{"name": name, "emptyDir": scratch} for name in in_memory]
    places = {"tree": WORKSPACE, **in_memory}
    mounts: list[Json] = [{"name": name, "mountPath": path} for name, path in places.items()]

    # The runtime would make the folders above a mount as root's, and the tree could not be copied
    # in. The node makes the folder of a subPath first, and writable.
    for number, folder in enumerate(folders_above(spec.in_tree)):
        mounts.append({"name": "tree", "subPath": folder, "mountPath": f"/root/.folder{number}"})

    if spec.hosts:  # hostAliases would refuse a name with an underscore, which Compose allows
        text = {"path": "hosts", "fieldRef": {"fieldPath": f"metadata.annotations['{_HOSTS}']"}}
        volumes.append({"name": "hosts", "downwardAPI": {"items": [text]}})
        mounts.append({"name": "hosts", "subPath": "hosts", "mountPath": "/etc/hosts"})

    installs = (*spec.volumes, *spec.in_tree)
    for number, claim in enumerate(dict.fromkeys(volume.name for volume in installs)):
        uses, name = [volume for volume in installs if volume.name == claim], f"install{number}"
        source = {"claimName": claim, "readOnly": not any(use.writable for use in uses)}
        volumes.append({"name": name, "persistentVolumeClaim": source})
        mounts += [{"name": name, "mountPath": u.target, "readOnly": not u.writable} for u in uses]
    return volumes, mounts


def on_node(name: str) -> Json:
    """Unlike `nodeName`, this waits for room there."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}
