"""What each tool takes, as shown to a model, and checking a model's arguments against it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class ToolError(Exception):
    """A call failed. The message is for the model: what went wrong, then what to do."""


class Parameter(NamedTuple):
    """One argument of a tool."""

    name: str
    type: Literal["string", "integer", "boolean"] = "string"
    required: bool = False


class Signature(NamedTuple):
    """A tool's description and arguments."""

    description: str
    parameters: tuple[Parameter, ...] = ()

    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {p.name: {"type": p.type} for p in self.parameters},
            "required": [p.name for p in self.parameters if p.required],
        }

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Keyword arguments of the right types. A null counts as left out."""
        known = {p.name: p for p in self.parameters}
        given = {name: value for name, value in arguments.items() if value is not None}
        problems = [f"Unknown argument {name[:60]!r}." for name in given if name not in known][:3]
        problems += [
            f"The argument {p.name!r} is missing."
            for p in self.parameters
            if p.required and p.name not in given
        ]
        if problems:
            raise ToolError(f"{' '.join(problems)} This tool takes: {', '.join(known) or 'none'}.")
        return {name: _convert(known[name], value) for name, value in given.items()}


def _convert(parameter: Parameter, value: Any) -> Any:
    if parameter.type == "string":
        if isinstance(value, str):
            return value
        raise ToolError(f"{parameter.name!r} must be a string; put its value in quotes.")
    try:
        value = json.loads(str(value).lower())  # small models quote numbers and booleans
    except (ValueError, RecursionError):
        value = None
    if parameter.type == "boolean":
        if isinstance(value, bool):
            return value
        raise ToolError(f"{parameter.name!r} must be true or false.")
    if type(value) in (int, float) and 0 <= value < 2**31:
        return int(value)
    raise ToolError(f"{parameter.name!r} must be a whole number, 0 or more.")


_PATH = Parameter("path", required=True)
_PATTERN = Parameter("pattern", required=True)
_OFFSET = Parameter("offset", "integer")

# Terse on purpose: these are sent with every request, also to models with a tiny context.
SIGNATURES = {
    "read_file": Signature(
        "Read numbered lines of a file. offset: first line. limit: lines (default 200).",
        (_PATH, _OFFSET, Parameter("limit", "integer"), Parameter("column", "integer")),
    ),
    "list_dir": Signature("List a folder (default: the root).", (Parameter("path"), _OFFSET)),
    "glob_search": Signature("Find files by glob, such as src/**/*.py.", (_PATTERN, _OFFSET)),
    "content_search": Signature(
        "Search file contents with a ripgrep regex. glob narrows the files.",
        (_PATTERN, Parameter("glob"), _OFFSET),
    ),
    "think": Signature("Note a thought. Changes nothing.", (Parameter("thought", required=True),)),
    "edit_file": Signature(
        "Replace the exact text `old`, which must occur once unless replace_all, with `new`.",
        (
            _PATH,
            Parameter("old", required=True),
            Parameter("new", required=True),
            Parameter("replace_all", "boolean"),
        ),
    ),
    "write_file": Signature(
        "Create or overwrite a whole file.", (_PATH, Parameter("content", required=True))
    ),
    "run": Signature(
        "Run a shell command in the root, offline. timeout: seconds.",
        (Parameter("command", required=True), Parameter("timeout", "integer")),
    ),
}
