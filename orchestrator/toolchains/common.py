"""Pieces that the plans of several languages are made of."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from importlib import resources
from typing import Any

from orchestrator.toolchains.folders import TreeFolder, within

_QUOTED = r"""["'](?:#\{.*?\})?[./]*([\w./-]+)["']"""


def helpers(*names: str) -> dict[str, str]:
    """For `Plan.helpers`."""
    folder = resources.files("orchestrator.toolchains.helpers")
    return {name: folder.joinpath(name).read_text("utf-8") for name in names}


def read_json(text: str) -> dict[str, Any]:
    """Empty if malformed: the tool that owns the file will say what is wrong with it."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def nearest_text(folder: TreeFolder, *names: str) -> str:
    """The first of these files in the folder, or else in the nearest folder above it."""
    levels = range(len(folder.root.split("/")) + 1 if folder.root else 1)
    texts = (folder.text("../" * level + name) for level in levels for name in names)
    return next(filter(None, texts), "")


def pinned(folder: TreeFolder, tool: str, *files: str) -> str:
    """The version in one of a version manager's `files`, or in .tool-versions."""
    own = re.search(r"^[ \t]*([^#\s]+)", nearest_text(folder, *files), re.MULTILINE)
    shared = nearest_text(folder, ".tool-versions")
    found = own or re.search(rf"^(?:{tool})[ \t]+([^#\s]+)", shared, re.MULTILINE)
    return found[1] if found else ""


def numbers(text: str) -> tuple[int, ...]:
    """Those of the first version in `text`."""
    found = re.search(r"\d{1,4}(\.\d{1,4}){0,2}", text, re.ASCII)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def link_files(source: str, target: str) -> str:
    """A command that gives a tool a writable cache, made of links to a read-only one."""
    return f"mkdir -p {target} && if [ -d {source} ]; then cp -rsn {source}/. {target}; fi"


def outside(folder: TreeFolder, *patterns: str) -> dict[str, bytes]:
    """The repository's matching files that are not in `folder`, by their path from there."""
    top = TreeFolder(folder.tree)
    found = top.contents(path for path in top.find(*patterns) if not within(path, folder.root))
    return {posixpath.relpath(f"/{p}", f"/{folder.root}"): text for p, text in found.items()}


def all_but_named(
    folder: TreeFolder, source: Sequence[str], scripts: Iterable[str]
) -> tuple[str, ...]:
    """For `Install.hidden`: `source`, but for the files that the scripts name, however deep."""
    candidates, named = folder.find(*source), list(scripts)
    for script in named:
        text = folder.text(script)
        names = re.findall(_QUOTED, text)
        # Ruby leaves the suffix out of what it requires, or adds it to a name at run time.
        stems = names if "}.rb" in text else re.findall(rf"\brequire.*?{_QUOTED}", text)
        ends = (*(f"/{name}" for name in names), *(f"/{stem}.rb" for stem in stems))
        named += [path for path in candidates if f"/{path}".endswith(ends) and path not in named]
    return (*source, *(f"!/{path}" for path in named))


def lock_wishes(files: Mapping[str, bytes]) -> set[str]:
    """For `Install.wanted`: any change to one of these lockfiles may bring another package."""
    return {f"{path} ({sha256(content).hexdigest()[:8]})" for path, content in files.items()}


def keep_lock(name: str, deps: str) -> str:
    """A command for the install's end: the versions chosen now are the only ones there offline."""
    return f"if [ -f {name} ]; then cp {name} {deps}/; fi"


def bring_lock(name: str, deps: str) -> str:
    return f"if [ ! -e {name} ] && [ -f {deps}/{name} ]; then cp {deps}/{name} .; fi"
