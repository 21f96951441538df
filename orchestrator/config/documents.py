"""Reading a hand-edited YAML or JSON file into a schema, with errors that say where."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import explain

Schema = TypeVar("Schema", bound=BaseModel)


_MOST_REPEATED = 100_000
"""What aliases may add to a document, in characters and values."""


class _TextLoader(yaml.BaseLoader):
    """Gives every value as text."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_aliases(node)
        return super().construct_document(node)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value would otherwise be lost in silence."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_aliases(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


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


def parse_foreign_yaml(text: str) -> Any:
    """Another tool's file, with every value as text. Raises ValueError if it is malformed."""
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _as_typed(_: _Loader, node: yaml.ScalarNode) -> Any:
    """YAML would alter `off`, `1.10`, `010` and `12:30`. A schema converts the text if it must."""
    with suppress(ValueError):
        if json.dumps(value := json.loads(node.value)) == node.value:
            return value
    return node.value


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
            data = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}, line {line}: {error.problem}; mend that line.") from error
    except (yaml.reader.ReaderError, UnicodeDecodeError) as error:
        raise ConfigError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    except RecursionError as error:
        raise ConfigError(f"{name} is nested too deeply; flatten it.") from error
    except ValueError as error:
        raise ConfigError(f"{name}: {error}; mend the file.") from error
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
