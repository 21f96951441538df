"""Asks a package's build backend one thing, from the package's folder, and saves the answer."""

from __future__ import annotations

import email
import functools
import importlib
import json
import os
import re
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any


def load_backend(package: dict[str, Any]) -> Any:
    sys.path[:1] = [os.path.abspath(folder) for folder in package["backend_path"]]
    module, _, attribute = package["backend"].partition(":")
    names = attribute.split(".") if attribute else []
    return functools.reduce(getattr, names, importlib.import_module(module))


def build_requirements(backend: Any, _: dict[str, Any]) -> list[str]:
    kind = "editable" if hasattr(backend, "build_editable") else "wheel"
    return list(getattr(backend, f"get_requires_for_build_{kind}", list)())


def wheel(backend: Any, _: dict[str, Any]) -> str:
    folder = tempfile.mkdtemp()
    return os.path.join(folder, getattr(backend, "build_editable", backend.build_wheel)(folder))


def dependencies(backend: Any, package: dict[str, Any]) -> list[str]:
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        folder = tempfile.mkdtemp()
        name = backend.prepare_metadata_for_build_wheel(folder)
        content = Path(folder, name, "METADATA").read_bytes()
    else:
        with zipfile.ZipFile(wheel(backend, package)) as archive:
            content = archive.read(next(n for n in archive.namelist() if n.endswith("/METADATA")))
    metadata = email.message_from_bytes(content)
    offered = metadata.get_all("Provides-Extra", [])
    choices = ([extra for extra in offered if extra in tier] for tier in package["extras"])
    chosen: list[str] = next(filter(None, choices), [])

    def settle(match: re.Match[str]) -> str:
        return "python_version >= '0'" if match[1] in chosen else "python_version < '0'"

    lines = metadata.get_all("Requires-Dist", [])
    return [re.sub(r"""extra\s*==\s*["']([^"']+)["']""", settle, line) for line in lines]


def main(question: str, description: str, answer: str) -> None:
    package = json.loads(description)
    ask = {"build requirements": build_requirements, "dependencies": dependencies, "wheel": wheel}
    Path(answer).write_text(json.dumps(ask[question](load_backend(package), package)))


if __name__ == "__main__":
    main(*sys.argv[1:])
