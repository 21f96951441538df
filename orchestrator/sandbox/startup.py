"""What the first process of every container is started with, on any engine."""

import functools
import json
from pathlib import Path

import sandbox_tools
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.wire import Json
from orchestrator.sandbox.downloads import (
    ca_bundle,
    download_variables,
    has_credentials,
    login_files,
    logins,
    proxy_variables,
    without_credentials,
)
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.images.runtime import PYTHONS, RIPGREPS
from orchestrator.sandbox.spec import HOME, ContainerSpec

_CA_PATH = "/tmp/.expert-council-ca.pem"
# LANG would give the same UTF-8, but every program would open a dozen locale files for it.
ENVIRONMENT = {
    "HOME": HOME, "USER": "expert", "LOGNAME": "expert", "LC_CTYPE": "C.UTF-8", "TERM": "xterm",
    "PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0",
}  # fmt: skip
_GIT_CONFIG = "[safe]\ndirectory = *\n[user]\nname = Expert\nemail = expert@localhost\n"


def resident_command(python: str) -> list[str]:
    return [*PYTHONS[python], "-I", "-S", "-X", "utf8", "-c", _sources()["sandbox_tools.boot"]]


def scratch_bytes(settings: SandboxSettings) -> int:
    """Scratch is memory. Were it able to take all of that, the resident would be killed for it."""
    return (settings.memory_mb << 20) * 3 // 4


def start_request(
    spec: ContainerSpec, python: str, settings: SandboxSettings, tenant: Tenant, *, copied: bool
) -> Json:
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
        "secrets": [tenant.secret_files, tenant.secret_exemptions],
        "copied": copied,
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
