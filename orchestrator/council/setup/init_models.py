"""The models that `init` can offer, and which of them the user means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from orchestrator.config.settings import Settings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers import discovery
from orchestrator.providers.discovery import ModelListing, Search
from orchestrator.providers.endpoints import provider_endpoint
from orchestrator.providers.masks import redactor
from orchestrator.support.text import nearest

_OWN_SERVER = "server"
_MOST_NAMED = 10
_NOTHING_FOUND = (
    "No key and no local server was found; set a key such as OPENROUTER_API_KEY, start Ollama or "
    "LM Studio, or give --base-url, and run this again."
)


@dataclass(frozen=True, slots=True)
class Offer:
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


def warnings_about(search: Search, chosen: Sequence[Offer]) -> list[str]:
    warnings = list(search.skipped)
    if not search.found:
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
        elif is_used and source.endpoint.quirks.truncates_silently:
            warnings.append(f"{who} may cut long prompts; run `expert-council doctor --live`.")
    return warnings
