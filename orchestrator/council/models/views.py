"""Routing's state, as typed values to show. Every function blocks."""

import sqlite3
from collections.abc import Iterator, Sequence

from orchestrator.config.route_policy import RoutePolicy
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.experience import TokensUsed, names_of
from orchestrator.domain.roles import Role
from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Nullable, Wire
from orchestrator.routing.candidates import flaw, fold_name, unassessed
from orchestrator.routing.constraints import covers, limits_of, session_rule
from orchestrator.support.text import clamp, grouped, listing, timestamp

_BUSIEST_PROVIDERS = 12
_MISSING_MODELS_SHOWN = 6


class AssessmentStatus(Wire):
    """Whether the host's ratings of the models are present and current."""

    status: str
    required: bool
    as_of: str | None
    missing_models: tuple[str, ...] | None


class ProviderUse(Wire):
    """One provider's limits, and how much of them is used."""

    provider: str
    max_concurrency: int
    daily_token_cap: int
    weekly_token_cap: int
    used_today: int
    used_week: int
    remaining_daily: int
    remaining_weekly: int
    in_flight: int


class ProviderSlots(Wire):
    """How many experts one provider is running. `remaining` is None where there is no limit."""

    provider: str
    in_flight: int
    max_concurrency: int
    remaining: Nullable[int]


class Spending(Wire):
    """What some attempts cost, and how many were accepted."""

    attempts: int
    accepted: int
    cost_usd: Nullable[float]
    cost_per_accepted_usd: Nullable[float]
    input_tokens: int
    output_tokens: int
    cache_hit_rate: Nullable[float]


class ModelRecord(Spending):
    """How one model has done in one role."""

    model: str
    role: Role
    verdicts: dict[Verdict, int]
    excused: int
    success_rate: Nullable[float]
    first_pass_rate: Nullable[float]
    verification_pass_rate: Nullable[float]
    retry_rate: Nullable[float]
    average_attempts: Nullable[float]
    tool_errors: int
    tool_error_rate: Nullable[float]


def assessment_status(inputs: RoutingInputs) -> AssessmentStatus:
    assessment, models = inputs.assessment(), inputs.inventory.enabled
    return AssessmentStatus(
        status=flaw(assessment, models, inputs.clock()) or "current",
        required=inputs.settings.routing.require_assessment,
        as_of=timestamp(assessment.as_of.timestamp()) if assessment else None,
        missing_models=tuple(unassessed(assessment, models)[:_MISSING_MODELS_SHOWN]) or None,
    )


def provider_use(inputs: RoutingInputs, policy: RoutePolicy) -> list[ProviderUse]:
    """The busiest first."""
    used, in_flight = inputs.accounts.tokens_used(inputs.today()), inputs.accounts.in_flight()
    rows = []
    for account, model in {model.account: model for model in inputs.inventory.enabled}.items():
        limits, tokens = limits_of(model, policy), used.get(account, TokensUsed())
        rows.append(
            ProviderUse(
                provider=account,
                max_concurrency=limits.max_concurrency,
                daily_token_cap=limits.daily_token_cap,
                weekly_token_cap=limits.weekly_token_cap,
                used_today=round(tokens.today),
                used_week=round(tokens.this_week),
                remaining_daily=max(round(limits.daily_token_cap - tokens.today), 0),
                remaining_weekly=max(round(limits.weekly_token_cap - tokens.this_week), 0),
                in_flight=in_flight[account],
            )
        )
    return sorted(rows, key=lambda row: (-row.in_flight, -row.used_week))


def provider_slots(inputs: RoutingInputs) -> tuple[ProviderSlots, ...]:
    try:
        policy = inputs.policy_for_running_work()
    except ConfigError:  # status must still show what is running
        policy = RoutePolicy()
    return tuple(
        ProviderSlots(
            provider=use.provider,
            in_flight=use.in_flight,
            max_concurrency=use.max_concurrency,
            remaining=max(use.max_concurrency - use.in_flight, 0) if use.max_concurrency else None,
        )
        for use in provider_use(inputs, policy)[:_BUSIEST_PROVIDERS]
    )


def model_records(inputs: RoutingInputs) -> tuple[tuple[ModelRecord, ...], Spending]:
    """Each model in each role, and all of them together."""
    totals = inputs.samples.totals()
    return tuple(map(_model_record, totals)), _spending(totals)


def reminders(inputs: RoutingInputs, session: str, *, of_cost_policy: bool = True) -> list[str]:
    """What a host is told when it delegates."""
    preference, (_, problem) = inputs.preference(session), inputs.compositions()
    told = [clamp(problem, 500)] if problem else []
    told += policy_warnings(inputs, session)
    if of_cost_policy and not (preference.cost_policy or preference.composition):
        told.append(
            f"This session has no cost policy, so {inputs.cost_policy(preference)} applies; "
            "expert_build takes constraints.costPolicy: economy, balanced or speed."
        )
    return told


def policy_warnings(inputs: RoutingInputs, session: str) -> list[str]:
    policy, models, warnings = inputs.policy(), inputs.inventory.models, []
    own = session_rule(policy, session, inputs.clock())
    if own != policy.sessions.get(session, own):
        warnings.append(
            "This session's route policy is over 30 days old and has lapsed; renew its updatedAt."
        )
    denied = (*policy.system.deny, *own.deny)
    entries = (*policy.system.allow, *own.allow, *denied)
    accounts = {fold_name(name) for model in models for name in (model.account, model.provider)}
    idle = [e for e in entries if not any(covers([e], m, widely=e in denied) for m in models)]
    if idle := idle + [name for name in policy.providers if fold_name(name) not in accounts]:
        warnings.append(f"These entries of the route policy match no model: {listing(idle, 12)}.")
    return warnings


def setting_warnings(inputs: RoutingInputs) -> Iterator[str]:
    saved, problem = inputs.compositions()
    yield from filter(None, (problem, inputs.import_problem))
    if markers := inputs.markers():
        marked = {m.model: f"{m.kind} until {timestamp(m.until)}" for m in reversed(markers)}
        yield f"Marked: {grouped(marked)}; `expert-council reset '*'` clears that."
    models, settings = inputs.inventory.models, inputs.settings
    own = {fold_name(name) for model in models for name in (model.key, model.name)}
    wide = {fold_name(name) for model in models for name in names_of(model)}
    entries = {fold_name(name) for name in settings.billing.providers}
    referred = [p.billing_profile for p in settings.profiles.models.values() if p.billing_profile]
    composed = [s.model for c in saved.compositions for pool in c.roles.values() for s in pool]
    for what, names, known in (
        ("profiles match no model", settings.profiles.models, own),
        ("billing entries match no model", entries, wide | set(map(fold_name, referred))),
        ("billing profiles are not in billing.providers", referred, entries),
        ("models of compositions are not configured", composed, own),
    ):
        if unknown := sorted({name for name in names if fold_name(name) not in known}):
            yield f"These {what}: {listing(unknown, 12)}."


def _model_record(row: sqlite3.Row) -> ModelRecord:
    judged = row["accepted"] + row["failed"]
    return ModelRecord(
        model=row["model"],
        role=row["role"],
        verdicts={verdict: count for verdict in Verdict if (count := row[f"verdict {verdict}"])},
        excused=row["excused"],
        success_rate=_ratio(row["accepted"], judged),
        first_pass_rate=_ratio(row["first_passes"], judged),
        verification_pass_rate=_ratio(row["feedback_passed"], row["feedback_given"]),
        retry_rate=_ratio(row["attempts"] - row["executions"], row["attempts"]),
        average_attempts=_ratio(row["attempts"], row["executions"]),
        tool_errors=row["tool_errors"],
        tool_error_rate=_ratio(row["tool_errors"], row["tool_calls"]),
        **dict(_spending([row])),
    )


def _spending(rows: Sequence[sqlite3.Row]) -> Spending:
    def total(column: str) -> int:
        return sum(row[column] for row in rows)

    costs = [row["cost_usd"] for row in rows if row["cost_usd"] is not None]
    return Spending(
        attempts=total("attempts"),
        accepted=total("accepted"),
        cost_usd=round(sum(costs), 6) if costs else None,
        cost_per_accepted_usd=_ratio(sum(costs), total("accepted")) if costs else None,
        input_tokens=total("input_tokens"),
        output_tokens=total("output_tokens"),
        cache_hit_rate=_ratio(total("cache_read_tokens"), total("input_tokens")),
    )


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
