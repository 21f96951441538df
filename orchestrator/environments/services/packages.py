"""Installing a service's programs, once for all projects, into a volume."""

import shlex
from dataclasses import replace

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.environments.installs.cache import InstallCache, Installed, size_of
from orchestrator.environments.services.install_scripts import install_script
from orchestrator.environments.services.places import folder_of
from orchestrator.environments.services.service import KINDS, Service
from orchestrator.environments.services.start_scripts import start_script
from orchestrator.sandbox.downloads import masked
from orchestrator.sandbox.engine import Engine
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.files import digest
from orchestrator.support.text import clamp_tail, one_line


def system_packages_of(service: Service) -> list[str]:
    """What the image needs for it. socat serves its other ports."""
    kind = KINDS[service.kind]
    return [kind.package, *["socat"] * bool(service.ports)] if kind.from_debian else []


async def install_service(
    engine: Engine, cache: InstallCache, service: Service, timeout_s: float, notify: Notify
) -> Volume | None:
    """None for one that comes with the image. Nothing of the project takes part."""
    if KINDS[service.kind].from_debian:
        return None
    script, folder = install_script(service), folder_of(service)

    async def fill(name: str) -> Installed:
        image = await ensure_image(engine, Recipe("base"), notify)
        title = f"{KINDS[service.kind].title} {service.offered_version}"
        notify(f"Installing {title}. This is needed only once, and takes about a minute")
        volume = Volume(name=name, target=folder)
        online = ContainerSpec(
            image, volumes=(replace(volume, writable=True),), network=True, credentials=True
        )
        # It is started once to see that it can run here. It takes any password, so not online.
        trial = ContainerSpec(image, volumes=(volume,)), start_script(Service(kind=service.kind))
        for spec, command in ((online, script), trial):
            async with engine.open(spec, None, notify) as sandbox:
                result = await sandbox.run(f"bash -ec {shlex.quote(command)}", timeout_s)
                if result.exit_code or result.timed_out:
                    said = clamp_tail(one_line(masked(result.output, engine.settings)), 400)
                    raise SandboxError(f"{title} could not be installed: {said or 'out of time'}")
                size = await size_of(sandbox, folder)
        return Installed(name, size=size)

    installed = await cache.get(digest("service", script), fill, lambda _: True, notify)
    return Volume(name=installed.volume, target=folder)
