"""What stays out of a tree, and why: limits, caches and secrets."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.workspace.storage.entries import SYMLINK, is_safe, mode_of
from sandbox_tools.secret_files import SecretFiles

MIB = 1024 * 1024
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """How much a snapshot and a patch may hold."""

    files: int = 200_000
    total_bytes: int = 4096 * MIB
    file_bytes: int = 100 * MIB
    depth: int = 64
    patch_files: int = 5_000
    patch_bytes: int = 100 * MIB


def in_mib(size: int) -> str:
    return f"{size / MIB:.4g} MiB"


def is_cache(name: str) -> bool:
    return name in _CACHES or name.endswith(_CACHE_SUFFIXES)


def is_generated(name: str) -> bool:
    return name in _DEPENDENCIES or is_cache(name)


def own_folders(paths: Paths, root: Path) -> tuple[str, ...]:
    """Those of our own folders that lie in the project, each with a closing slash."""
    folders = (paths.data.resolve(), paths.worktrees.resolve())
    inside = (own.relative_to(root) for own in folders if own.is_relative_to(root))
    return tuple(f"{own.as_posix()}/" for own in inside)


def holds_dependencies(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "conda-meta/history", *_DEPENDENCY_MARKERS.get(folder.name, ()))
    return folder.name in _DEPENDENCIES or any(os.path.exists(folder / name) for name in markers)


@dataclass(frozen=True, slots=True)
class Rules:
    """Says why a file may not be in a tree."""

    root: Path
    secrets: SecretFiles
    limits: Limits
    marked: Callable[[str], str | None] = lambda _: None
    """Why the user's own marks make a file secret, if they do."""

    def matches_a_pattern(self, path: str) -> bool:
        secrets = self.secrets
        return secrets.matches(path) or (
            secrets.has_whole_path(self.root.as_posix(), path) and not secrets.exempts(path)
        )

    def against_path(self, path: str) -> str | None:
        if not is_safe(path):
            return GIT_METADATA
        if self.matches_a_pattern(path):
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
