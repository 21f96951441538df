"""A job of a project's continuous integration (CI), whichever system it was written for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from orchestrator.config.documents import parse_foreign_yaml
from orchestrator.environments.services.service import Service
from orchestrator.toolchains.folders import TreeFolder

_LONGEST_FILE = 200_000
_LANGUAGE_IMAGES = {
    "python": "python", "node": "node", "golang": "go", "ruby": "ruby", "rust": "rust",
    "elixir": "elixir", "eclipse-temurin": "jvm", "openjdk": "jvm",
}  # fmt: skip


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """A shell script, with the folder and the variables of its own that it runs with."""

    script: str
    folder: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    env_files: tuple[str, ...] = ()
    """Files that hold more of its variables."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CiJob:
    """A job that runs on Linux. Of a matrix, it is the first combination."""

    file: str
    name: str
    title: str = ""
    """What it is shown as, where that differs from its name."""
    env: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By toolchain: each version of the language that the matrix tests."""
    services: tuple[Service, ...] = ()
    steps: tuple[Step, ...] = ()
    variants: tuple[Step, ...] = ()
    """The steps of the matrix's other combinations, each with all its variables."""
    not_offered: tuple[str, ...] = ()
    """Servers that the sandbox cannot run, by name."""
    is_read_in_full: bool = True
    """False where its format has ways to run further tests that are not read."""
    checks_changes: bool = True
    """False if only a schedule, a release or a person starts it."""


def read_yaml(top: TreeFolder, path: str) -> Any:
    """None if it is malformed or too long: the tool that owns the file will say so."""
    text = top.text(path)
    return _parsed(text) if len(text) <= _LONGEST_FILE else None


@lru_cache(maxsize=64)
def _parsed(text: str) -> Any:
    try:
        return parse_foreign_yaml(text)
    except ValueError:
        return None


def version_in_image(image: str) -> dict[str, tuple[str, ...]]:
    """By toolchain, for a language's usual image."""
    name, _, tag = image.rpartition("/")[2].partition(":")
    return {_LANGUAGE_IMAGES[name]: (tag,)} if name in _LANGUAGE_IMAGES else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def script_lines(script: Any) -> list[str]:
    nested = (line for entry in as_list(script) for line in as_list(entry))
    return [line for line in nested if isinstance(line, str)]
