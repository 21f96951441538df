"""`init`: the models that it offers, and the configuration that it writes, with no secret in it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.config.loading import load_configuration, user_config_file
from orchestrator.config.paths import absolute
from orchestrator.config.settings import Settings
from orchestrator.council.setup.plan_offers import PlanOffer
from orchestrator.domain.errors import UsageError
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers import discovery
from orchestrator.providers.discovery import ModelListing, Search
from orchestrator.providers.endpoints import provider_endpoint
from orchestrator.providers.masks import redactor
from orchestrator.providers.roster import PoolEntry, priced
from orchestrator.providers.vendors import VENDORS
from orchestrator.support.text import nearest

_OWN_SERVER = "server"
_MOST_NAMED = 10
_NOTHING_FOUND = (
    "No key and no local server was found; set a key such as OPENROUTER_API_KEY, start Ollama or "
    "LM Studio, or give --base-url, and run this again."
)
_HEAD = """\
# Expert Council. Check this file with `expert-council doctor`.
# ${NAME} is read from the environment, or else from a .env file beside this one.
"""
_NO_MODELS = """\
# With nothing named here, each start looks for well-known keys and local servers.
# providers:
#   mine: {base_url: "https://HOST/v1", api_key: "${MY_API_KEY}"}
# models:
#   - {name: Coder, provider: mine, model_id: MODEL}
"""
_TAIL = """\
# routing:
#   cost_policy: balanced  # or economy, speed, quality

# budget:
#   daily_usd: 5  # no model is called once this much is spent in a day
#   run_usd: 5  # the cap on one delegation
"""


@dataclass(frozen=True, slots=True)
class Offer:
    """A model that can be chosen, and the endpoint that lists it."""

    source: ModelListing
    model: ModelSpec

    @property
    def is_suggested(self) -> bool:
        return self.model in self.source.in_use

    @property
    def price(self) -> Price | None:
        return Price(0, 0) if self.model.local else self.model.price


async def search(
    environ: Mapping[str, str], base_url: str | None, key_variable: str | None
) -> Search:
    """What discovery finds, or only the server at `base_url`."""
    if base_url is None:
        if key_variable:
            raise UsageError("--key-variable names the key of --base-url; give both.")
        return await discovery.find_endpoints(environ)
    if key_variable and not environ.get(key_variable):
        # Not repeated, in case the key itself was given.
        raise UsageError("--key-variable names no variable that is set; export one, and name it.")
    entry = {"base_url": base_url, "api_key": environ.get(key_variable or "")}
    settings = Settings.model_validate({"providers": {_OWN_SERVER: entry}})
    endpoint = provider_endpoint(_OWN_SERVER, settings, environ)
    if may_hold_secret(endpoint.base_url):
        raise UsageError("--base-url holds a password or a query; use --key-variable for a key.")
    (found,) = await discovery.ask([endpoint], redactor(settings, environ), chosen_by_user=True)
    return Search((replace(found, key_variable=key_variable),))


def may_hold_secret(url: str) -> bool:
    parts = urlsplit(url)
    return "@" in parts.netloc or bool(parts.query or parts.fragment)


def offers_of(sources: Sequence[ModelListing]) -> list[Offer]:
    return [Offer(source, model) for source in sources for model in source.models]


def suggestions(search: Search) -> list[Offer]:
    """What is taken when nobody is asked."""
    if search.undecided:
        found = [each for each in search.found if each.passed_over]
        names = ", ".join(each.endpoint.provider for each in found)
        examples = [model.key for each in found for model in each.suggested[:1]]
        problem = (
            f"Your code could go to several providers (found: {names}), so nothing was written; "
            f"choose at a terminal, or with --model {' or '.join(examples) or 'PROVIDER/MODEL'}."
        )
        raise UsageError(" ".join([problem, *search.skipped]))
    return [offer for offer in offers_of(search.found) if offer.is_suggested]


def choose(name: str, sources: Sequence[ModelListing]) -> Offer:
    """By `provider/model_id` or by id alone. A provider that gave no list is taken on trust."""
    offers = offers_of(sources)
    exact = [offer for offer in offers if offer.model.key == name]
    exact = exact or [offer for offer in offers if offer.model.model_id == name]
    if len(exact) == 1:
        return exact[0]
    provider, _, model_id = name.partition("/")
    for source in sources:
        if model_id and not exact and source.problem and source.endpoint.provider == provider:
            return Offer(source, ModelSpec(name, model_id, provider, model_id, provider))
    if not offers:
        raise UsageError(f"No endpoint lists any model, so {name!r} is unknown; check the keys.")
    alike = exact or [offer for offer in offers if name.lower() in offer.model.key.lower()]
    keys = [offer.model.key for offer in alike[:_MOST_NAMED]]
    meant = ", ".join(keys) or nearest(name, (offer.model.key for offer in offers))
    raise UsageError(f"{name!r} does not name one model; did you mean {meant}?")


def warnings_about(
    search: Search, chosen: Sequence[Offer], plans: Sequence[PlanOffer]
) -> list[str]:
    warnings = list(search.skipped)
    if not (search.found or plans):
        warnings.append(_NOTHING_FOUND)
    for source in search.found:
        who = source.endpoint.provider
        is_used = any(offer.source is source for offer in chosen)
        if not source.models:
            warnings.append(discovery.describe(source))
        elif source.passed_over and not is_used:
            warnings.append(f"{who} was left out; to send code there, name a model with --model.")
        elif not (is_used or source.suggested):
            warnings.append(f"{who} lists {len(source.models)} models; name some with --model.")
        elif is_used and source.endpoint.quirks.truncating_server:
            warnings.append(f"{who} may cut long prompts; run `expert-council doctor --live`.")
    return warnings


def destination(config: Path | None, environ: Mapping[str, str]) -> Path:
    named = config or environ.get("EXPERT_COUNCIL_CONFIG")
    return absolute(named) if named else user_config_file()


def refuse_to_displace(path: Path, environ: Mapping[str, str]) -> None:
    if path.exists() and path.read_bytes() != render((), ()).encode():
        raise UsageError(f"{path} exists; edit it, or replace it with --force.")
    is_default = path == user_config_file() and not environ.get("EXPERT_COUNCIL_CONFIG")
    if is_default and not path.exists() and (used := load_configuration(None, environ).files):
        raise UsageError(f"{used[0]} is in use, and {path} would hide it; --force does so.")


def render(
    chosen: Sequence[Offer], sources: Sequence[ModelListing], plans: Sequence[PlanOffer] = ()
) -> str:
    """With no model chosen, providers that gave no list are kept, to be asked at each start."""
    silent = [each for each in sources if each.problem and not each.passed_over]
    used = [offer.source for offer in chosen] or ([] if plans else silent)
    endpoints = {source.endpoint.provider: source for source in used}.values()
    providers = [row for each in endpoints for row in _provider(each)]
    for plan in plans:  # by its full path, since an IDE often starts the server with a short PATH
        providers += [f"{plan.provider}:", f"  command: {_quoted(plan.path)}"]
    parts = [_HEAD]
    if providers:
        parts.append(_section("providers", providers))
    if chosen or plans:
        uses = Counter(offer.model.model_id for offer in chosen)
        rows = [row for offer in chosen for row in _model(offer, uses[offer.model.model_id] > 1)]
        rows += [
            row for plan in plans for model in plan.models for row in _naming(model, model.key)
        ]
        comment = "# Routing picks among these. Prices are US dollars per million tokens.\n"
        parts.append(comment + _section("models", rows))
    return "\n".join([*parts, *([] if providers else [_NO_MODELS]), _TAIL])


def _provider(source: ModelListing) -> Iterator[str]:
    endpoint = source.endpoint
    yield f"{endpoint.provider}:"
    vendor = VENDORS.get(endpoint.provider)
    is_usual = vendor and vendor.key_variables and vendor.base_url == endpoint.base_url
    if may_hold_secret(endpoint.base_url):
        yield "  # Its address may hold a secret, so it stays in the environment."
    elif not is_usual:
        yield f"  base_url: {_quoted(endpoint.base_url)}"
    if source.key_variable:
        yield f"  api_key: {_quoted('${' + source.key_variable + '}')}"


def _model(offer: Offer, is_ambiguous: bool) -> Iterator[str]:
    """States only what the price table would not supply, so that the rest stays current."""
    model, price = offer.model, offer.price
    bare = replace(model, price=None, context_window=None)
    known = priced(PoolEntry(bare, offer.source.endpoint)).spec
    yield from _naming(model, model.key if is_ambiguous else model.model_id)
    if price and (model.local or not known.price):
        why = "it runs on your own server" if model.local else "as its provider lists it today"
        yield f"  input_cost_per_1m: {price.input:g}  # {why}"
        yield f"  output_cost_per_1m: {price.output:g}"
    elif not known.price:
        yield "  # Its price is unknown; give input_cost_per_1m and output_cost_per_1m."
    if model.context_window and model.context_window != known.context_window:
        yield f"  context_window: {model.context_window}"


def _naming(model: ModelSpec, name: str) -> Iterator[str]:
    yield f"- name: {_quoted(name)}"
    yield f"  provider: {model.provider}"
    yield f"  model_id: {_quoted(model.model_id)}"


def _section(name: str, rows: Sequence[str]) -> str:
    return f"{name}:\n" + "".join(f"  {row}\n" for row in rows)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
