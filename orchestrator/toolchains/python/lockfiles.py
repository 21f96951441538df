"""The versions that a lockfile of uv, Poetry, PDM or Pipenv names."""

from collections.abc import Iterator
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.toolchains.base import ProjectContext
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, items, read_json, read_toml, table

LOCKFILES = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}

Versions = dict[str, set[str]]
"""By the package's name."""


def locked_versions(folder: TreeFolder, *, with_pipenv: bool = True) -> Versions:
    """Only versions are taken from a lockfile, so that its addresses are never fetched."""
    versions: Versions = {}
    for name, version in _entries(folder, with_pipenv):
        with suppress(InvalidVersion):
            versions.setdefault(canonicalize_name(name), set()).add(str(Version(version)))
    return versions


def manager_of(folder: TreeFolder, *, with_pipenv: bool) -> str:
    """The tool whose lockfile counts, or else pip."""
    found = (name for file, name in LOCKFILES.items() if folder.has(file))
    return next((name for name in found if with_pipenv or name != "pipenv"), "pip")


def has_left_pipenv(site: ProjectContext) -> bool:
    """Whether its CI installs from requirements.txt instead. The base decides for both sides."""
    installs_list = "-r requirements.txt" in site.ci.requirements and not site.ci.uses_pipenv
    return installs_list and site.base.has("requirements.txt") and site.base.has("Pipfile.lock")


def as_pins(versions: Versions) -> set[str]:
    return {f"{name}=={version}" for name, found in versions.items() for version in found}


def _entries(folder: TreeFolder, with_pipenv: bool) -> Iterator[tuple[str, str]]:
    for file in ("uv.lock", "poetry.lock", "pdm.lock"):
        for entry in items(read_toml(folder.text(file)), "package"):
            source = table(entry, "source")
            if not source or "registry" in source or source.get("type") == "legacy":
                yield str(dig(entry, "name")), str(dig(entry, "version"))
    lock = read_json(folder.text("Pipfile.lock")) if with_pipenv else {}
    for name, entry in (table(lock, "develop") | table(lock, "default")).items():
        yield name, str(dig(entry, "version")).removeprefix("==")
