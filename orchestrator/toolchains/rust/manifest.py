"""What a Cargo.toml says."""

import posixpath
from collections.abc import Iterator
from typing import Any

from orchestrator.toolchains.folders import TreeFolder, join, matcher
from orchestrator.toolchains.manifests import dig, read_toml, strings, table

_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")


def dependencies_of(manifest: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for holder in (manifest, table(manifest, "workspace"), *table(manifest, "target").values()):
        for kind in (*_KINDS, *(kind.replace("-", "_") for kind in _KINDS[1:])):
            yield from table(holder, kind).items()


def members(folder: TreeFolder) -> dict[str, dict[str, Any]]:
    """The manifest of each package in the workspace, by its folder."""
    manifests = {
        posixpath.dirname(path): read_toml(folder.text(path)) for path in folder.find("Cargo.toml")
    }
    top = manifests.get("", {})
    if "workspace" not in top:
        return {"": top}
    listed, left_out = (
        matcher(*(f"/{join(each, 'Cargo.toml')}" for each in strings(top, "workspace", key)))
        for key in ("members", "exclude")
    )
    found = {}
    waiting = ["", *(home for home in manifests if listed(join(home, "Cargo.toml")))]
    while waiting:
        home = waiting.pop()
        if home in manifests and home not in found and not left_out(join(home, "Cargo.toml")):
            found[home] = manifests[home]
            # A path dependency inside the workspace is a member without being listed.
            paths = (
                dig(requirement, "path") for _, requirement in dependencies_of(manifests[home])
            )
            waiting += [join(home, str(path)) for path in paths if path]
    return {home: found[home] for home in sorted(found) if "package" in found[home]}
