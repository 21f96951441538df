"""Named volumes of one engine. Blocks.

A volume's labels cannot change, so an empty second volume seals it and holds the later ones.
"""

import io
import tarfile
from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from orchestrator.sandbox.docker.client import unless_status, wait_for_removal
from orchestrator.sandbox.spec import VolumeInfo

if TYPE_CHECKING:
    from docker import APIClient

SEAL = "-ready"


def is_sealed(api: "APIClient", name: str) -> bool:
    return exists(api, name + SEAL) and exists(api, name)


def exists(api: "APIClient", name: str) -> bool:
    with unless_status(404):
        return bool(api.inspect_volume(name))
    return False


def remove(api: "APIClient", name: str, ending: Container[str]) -> bool:
    """Waits for those of its users that are `ending`. False if it is missing or still in use."""
    for user in api.containers(all=True, quiet=True, filters={"volume": name}):
        if user["Id"] in ending:
            wait_for_removal(api, user["Id"], 60)
    with unless_status(404, 409):
        api.remove_volume(name)
        with unless_status(404):
            api.remove_volume(name + SEAL)
        return True
    return False


def labelled(api: "APIClient", label: str) -> list[VolumeInfo]:
    """A seal whose volume is gone is listed as an unsealed volume, so that it gets removed."""
    found = api.volumes(filters={"label": label}).get("Volumes") or []
    labels = {volume["Name"]: volume.get("Labels") or {} for volume in found}
    seals = {name + SEAL for name in labels}
    return [
        VolumeInfo(
            name=name,
            labels={**labels[name], **labels.get(name + SEAL, {})},
            created=datetime.fromisoformat(volume["CreatedAt"]).timestamp(),
            sealed=name + SEAL in labels,
        )
        for volume in found
        if (name := volume["Name"]) not in seals
    ]


def make_writable(api: "APIClient", name: str, image: str, labels: Mapping[str, str]) -> None:
    """A new volume is root's. This opens it through a container that is never started."""
    mount = {"Type": "volume", "Source": name, "Target": "/.volume"}
    config = {
        "Image": image,
        "Cmd": ["true"],
        "Labels": dict(labels),
        "HostConfig": {"Mounts": [mount], "NetworkMode": "none"},
    }
    helper = api.create_container_from_config(config)["Id"]  # type: ignore[no-untyped-call]
    try:
        api.put_archive(helper, "/", archive_of_folders([".volume"], 0o777))
    finally:
        api.remove_container(helper, v=True, force=True)


def archive_of_folders(paths: Sequence[str], mode: int, owner: Sequence[int] = (0, 0)) -> bytes:
    """Unpacked in a container, it gives these folders that mode and owner."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in paths:
            entry = tarfile.TarInfo(path)
            entry.type, entry.mode, (entry.uid, entry.gid) = tarfile.DIRTYPE, mode, owner
            archive.addfile(entry)
    return buffer.getvalue()
