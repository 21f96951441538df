"""The images of one Docker engine, which builds them itself."""

import asyncio
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.events import Notify
from orchestrator.sandbox.docker.client import DockerClient, T, unless_status
from orchestrator.sandbox.images.build import (
    REPOSITORY,
    Build,
    has_image,
    inspect_image,
    pull,
    run_build,
)
from orchestrator.sandbox.images.catalogue import (
    ImageInfo,
    ImageRequest,
    NamedImage,
    Recipe,
    WithPackages,
    WithPrograms,
    recipe_build,
    recipe_names,
)
from orchestrator.sandbox.images.debian import BOOTSTRAPPED, ensure_debian
from orchestrator.sandbox.images.runtime import PYTHON_LABEL, PYTHONS, carrying

if TYPE_CHECKING:
    from docker import APIClient

_BUILD_TIMEOUT_S = 3600
_PODMANS_PREFIX = re.compile(r"^(localhost|docker\.io)/")  # of what it loads, and what it builds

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


class DockerImages:
    """The `ImageStore` of one engine."""

    def __init__(self, connection: DockerClient, settings: SandboxSettings) -> None:
        self._connection, self._settings = connection, settings

    async def ensure(self, request: ImageRequest, notify: Notify) -> str:
        return await self._with_builder(notify, lambda builder: builder.ensure(request))

    async def runnable(self, image: str) -> tuple[str, str]:
        """What to start for `image`, and its PYTHON_LABEL."""

        def job(builder: _Builder) -> tuple[str, str]:
            _, python = builder.identify(image)
            return (image, python) if python else (builder.runnable(image), "carried")

        return await self._with_builder(lambda _: None, job)

    async def listing(self) -> list[ImageInfo]:
        images = await self._connection.ask(lambda api: api.images())
        found = [
            ImageInfo(tag, image["Size"], image["Created"])
            for image in images
            for tag in {_PODMANS_PREFIX.sub("", name) for name in image.get("RepoTags") or ()}
            if tag.startswith(f"{REPOSITORY}/")
        ]
        return sorted(found, key=lambda image: image.tag)

    async def prune(self) -> list[str]:
        current = {recipe_build(Recipe(name), self._settings).tag for name in recipe_names()}

        async def remove(tag: str) -> None:
            await self._connection.ask(lambda api: api.remove_image(tag))

        removed = []
        for image in sorted(await self.listing(), key=lambda image: -image.created):
            if image.tag not in {*current, BOOTSTRAPPED}:
                with unless_status(404, 409):
                    await remove(image.tag)
                    removed.append(image.tag)
        return removed

    async def _with_builder(self, notify: Notify, job: Callable[["_Builder"], T]) -> T:
        """A cancelled caller leaves the build to finish, since the next one will want the image."""
        loop = asyncio.get_running_loop()
        waiting = True

        def tell(message: str) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: notify(message) if waiting else None)

        try:
            return await self._connection.ask(
                lambda api: job(_Builder(api, self._settings, tell)), _BUILD_TIMEOUT_S
            )
        finally:
            waiting = False


@dataclass(frozen=True, slots=True)
class _Builder:
    api: "APIClient"
    settings: SandboxSettings
    notify: Notify

    def ensure(self, request: ImageRequest) -> str:
        match request:
            case Recipe():
                return self.recipe(request)
            case NamedImage():
                return self.runnable(request.name)
            case Build():
                return self.runnable(self.once(request))
            case WithPackages():
                return self.packages(request)
            case WithPrograms():
                return self.programs(request)

    def recipe(self, recipe: Recipe) -> str:
        build = recipe_build(recipe, self.settings)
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

    def packages(self, request: WithPackages) -> str:
        identity, python = self.identify(request.image)
        names, optional, trusted = request.names, request.optional, request.trusted
        command = json.dumps(["/bin/sh", "-ec", _INSTALL_PACKAGES, " ".join(optional), *names])
        dockerfile = f"FROM {identity}\nUSER 0\nRUN {command}"
        bookworm = python == "system"
        build = Build(name="packages", dockerfile=dockerfile, bookworm=bookworm, trusted=trusted)
        return self.once(build)

    def programs(self, request: WithPrograms) -> str:
        checks = (
            f"command -v {name} || {{ echo error: it has no {name}; exit 1; }}"
            for name in request.programs
        )
        command = json.dumps(["/bin/sh", "-c", "; ".join(checks)])
        dockerfile = f"FROM {self.identify(request.image)[0]}\nRUN {command}"
        return self.once(Build(name="programs", dockerfile=dockerfile, bookworm=False))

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
