"""Routing's state as JSON. A compact view stays small however many models there are."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic.alias_generators import to_camel

from orchestrator.config.route_policy import RoutePolicy
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.experience import TokensUsed, names_of
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import Detail
from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Json
from orchestrator.routing.assessment import flaw, unassessed
from orchestrator.routing.candidates import Candidate, fold_name
from orchestrator.routing.constraints import covers, forbidden, limits_of, session_rule
from orchestrator.support.text import clamp, grouped, listing, timestamp

_SHOWN = 6


def inspect(sources: RoutingInputs, session: str, detail: Detail) -> Json:
    most = None if detail == "full" else _SHOWN
    candidates = sources.candidates()
    warnings = [*setting_warnings(sources), *sources.inventory.notes]
    reply: Json = {
        "roles": [{"role": role.value, "readOnly": not role.writes} for role in Role],
        "modelAssessment": assessment_status(sources),
        "costPolicy": sources.cost_policy(sources.preference(session)).value,
        "routePolicy": {"sessionKey": session, "sourcePath": str(sources.paths.route_policy)},
    }
    try:
        policy = sources.policy()
    except ConfigError as error:
        reply["routePolicy"]["error"] = clamp(str(error), 500)
        warnings.insert(0, str(error))
    else:
        reply["routePolicy"]["effective"] = _effective(sources, policy, session, most)
        reply["providerLimits"] = provider_limits(sources, policy)[:most]
        warnings += policy_warnings(sources, policy, session)
    saved = compositions(sources, session)
    if most and saved["compositions"]:
        saved["compositions"] = [{"name": each["name"]} for each in saved["compositions"][:most]]
    reply["compositions"] = {key: value for key, value in saved.items() if key != "warnings"}
    if most:
        reply |= _summary(candidates)
        reply["warnings"] = [clamp(warning, 300) for warning in warnings[:4]]
        reply["fullDetailHint"] = f'Lists stop at {most}; detail: "full" has all, and each model.'
    else:
        reply |= _details(sources, candidates) | {"warnings": warnings}
    return reply | {"detail": detail}


def compositions(sources: RoutingInputs, session: str) -> Json:
    saved, problem = sources.compositions()
    reply: Json = {
        "sourcePath": str(sources.paths.compositions),
        "sessionKey": session,
        "compositions": [
            {
                "name": composition.name,
                "roles": {
                    role.value: [
                        {"model": seat.model, "reasoningLevel": seat.reasoning_level}
                        if seat.reasoning_level
                        else seat.model
                        for seat in pool
                    ]
                    for role, pool in composition.roles.items()
                },
            }
            for composition in saved.compositions
        ],
        "warnings": [problem] if problem else [],
    }
    bound = sources.preference(session).composition
    return reply | {"sessionBinding": bound} if bound else reply


def assessment_status(sources: RoutingInputs) -> Json:
    assessment, models = sources.assessment(), sources.inventory.enabled
    status: Json = {
        "status": flaw(assessment, models, sources.clock()) or "current",
        "required": sources.settings.routing.require_assessment,
    }
    if assessment:
        status["asOf"] = timestamp(assessment.as_of.timestamp())
    if missing := unassessed(assessment, models):
        status["missingModels"] = missing[:_SHOWN]
    return status


def provider_limits(sources: RoutingInputs, policy: RoutePolicy) -> list[Json]:
    """The busiest first."""
    used, in_flight = sources.accounts.tokens_used(sources.today()), sources.accounts.in_flight()
    rows: list[Json] = []
    for account, model in {model.account: model for model in sources.inventory.enabled}.items():
        limits, tokens = limits_of(model, policy), used.get(account, TokensUsed())
        rows.append(
            {
                "provider": account,
                "maxConcurrency": limits.max_concurrency,
                "dailyTokenCap": limits.daily_token_cap,
                "weeklyTokenCap": limits.weekly_token_cap,
                "usedToday": round(tokens.today),
                "usedWeek": round(tokens.this_week),
                "remainingDaily": max(round(limits.daily_token_cap - tokens.today), 0),
                "remainingWeekly": max(round(limits.weekly_token_cap - tokens.this_week), 0),
                "inFlight": in_flight[account],
            }
        )
    return sorted(rows, key=lambda row: (-row["inFlight"], -row["usedWeek"]))


def report(sources: RoutingInputs) -> Json:
    totals = sources.samples.totals()
    return {"rows": [_report_row(row) for row in totals], "total": _spending(totals)}


def _report_row(row: sqlite3.Row) -> Json:
    judged = row["accepted"] + row["failed"]
    return {
        "model": row["model"],
        "role": row["role"],
        **_spending([row]),
        "verdicts": {v.value: count for v in Verdict if (count := row[f"verdict {v}"])},
        "excused": row["excused"],
        "successRate": _ratio(row["accepted"], judged),
        "firstPassRate": _ratio(row["first_passes"], judged),
        "verificationPassRate": _ratio(row["feedback_passed"], row["feedback_given"]),
        "retryRate": _ratio(row["attempts"] - row["executions"], row["attempts"]),
        "averageAttempts": _ratio(row["attempts"], row["executions"]),
        "toolErrors": row["tool_errors"],
        "toolErrorRate": _ratio(row["tool_errors"], row["tool_calls"]),
    }


def _spending(rows: Sequence[sqlite3.Row]) -> Json:
    def total(column: str) -> float:
        return sum(row[column] or 0 for row in rows)

    priced = any(row["cost_usd"] is not None for row in rows)
    return {
        "attempts": total("attempts"),
        "accepted": total("accepted"),
        "costUsd": round(total("cost_usd"), 6) if priced else None,
        "costPerAcceptedUsd": _ratio(total("cost_usd"), total("accepted")) if priced else None,
        "inputTokens": total("input_tokens"),
        "outputTokens": total("output_tokens"),
        "cacheHitRate": _ratio(total("cache_read_tokens"), total("input_tokens")),
    }


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None


def _summary(candidates: Sequence[Candidate]) -> Json:
    enabled = [candidate for candidate in candidates if candidate.model.enabled]
    counts = Counter(candidate.model.provider for candidate in enabled)
    return {
        "summary": {
            "modelCount": len(enabled),
            "providerCount": len(counts),
            "roleCount": len(Role),
        },
        "providers": [
            {
                "provider": provider,
                "modelCount": count,
                "billingType": "/".join(
                    sorted({c.billing.type for c in enabled if c.model.provider == provider})
                ),
            }
            for provider, count in counts.most_common(_SHOWN)
        ],
    }


def _details(sources: RoutingInputs, candidates: Sequence[Candidate]) -> Json:
    assessment = sources.assessment()
    return {
        "models": [
            {
                "key": c.key,
                "name": c.model.name,
                "provider": c.model.provider,
                "id": c.model.model_id,
                "host": c.model.host or None,
                "family": c.family,
                "enabled": c.model.enabled,
                "contextWindow": c.model.context_window,
                "price": c.price and {"input": c.price.input, "output": c.price.output},
                "capabilities": {to_camel(name): v for name, v in c.capabilities.items()},
            }
            for c in candidates
        ],
        "billing": {
            c.key: {"billingType": c.billing.type.value, "costMultiplier": c.billing.multiplier}
            for c in candidates
        },
        "billingSources": {c.key: c.billing.source for c in candidates},
        "modelAssessment": assessment.to_json() if assessment else None,
        "modelAssessmentStatus": assessment_status(sources),
    }


def _effective(sources: RoutingInputs, policy: RoutePolicy, session: str, most: int | None) -> Json:
    system, own = policy.system, session_rule(policy, session, sources.clock())
    effective = {"deny": list(dict.fromkeys(system.deny + own.deny))[:most]}
    if system.allow and own.allow:
        # A provider on one list meets its models on the other.
        models = sources.inventory.enabled
        effective["allow"] = [m.key for m in models if not forbidden(m, system, own)][:most]
    elif allow := system.allow or own.allow:
        effective["allow"] = list(allow[:most])
    return effective


def policy_warnings(sources: RoutingInputs, policy: RoutePolicy, session: str) -> Iterator[str]:
    own = session_rule(policy, session, sources.clock())
    if own != policy.sessions.get(session, own):
        yield "This session's route policy is over 30 days old and has lapsed; renew its updatedAt."
    denied = (*policy.system.deny, *own.deny)
    entries = (*policy.system.allow, *own.allow, *denied)
    models = sources.inventory.models
    accounts = {fold_name(name) for model in models for name in (model.account, model.provider)}
    idle = [e for e in entries if not any(covers([e], m, widely=e in denied) for m in models)]
    if idle := idle + [name for name in policy.providers if fold_name(name) not in accounts]:
        yield f"These entries of the route policy match no model: {listing(idle)}."


def setting_warnings(sources: RoutingInputs) -> Iterator[str]:
    saved, problem = sources.compositions()
    yield from filter(None, (problem, sources.import_problem))
    if markers := sources.markers():
        marked = {m.model: f"{m.kind} until {timestamp(m.until)}" for m in reversed(markers)}
        yield f"Marked: {grouped(marked)}; `expert-council reset '*'` clears that."
    models, settings = sources.inventory.models, sources.settings
    own = {fold_name(name) for model in models for name in (model.key, model.name)}
    wide = {fold_name(name) for model in models for name in names_of(model)}
    entries = {fold_name(name) for name in settings.billing.providers}
    referred = [p.billing_profile for p in settings.profiles.models.values() if p.billing_profile]
    seats = [s.model for c in saved.compositions for pool in c.roles.values() for s in pool]
    for what, names, known in (
        ("profiles match no model", settings.profiles.models, own),
        ("billing entries match no model", entries, wide | set(map(fold_name, referred))),
        ("billing profiles are not in billing.providers", referred, entries),
        ("models of compositions are not configured", seats, own),
    ):
        if unknown := sorted({name for name in names if fold_name(name) not in known}):
            yield f"These {what}: {listing(unknown)}."
