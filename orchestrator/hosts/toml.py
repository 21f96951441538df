"""Setting or removing one value in TOML, keeping its comments and its order."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import dropwhile, takewhile
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

_LONGEST_INLINE_LIST = 6


def parse(text: str) -> Any:
    """Raises ValueError, which names the line or the key."""
    try:
        return tomlkit.parse(text).unwrap()
    except TOMLKitError as error:
        raise ValueError(str(error)) from error


def put(text: str, keys: Sequence[str], value: Any) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table.get(key, {})
    if isinstance(table, InlineTable):
        table[keys[-1]] = value
    elif isinstance(value, dict):
        # At the end, a new table cannot come between another and the comment above it.
        value = {key: _laid_out(inner) for key, inner in value.items()}
        for key in reversed(keys):
            value = {key: value}
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return text + gap + tomlkit.dumps(value)
    elif isinstance(value, list) and (old := table.get(keys[-1])) and value[: len(old)] == old:
        old.extend(value[len(old) :])
    else:
        table[keys[-1]] = _laid_out(value)
    return document.as_string()


def remove(text: str, keys: Sequence[str]) -> str:
    """Comments at the end of a table stay, since they are about what follows it."""
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table[key]
    del table[keys[-1]]
    old, new = text.splitlines(keepends=True), document.as_string().splitlines(keepends=True)
    kept: list[str] = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        kept += new[c:d]
        if kind == "delete":
            ending = takewhile(lambda line: line.lstrip()[:1] in ("", "#"), reversed(old[a:b]))
            kept += dropwhile(str.isspace, reversed(list(ending)))
    rest = "".join(kept).rstrip("\n")
    return rest and rest + "\n"


def _laid_out(value: Any) -> Any:
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(value)
        return array.multiline(len(value) > _LONGEST_INLINE_LIST)
    return value
