"""Why a model may not take a role. No score, pin or plan overrides these."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from orchestrator.config.compositions import Composition, CompositionEntry
from orchestrator.config.route_policy import ProviderLimits, RoutePolicy, Rule
from orchestrator.config.settings import Settings
from orchestrator.domain.experience import Marker, TokensUsed, names_of
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import Candidate, fold_name, lookup
from orchestrator.support.text import timestamp

SESSION_LIFETIME_S = 30 * 86_400
_RELIANT_ON_TOOLS = (Role.WORKER, Role.DEBUGGER, Role.VERIFIER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Constraints:
    """The rules and limits that can rule a model out."""

    policy: RoutePolicy = field(default_factory=RoutePolicy)
    session_rule: Rule = field(default_factory=Rule)
    composition: Composition | None = None
    markers: tuple[Marker, ...] = ()
    tokens_used: Mapping[str, TokensUsed] = field(default_factory=dict)
    minimum_context_window: int | None = None
    max_cost_usd: float | None = None


def exclusion(
    candidate: Candidate, role: Role, settings: Settings, constraints: Constraints
) -> str | None:
    model = candidate.model
    return (
        forbidden(model, constraints.policy.system, constraints.session_rule)
        or _unfit(candidate, role, settings, constraints.minimum_context_window)
        or _outside_pool(model, role, constraints.composition)
        or _marked(candidate, constraints.markers)
        or over_cap(model, constraints.policy, constraints.tokens_used)
        or uncountable(candidate, settings, constraints.max_cost_usd)
    )


def uncountable(
    candidate: Candidate, settings: Settings, max_cost_usd: float | None = None
) -> str | None:
    """A limit that the user set cannot hold a model whose calls have no known cost."""
    limit = "maxCostUsd" if max_cost_usd else settings.budget.chosen_limit
    if limit is None or candidate.price or not candidate.may_be_billed:
        return None
    return (
        f"of unknown price, so {limit} cannot limit it (give its input_cost_per_1m and "
        "output_cost_per_1m, or a billing_type of subscription)"
    )


def session_rule(policy: RoutePolicy, session: str, now: float) -> Rule:
    rule = policy.sessions.get(session, Rule())
    lapsed = rule.updated_at and now - rule.updated_at.timestamp() > SESSION_LIFETIME_S
    return Rule() if lapsed else rule


def covers(entries: Iterable[str], model: ModelSpec, *, widely: bool = False) -> bool:
    """Only `widely` does `openai/*` take in a reseller's `openai/gpt-5`: to deny, not to allow."""
    folded = set(map(fold_name, entries))
    patterns = [entry.replace("[", "[[]") for entry in folded if "*" in entry]
    matched = (model.key, model.account, *((model.name, model.model_id) if widely else ()))
    return not folded.isdisjoint(map(fold_name, names_of(model))) or any(
        fnmatchcase(fold_name(name), pattern) for pattern in patterns for name in matched
    )


def forbidden(model: ModelSpec, system: Rule, session: Rule) -> str | None:
    """Each rule must let the model through, so a session can only narrow."""
    for rule, whose in ((system, "the route policy"), (session, "this session's route policy")):
        if rule.deny and covers(rule.deny, model, widely=True):
            return f"denied by {whose}"
        if rule.allow and not covers(rule.allow, model):
            return f"not on the allow list of {whose}"
    return None


def limits_of(model: ModelSpec, policy: RoutePolicy) -> ProviderLimits:
    return lookup(policy.providers, (model.account, model.provider)) or ProviderLimits()


def over_cap(model: ModelSpec, policy: RoutePolicy, used: Mapping[str, TokensUsed]) -> str | None:
    if model.account not in used:
        return None
    limits, tokens = limits_of(model, policy), used[model.account]
    if tokens.this_week >= limits.weekly_token_cap:
        return f"at its provider's weeklyTokenCap of {limits.weekly_token_cap:,} until Monday (UTC)"
    if tokens.today >= limits.daily_token_cap:
        return f"at its provider's dailyTokenCap of {limits.daily_token_cap:,} until midnight (UTC)"
    return None


def composition_entry(
    model: ModelSpec, role: Role, composition: Composition | None
) -> CompositionEntry | None:
    pool = composition.roles.get(role, ()) if composition else ()
    return lookup({entry.model: entry for entry in pool}, (model.key, model.name)) if pool else None


def _outside_pool(model: ModelSpec, role: Role, composition: Composition | None) -> str | None:
    if (
        composition
        and composition.roles.get(role)
        and not composition_entry(model, role, composition)
    ):
        return f"not listed for this role in the composition {composition.name!r}"
    return None


def why_disabled(candidate: Candidate) -> str | None:
    if not candidate.model.enabled or candidate.profile.disabled:
        return "disabled in the configuration"
    return "disabled by its billing entry" if candidate.billing.disabled else None


def _unfit(candidate: Candidate, role: Role, settings: Settings, window: int | None) -> str | None:
    model, profile = candidate.model, candidate.profile
    least = settings.routing.minimum_worker_tool_reliability
    if why := why_disabled(candidate):
        return why
    if role in profile.incompatible_roles:
        return "its profile lists this role as incompatible"
    if role.writes and settings.security.workspace_strategy == "read-only":
        return "security.workspaceStrategy is read-only"
    if role in _RELIANT_ON_TOOLS and candidate.capabilities["tool_reliability"] < least:
        return f"its toolReliability is below {least:g}"
    if window and model.context_window and model.context_window < window:
        return f"its context window is under {window:,} tokens"
    return None


def _marked(candidate: Candidate, markers: Iterable[Marker]) -> str | None:
    marker = next((marker for marker in markers if marker.model == candidate.key), None)
    if marker is None or candidate.profile.override_unavailable_marker:
        return None
    until = timestamp(marker.until)
    return f"marked {marker.kind} until {until} (expert_availability_reset or `reset` clears it)"
