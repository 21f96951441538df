"""Files that the user edits by hand: reading one into a schema, and saving one."""

import json
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError

from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import explain
from orchestrator.support.files import write_whole

Schema = TypeVar("Schema", bound=BaseModel)


_MOST_REPEATED = 100_000
"""What aliases may add to a document, in characters and values."""


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value would otherwise be lost in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _ForeignLoader(yaml.BaseLoader):
    """Keeps every value as text, and follows the merge key `<<`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own = dict(super().construct_mapping(node, deep))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            own = (other if isinstance(other, dict) else {}) | own
        return own


def _check_aliases(document: yaml.Node) -> None:
    """A few lines of nested aliases can stand for gigabytes. This visits each node once."""
    sizes: dict[yaml.Node, int] = {}
    repeated = 0

    def size_of(node: yaml.Node) -> int:
        nonlocal repeated
        if node in sizes:
            repeated += sizes[node]
            if repeated > _MOST_REPEATED:
                problem = "its aliases repeat too much, or contain themselves"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            return sizes[node]
        sizes[node] = _MOST_REPEATED + 1  # for an alias inside its own anchor
        if isinstance(node, yaml.MappingNode):
            sizes[node] = 1 + sum(size_of(key) + size_of(value) for key, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            sizes[node] = 1 + sum(map(size_of, node.value))
        else:
            sizes[node] = 1 + len(node.value)
        return sizes[node]

    size_of(document)


def _load_yaml(loader: yaml.BaseLoader | yaml.SafeLoader) -> Any:
    if (document := loader.get_single_node()) is None:
        return None
    _check_aliases(document)
    return loader.construct_document(document)


def parse_foreign_yaml(text: str) -> Any:
    """Another tool's file, with every value as text. Raises ValueError if it is malformed."""
    try:
        return _load_yaml(_ForeignLoader(text))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _as_typed(loader: _Loader, node: yaml.ScalarNode) -> Any:
    """YAML would alter `off`, `1.10`, `010` and `12:30`. A schema converts the text if it must."""
    text = loader.construct_scalar(node)
    with suppress(ValueError):
        if json.dumps(value := json.loads(text)) == text:
            return value
    return text


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _as_typed)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def parse_document(content: bytes, name: str) -> dict[str, Any]:
    try:
        # YAML refuses the tabs that JSON files are often indented with.
        if name.endswith(".json") and content.strip():
            data = json.loads(content, object_pairs_hook=_without_repeats)
        else:
            data = _load_yaml(_Loader(content))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}, line {line}: {error.problem}; fix that line.") from error
    except (yaml.reader.ReaderError, UnicodeDecodeError) as error:
        raise ConfigError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    except RecursionError as error:
        raise ConfigError(f"{name} is nested too deeply; flatten it.") from error
    except ValueError as error:
        raise ConfigError(f"{name}: {error}; fix the file.") from error
    if data is None:
        return {}
    if not isinstance(data, dict):
        raise ConfigError(f"{name} must hold keys with values, such as `key: value`.")
    return data


def read_document(path: Path) -> dict[str, Any]:
    try:
        return parse_document(path.read_bytes(), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path} ({error.strerror}); check the path.") from error


def validate(schema: type[Schema], data: dict[str, Any], name: str) -> Schema:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        raise ConfigError(f"{name}: {explain(error)}") from error


def text_means(key: str) -> BeforeValidator:
    """Lets a section be written as plain text, which is the value of `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def save(path: Path, content: bytes, *, back_up: bool = False) -> Path | None:
    """All or nothing; a link stays a link and a file keeps its mode. Gives the backup's path."""
    target = Path(os.path.realpath(path))
    require_writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    backup = None
    if back_up and target.exists():
        backup = backup_path(path)
        write_whole(backup, target.read_bytes(), durable=True, like=target)
    write_whole(target, content, durable=True, like=target)
    return backup


def require_writable(path: Path) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise ConfigError(f"{path} is read-only; make it writable, or use --print and edit it.")


def backup_path(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
