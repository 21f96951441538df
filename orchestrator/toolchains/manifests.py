"""Reading manifests, and swapping the runner's sections between two versions of one."""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from orchestrator.toolchains.folders import decode

Key = tuple[str, ...]

Blend = Callable[[bytes, bytes], bytes]
"""The first file, with the second's tests or runner sections in place of its own.

A missing file is given as empty. It returns the first unchanged if those parts are equal, and
may raise ValueError for a malformed one.
"""


def read_toml(text: str) -> dict[str, Any]:
    """Empty if malformed: the tool that owns the file will say what is wrong with it."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def read_ini(text: str) -> dict[str, dict[str, str]]:
    """Empty if malformed."""
    parser = _IniParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def dig(data: Any, *keys: str) -> Any:
    """None where a key is missing or its parent is not a table."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: Any, *keys: str) -> dict[str, Any]:
    found = dig(data, *keys)
    return found if isinstance(found, dict) else {}


def items(data: Any, *keys: str) -> list[Any]:
    found = dig(data, *keys)
    return found if isinstance(found, list) else []


def strings(data: Any, *keys: str) -> list[str]:
    return [item for item in items(data, *keys) if isinstance(item, str)]


def toml_sections(*keys: Key) -> Blend:
    def blend(code: bytes, runner: bytes) -> bytes:
        ours, theirs = tomllib.loads(decode(code)), tomllib.loads(decode(runner))
        if not _swap(ours, theirs, keys):
            return code
        import tomlkit

        return tomlkit.dumps(ours).encode()

    return blend


def json_sections(*keys: Key) -> Blend:
    def blend(code: bytes, runner: bytes) -> bytes:
        ours, theirs = json.loads(decode(code) or "{}"), json.loads(decode(runner) or "{}")
        return json.dumps(ours, indent=2).encode() if _swap(ours, theirs, keys) else code

    return blend


def ini_sections(is_runners: Callable[[str], bool]) -> Blend:
    def blend(code: bytes, runner: bytes) -> bytes:
        ours, theirs = read_ini(decode(code)), read_ini(decode(runner))
        if not _swap(ours, theirs, tuple((name,) for name in ours | theirs if is_runners(name))):
            return code
        parser, text = _IniParser(), io.StringIO()
        parser.read_dict(ours)
        parser.write(text)
        return text.getvalue().encode()

    return blend


class _IniParser(configparser.ConfigParser):
    # Python's own pattern takes minutes for a line with a long run of spaces.
    OPTCRE = re.compile(r"(?P<option>[^=:]*)(?P<vi>[=:])(?P<value>.*)")

    def __init__(self) -> None:
        super().__init__(interpolation=None, strict=False)

    def optionxform(self, optionstr: str) -> str:
        return optionstr


def _swap(ours: Any, theirs: Any, keys: tuple[Key, ...]) -> bool:
    """Gives `ours` the values that `theirs` has. False if it had them all."""
    differing = [key for key in keys if dig(ours, *key) != dig(theirs, *key)]
    for *parents, name in differing:
        holder = ours
        for parent in parents:
            holder = _table(holder).setdefault(parent, {})
        if (value := dig(theirs, *parents, name)) is None:
            del _table(holder)[name]
        else:
            _table(holder)[name] = value
    return bool(differing)


def _table(value: Any) -> MutableMapping[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a value stands where a table belongs")
    return value


def read_json(text: str) -> dict[str, Any]:
    """Empty if malformed: the tool that owns the file will say what is wrong with it."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def all_strings(value: Any) -> Iterator[str]:
    """Every string in a value, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from all_strings(each)
