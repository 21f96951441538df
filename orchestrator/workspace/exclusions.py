"""What stays out of a tree, and why."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.workspace.entries import SYMLINK, is_safe, mode_of
from orchestrator.workspace.limits import Limits, in_mib
from sandbox_tools.secret_files import SecretFiles

# Only names that no one gives to source. A build/, env/ or target/ has to show a marker.
_CACHES = frozenset({
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".pytype",
    ".gradle", ".parcel-cache", ".turbo", ".nyc_output", ".phpunit.cache",
    ".coverage", ".eslintcache", ".phpunit.result.cache", ".DS_Store",
})  # fmt: skip
_CACHE_SUFFIXES = (".pyc", ".egg-info", ".tsbuildinfo")
_DEPENDENCIES = frozenset({"node_modules", ".venv", ".tox", ".nox", ".eggs", "__pypackages__"})
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta/history")
"""Files by which a tool marks a folder of any name as its own."""
_DEPENDENCY_MARKERS = {
    "vendor": ("autoload.php", "modules.txt", "../Gemfile", "../Cargo.toml"),
    "bundle": ("ruby",),
    "deps": ("../mix.exs",),
    "Pods": ("Manifest.lock",),
}
"""Ordinary words, which name a dependency folder only where such a file shows it."""

SECRET = "secret file"
GIT_METADATA = "git metadata"
UNREADABLE = "not readable"
SPARSE = "hidden by the sparse checkout"


def is_cache(name: str) -> bool:
    return name in _CACHES or name.endswith(_CACHE_SUFFIXES)


def is_generated(name: str) -> bool:
    return name in _DEPENDENCIES or is_cache(name)


def holds_dependencies(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "conda-meta/history", *_DEPENDENCY_MARKERS.get(folder.name, ()))
    return folder.name in _DEPENDENCIES or any(os.path.exists(folder / name) for name in markers)


@dataclass(frozen=True, slots=True)
class Rules:
    secrets: SecretFiles
    limits: Limits
    marked: Callable[[str], str | None] = lambda _: None
    """Why the user's own marks make a file secret, if they do."""

    def against_path(self, path: str) -> str | None:
        if not is_safe(path):
            return GIT_METADATA
        if self.secrets.matches(path):
            return SECRET
        if (reason := self.marked(path)) and not self.secrets.exempts(path):
            return reason
        if path.count("/") >= self.limits.depth:
            return f"nested deeper than {self.limits.depth} levels"
        return None

    def against_size(self, size: int) -> str | None:
        limit = self.limits.file_bytes
        return f"larger than {in_mib(limit)}" if size > limit else None

    def against_file(self, path: str, status: os.stat_result) -> str | None:
        mode = mode_of(status)
        if mode is None:
            return "not a regular file or symlink"
        if mode == SYMLINK and path.lower().endswith(".gitmodules"):  # git refuses to hold it
            return GIT_METADATA
        return self.against_path(path) or self.against_size(status.st_size)
