"""The Debian image below all others: pulled, or else made from packages. Blocks."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.downloads import (
    proxy_variables,
)
from orchestrator.sandbox.images.build import has_image, pull
from orchestrator.support.text import clamp_tail, one_line

if TYPE_CHECKING:
    from docker import APIClient

OFFICIAL = "debian:bookworm-slim"
BOOTSTRAPPED = "expert-council/debian:bookworm"

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DPKG_OPTIONS = (
    "path-exclude=/usr/share/doc/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/*/*",
    "force-unsafe-io",
)
_REMEDY = (
    f"bring {OFFICIAL} over with `docker save` and `docker load`, "
    "or set sandbox.base_image to a Debian bookworm image that this engine can pull"
)


def ensure_debian(api: "APIClient", settings: SandboxSettings, notify: Notify) -> str:
    if settings.base_image:
        pull(api, settings.base_image, notify)
        return settings.base_image
    try:
        pull(api, OFFICIAL, notify)
    except SandboxError:
        if not has_image(api, BOOTSTRAPPED):
            notify("No registry answers. Making a Debian image from packages takes about a minute")
            _bootstrap(api, settings)
        return BOOTSTRAPPED
    return OFFICIAL


def _bootstrap(api: "APIClient", settings: SandboxSettings) -> None:
    """As an ordinary user, mmdebstrap works in a user namespace, which needs `newuidmap`."""
    environment = {"PATH": _PATH, **os.environ, **proxy_variables(settings)}
    with tempfile.TemporaryDirectory(prefix="expert-council-") as name:
        folder = Path(name)
        archive = folder / "debian.tar"
        if not shutil.which("mmdebstrap"):
            # It calls its own helpers by name.
            environment["PATH"] += f"{os.pathsep}{_unpack_mmdebstrap(folder, environment)}"
        command = [
            "mmdebstrap",
            "--variant=minbase",
            *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
            "bookworm",
            str(archive),
            *filter(None, [settings.mirrors.debian]),
        ]
        _run(command, folder, environment)
        repository, tag = BOOTSTRAPPED.split(":")
        changes = [f"ENV PATH={_PATH}", 'CMD ["bash"]']
        answer = api.import_image(str(archive), repository, tag, changes=changes)
    if not has_image(api, BOOTSTRAPPED):
        raise SandboxError(f"The engine did not import Debian ({one_line(answer)}); {_REMEDY}.")


def _unpack_mmdebstrap(folder: Path, environment: dict[str, str]) -> Path:
    """The folder of its programs. Fetched with package lists of our own, to leave the host be."""
    if not shutil.which("apt-get"):
        raise SandboxError(
            f"{OFFICIAL} cannot be pulled, and only a host with apt can make its own; {_REMEDY}."
        )
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "cache/archives/partial").mkdir(parents=True)
    apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}/cache"]
    # One dead third-party source fails the update, though Debian's own lists have arrived.
    _run([*apt, "update"], folder, environment, check=False)
    _run([*apt, "download", "mmdebstrap"], folder, environment)
    package = next(folder.glob("mmdebstrap*.deb"))
    _run(["dpkg-deb", "--extract", str(package), "tool"], folder, environment)
    return folder / "tool/usr/bin"


def _run(command: list[str], folder: Path, env: dict[str, str], check: bool = True) -> None:
    try:
        subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=check
        )
    except (OSError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace") or str(error)
        raise SandboxError(
            f"{OFFICIAL} cannot be pulled, and {command[0]} could not make a "
            f"stand-in ({clamp_tail(one_line(said), 400)}); {_REMEDY}."
        ) from error
