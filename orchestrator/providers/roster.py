"""The models that the configuration names, and the naming of those that discovery adds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from orchestrator.config.settings import ModelSettings, ProviderSettings, Settings
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers.costs import ListPrice, published
from orchestrator.providers.endpoints import (
    BUILT_IN_ADDRESSES,
    Endpoint,
    key_remedy,
    model_endpoint,
    placed,
    provider_endpoint,
    with_provider,
)
from orchestrator.providers.programs.catalogue import PROGRAMS, Installation, installation_of

_CODE_NAMES = (
    *("Alpha", "Beta", "Gamma", "Delta", "Epsilon", "Zeta", "Eta", "Theta", "Iota", "Kappa"),
    *("Lambda", "Mu", "Nu", "Xi", "Omicron", "Pi", "Rho", "Sigma", "Tau", "Upsilon"),
)


@dataclass(frozen=True, slots=True)
class PoolEntry:
    """A model, and the endpoint that serves it."""

    spec: ModelSpec
    endpoint: Endpoint | None
    """None for a disabled model, and for one on a plan."""
    list_price: ListPrice | None = None
    """Set if its price is the published one, which can vary by hour and by size of prompt."""


def configured_members(settings: Settings, environ: Mapping[str, str]) -> list[PoolEntry]:
    _refuse_duplicates("name", (model.name for model in settings.models))
    _refuse_duplicates("code_name", (model.code_name for model in settings.models))
    return named([_member(with_provider(model), settings, environ) for model in settings.models])


def providers_without_models(settings: Settings, environ: Mapping[str, str]) -> list[Endpoint]:
    """The providers to ask for their lists. A top-level key counts when no model is named."""
    names = [name for name in settings.providers if name not in PROGRAMS]
    if not settings.models:
        keys = {"openai": settings.openai_api_key, "openrouter": settings.openrouter_api_key}
        names += [name for name, key in keys.items() if key and name not in names]
    used = {model.provider for model in settings.models}
    unused = [provider_endpoint(name, settings, environ) for name in names if name not in used]
    for endpoint in unused:
        if endpoint.lacks_key:
            remedy = key_remedy(endpoint, environ)
            raise ConfigError(f"The provider {endpoint.provider!r} has no API key; {remedy}.")
    return unused


def program_installation(name: str, settings: Settings, environ: Mapping[str, str]) -> Installation:
    entry = settings.providers.get(name, ProviderSettings())
    built_in = environ.get(BUILT_IN_ADDRESSES, "").lower() != "off"
    return installation_of(PROGRAMS[name], entry, environ, built_in=built_in)


def configured_programs(settings: Settings, environ: Mapping[str, str]) -> dict[str, Installation]:
    """By provider. One whose models are all disabled is not in use."""
    names = settings.providers.keys() - {model.provider for model in settings.models}
    names |= {model.provider for model in settings.models if model.enabled}
    return {n: program_installation(n, settings, environ) for n in PROGRAMS if n in names}


def configuration_notes(settings: Settings) -> Iterator[str]:
    for model in settings.models:
        if (model.input_cost_per_1m is None) != (model.output_cost_per_1m is None):
            yield f"The price of {model.name!r} is ignored; give both its input and output cost."


def named(members: Sequence[PoolEntry]) -> list[PoolEntry]:
    """Makes keys and names unique and gives out code names; earlier members keep theirs."""
    given = {member.spec.code_name for member in members}
    code_names = (name for name in _all_code_names() if name not in given)
    keys: set[str] = set()
    names: set[str] = set()
    result = []
    for member in members:
        key = _unused(member.spec.key, keys)
        name = _unused(key if member.spec.name in names else member.spec.name, names)
        code_name = member.spec.code_name or next(code_names)
        access = member.endpoint.access if member.endpoint else member.spec.access
        spec = replace(member.spec, key=key, name=name, code_name=code_name, access=access)
        result.append(replace(member, spec=spec))
    return result


def priced(member: PoolEntry) -> PoolEntry:
    """Fills in the published price and context size. Blocks; see `published`."""
    spec = member.spec
    if member.endpoint is None or (spec.price and spec.context_window):
        return member
    facts = published(member.endpoint, spec.model_id)
    if facts is None:
        return member
    window = spec.context_window or facts.context_window
    completed = replace(spec, price=spec.price or facts.price(), context_window=window)
    return PoolEntry(completed, member.endpoint, None if spec.price else facts)


def _member(model: ModelSettings, settings: Settings, environ: Mapping[str, str]) -> PoolEntry:
    if model.provider in PROGRAMS:
        return PoolEntry(_on_a_plan(model, settings, environ), None)
    endpoint = model_endpoint(model, settings, environ) if model.enabled else None
    prompt, output = model.input_cost_per_1m, model.output_cost_per_1m
    spec = ModelSpec(
        key=f"{model.provider}/{model.model_id}",
        name=model.name,
        provider=model.provider,
        model_id=model.model_id,
        account=endpoint.account if endpoint else model.provider,
        enabled=model.enabled,
        code_name=model.code_name,
        context_window=model.context_window,
        price=None if prompt is None or output is None else Price(prompt, output),
    )
    return PoolEntry(placed(spec, endpoint) if endpoint else spec, endpoint)


def _on_a_plan(model: ModelSettings, settings: Settings, environ: Mapping[str, str]) -> ModelSpec:
    for setting in ("base_url", "api_key", "input_cost_per_1m", "output_cost_per_1m"):
        if getattr(model, setting) is not None:
            raise ConfigError(
                f"The model {model.name!r} is on a plan, so it takes no {setting}; remove that."
            )
    return replace(
        program_installation(model.provider, settings, environ).model(model.model_id),
        name=model.name,
        enabled=model.enabled,
        code_name=model.code_name,
        context_window=model.context_window,
    )


def _refuse_duplicates(field: str, values: Iterable[str | None]) -> None:
    for value, times in Counter(filter(None, values)).items():
        if times > 1:
            raise ConfigError(f"Duplicate {field} {value!r} in `models`; give each its own.")


def _unused(wanted: str, taken: set[str]) -> str:
    """Takes `wanted`, or `wanted#2` and so on: one model id may be served from two addresses."""
    candidates = (wanted if number == 1 else f"{wanted}#{number}" for number in count(1))
    free = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(free)
    return free


def _all_code_names() -> Iterator[str]:
    for lap in count(1):
        yield from (name if lap == 1 else f"{name} {lap}" for name in _CODE_NAMES)
