"""Pulling or building one image, with the legacy builder that every engine has. Blocks."""

import hashlib
import io
import json
import re
import shlex
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.docker.client import unless_status
from orchestrator.sandbox.downloads import (
    bare_proxy,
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
        buildargs={**_docker_proxies(api, build), **build.args, **variables, **unrecorded},
        use_config_proxy=False,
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


def _docker_proxies(api: "APIClient", build: Build) -> dict[str, str]:
    """Those of Docker's own configuration. A repository's Dockerfile gets no login."""
    proxies: dict[str, str] = api._proxy_configs.get_environment()  # type: ignore[attr-defined]
    return {name: value if build.trusted else bare_proxy(value) for name, value in proxies.items()}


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
