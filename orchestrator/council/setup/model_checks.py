"""Checking each endpoint and its models. Only the live check calls a model, and spends tokens."""

import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from orchestrator.config.route_policy import RoutePolicy, Rule
from orchestrator.config.settings import Settings
from orchestrator.council.models import views
from orchestrator.council.models.budget import Allowance, BudgetGuard
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.setup.findings import Finding, failed, ok, warning
from orchestrator.council.setup.program_checks import check_program
from orchestrator.domain.chat import ChatRequest, Reply, UserMessage
from orchestrator.domain.errors import CouncilError, ProviderError, ProviderFault
from orchestrator.domain.events import Notify
from orchestrator.domain.executions import Caller
from orchestrator.domain.models import ModelSpec, hosts_of
from orchestrator.domain.tools import ToolSpec
from orchestrator.providers import discovery, roster
from orchestrator.providers.discovery import ModelListing
from orchestrator.providers.endpoints import Endpoint, is_self_hosted
from orchestrator.providers.masks import redactor
from orchestrator.providers.pool import ModelPool
from orchestrator.routing.constraints import forbidden, uncountable
from orchestrator.support.text import nearest

_REPORT = ToolSpec(
    "report",
    "Report the code.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)
# More than the 2,048 to 8,192 tokens that local servers take by default. Each word is a token.
_LONG_PROMPT_WORDS = 9_000
_FILLER = ("the", "old", "man", "saw", "one", "red", "car", "and", "two", "dogs")
_SECONDS = 120
_SELF_HOSTED_SECONDS = 900
_OTHER_MODEL = "Choose a model that can call tools, or turn tool calling on in its server."
_GATE_ONLY = "`gate` and its hooks work without a model, and nothing else does."
_MORE_CONTEXT = (
    "Restart the server with a context of 32768 or more (for Ollama, OLLAMA_CONTEXT_LENGTH), "
    "and state it as the model's context_window."
)
_REMEDIES = {
    ProviderFault.THROTTLED: "Try again in a while.",
    ProviderFault.OUT_OF_QUOTA: "Add credit, or wait for the quota to renew.",
    ProviderFault.BAD_KEY: "Correct its key.",
    ProviderFault.DEAD_MODEL: "Correct the model_id, or remove the model.",
    ProviderFault.TRANSPORT: "Start the server, or correct its base_url.",
    ProviderFault.HUNG: "Try again in a while, or restart the server.",
    ProviderFault.CONTEXT_OVERFLOW: _MORE_CONTEXT,
    ProviderFault.NO_TOOL_SUPPORT: _OTHER_MODEL,
    ProviderFault.MALFORMED_CALL: _OTHER_MODEL,
    ProviderFault.UNUSABLE_PROGRAM: "",
    ProviderFault.REFUSED: "Check its base_url, its key and the model_id.",
}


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
        why = " ".join(inventory.notes) or discovery.NOTHING_FOUND
        is_wanted = live or settings.models or settings.providers
        yield failed("models", why) if is_wanted else warning("models", f"{_GATE_ONLY} {why}")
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

    async for finding in _check_programs(pool, inputs, environ, allowed if live else (), notify):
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
                yield await _try_model(
                    pool, inputs, model, self_hosted=is_self_hosted(found.endpoint)
                )


async def _check_programs(
    pool: ModelPool,
    inputs: RoutingInputs,
    environ: Mapping[str, str],
    to_call: Sequence[ModelSpec],
    notify: Notify,
) -> AsyncIterator[Finding]:
    for name, installation in roster.configured_programs(inputs.settings, environ).items():
        models = [model for model in inputs.inventory.enabled if model.provider == name]
        yield (finding := await check_program(installation, models))
        for model in models:
            if finding.status == "ok" and model in to_call:
                notify(f"Calling {model.name}")
                yield await _try_model(pool, inputs, model, self_hosted=False)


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
    if endpoints or settings.models or settings.providers:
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
        return [failed("endpoint", f"{who}: {_explain(error)}")]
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


def _explain(error: ProviderError) -> str:
    return f"{str(error).rstrip('.')}. {_REMEDIES[error.fault]}".rstrip()


async def _try_model(
    pool: ModelPool, inputs: RoutingInputs, model: ModelSpec, *, self_hosted: bool
) -> Finding:
    """Whether it can use a tool, and whether its server reads a whole prompt."""
    seconds = _SELF_HOSTED_SECONDS if self_hosted else _SECONDS
    try:
        _, repeated = await _ask(pool, inputs, model, 0, seconds)
        if not repeated:
            return failed("live", f"{model.name} did not call the tool as asked. {_OTHER_MODEL}")
        if not self_hosted:
            return ok("live", f"{model.name} calls tools.")
        words = _LONG_PROMPT_WORDS
        if model.context_window:
            words = min(words, model.context_window * 3 // 4)
        reply, repeated = await _ask(pool, inputs, model, words, seconds)
    except ProviderError as error:
        return failed("live", f"{model.name}: {_explain(error)}")
    except CouncilError as error:
        return failed("live", f"{model.name}: {error}")

    read = 0 if reply.usage.estimated else reply.usage.input_tokens
    if 0 < read < words:
        cause = f"its server silently cut a prompt of over {words:,} tokens to {read:,}"
        return failed("live", f"{model.name}: {cause}. {_MORE_CONTEXT}")
    if not repeated:
        cause = "it lost the start of a long prompt, which its server may have cut"
        return (warning if read else failed)("live", f"{model.name}: {cause}. {_MORE_CONTEXT}")
    return ok("live", f"{model.name} calls tools, and read all of {words:,} words.")


async def _ask(
    pool: ModelPool, inputs: RoutingInputs, model: ModelSpec, words: int, seconds: int
) -> tuple[Reply, bool]:
    """Also says whether the model gave back the code. A new code defeats any prompt cache."""
    code = str(100_000 + secrets.randbelow(900_000))
    filler = " ".join(_FILLER[number % len(_FILLER)] for number in range(words))
    prompt = f"The code is {code}.\n{filler}\nCall the report tool with the code."
    request = ChatRequest(
        "Answer with one tool call.",
        [UserMessage(prompt)],
        [_REPORT],
        reasoning_level="low",
        max_output_tokens=2_000,  # room to think first
        seconds_left=seconds,
    )
    guard = BudgetGuard(inputs, model, Allowance(inputs.settings.budget))
    await guard.before_call()
    remote = pool.open(model)
    try:
        reply = await remote.complete(request)
    except ProviderError:
        if usage := remote.unanswered():
            await guard.after_call(usage)
        raise
    finally:
        await remote.aclose()
    await guard.after_call(reply.usage)
    calls = reply.message.tool_calls
    return reply, any(call.name == _REPORT.name and code in call.arguments for call in calls)
