"""Telling a model at once that its edit left a file unparsable.

A language is parsed by the project's own compiler or interpreter, which knows its version.
"""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import PurePath

from sandbox_tools.read_tools import whole_words

_DEADLINE_S = 10
_LONGEST_COMPLAINT = 600
_JSON_WITH_COMMENTS = re.compile(
    r"(^|/)([tj]sconfig[^/]*|\.eslintrc\.json|\.?devcontainer\.json|\.vscode/[^/]*)\Z"
)


def _python(statement: str, *options: str) -> tuple[str, ...]:
    script = (
        "import sys, warnings\nwarnings.simplefilter('ignore')\nsource = sys.stdin.buffer.read()\n"
        f"try: {statement}\nexcept Exception as error: sys.exit(str(error))"
    )
    return ("python3", "-I", *options, "-c", script)


_PYTHON = _python("compile(source, 'this file', 'exec', dont_inherit=True)", "-S")
_YAML = _python("import yaml; list(yaml.compose_all(source, yaml.SafeLoader))")
_MODULE = ("node", "--check", "--input-type=module")
# Each reads the source from its standard input, and runs none of it.
_PARSERS = {
    ".py": _PYTHON,
    ".pyi": _PYTHON,
    ".toml": _python("import tomllib; tomllib.loads(source.decode('utf-8-sig'))", "-S"),
    ".yaml": _YAML,
    ".yml": _YAML,
    ".js": _MODULE,
    ".mjs": _MODULE,
    ".cjs": ("node", "--check", "--input-type=commonjs"),
    ".go": ("gofmt", "-e"),
    ".rs": ("rustfmt", "--edition=2024"),
    ".rb": ("ruby", "-c"),
    ".php": ("php", "-l"),
    ".sh": ("bash", "-n"),
}
# Each edition refuses something that the other allows, so only what both refuse counts.
_SECOND_PARSERS = {".rs": ("rustfmt", "--edition=2021")}
_LEAST_SOURCES = {".go": b"package new"}


def warning(path: str, before: bytes, after: bytes, env: Mapping[str, str] | None) -> str:
    """Empty unless the file parsed before and does not now.

    So a template, a dialect and a parser that is not installed give no false alarm.
    """
    complaint = _complaint(path, after, env)
    if complaint is None or _complaint(path, before, env) is not None:
        return ""
    if len(complaint) > _LONGEST_COMPLAINT:
        complaint = f"{whole_words(complaint[:_LONGEST_COMPLAINT])} [cut]"
    return f"\nWarning: the change was made, but the file does not parse now:\n{complaint}"


def _complaint(path: str, source: bytes, env: Mapping[str, str] | None) -> str | None:
    suffix = PurePath(path).suffix.lower()
    if suffix in (".json", ".ipynb"):
        is_exempt = not source or _JSON_WITH_COMMENTS.search(path)
        return None if is_exempt else _json_complaint(source, is_notebook=suffix == ".ipynb")
    if suffix not in _PARSERS:
        return None
    source = source or _LEAST_SOURCES.get(suffix, b"")
    complaint = _parse(_PARSERS[suffix], source, env)
    if complaint is not None and suffix in _SECOND_PARSERS:
        return _parse(_SECOND_PARSERS[suffix], source, env)
    return complaint


def _parse(parser: tuple[str, ...], source: bytes, env: Mapping[str, str] | None) -> str | None:
    try:
        done = subprocess.run(
            parser, input=source, capture_output=True, env=env, timeout=_DEADLINE_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    said = (done.stderr or done.stdout).decode(errors="replace").partition("\n    at ")[0]
    return said.strip() if done.returncode > 0 else None


def _json_complaint(source: bytes, *, is_notebook: bool) -> str | None:
    try:
        document = json.loads(source)
    except (ValueError, RecursionError) as error:
        hint = ". A notebook is JSON: escape quotes and line breaks in its code" * is_notebook
        return f"{error}{hint}."
    if not is_notebook:
        return None
    cells = document.get("cells") if isinstance(document, dict) else None
    if not isinstance(cells, list):
        return "A notebook needs a list of `cells`."
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict) or not {"cell_type", "source"} <= cell.keys():
            return f"Cell {number} needs a `cell_type` and a `source`."
    return None
