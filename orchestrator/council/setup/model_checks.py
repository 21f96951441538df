"""Checking each endpoint and its models. Only the live trial spends tokens."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from orchestrator.config.route_policy import RoutePolicy, Rule
from orchestrator.config.settings import Settings
from orchestrator.council.models import views
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.setup.findings import Finding, failed, ok, warning
from orchestrator.council.setup.live_check import explain, try_model
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.events import Notify
from orchestrator.domain.executions import Caller
from orchestrator.domain.models import ModelSpec, hosts_of
from orchestrator.providers import discovery, roster
from orchestrator.providers.discovery import ModelListing
from orchestrator.providers.endpoints import Endpoint, is_self_hosted
from orchestrator.providers.masks import redactor
from orchestrator.providers.pool import ModelPool
from orchestrator.routing.constraints import forbidden, uncountable
from orchestrator.support.text import nearest


async def check_models(
    pool: ModelPool,
    inputs: RoutingInputs,
    environ: Mapping[str, str],
    policy: RoutePolicy | None,
    notify: Notify,
    *,
    live: bool,
) -> AsyncIterator[Finding]:
    """`policy` is None if it is broken; no model is called then, since it may be a denied one."""
    inventory, settings = inputs.inventory, inputs.settings
    permitted = [m for m in inventory.enabled if policy and not forbidden(m, policy.system, Rule())]
    allowed = [model for model in permitted if not uncountable(inputs.candidate(model), settings)]
    if not inventory.enabled:
        yield failed("models", " ".join(inventory.notes) or discovery.NOTHING_FOUND)
    elif permitted and not allowed:
        yield failed("models", "No model has a price, and your spending limit needs one.")
    elif policy and not allowed:
        yield failed("models", f"Every model is denied; edit {inputs.paths.route_policy}.")
    else:
        yield ok("models", ", ".join(model.name for model in inventory.enabled))
    if allowed:
        yield ok("hosts", f"Code goes to {', '.join(hosts_of(allowed))}.")
    for finding in _warnings(inputs, policy):
        yield finding

    sources, skipped = await _sources(settings, environ)
    for note in skipped:
        yield warning("models", note)
    for found, keys in sources:
        models = [model for model in inventory.enabled if model.key in keys]
        findings = await _check_endpoint(pool, found, models)
        for finding in findings:
            yield finding
        if live and findings[0].status == "ok":
            for model in (model for model in models if model in allowed):
                notify(f"Calling {model.name}")
                yield await try_model(
                    pool, inputs, model, self_hosted=is_self_hosted(found.endpoint)
                )


def _warnings(inputs: RoutingInputs, policy: RoutePolicy | None) -> Iterator[Finding]:
    billed = [model for model in inputs.inventory.enabled if inputs.candidate(model).may_be_billed]
    if unpriced := ", ".join(model.name for model in billed if not model.price):
        limit = inputs.settings.budget.chosen_limit
        effect = f"{limit} rules it out" if limit else "the cap on a task assumes a high one"
        remedy = "state input_cost_per_1m and output_cost_per_1m"
        yield warning("models", f"No price is known for {unpriced}, so {effect}; {remedy}.")
    for note in roster.configuration_notes(inputs.settings):
        yield warning("models", note)
    for note in views.setting_warnings(inputs):
        yield warning("routing", note)
    for note in views.policy_warnings(inputs, Caller().session) if policy else ():
        yield warning("route policy", note)


async def _sources(
    settings: Settings, environ: Mapping[str, str]
) -> tuple[list[tuple[ModelListing, list[str]]], Sequence[str]]:
    """What each endpoint lists with the keys of its models in use, and the variables passed by."""
    named: dict[Endpoint, list[str]] = defaultdict(list)
    for member in roster.configured_members(settings, environ):
        if member.endpoint:
            named[member.endpoint].append(member.spec.key)
    endpoints = [*named, *roster.providers_without_models(settings, environ)]
    if endpoints or settings.models:
        answers = await discovery.ask(endpoints, redactor(settings, environ), chosen_by_user=True)
        search = discovery.Search(tuple(answers))
    else:
        search = await discovery.find_endpoints(environ)
    return [
        (found, named[found.endpoint] or [model.key for model in found.in_use])
        for found in search.found
    ], search.skipped


async def _check_endpoint(
    pool: ModelPool, found: ModelListing, models: Sequence[ModelSpec]
) -> list[Finding]:
    who = f"{found.endpoint.provider} at {found.endpoint.address}"
    if not models and found.problem and not found.passed_over:
        return [failed("endpoint", f"{who}: {found.problem} Check its key and its base_url.")]
    if not models:
        return [warning("endpoint", discovery.describe(found))]
    try:
        await pool.probe(models[0])
    except ProviderError as error:
        return [failed("endpoint", f"{who}: {explain(error)}")]
    return [ok("endpoint", f"{who} answers."), *_unlisted(found, models)]


def _unlisted(found: ModelListing, models: Sequence[ModelSpec]) -> Iterator[Finding]:
    """A warning only: providers serve aliases that they do not list."""
    listed = [model.model_id for model in found.models]
    for model in models:
        if listed and {model.model_id, f"{model.model_id}:latest"}.isdisjoint(listed):
            yield warning(
                "endpoint",
                f"{model.provider} does not list {model.model_id!r}; try it with --live, or "
                f"correct it (the nearest is {nearest(model.model_id, listed)!r}).",
            )
