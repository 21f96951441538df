"""The versions that a lockfile of uv, Poetry, PDM or Pipenv names."""

from collections.abc import Iterator
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, items, read_json, read_toml, table

LOCKFILES = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}

Versions = dict[str, set[str]]
"""By the package's name."""


def locked_versions(folder: TreeFolder) -> Versions:
    """Only versions are taken from a lockfile, so that its addresses are never fetched."""
    versions: Versions = {}
    for name, version in _entries(folder):
        with suppress(InvalidVersion):
            versions.setdefault(canonicalize_name(name), set()).add(str(Version(version)))
    return versions


def is_left_from_pipenv(folder: TreeFolder, ci: CiHints) -> bool:
    """Whether its only lockfile is Pipenv's, while its CI installs from requirements.txt."""
    is_only = [name for name in LOCKFILES if folder.has(name)] == ["Pipfile.lock"]
    return is_only and "-r requirements.txt" in ci.requirements and folder.has("requirements.txt")


def as_pins(versions: Versions) -> set[str]:
    return {f"{name}=={version}" for name, found in versions.items() for version in found}


def _entries(folder: TreeFolder) -> Iterator[tuple[str, str]]:
    for file in ("uv.lock", "poetry.lock", "pdm.lock"):
        for entry in items(read_toml(folder.text(file)), "package"):
            source = table(entry, "source")
            if not source or "registry" in source or source.get("type") == "legacy":
                yield str(dig(entry, "name")), str(dig(entry, "version"))
    lock = read_json(folder.text("Pipfile.lock"))
    for name, entry in (table(lock, "develop") | table(lock, "default")).items():
        yield name, str(dig(entry, "version")).removeprefix("==")
