"""Writing the configuration that `init` leaves. It names variables, and holds no secret."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.config.loading import load_configuration, user_config_file
from orchestrator.config.paths import absolute
from orchestrator.council.setup.init_models import Offer, may_hold_secret
from orchestrator.domain.errors import UsageError
from orchestrator.providers.discovery import ModelListing
from orchestrator.providers.roster import PoolEntry, priced
from orchestrator.providers.vendors import VENDORS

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


def destination(config: Path | None, environ: Mapping[str, str]) -> Path:
    named = config or environ.get("EXPERT_COUNCIL_CONFIG")
    return absolute(named) if named else user_config_file()


def refuse_to_displace(path: Path, environ: Mapping[str, str]) -> None:
    if path.exists() and path.read_bytes() != render((), ()).encode():
        raise UsageError(f"{path} exists; edit it, or replace it with --force.")
    is_default = path == user_config_file() and not environ.get("EXPERT_COUNCIL_CONFIG")
    if is_default and not path.exists() and (used := load_configuration(None, environ).files):
        raise UsageError(f"{used[0]} is in use, and {path} would hide it; --force does so.")


def render(chosen: Sequence[Offer], sources: Sequence[ModelListing]) -> str:
    """With no model chosen, providers that gave no list are kept, to be asked at each start."""
    silent = [each for each in sources if each.problem and not each.passed_over]
    used = [offer.source for offer in chosen] or silent
    providers = {source.endpoint.provider: source for source in used}.values()
    parts = [_HEAD]
    if providers:
        parts.append(_section("providers", [row for each in providers for row in _provider(each)]))
    if chosen:
        uses = Counter(offer.model.model_id for offer in chosen)
        rows = [row for offer in chosen for row in _model(offer, uses[offer.model.model_id] > 1)]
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
    yield f"- name: {_quoted(model.key if is_ambiguous else model.model_id)}"
    yield f"  provider: {model.provider}"
    yield f"  model_id: {_quoted(model.model_id)}"
    if price and (model.local or not known.price):
        why = "it runs on your own server" if model.local else "as its provider lists it today"
        yield f"  input_cost_per_1m: {price.input:g}  # {why}"
        yield f"  output_cost_per_1m: {price.output:g}"
    elif not known.price:
        yield "  # Its price is unknown; give input_cost_per_1m and output_cost_per_1m."
    if model.context_window and model.context_window != known.context_window:
        yield f"  context_window: {model.context_window}"


def _section(name: str, rows: Sequence[str]) -> str:
    return f"{name}:\n" + "".join(f"  {row}\n" for row in rows)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
