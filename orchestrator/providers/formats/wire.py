"""What the wire formats share, and reading JSON that a provider may have shaped wrongly."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, Protocol

from orchestrator.domain.chat import AssistantMessage, ChatRequest, Reply, Usage, UserMessage
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.tools import ToolSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.vendors import Quirks
from orchestrator.support.text import valid_unicode

NO_TEXT = "(empty)"
"""Stands in for empty text, which several vendors refuse in history."""

_NAMED_SCHEMAS = ("properties", "$defs")


class WireFormat(Protocol):
    """A module that speaks one API."""

    PATH: str

    def encode(self, request: ChatRequest, model: ModelSpec, quirks: Quirks) -> Json: ...

    def decode(self, body: Json, model: ModelSpec) -> Reply | None:
        """None if the body is not a reply at all."""
        ...


def own_replay(message: AssistantMessage, model: ModelSpec) -> Mapping[str, Any]:
    replay = message.replay
    return replay.fields if replay and replay.model_key == model.key else {}


def function_of(tool: ToolSpec, quirks: Quirks) -> Json:
    parameters = dict(tool.parameters)
    if quirks.refused_schema_keywords:
        parameters = _without(parameters, quirks.refused_schema_keywords)
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def shared_options(request: ChatRequest, quirks: Quirks) -> Json:
    options = stream_option(quirks)
    if request.temperature is not None:
        options["temperature"] = min(request.temperature, quirks.max_temperature)
    if quirks.session_parameter:
        options[quirks.session_parameter] = _conversation_id(request)
    return options


def stream_option(quirks: Quirks) -> Json:
    return {"stream": True} if quirks.streams else {}


def output_tokens(request: ChatRequest, quirks: Quirks, default: int | None = None) -> int | None:
    limits = (request.max_output_tokens or default, quirks.most_output_tokens)
    return min(filter(None, limits), default=None)


def accepted(options: Json, quirks: Quirks) -> Json:
    return {
        name: value
        for name, value in options.items()
        if value is not None and name not in quirks.refused_parameters
    }


def read_usage(usage: Json, input_field: str, output_field: str) -> Usage:
    details = as_object(usage.get(f"{input_field}_details"))
    prompt = as_count(usage.get(input_field))
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    # Some vendors bill thinking as output but count it only in the total.
    beyond_prompt = as_count(usage.get("total_tokens")) - prompt
    return Usage(
        input_tokens=prompt,
        output_tokens=max(as_count(usage.get(output_field)), beyond_prompt if prompt else 0),
        cache_read_tokens=as_count(cached),
        cache_write_tokens=as_count(details.get("cache_write_tokens")),
        cost_usd=as_amount(usage.get("cost")),
    )


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _conversation_id(request: ChatRequest) -> str:
    task = next((m.text for m in request.messages if isinstance(m, UserMessage)), "")
    return digest(request.system + task, 32)


def _without(schema: Any, keywords: frozenset[str]) -> Any:
    if isinstance(schema, list):
        return [_without(item, keywords) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    return {
        key: {name: _without(inner, keywords) for name, inner in value.items()}
        if key in _NAMED_SCHEMAS
        else _without(value, keywords)
        for key, value in schema.items()
        if key not in keywords
    }


def parsed(text: str | bytes) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """Text, or the text of a list of parts."""
    if isinstance(value, list):
        value = "".join(as_text(p.get("text") if isinstance(p, dict) else p) for p in value)
    # JSON can spell half a surrogate pair, which could be neither stored nor printed.
    return valid_unicode(value) if isinstance(value, str) else ""


def as_amount(value: Any) -> float | None:
    """A finite number that is not negative, also if it came as text."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if math.isfinite(amount) and amount >= 0 else None


def as_count(value: Any) -> int:
    return int(as_amount(value) or 0)
