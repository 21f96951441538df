"""Planning a team for a task. Every function blocks."""

import hashlib
import secrets
from dataclasses import replace
from typing import Literal

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import UsageError
from orchestrator.domain.profiles import ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import (
    Alternative,
    BuildConstraints,
    BuildRequest,
    Detail,
    PlannedExpert,
    TeamPlan,
)
from orchestrator.domain.wire import Wire
from orchestrator.routing.candidates import MOST_MODELS, Candidate, flaw, unassessed
from orchestrator.routing.constraints import Constraints
from orchestrator.routing.router import Router, find
from orchestrator.routing.task_classes import classify, team
from orchestrator.store.plans import Preference
from orchestrator.support.text import clamp, grouped, listing, timestamp

_AUTO = "auto"
_HOW_TO_ASSESS = (
    "Research each of researchModels, then call expert_build with modelAssessment: asOf from the "
    "real clock, 1 to 12 source URLs, and scores from 0 to 10 for every one of requiredModels."
)


class CompactExpert(Wire):
    """One member of a plan, without scores and alternatives."""

    role: Role
    model: str
    reason: str
    read_only: bool
    reasoning_level: str


class CompactPlan(Wire):
    """A plan, without its task."""

    id: str
    task_class: str
    cost_policy: CostPolicy
    composition: str | None
    experts: tuple[CompactExpert, ...]
    warnings: tuple[str, ...]

    @staticmethod
    def of(plan: TeamPlan) -> "CompactPlan":
        compact = CompactPlan.model_validate(plan, from_attributes=True)
        return compact.with_changes(warnings=[clamp(each, 500) for each in plan.warnings[:5]])


class _MenuEntry(Wire):
    name: str
    roles_summary: dict[Role, int] | None = None
    description: str | None = None


class _CompactReply(CompactPlan):
    composition_menu: tuple[_MenuEntry, ...] | None
    detail: Detail = "compact"
    full_detail_hint: str = 'detail: "full" adds scores and alternatives.'


class _FullReply(TeamPlan):
    composition_menu: tuple[_MenuEntry, ...] | None
    detail: Detail = "full"


BuildReply = _CompactReply | _FullReply


class AssessmentRequired(Wire):
    """What the host must do first, if the operator requires ratings of the models."""

    status: Literal["model-assessment-required"] = "model-assessment-required"
    reason: str | None
    required_models: tuple[str, ...]
    research_models: tuple[str, ...]
    missing_models: tuple[str, ...]
    instructions: str = _HOW_TO_ASSESS
    provider_billing: dict[str, str]


def build(
    inputs: RoutingInputs, request: BuildRequest, session: str
) -> BuildReply | AssessmentRequired:
    preference, constraints = _terms(inputs, request, session)
    warnings = _submit(inputs, request.model_assessment) if request.model_assessment else []
    if missing := missing_assessment(inputs, request.model_assessment):
        return missing

    plan = _make_plan(inputs, request, preference, constraints, warnings)
    inputs.plans.add(plan, inputs.clock())
    if request.composition or (request.constraints and request.constraints.cost_policy):
        inputs.plans.prefer(session, preference, inputs.clock())

    menu = None if preference.composition or preference.cost_policy else _menu(inputs)
    if request.detail == "full":
        return _FullReply(composition_menu=menu, **dict(plan))
    return _CompactReply(composition_menu=menu, **dict(CompactPlan.of(plan)))


def plan_readers(inputs: RoutingInputs, request: BuildRequest, session: str) -> TeamPlan:
    """For one run, so it binds no session. The writer is chosen once its checks are known."""
    plan = _make_plan(inputs, request, *_terms(inputs, request, session), [])
    plan = plan.with_changes(experts=tuple(expert for expert in plan.experts if expert.read_only))
    inputs.plans.add(plan, inputs.clock())
    return plan


def _terms(
    inputs: RoutingInputs, request: BuildRequest, session: str
) -> tuple[Preference, Constraints]:
    limits = request.constraints or BuildConstraints()
    preference = _preference(inputs, request.composition, limits.cost_policy, session)
    window = limits.minimum_context_window
    return preference, inputs.constraints(session, preference.composition, window)


def _make_plan(
    inputs: RoutingInputs,
    request: BuildRequest,
    preference: Preference,
    constraints: Constraints,
    warnings: list[str],
) -> TeamPlan:
    routing, limits = inputs.settings.routing, request.constraints or BuildConstraints()
    task_class = classify(request.task, routing.task_classification)
    roles = team(task_class, limits.max_experts or routing.max_experts)
    policy = inputs.cost_policy(preference)
    experts, notes = _choose_experts(inputs, roles, policy, constraints)
    keys = "\n".join(sorted(model.key for model in inputs.inventory.enabled))
    return TeamPlan(
        id=f"council_{secrets.token_hex(6)}",
        task=request.task,
        task_class=task_class,
        experts=tuple(experts),
        warnings=(*warnings, *notes, *filter(None, [inputs.compositions()[1]])),
        cost_policy=policy,
        composition=preference.composition,
        minimum_context_window=limits.minimum_context_window,
        created_at=timestamp(inputs.clock()),
        inventory_fingerprint=hashlib.sha256(keys.encode()).hexdigest()[:16],
    )


def _menu(inputs: RoutingInputs) -> tuple[_MenuEntry, ...]:
    saved = [
        _MenuEntry(
            name=composition.name,
            roles_summary={role: len(pool) for role, pool in composition.roles.items() if pool},
        )
        for composition in inputs.compositions()[0].compositions[:3]
    ]
    any_model = "Any model, by constraints.costPolicy: economy, balanced or speed."
    return (*saved, _MenuEntry(name=_AUTO, description=any_model))


def missing_assessment(
    inputs: RoutingInputs, submitted: ModelAssessment | None = None
) -> AssessmentRequired | None:
    if not inputs.settings.routing.require_assessment:
        return None
    models, now, stored = inputs.inventory.enabled, inputs.clock(), inputs.assessment()
    if not flaw(stored, models, now):
        return None
    assessment = submitted or stored
    reason = flaw(assessment, models, now) or flaw(stored, models, now)
    required = tuple(model.key for model in models)[:MOST_MODELS]
    missing = tuple(unassessed(assessment, models)[:MOST_MODELS])
    billing = {c.model.provider: c.billing.type.value for c in inputs.candidates()}
    return AssessmentRequired(
        reason=reason,
        required_models=required,
        research_models=required if reason == "stale" else missing,
        missing_models=missing,
        provider_billing=billing,
    )


def _preference(
    inputs: RoutingInputs, composition: str | None, policy: CostPolicy | None, session: str
) -> Preference:
    current = inputs.preference(session)
    saved = {saved.name for saved in inputs.compositions()[0].compositions}
    if composition == _AUTO and _AUTO not in saved:
        composition, policy = None, policy or inputs.cost_policy(current)
    if composition or policy:
        return replace(current, composition=composition, cost_policy=policy or current.cost_policy)
    return current


def _submit(inputs: RoutingInputs, assessment: ModelAssessment) -> list[str]:
    """Keeps it, or says why not. Where none is required, a partial one is better than none."""
    models, now = inputs.inventory.enabled, inputs.clock()
    problem = flaw(assessment, models, now)
    if problem == "inventory-changed":
        missing = unassessed(assessment, models)
        problem = f"without {listing(missing, 5)}"
        required = inputs.settings.routing.require_assessment
        if not required and len(missing) < len(models) and flaw(inputs.assessment(), models, now):
            problem = None
    if problem is None and not inputs.plans.assess(assessment):
        problem = "older than the one that is kept"
    return [f"The submitted modelAssessment was not used: it is {problem}."] if problem else []


def _choose_experts(
    inputs: RoutingInputs, roles: tuple[Role, ...], policy: CostPolicy, constraints: Constraints
) -> tuple[list[PlannedExpert], list[str]]:
    candidates = inputs.candidates()
    experts: list[PlannedExpert] = []
    chosen_so_far: list[Candidate] = []
    warnings: list[str] = []
    excluded: dict[str, str] = {}
    for role in roles:
        # Whether a check exists is known only at delegation, which then says so.
        records = inputs.samples.records(role)
        router = Router(
            settings=inputs.settings,
            candidates=candidates,
            role=role,
            policy=policy,
            has_success_check=True,
            constraints=constraints,
            records=records,
            gate_record=inputs.samples.gate_record(had_check=True),
            colleagues=tuple(chosen_so_far),
        )
        if router.eligible:
            experts.append(_expert(router))
            chosen_so_far.append(find(candidates, experts[-1].model))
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
