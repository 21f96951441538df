"""Finding endpoints and models that the configuration does not name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import anyio

from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ConfigError, ProviderFault
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.wire import Json
from orchestrator.providers.connection import Connection
from orchestrator.providers.endpoints import (
    Endpoint,
    key_variable,
    placed,
    provider_endpoint,
    server_variable,
)
from orchestrator.providers.faults import Failure
from orchestrator.providers.formats.wire import as_amount, as_count, as_object, as_objects, as_text
from orchestrator.providers.masks import Redactor, redactor
from orchestrator.providers.roster import PoolEntry, priced
from orchestrator.providers.vendors import VENDORS
from orchestrator.support.threads import off_loop

# A longer list is a vendor's catalogue, not somebody's choice.
_MOST_ROUTED = 20
_MOST_ROUTED_LOCALLY = 60
_FAILING = (ProviderFault.BAD_KEY, ProviderFault.THROTTLED)
_INIT = "`expert-council init`"
NOTHING_FOUND = (
    "No model was found; set a key such as OPENROUTER_API_KEY or OPENAI_API_KEY, start Ollama or "
    f"LM Studio, or run {_INIT}."
)
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|moderation|dall-e|minilm|realtime"
    r"|\b(tts|ocr|bge|image|imagen|audio|veo|sora)\b",
    re.IGNORECASE,
)
_SIZE = re.compile(r"(\d+)b\b")
_WINDOW_FIELDS = (
    "context_length",
    "max_input_tokens",
    "context_window",
    "max_context_length",
    "max_model_len",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelListing:
    """What one endpoint answered when it was asked for its models."""

    endpoint: Endpoint
    key_variable: str | None = None
    models: tuple[ModelSpec, ...] = ()
    suggested: tuple[ModelSpec, ...] = ()
    """The few to use when the user has not chosen."""
    problem: str | None = None
    """Why it gave no list."""
    absent: bool = False
    """Nothing answered there."""
    failing: bool = False
    """It answered as a model server does that is broken, busy or wants another key."""
    passed_over: str | None = None
    """Why it gets no code until the user chooses it."""

    @property
    def may_come_back(self) -> bool:
        return self.absent or self.failing

    @property
    def in_use(self) -> tuple[ModelSpec, ...]:
        return () if self.passed_over else self.suggested


@dataclass(frozen=True, slots=True)
class Search:
    """The outcome of looking for endpoints."""

    found: tuple[ModelListing, ...]
    skipped: tuple[str, ...] = ()
    """A sentence for each variable or local server that could not be used."""
    undecided: bool = False
    """There are several places that code could go to, so the user must choose."""
    server_down: bool = False
    """A local server that the user has gave no model."""


async def find_endpoints(environ: Mapping[str, str]) -> Search:
    """Every vendor whose key variable is set, and each local server that answers."""
    endpoints, variables, skipped = [], [], []
    for vendor in VENDORS.values():
        variable = key_variable(vendor, environ)
        if not vendor.base_url:  # Azure's deployments cannot be listed
            continue
        if not (variable or vendor.probed or server_variable(vendor, environ)):
            continue
        try:
            endpoint = provider_endpoint(vendor.name, Settings(), environ)
        except ConfigError as error:
            skipped.append(str(error))
            continue
        if not endpoint.switched_off:
            endpoints.append(endpoint)
            variables.append(variable)
    answers = await ask(endpoints, redactor(Settings(), environ), chosen_by_user=False)
    found = [replace(a, key_variable=v) for a, v in zip(answers, variables, strict=True)]
    down = [remedy for each in found if (remedy := _remedy_if_down(each, environ))]
    return _settle([f for f in found if f.key_variable or not f.absent], skipped, down)


def _remedy_if_down(found: ModelListing, environ: Mapping[str, str]) -> str | None:
    """For a local server that the user has, and that gave no model."""
    endpoint = found.endpoint
    variable = endpoint.vendor and server_variable(endpoint.vendor, environ)
    if found.key_variable or found.models or not (variable or found.failing):
        return None
    other_way = f"unset {variable}" if variable else "stop it"
    return (
        f"Your {endpoint.provider} server at {endpoint.address} gave no model; get it running "
        f"with one, or {other_way} to send your code to a vendor."
    )


def _settle(found: Sequence[ModelListing], skipped: Sequence[str], down: Sequence[str]) -> Search:
    """Local models alone if there are any, else the only vendor, else nothing."""
    local = [each for each in found if any(model.local for model in each.models)]
    remote = [each for each in found if each not in local and (each.key_variable or each.suggested)]
    # A refused variable or a local server that is down may be the very place that the user means.
    undecided = not local and bool(remote) and len(remote) + len(skipped) + len(down) > 1
    why = None
    if local:
        why = "there are local models"
    elif undecided:
        why = "it is one of several providers"
    settled = (replace(each, passed_over=why) if each in remote else each for each in found)
    return Search(tuple(settled), (*skipped, *(down if undecided else ())), undecided, bool(down))


async def ask(
    endpoints: Sequence[Endpoint], redact: Redactor, *, chosen_by_user: bool
) -> list[ModelListing]:
    """Asks all for their lists at once."""
    answers: dict[Endpoint, ModelListing] = {}

    async def fetch(endpoint: Endpoint) -> None:
        answers[endpoint] = await _ask(Connection(endpoint, redact), chosen_by_user)

    async with anyio.create_task_group() as group:
        for endpoint in endpoints:
            group.start_soon(fetch, endpoint)
    return [answers[endpoint] for endpoint in endpoints]


def members_of(found: ModelListing) -> list[PoolEntry]:
    """The suggested models, or if there are none the whole catalogue, disabled."""
    if found.suggested or found.passed_over:
        return [PoolEntry(spec, found.endpoint) for spec in found.in_use]
    return [PoolEntry(replace(spec, enabled=False), None) for spec in found.models]


def describe(found: ModelListing) -> str:
    endpoint = found.endpoint
    source = f"key from {found.key_variable}" if found.key_variable else endpoint.address
    who = f"{endpoint.provider} ({source})"
    if found.problem:
        return f"{who} gave no models: {found.problem}"
    if found.passed_over:
        return f"{who} is not used, since {found.passed_over}; choose with {_INIT}."
    if not found.models:
        return f"{who} lists no chat model; add one there."
    if all(model.relayed for model in found.models):
        return f"{who} lists only models that it relays to a cloud; choose with {_INIT}."
    if not found.suggested:
        return (
            f"{who} lists {len(found.models)} models, too many to route among; choose with {_INIT}."
        )
    note = f"Found {who}: using {', '.join(spec.model_id for spec in found.suggested)}"
    if len(found.suggested) < len(found.models):
        note += f" of its {len(found.models)} models; choose others with {_INIT}"
    if endpoint.quirks.truncating_server == "ollama":
        note += "; start it with OLLAMA_CONTEXT_LENGTH=32768 or more, as its default can be 4096"
    return f"{note}."


async def _ask(connection: Connection, chosen_by_user: bool) -> ModelListing:
    endpoint = connection.endpoint
    try:
        listed = await list_models(connection)
    except Failure as failure:
        absent = failure.fault is ProviderFault.TRANSPORT and failure.status is None
        failing = failure.fault in _FAILING or (failure.status or 0) >= 500
        problem = str(connection.explain(failure))
        return ModelListing(endpoint=endpoint, problem=problem, absent=absent, failing=failing)
    finally:
        with anyio.CancelScope(shield=True):
            await connection.aclose()
    members = await off_loop(lambda: [priced(PoolEntry(m, endpoint)) for m in listed])
    models = tuple(member.spec for member in members)
    return ModelListing(
        endpoint=endpoint, models=models, suggested=_choose(models, endpoint, chosen_by_user)
    )


def _choose(
    models: tuple[ModelSpec, ...], endpoint: Endpoint, chosen_by_user: bool
) -> tuple[ModelSpec, ...]:
    models = tuple(model for model in models if not model.relayed)
    defaults = suggest(models, endpoint.vendor.defaults) if endpoint.vendor else ()
    local = endpoint.vendor and not endpoint.vendor.key_variables
    if len(models) > (_MOST_ROUTED_LOCALLY if local else _MOST_ROUTED):
        return defaults
    return models if chosen_by_user else defaults or models


async def list_models(connection: Connection) -> tuple[ModelSpec, ...]:
    """The chat models on offer, with what the list says about them. Raises Failure."""
    endpoint = connection.endpoint
    if endpoint.vendor is VENDORS["azure"] and "/openai" in endpoint.address:
        message = "Azure does not list your deployments; name each as a model_id under `models`."
        raise Failure(ProviderFault.REFUSED, message)
    body = await connection.get("/models")
    if isinstance(body, dict) and "data" not in body:
        message = f"{connection.endpoint.address} gave no list of models; check the base_url."
        raise Failure(ProviderFault.REFUSED, message)
    entries = as_objects(body["data"] if isinstance(body, dict) else body)
    relays = await _relays(connection)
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
    try:
        body = await connection.get_beside_v1("/api/tags")
    except Failure:  # a proxy may serve only /v1; the names are then all there is to go by
        return {}
    return {
        as_text(entry.get("name")): host.split("://")[-1].removesuffix(":443")
        for entry in as_objects(as_object(body).get("models"))
        if (host := as_text(entry.get("remote_host")))
    }


def _version(model: ModelSpec) -> tuple[list[int], list[int]]:
    """Without a release date, which would outrank any version. Its size only breaks a tie."""
    version, sizes = _SIZE.sub("", model.model_id), _SIZE.findall(model.model_id)
    numbers = [int(number) for number in re.findall(r"\d+", version) if len(number) < 4]
    return numbers, list(map(int, sizes))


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
