"""Everything that a container is allowed, in the engine's own terms."""

from collections.abc import Mapping, Sequence

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.wire import Json
from orchestrator.sandbox.docker.client import EngineFacts
from orchestrator.sandbox.spec import HOME, ContainerSpec
from orchestrator.sandbox.startup import ENVIRONMENT, resident_command, scratch_bytes

_ON_PODMAN = {"/var/tmp": "ro"}  # or it adds a writable one, whose size has no limit


def container_config(
    spec: ContainerSpec,
    python: str,
    mounts: Sequence[Json],
    labels: Mapping[str, str],
    settings: SandboxSettings,
    facts: EngineFacts,
) -> Json:
    memory = settings.memory_mb << 20
    *entrypoint, boot = resident_command(python)
    scratch = f"rw,exec,nosuid,nodev,mode=1777,size={scratch_bytes(settings)}"
    # Whatever its mode, one that is mounted over a folder of the image gets that folder's.
    as_owner = "U" if facts.is_podman else f"uid={facts.user[0]}"
    volumes = [
        {
            "Type": "volume",
            "Source": volume.name,
            "Target": volume.target,
            "ReadOnly": not volume.writable,
            "VolumeOptions": {"NoCopy": True},
        }
        for volume in (*spec.volumes, *spec.in_tree)
    ]
    return {
        "Image": spec.image,
        "Entrypoint": entrypoint,
        "Cmd": [boot],
        "User": "{}:{}".format(*facts.user),
        "WorkingDir": WORKSPACE,
        "Hostname": "localhost",  # it resolves without a network
        "Env": [f"{name}={value}" for name, value in ENVIRONMENT.items()],
        "Labels": dict(labels),
        "StopSignal": "SIGKILL",  # the resident ignores the others, which commands can send too
        "Healthcheck": {"Test": ["NONE"]},
        # With StdinOnce the resident's input ends when our socket does, however we die.
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin"), True),
        **dict.fromkeys(("AttachStdout", "AttachStderr"), True),
        "HostConfig": {
            "AutoRemove": True,
            "Init": False,  # an init would hold the resident's stdio where commands can reach it
            "LogConfig": {"Type": "none"},
            "NetworkMode": "default" if spec.network else "none",
            "ExtraHosts": [f"{name}:127.0.0.1" for name in spec.hosts],
            "IpcMode": "private",
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "ReadonlyRootfs": True,
            "Tmpfs": {
                **(_ON_PODMAN if facts.is_podman else {}),
                **dict.fromkeys(("/tmp", HOME), scratch),
                **dict.fromkeys(spec.writable, f"{scratch},{as_owner}"),
            },
            "Mounts": [*mounts, *volumes],
            "Memory": memory,
            "MemorySwap": memory,
            "NanoCpus": int(min(settings.cpus, facts.cores) * 1e9) if facts.limits_cpu else 0,
            "PidsLimit": settings.processes,
            "Runtime": settings.runtime or "",
        },
    }
