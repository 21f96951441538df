"""Everything that a container is allowed, in the engine's own terms."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import sandbox_tools
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.wire import Json
from orchestrator.sandbox.docker.client import EngineFacts
from orchestrator.sandbox.downloads import (
    ca_bundle,
    download_variables,
    has_credentials,
    login_files,
    logins,
    proxy_variables,
    without_credentials,
)
from orchestrator.sandbox.images.build import PYTHONS, RIPGREPS
from orchestrator.sandbox.spec import HOME, ContainerSpec

_CA_PATH = "/tmp/.expert-council-ca.pem"
# LANG would give the same UTF-8, but every program would open a dozen locale files for it.
_ENVIRONMENT = {
    "HOME": HOME, "USER": "expert", "LOGNAME": "expert", "LC_CTYPE": "C.UTF-8", "TERM": "dumb",
    "PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0",
}  # fmt: skip
_GIT_CONFIG = "[safe]\ndirectory = *\n[user]\nname = Expert\nemail = expert@localhost\n"


def container_config(
    spec: ContainerSpec,
    python: str,
    mounts: Sequence[Json],
    labels: Mapping[str, str],
    settings: SandboxSettings,
    facts: EngineFacts,
) -> Json:
    memory = settings.memory_mb << 20
    # Scratch is memory. Were it able to take all of that, the resident would be killed for it.
    scratch = f"rw,exec,nosuid,nodev,mode=1777,size={memory * 3 // 4}"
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
        "Entrypoint": [*PYTHONS[python], "-I", "-S", "-X", "utf8", "-c"],
        "Cmd": [_sources()["sandbox_tools.boot"]],
        "User": "{}:{}".format(*facts.user),
        "WorkingDir": WORKSPACE,
        "Hostname": "localhost",  # it resolves without a network
        "Env": [f"{name}={value}" for name, value in _ENVIRONMENT.items()],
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
            "Tmpfs": {"/tmp": scratch, HOME: scratch},
            "Mounts": [*mounts, *volumes],
            "Memory": memory,
            "MemorySwap": memory,
            "NanoCpus": int(min(settings.cpus, facts.cores) * 1e9) if facts.limits_cpu else 0,
            "PidsLimit": settings.processes,
            "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
            "Runtime": settings.runtime or "",
        },
    }


def start_request(spec: ContainerSpec, python: str, settings: SandboxSettings) -> Json:
    """Variables travel here, so that a repository's own cannot affect the resident."""
    files = {f"{HOME}/.gitconfig": _GIT_CONFIG}
    env = dict(spec.env)
    if spec.network:
        settings = settings if spec.credentials else without_credentials(settings)
        files |= {f"{HOME}/{name}": text for name, text in login_files(settings).items()}
        if bundle := ca_bundle(settings):
            files[_CA_PATH] = bundle.decode("latin-1")
        env |= download_variables(settings, _CA_PATH if bundle else None)
        env |= proxy_variables(settings)
        if has_credentials(settings):
            plain = without_credentials(settings).download_env
            env["COUNCIL_LOGINS"] = " ".join(logins(settings))
            env["COUNCIL_SECRETS"] = " ".join(settings.download_env.keys() - plain.keys())
    return {
        "env": env,
        "files": files,
        "ripgrep": RIPGREPS[python],
        "watched": [WORKSPACE, *(volume.target for volume in spec.volumes if volume.writable)],
        "disk_limit": settings.disk_mb << 20,
        "lifetime": settings.lifetime_ms / 1000,
    }


@functools.cache
def resident_code() -> bytes:
    """The line that sandbox_tools/boot.py reads."""
    return json.dumps(_sources()).encode() + b"\n"


@functools.cache
def _sources() -> dict[str, str]:
    return {
        f"sandbox_tools.{path.stem}".removesuffix(".__init__"): path.read_text("utf-8")
        for path in Path(sandbox_tools.__file__).parent.glob("*.py")
    }
