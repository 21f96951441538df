"""What `doctor` tries on a cluster. Each check needs those before it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from orchestrator.domain.errors import CouncilError, SandboxError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.engine import EngineCheck
from orchestrator.sandbox.images.catalogue import Recipe, describe_images
from orchestrator.sandbox.kubernetes.client import MANIFEST
from orchestrator.sandbox.kubernetes.rights import missing_rights
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.text import listing

if TYPE_CHECKING:
    from orchestrator.sandbox.kubernetes.engine import KubernetesEngine

_PATIENCE_S = 300


async def examine(engine: "KubernetesEngine", notify: Notify) -> AsyncIterator[EngineCheck]:
    checks = {
        "engine": _engine,
        "rights": _rights,
        "images": _images,
        "registry": _registry,
        "policy": _policy,
        "storage": _storage,
    }
    told = [""]

    def tell(line: str) -> None:
        told.append(line)
        notify(line)

    for name, check in checks.items():
        # A run waits for room without end, but here that may be the very fault.
        try:
            with anyio.fail_after(None if name == "images" else _PATIENCE_S):
                message = await check(engine, tell)
        except (CouncilError, TimeoutError) as error:
            late = f"It did not end in {_PATIENCE_S} s; check sandbox.kubernetes. {told[-1]}"
            yield EngineCheck(name, str(error) or late, passed=False)
            return
        yield EngineCheck(name, message)


async def _engine(engine: "KubernetesEngine", _: Notify) -> str:
    version = (await engine.cluster.ask("GET", "/version")).get("gitVersion")
    return f"Kubernetes {version} at {engine.cluster.address}, namespace {engine.where.namespace}."


async def _rights(engine: "KubernetesEngine", _: Notify) -> str:
    if missing := await missing_rights(engine.cluster):
        raise SandboxError(
            f"This account may not {listing(missing, 6)}; apply {MANIFEST}, and add the account "
            "to its RoleBinding."
        )
    return "This account has every right that is needed."


async def _images(engine: "KubernetesEngine", notify: Notify) -> str:
    await engine.images.ensure(Recipe("base"), notify)
    if await engine.images.why_no_builder():
        return "No engine builds images here, so only those that were pushed before can be used."
    return describe_images(await engine.images.listing())


async def _registry(engine: "KubernetesEngine", notify: Notify) -> str:
    await engine.try_registry(notify)
    return f"A pod starts from an image in {engine.where.registry}."


async def _policy(engine: "KubernetesEngine", notify: Notify) -> str:
    await engine.offline.require(notify, afresh=True)
    return "A sandbox cannot reach a pod that another pod reaches."


async def _storage(engine: "KubernetesEngine", notify: Notify) -> str:
    image = await engine.images.ensure(Recipe("base"), notify)
    name = f"expert-council-doctor-{secrets.token_hex(4)}"
    await engine.create_volume(name, {}, notify)
    try:
        for command, writable in (("echo seen >/deps/file", True), ("grep seen /deps/file", False)):
            volume = Volume(name=name, target="/deps", writable=writable)
            async with engine.open(ContainerSpec(image, volumes=(volume,)), None, notify) as pod:
                if (await pod.run(command, 60)).exit_code:
                    raise SandboxError(
                        "A pod cannot use a new volume; choose a sandbox.kubernetes.storage_class "
                        "whose volumes honour fsGroup, or are open to every user."
                    )
    finally:
        with anyio.move_on_after(30, shield=True), suppress(SandboxError):
            await engine.remove_volume(name)
    return "One pod reads what another wrote to a ReadWriteMany volume."
