"""Pulling or building one image, with the legacy builder that every engine has. Blocks."""

import hashlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.docker.client import unless_status
from orchestrator.sandbox.downloads import (
    ca_bundle,
    download_variables,
    has_credentials,
    masked,
    proxy_variables,
    without_credentials,
)
from orchestrator.support.text import clamp, clamp_tail, one_line

if TYPE_CHECKING:
    from docker import APIClient


REPOSITORY = "expert-council"

# Every sandbox mounts a fresh /tmp, which hides what a build left here.
_DOWNLOAD_FILES = "/tmp/.expert-council-build"
_NAME = re.compile(r"\w[\w.:@+-]*(/\w[\w.:@+-]*)*", re.ASCII)
_STAGE = re.compile(r"^[ \t]*FROM[ \t](?:.*\\[ \t]*\n)*.*\n", re.IGNORECASE | re.MULTILINE)
_RUN = re.compile(r'^RUN (?:(\["/bin/sh", "-c", ")|(?!\[))', re.MULTILINE)
# The builder keeps its predefined proxy arguments out of the history, and no others. This one,
# which nothing here needs, carries a script that sets the credentials for one RUN.
_UNRECORDED = "FTP_PROXY"
_PRIVATE_SOURCES = "/dev/shm/debian.list"
_ERROR = re.compile(
    r"(^|\[\d+m)(E|Err):|(?<![\w.-])(error|fatal)(?![\w.-])|not found", re.IGNORECASE
)
_USUAL_TIMES = {
    "base": "about two minutes",
    "packages": "about half a minute",
    "project": "as long as its Dockerfile needs",
    "rust": "about three minutes",
    "custom": "a few seconds",
    "programs": "a few seconds",
}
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
PYTHON_LABEL = "expert-council.python"
"""`system` in an image made from our base; `carried` in another's that was given our runtime."""

_CARRIED = "/opt/expert-council"
_LOADER = (f"{_CARRIED}/lib/ld.so", "--library-path", f"{_CARRIED}/lib")
PYTHONS = {"system": ("/usr/bin/python3",), "carried": (*_LOADER, f"{_CARRIED}/bin/python3")}
RIPGREPS = {"system": "/usr/bin/rg", "carried": f"{_CARRIED}/bin/rg"}

# What is mounted on these folders takes on their mode, and a volume their content too.
_MAKE_MOUNT_POINTS = f"""
import os, shutil
shutil.rmtree({WORKSPACE!r}, ignore_errors=True)
for folder, mode in ({WORKSPACE!r}, 0o777), ("/tmp", 0o1777):
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, mode)
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Build:
    """A Dockerfile with its context and its arguments."""

    name: str
    dockerfile: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    args: Mapping[str, str] = field(default_factory=dict)
    bookworm: bool = True
    """Whether the operator's Debian mirror suits it."""
    trusted: bool = False
    """Whether no repository has a say in what runs, so that it may have the credentials."""
    pulls: bool = False
    """Whether it may name images that the engine lacks, and so needs the registries' logins."""

    @property
    def executables(self) -> frozenset[str]:
        return frozenset(name for name, data in self.files.items() if data.startswith(b"#!"))

    @property
    def tag(self) -> str:
        """Changes with what is built, and not with where the downloads come from."""
        files = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        content = [self.dockerfile, files, dict(self.args), sorted(self.executables)]
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return f"{REPOSITORY}/{self.name}:{digest[:16]}"


def inspect_image(api: "APIClient", image: str) -> dict[str, Any] | None:
    if not _NAME.fullmatch(image):  # it becomes part of a request's path
        raise SandboxError(f"{clamp(image, 100)!r} is not the name of an image; correct it.")
    with unless_status(404):
        return dict(api.inspect_image(image))  # type: ignore[no-untyped-call]
    return None


def has_image(api: "APIClient", image: str) -> bool:
    return inspect_image(api, image) is not None


def pull(api: "APIClient", image: str, notify: Notify) -> None:
    """Does nothing if the engine has the image."""
    from docker.errors import DockerException

    from orchestrator.sandbox.images.logins import Logins

    logins = Logins()
    try:
        if has_image(api, image):
            return
        if image.startswith(f"{REPOSITORY}/"):  # on a registry, anyone may hold that name
            raise SandboxError(f"The image {image} is gone; run the task again to build it.")
        notify(f"Pulling {one_line(image)}")
        events = api.pull(image, auth_config=logins.for_image(image), stream=True, decode=True)
        errors = [event["error"] for event in events if "error" in event]
    except DockerException as error:
        errors = [str(getattr(error, "explanation", error))]
    if errors:
        raise SandboxError(
            f"The image {one_line(image)} cannot be pulled ({clamp(one_line(errors[0]), 300)}); "
            f"correct its name, or fetch it with `docker pull` or `docker load`.{logins.hint()}"
        )


def run_build(
    api: "APIClient", build: Build, tag: str, settings: SandboxSettings, notify: Notify
) -> None:
    from orchestrator.sandbox.images.logins import Logins, build_with

    usual = _USUAL_TIMES.get(build.name, "one to two minutes")
    notify(f"Building the {build.name} image. This is needed only once, and takes {usual}")
    private = build.trusted and has_credentials(settings)
    plain = without_credentials(settings)
    files, variables = _download_set_up(plain, build.bookworm, private)
    unrecorded = proxy_variables(settings if private else plain)
    # An ARG is a variable while the image is built, and is gone afterwards.
    preamble = f"COPY .expert-council-build {_DOWNLOAD_FILES}\nARG {' '.join(variables)}\n"
    dockerfile = _STAGE.sub(lambda stage: stage[0] + preamble, build.dockerfile + "\n")
    if private:
        unrecorded[_UNRECORDED] = _credentials_script(settings)
        dockerfile = _RUN.sub(_with_credentials, dockerfile)
    context = {
        **build.files,
        **{f".expert-council-build/{name}": data for name, data in files.items()},
        ".expert-council-build.Dockerfile": dockerfile.encode(),
    }
    logins = Logins()
    build_with(api, logins.every() if build.pulls else {})
    events = api.build(
        fileobj=_archive(context, build.executables),
        custom_context=True,
        dockerfile=".expert-council-build.Dockerfile",
        tag=tag,
        buildargs={**build.args, **variables, **unrecorded},
        rm=True,
        forcerm=True,
        decode=True,
    )
    lines: list[str] = []
    steps, done = len(re.findall(r"^RUN ", build.dockerfile, re.MULTILINE | re.IGNORECASE)), 0
    for event in events:
        if "error" in event:
            raise SandboxError(
                f"The {build.name} image could not be built "
                f"({first_error(lines, event['error'])}); "
                "if a download failed, check the network and sandbox.ca_bundle, sandbox.proxy "
                f"and sandbox.mirrors.{logins.hint()}"
            )
        for line in map(one_line, masked(event.get("stream", ""), settings).splitlines()):
            if re.match(r"step \d+/\d+ ?: RUN", line, re.IGNORECASE):
                done, lines = done + 1, []
                notify(f"Building the {build.name} image: step {done} of {max(steps, done)}")
            elif line and not line.startswith(("--->", "Removing intermediate")):
                lines.append(line)


def first_error(lines: Sequence[str], ending: str) -> str:
    """From a failed step's output. The errors after the first mostly follow from it."""
    first = next((at for at, line in enumerate(lines) if _ERROR.search(line)), None)
    if first is not None:
        return clamp(" ".join(lines[max(0, first - 1) : first + 4]), 900)
    return f"{clamp_tail(' '.join(lines[-12:]), 900)}: {clamp_tail(one_line(ending), 120)}"


def _credentials_script(settings: SandboxSettings) -> str:
    variables = download_variables(settings, None).items()
    sources = shlex.quote(f"deb {settings.mirrors.debian} bookworm main")
    return "; ".join(
        (
            f"unset {_UNRECORDED}",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables),
            f"printf '%s\\n' {sources} >{_PRIVATE_SOURCES}",
        )
    )


def _with_credentials(run: re.Match[str]) -> str:
    first = f'eval "${_UNRECORDED}"; '
    return run[0] + (json.dumps(first)[1:-1] if run[1] else first)


def _download_set_up(
    settings: SandboxSettings, bookworm: bool, private: bool
) -> tuple[dict[str, bytes], dict[str, str]]:
    files: dict[str, bytes] = {}
    apt = ['Acquire::Retries "3";']
    ca_path = None
    if bundle := ca_bundle(settings):
        files["ca.pem"] = bundle
        ca_path = f"{_DOWNLOAD_FILES}/ca.pem"
        apt.append(f'Acquire::https::CAInfo "{ca_path}";')
    if bookworm and settings.mirrors.debian:
        files["debian.list"] = f"deb {settings.mirrors.debian} bookworm main\n".encode()
        sources = _PRIVATE_SOURCES if private else f"{_DOWNLOAD_FILES}/debian.list"
        apt.append(f'Dir::Etc::SourceList "{sources}";')
        apt.append('Dir::Etc::SourceParts "/dev/null";')
    files["apt.conf"] = "\n".join([*apt, ""]).encode()
    variables = {"APT_CONFIG": f"{_DOWNLOAD_FILES}/apt.conf"}
    return files, variables | download_variables(settings, ca_path)


def _archive(files: Mapping[str, bytes], executables: frozenset[str]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mode = 0o755 if name in executables else 0o644
            archive.addfile(entry, io.BytesIO(data))
    buffer.seek(0)
    return buffer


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


def carrying(image_id: str, base: str) -> Build:
    script = Path(__file__).with_name("pack_runtime.sh").read_text()
    prepare = json.dumps([*PYTHONS["carried"], "-I", "-S", "-c", _MAKE_MOUNT_POINTS])
    lines = (
        f"FROM {base} AS runtime",
        "COPY pack_runtime.sh /",
        f"RUN sh /pack_runtime.sh {_CARRIED}",
        f"FROM {image_id}",
        f"COPY --from=runtime {_CARRIED} {_CARRIED}",
        "USER 0",
        f"RUN {prepare}",
        f"LABEL {PYTHON_LABEL}=carried",
    )
    return Build(
        name="custom", dockerfile="\n".join(lines), files={"pack_runtime.sh": script.encode()}
    )
