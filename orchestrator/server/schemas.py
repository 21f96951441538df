"""Schemas that every host accepts, and arguments as hosts really send them."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from orchestrator.domain.wire import Json

_KEPT = ("type", "enum", "description", "required")


def plain_schema(model: type[BaseModel]) -> Json:
    """No $ref, anyOf or type array. Limits and defaults are left out, since hosts drop them."""
    schema = model.model_json_schema(by_alias=True)
    return _plain(schema, schema.get("$defs", {}), described=False)


def without_descriptions(schema: Json) -> Json:
    bare = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in bare:
        bare["properties"] = {k: without_descriptions(v) for k, v in bare["properties"].items()}
    return bare


def with_only(schema: Json, names: Collection[str]) -> Json:
    properties = {name: node for name, node in schema["properties"].items() if name in names}
    return schema | {"properties": properties}


def _plain(node: Json, definitions: Json, *, described: bool = True) -> Json:
    # A class's docstring is for us; only a field's own description is for the host.
    description = node.get("description") if described else None
    while "anyOf" in node or "$ref" in node:
        options = node.get("anyOf") or [definitions[node["$ref"].rpartition("/")[2]]]
        node = next(option for option in options if option.get("type") != "null")
    plain = {key: node[key] for key in _KEPT if key in node and key != "description"}
    if description:
        plain["description"] = description
    if "items" in node:
        plain["items"] = _plain(node["items"], definitions)
    if "properties" in node:
        plain["properties"] = {k: _plain(v, definitions) for k, v in node["properties"].items()}
    return plain


def normalise(value: Any, schema: Json) -> Any:
    """A null is an absent argument, and a list or object may come as a string of JSON."""
    if isinstance(value, str) and schema.get("type") in ("array", "object"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list) and "items" in schema:
        return [normalise(item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        properties = schema["properties"]
        return {k: normalise(v, properties.get(k, {})) for k, v in value.items() if v is not None}
    return value
