"""Reading a provider's list of models."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.wire import Json
from orchestrator.providers.connection import Connection
from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.faults import Failure
from orchestrator.providers.locality import placed
from orchestrator.providers.shapes import as_amount, as_count, as_object, as_objects, as_text

_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|moderation|dall-e|minilm|realtime"
    r"|\b(tts|ocr|bge|image|imagen|audio|veo|sora)\b",
    re.IGNORECASE,
)
_WINDOW_FIELDS = ("context_length", "context_window", "max_context_length", "max_model_len")


async def list_models(connection: Connection) -> tuple[ModelSpec, ...]:
    """The chat models on offer, with what the list says about them. Raises Failure."""
    body = await connection.get("/models")
    if isinstance(body, dict) and "data" not in body:
        message = f"{connection.endpoint.address} gave no list of models; check the base_url."
        raise Failure(ProviderFault.REFUSED, message)
    entries = as_objects(body["data"] if isinstance(body, dict) else body)
    endpoint, relays = connection.endpoint, await _relays(connection)
    listed = (_spec(entry, endpoint) for entry in entries)
    specs = (placed(spec, endpoint, relays.get(spec.model_id, "")) for spec in listed)
    usable = (s for s in specs if s.model_id.isprintable() and not _NOT_FOR_CHAT.search(s.model_id))
    return tuple({spec.key: spec for spec in usable if spec.model_id}.values())


def suggest(models: Sequence[ModelSpec], patterns: Sequence[str]) -> tuple[ModelSpec, ...]:
    """For each pattern, the listed match with the highest version."""
    matches = ([m for m in models if re.fullmatch(pattern, m.model_id)] for pattern in patterns)
    return tuple(dict.fromkeys(max(found, key=_version) for found in matches if found))


async def _relays(connection: Connection) -> dict[str, str]:
    """The host to which Ollama passes each cloud model on. The name does not always show it."""
    endpoint = connection.endpoint
    if endpoint.vendor is None or endpoint.vendor.name != "ollama":
        return {}
    url = urlsplit(endpoint.base_url)
    own_list = url._replace(path=url.path.removesuffix("/v1") + "/api/tags", query="")
    try:
        body = await connection.get(own_list.geturl())
    except Failure:  # a proxy may serve only /v1; the names are then all there is to go by
        return {}
    return {
        as_text(entry.get("name")): host.split("://")[-1].removesuffix(":443")
        for entry in as_objects(as_object(body).get("models"))
        if (host := as_text(entry.get("remote_host")))
    }


def _version(model: ModelSpec) -> list[int]:
    """Without a release date, which would outrank any version."""
    return [int(number) for number in re.findall(r"\d+", model.model_id) if len(number) < 4]


def _spec(entry: Json, endpoint: Endpoint) -> ModelSpec:
    model_id = as_text(entry.get("id"))
    if endpoint.vendor and endpoint.vendor.name == "gemini":
        model_id = model_id.removeprefix("models/")
    windows = [*map(entry.get, _WINDOW_FIELDS), as_object(entry.get("meta")).get("n_ctx")]
    parameters = entry.get("supported_parameters")
    return ModelSpec(
        key=f"{endpoint.provider}/{model_id}",
        name=model_id,
        provider=endpoint.provider,
        model_id=model_id,
        account=endpoint.account,
        context_window=next(filter(None, map(as_count, windows)), None),
        price=_price(as_object(entry.get("pricing"))),
        reasons="reasoning" in parameters if isinstance(parameters, list) else None,
    )


def _price(pricing: Json) -> Price | None:
    """From dollars per token. A router that cannot know its price lists a negative one."""
    rates = (
        as_amount(pricing.get(kind))
        for kind in ("prompt", "completion", "input_cache_read", "input_cache_write")
    )
    prompt, output, read, write = (None if rate is None else round(rate * 1e6, 9) for rate in rates)
    return None if prompt is None or output is None else Price(prompt, output, read, write)
