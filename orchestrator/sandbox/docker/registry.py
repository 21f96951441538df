"""Pushing one of an engine's images to a registry. Blocks."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from docker.errors import APIError
from filelock import FileLock

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.images.build import REPOSITORY, inspect_image
from orchestrator.sandbox.images.logins import Logins
from orchestrator.support.files import digest
from orchestrator.support.text import clamp, one_line

if TYPE_CHECKING:
    from docker import APIClient


def name_in(registry: str, tag: str) -> str:
    """For one of our own tags, which changes with the image's recipe."""
    return f"{registry}/{tag.removeprefix(f'{REPOSITORY}/')}"


def push(api: "APIClient", image: str, registry: str, notify: Notify) -> str:
    """Its name there. Does nothing if the registry has that name."""
    if image.startswith(f"{REPOSITORY}/"):
        name = name_in(registry, image)
    else:  # anyone may move its tag, so it is named by its content
        name = f"{registry}/custom:{digest((inspect_image(api, image) or {}).get('Id'))[:16]}"
    logins = Logins()
    login = logins.for_image(name)
    lock = Path(tempfile.gettempdir(), f"expert-council-{os.getuid()}-{digest(name)[:16]}.lock")
    with FileLock(lock):
        with suppress(APIError):
            api.inspect_distribution(name, auth_config=login)  # type: ignore[no-untyped-call]
            return name
        notify(f"Pushing {name}. This is needed only once")
        repository, _, tag = name.rpartition(":")
        api.tag(image, repository, tag)
        try:
            events = api.push(repository, tag, stream=True, decode=True, auth_config=login)
            errors = [event["error"] for event in events if "error" in event]
        finally:
            api.remove_image(name)  # only this name, which would keep `images prune` from it
    if errors:
        raise SandboxError(
            f"{name} cannot be pushed ({clamp(one_line(errors[0]), 300)}); run `docker login`, "
            f"or correct sandbox.kubernetes.registry.{logins.hint()}"
        )
    return name
