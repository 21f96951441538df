"""Building a council for a task."""

import hashlib
import secrets
from dataclasses import replace

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import UsageError
from orchestrator.domain.profiles import ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import (
    Alternative,
    BuildConstraints,
    BuildRequest,
    PlannedExpert,
    TeamPlan,
)
from orchestrator.domain.wire import Json
from orchestrator.routing.assessment import MOST_MODELS, flaw, unassessed
from orchestrator.routing.candidates import Candidate
from orchestrator.routing.classify import classify, team
from orchestrator.routing.constraints import Constraints
from orchestrator.routing.router import Router, find
from orchestrator.store.plans import Preference
from orchestrator.support.text import clamp, grouped, listing, timestamp

_AUTO = "auto"
_COMPACT_EXPERT = ("role", "model", "reason", "readOnly", "reasoningLevel")
_HOW_TO_ASSESS = (
    "Research each of researchModels, then call expert_build with modelAssessment: asOf from the "
    "real clock, 1 to 12 source URLs, and scores from 0 to 10 for every one of requiredModels."
)


def build(sources: RoutingInputs, request: BuildRequest, session: str) -> Json:
    preference, constraints = _terms(sources, request, session)
    warnings = _submit(sources, request.model_assessment) if request.model_assessment else []
    if gate := missing_assessment(sources, request.model_assessment):
        return gate

    plan = _draw_up(sources, request, preference, constraints, warnings)
    sources.plans.add(plan, sources.clock())
    if request.composition or (request.constraints and request.constraints.cost_policy):
        sources.plans.prefer(session, preference, sources.clock())

    reply = plan.to_json() if request.detail == "full" else compact(plan)
    if not (preference.composition or preference.cost_policy):
        reply["compositionMenu"] = menu(sources)
    reply["detail"] = request.detail
    if request.detail == "compact":
        reply["fullDetailHint"] = 'detail: "full" adds scores and alternatives.'
    return reply


def plan_readers(sources: RoutingInputs, request: BuildRequest, session: str) -> TeamPlan:
    """For one run, so it binds no session. The writer is chosen once its checks are known."""
    plan = _draw_up(sources, request, *_terms(sources, request, session), [])
    plan = plan.model_copy(update={"experts": tuple(e for e in plan.experts if e.read_only)})
    sources.plans.add(plan, sources.clock())
    return plan


def _terms(
    sources: RoutingInputs, request: BuildRequest, session: str
) -> tuple[Preference, Constraints]:
    limits = request.constraints or BuildConstraints()
    preference = _preference(sources, request.composition, limits.cost_policy, session)
    window = limits.minimum_context_window
    return preference, sources.constraints(session, preference.composition, window)


def _draw_up(
    sources: RoutingInputs,
    request: BuildRequest,
    preference: Preference,
    constraints: Constraints,
    warnings: list[str],
) -> TeamPlan:
    routing, limits = sources.settings.routing, request.constraints or BuildConstraints()
    task_class = classify(request.task, routing.task_classification)
    roles = team(task_class, limits.max_experts or routing.max_experts)
    policy = sources.cost_policy(preference)
    experts, notes = _staff(sources, roles, policy, constraints)
    keys = "\n".join(sorted(model.key for model in sources.inventory.enabled))
    return TeamPlan(
        id=f"council_{secrets.token_hex(6)}",
        task=request.task,
        task_class=task_class,
        experts=tuple(experts),
        warnings=(*warnings, *notes, *filter(None, [sources.compositions()[1]])),
        cost_policy=policy,
        composition=preference.composition,
        minimum_context_window=limits.minimum_context_window,
        created_at=timestamp(sources.clock()),
        inventory_fingerprint=hashlib.sha256(keys.encode()).hexdigest()[:16],
    )


def compact(plan: TeamPlan) -> Json:
    whole = plan.to_json()
    reply: Json = {
        k: whole[k] for k in ("id", "taskClass", "costPolicy", "composition") if k in whole
    }
    reply["experts"] = [{key: e[key] for key in _COMPACT_EXPERT} for e in whole["experts"]]
    reply["warnings"] = [clamp(warning, 500) for warning in plan.warnings[:5]]
    return reply


def menu(sources: RoutingInputs) -> list[Json]:
    saved: list[Json] = [
        {
            "name": composition.name,
            "rolesSummary": {
                role.value: len(pool) for role, pool in composition.roles.items() if pool
            },
        }
        for composition in sources.compositions()[0].compositions[:3]
    ]
    any_model = "Any model, by constraints.costPolicy: economy, balanced or speed."
    return [*saved, {"name": _AUTO, "description": any_model}]


def missing_assessment(
    sources: RoutingInputs, submitted: ModelAssessment | None = None
) -> Json | None:
    """What the host must do first, if the operator requires an assessment and there is none."""
    if not sources.settings.routing.require_assessment:
        return None
    models, now, stored = sources.inventory.enabled, sources.clock(), sources.assessment()
    if not flaw(stored, models, now):
        return None
    assessment = submitted or stored
    reason = flaw(assessment, models, now) or flaw(stored, models, now)
    required = [model.key for model in models][:MOST_MODELS]
    missing = unassessed(assessment, models)[:MOST_MODELS]
    billing = {c.model.provider: c.billing.type.value for c in sources.candidates()}
    return {
        "status": "model-assessment-required",
        "reason": reason,
        "requiredModels": required,
        "researchModels": required if reason == "stale" else missing,
        "missingModels": missing,
        "instructions": _HOW_TO_ASSESS,
        "providerBilling": billing,
    }


def _preference(
    sources: RoutingInputs, composition: str | None, policy: CostPolicy | None, session: str
) -> Preference:
    current = sources.preference(session)
    saved = {saved.name for saved in sources.compositions()[0].compositions}
    if composition == _AUTO and _AUTO not in saved:
        composition, policy = None, policy or sources.cost_policy(current)
    if composition or policy:
        return replace(current, composition=composition, cost_policy=policy or current.cost_policy)
    return current


def _submit(sources: RoutingInputs, assessment: ModelAssessment) -> list[str]:
    """Keeps it, or says why not. Where none is required, a partial one is better than none."""
    models, now = sources.inventory.enabled, sources.clock()
    problem = flaw(assessment, models, now)
    if problem == "inventory-changed":
        missing = unassessed(assessment, models)
        problem = f"without {listing(missing, 5)}"
        required = sources.settings.routing.require_assessment
        if not required and len(missing) < len(models) and flaw(sources.assessment(), models, now):
            problem = None
    if problem is None and not sources.plans.assess(assessment):
        problem = "older than the one that is kept"
    return [f"The submitted modelAssessment was not used: it is {problem}."] if problem else []


def _staff(
    sources: RoutingInputs, roles: tuple[Role, ...], policy: CostPolicy, constraints: Constraints
) -> tuple[list[PlannedExpert], list[str]]:
    candidates = sources.candidates()
    experts: list[PlannedExpert] = []
    seated: list[Candidate] = []
    warnings: list[str] = []
    excluded: dict[str, str] = {}
    for role in roles:
        # Whether a check exists is known only at delegation, which then says so.
        records = sources.samples.records(role)
        router = Router(
            sources.settings, candidates, role, policy, True, constraints, records, tuple(seated)
        )
        if router.eligible:
            experts.append(_expert(router))
            seated.append(find(candidates, experts[-1].model))
            excluded |= router.excluded
        else:
            warnings.append(router.why_nobody())
    if not experts:
        raise UsageError(warnings[0])
    if excluded:
        warnings.append(f"Left out of one role or more: {grouped(excluded)}.")
    return experts, warnings


def _expert(router: Router) -> PlannedExpert:
    (choice,) = router.choose_models()
    chosen = find(router.candidates, choice.model.key)
    others = [candidate for candidate in router.eligible if candidate is not chosen][:3]
    return PlannedExpert(
        role=router.role,
        model=chosen.key,
        reason=choice.reason,
        read_only=not router.role.writes,
        reasoning_level=choice.reasoning_level,
        provider=chosen.model.provider,
        family=chosen.family,
        score=round(router.score(chosen), 3),
        alternatives=tuple(
            Alternative(
                model=c.key, score=round(router.score(c), 3), reason=router.explain_score(c)
            )
            for c in others
        ),
    )
