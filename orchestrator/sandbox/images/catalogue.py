"""The images that containers start from, each tagged by its content and built once."""

import asyncio
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from filelock import FileLock

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.docker.client import DockerClient, T, unless_status
from orchestrator.sandbox.images.build import (
    BOOTSTRAPPED,
    OFFICIAL,
    PYTHON_LABEL,
    PYTHONS,
    REPOSITORY,
    Build,
    carrying,
    ensure_debian,
    has_image,
    inspect_image,
    pull,
    run_build,
)

if TYPE_CHECKING:
    from docker import APIClient

_BUILD_TIMEOUT_S = 3600
_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+._-]*[a-z0-9+](:[a-z0-9]+)?(=[A-Za-z0-9.+:~-]+)?")

# $0 holds the optional packages. A server's package adds a user, for whom no free id is found
# while libnss-unknown names them all; and it must not start its server.
_INSTALL_PACKAGES = """\
if ! command -v apt-get; then
  [ $# = 0 ] || if command -v apk; then apk add --no-cache "$@"; else dnf install -y "$@"; fi
  exit
fi
export DEBIAN_FRONTEND=noninteractive
apt-get update
for name in $0; do
  if apt-get install --simulate "$@" "$name" >/dev/null 2>&1; then set -- "$@" "$name"; fi
done
mkdir -p /usr/share/man/man1 /usr/share/man/man7
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d
touch /etc/nsswitch.conf && cp /etc/nsswitch.conf /etc/nsswitch.saved
sed -i 's/ unknown//' /etc/nsswitch.conf
apt-get install --yes --no-install-recommends "$@"
mv /etc/nsswitch.saved /etc/nsswitch.conf
rm -rf /var/lib/apt/lists/*
"""


class ImageHost(Protocol):
    """What building needs of an engine."""

    connection: DockerClient
    settings: SandboxSettings


@dataclass(frozen=True, slots=True)
class Recipe:
    """One of the Dockerfiles in `images/`, with the versions asked of it."""

    name: str
    args: Mapping[str, str] = field(default_factory=dict)
    """Build arguments. `BASE` lays this recipe over another of our images."""


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """One of our images that an engine holds."""

    tag: str
    size: int
    created: float


def recipe_names() -> tuple[str, ...]:
    return tuple(sorted(path.parent.name for path in _recipes().glob("*/Dockerfile")))


async def ensure_image(engine: ImageHost, recipe: Recipe, notify: Notify) -> str:
    return await _with_builder(engine, notify, lambda builder: builder.recipe(recipe))


async def ensure_custom_image(
    engine: ImageHost,
    notify: Notify,
    *,
    image: str | None = None,
    dockerfile: str | None = None,
    files: Mapping[str, bytes] | None = None,
    args: Mapping[str, str] | None = None,
) -> str:
    """A named `image`, or the text of a `dockerfile` with the `files` of its build context."""

    def job(builder: _Builder) -> str:
        if dockerfile is None:
            if image is None:
                raise ValueError("give an image or a dockerfile")
            return builder.runnable(image)
        text = dockerfile.removeprefix("\ufeff").replace("\r\n", "\n")
        build = Build(
            name="project", dockerfile=text, files=files or {}, args=args or {}, bookworm=False
        )
        return builder.runnable(builder.once(build))

    return await _with_builder(engine, notify, job)


async def runnable(engine: ImageHost, image: str) -> tuple[str, str]:
    """What to start for `image`, and its PYTHON_LABEL."""

    def job(builder: _Builder) -> tuple[str, str]:
        _, python = builder.identify(image)
        return (image, python) if python else (builder.runnable(image), "carried")

    return await _with_builder(engine, lambda _: None, job)


async def with_packages(
    engine: ImageHost,
    image: str,
    packages: Iterable[str],
    notify: Notify,
    *,
    optional: Iterable[str] = (),
    trusted: bool = False,
) -> str:
    """`image` with more system packages, from its own package manager. See `Build.trusted`.

    Of the `optional` ones, those that apt does not have are passed over.
    """
    names = sorted(set(packages))
    for name in names:
        if not _PACKAGE.fullmatch(name):
            raise UsageError(f"{name!r} is not the name of a system package; correct `packages`.")
    others = sorted(set(filter(_PACKAGE.fullmatch, optional)) - set(names))
    if not names and not others:
        return image
    return await _with_builder(
        engine, notify, lambda builder: builder.packages(image, names, others, trusted)
    )


async def require_programs(engine: ImageHost, image: str, programs: Iterable[str]) -> None:
    """Raises unless the image has each of them. A success is kept, as a layer."""
    checks = (
        f"command -v {name} || {{ echo error: it has no {name}; exit 1; }}" for name in programs
    )
    command = json.dumps(["/bin/sh", "-c", "; ".join(checks)])

    def job(builder: _Builder) -> str:
        dockerfile = f"FROM {builder.identify(image)[0]}\nRUN {command}"
        return builder.once(Build(name="programs", dockerfile=dockerfile, bookworm=False))

    await _with_builder(engine, lambda _: None, job)


async def list_images(engine: ImageHost) -> list[ImageInfo]:
    images = await engine.connection.ask(lambda api: api.images())
    found = [
        ImageInfo(tag, image["Size"], image["Created"])
        for image in images
        for tag in (name.removeprefix("localhost/") for name in image.get("RepoTags") or ())
        if tag.startswith(f"{REPOSITORY}/")
    ]
    return sorted(found, key=lambda image: image.tag)


async def prune_images(engine: ImageHost) -> list[str]:
    """Removes our images, but for this version's own recipes and those in use. Gives their tags."""
    current = {_recipe_build(Recipe(name), engine.settings).tag for name in recipe_names()}

    async def remove(tag: str) -> None:
        await engine.connection.ask(lambda api: api.remove_image(tag))

    removed = []
    for image in sorted(await list_images(engine), key=lambda image: -image.created):
        if image.tag not in {*current, BOOTSTRAPPED}:
            with unless_status(404, 409):
                await remove(image.tag)
                removed.append(image.tag)
    return removed


def _recipes() -> Path:
    here = Path(__file__).parent
    return here / "dockerfiles" if (here / "dockerfiles").is_dir() else here.parents[2] / "images"


def _recipe_build(recipe: Recipe, settings: SandboxSettings) -> Build:
    if recipe.name not in recipe_names():
        known = ", ".join(recipe_names())
        raise UsageError(f"There is no image named {recipe.name!r}; choose from {known}.")
    folder = _recipes() / recipe.name
    files = {
        # A checkout may have turned line endings into CRLF, which breaks a script's first line.
        path.relative_to(folder).as_posix(): path.read_bytes().replace(b"\r\n", b"\n")
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    if recipe.name == "base":
        parent = settings.base_image or OFFICIAL
    else:
        parent = _recipe_build(Recipe("base"), settings).tag
    dockerfile = files.pop("Dockerfile").decode()
    args = {"BASE": parent, **{name: value for name, value in recipe.args.items() if value}}
    return Build(name=recipe.name, dockerfile=dockerfile, files=files, args=args, trusted=True)


@dataclass(frozen=True, slots=True)
class _Builder:
    api: "APIClient"
    settings: SandboxSettings
    notify: Notify

    def recipe(self, recipe: Recipe) -> str:
        build = _recipe_build(recipe, self.settings)
        if recipe.name != "base" and not has_image(self.api, build.tag):
            self.recipe(Recipe("base"))
        return self.once(build)

    def runnable(self, image: str) -> str:
        """`image`, with one more layer if it lacks the Python that the resident runs on."""
        pull(self.api, image, self.notify)
        identity, python = self.identify(image)
        if python:
            return image
        return self.once(carrying(identity, self.recipe(Recipe("base"))))

    def packages(self, image: str, names: list[str], optional: list[str], trusted: bool) -> str:
        identity, python = self.identify(image)
        command = json.dumps(["/bin/sh", "-ec", _INSTALL_PACKAGES, " ".join(optional), *names])
        dockerfile = f"FROM {identity}\nUSER 0\nRUN {command}"
        bookworm = python == "system"
        build = Build(name="packages", dockerfile=dockerfile, bookworm=bookworm, trusted=trusted)
        return self.once(build)

    def once(self, build: Build) -> str:
        tag = build.tag
        if has_image(self.api, tag):
            return tag
        # Images belong to the engine, not to a data directory, so the lock is not kept in one.
        key = hashlib.sha256(tag.encode()).hexdigest()[:16]
        lock = FileLock(Path(tempfile.gettempdir(), f"expert-council-{os.getuid()}-{key}.lock"))
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            self.notify(f"Waiting for another run to build the {build.name} image")
            lock.acquire()
        try:
            if not has_image(self.api, tag):
                if build.name == "base":
                    debian = ensure_debian(self.api, self.settings, self.notify)
                    build = replace(build, args={"BASE": debian})
                run_build(self.api, build, tag, self.settings, self.notify)
        finally:
            lock.release()
        return tag

    def identify(self, image: str) -> tuple[str, str | None]:
        details = inspect_image(self.api, image) or {"Id": image, "Config": {}}
        python = (details["Config"].get("Labels") or {}).get(PYTHON_LABEL)
        return details["Id"], python if python in PYTHONS else None


async def _with_builder(engine: ImageHost, notify: Notify, job: Callable[[_Builder], T]) -> T:
    """A cancelled caller leaves the build to finish, since the next one will want the image."""
    loop = asyncio.get_running_loop()
    waiting = True

    def tell(message: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: notify(message) if waiting else None)

    try:
        return await engine.connection.ask(
            lambda api: job(_Builder(api, engine.settings, tell)), _BUILD_TIMEOUT_S
        )
    finally:
        waiting = False
