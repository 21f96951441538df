"""The tools by name, and calling one on a model's behalf."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sandbox_tools.read_tools import content_search, glob_search, list_dir, read_file
from sandbox_tools.root import Root, Visibility
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import SIGNATURES, Signature, ToolError
from sandbox_tools.write_tools import edit_file, write_file

Tool = Callable[..., str]
"""Takes the keyword arguments of its entry in SIGNATURES, and raises ToolError to fail."""


def read_tools(
    root: Path,
    secrets: SecretFiles,
    ripgrep: str,
    visibility: Visibility | None = None,
    withheld: dict[str, str] | None = None,
) -> dict[str, Tool]:
    confined = Root(root, secrets, visibility, withheld)
    return {
        "read_file": partial(read_file, confined),
        "list_dir": partial(list_dir, confined),
        "glob_search": partial(glob_search, confined, ripgrep),
        "content_search": partial(content_search, confined, ripgrep),
        "think": lambda thought: "Noted.",
    }


def write_tools(
    root: Path, secrets: SecretFiles, env: Mapping[str, str] | None = None
) -> dict[str, Tool]:
    """`env` has the variables of the project's commands, whose PATH leads to its parsers."""
    confined = Root(root, secrets)
    return {
        "edit_file": partial(edit_file, confined, env),
        "write_file": partial(write_file, confined, env),
    }


def invoke(
    tools: Mapping[str, Tool],
    name: str,
    arguments: Mapping[str, Any],
    signatures: Mapping[str, Signature] = SIGNATURES,
) -> tuple[str, bool]:
    """The text for the model, and whether the call succeeded."""
    try:
        if name not in tools:
            raise ToolError(f"There is no tool {name!r}; use one of: {', '.join(tools)}.")
        text, ok = tools[name](**signatures[name].bind(arguments)), True
    except ToolError as error:
        text, ok = str(error), False
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        text, ok = f"{name} failed: {error.strerror}{where}.", False
    except ValueError as error:  # a NUL in a path, or half of a surrogate pair
        text, ok = f"An argument holds a character that cannot be used ({error}).", False
    # A file name that is not UTF-8 would otherwise break the next request.
    return text.encode(errors="replace").decode(), ok
