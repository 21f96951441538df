"""`expert_inspect`: models, policy, limits and warnings. A compact view stays small."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic.alias_generators import to_camel

from orchestrator.config.loading import Configuration, user_config_file
from orchestrator.council.models import views
from orchestrator.council.models.inputs import Routing, RoutingInputs
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.errors import ConfigError, CouncilError
from orchestrator.domain.executions import Caller
from orchestrator.domain.profiles import BillingType, ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import Detail
from orchestrator.domain.wire import Nullable, Wire
from orchestrator.experts.skills import available_skills
from orchestrator.routing.candidates import Candidate
from orchestrator.routing.constraints import forbidden, session_rule
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop, off_loop_quick

_SHOWN = 6


class _Role(Wire):
    role: Role
    read_only: bool


class _EffectiveRule(Wire):
    deny: tuple[str, ...]
    allow: tuple[str, ...] | None


class _Policy(Wire):
    session_key: str
    source_path: str
    effective: _EffectiveRule | None = None
    error: str | None = None


class _RosterEntry(Wire):
    model: str
    reasoning_level: str


class _Roster(Wire):
    name: str
    roles: dict[Role, tuple[str | _RosterEntry, ...]] | None


class CompositionList(Wire):
    """The saved rosters, and the one that a session uses."""

    source_path: str
    session_key: str
    compositions: tuple[_Roster, ...]
    session_binding: str | None
    warnings: tuple[str, ...] | None


class _Price(Wire):
    input: float
    output: float


class ModelDetails(Wire):
    """One model, with the host that gets its requests."""

    key: str
    name: str
    provider: str
    id: str
    host: Nullable[str]
    family: str
    enabled: bool
    context_window: Nullable[int]
    price: Nullable[_Price]
    capabilities: dict[str, float]


class ModelList(Wire):
    """Every model, and what is wrong with their settings."""

    models: tuple[ModelDetails, ...]
    warnings: tuple[str, ...]


class _Billing(Wire):
    billing_type: BillingType
    cost_multiplier: float


class _Counts(Wire):
    model_count: int
    provider_count: int
    role_count: int
    enabled_skill_count: int


class _Provider(Wire):
    provider: str
    model_count: int
    billing_type: str


class _Abilities(Wire):
    mutation: bool
    workspace_isolation: str = "container"
    interactions: bool
    event_stream: bool
    limitations: tuple[str, ...]


class _Observability(Wire):
    expert_window: str
    stream_to_host: bool
    redact_tool_args: bool


class _OperatorSettings(Wire):
    path: str
    exists: bool
    provisioning_mode: str
    min_verdict: str
    expert_lifetime: str
    observability: _Observability


class Inspection(Wire):
    """The parts that are optional belong to the compact view or to the full one."""

    detail: Detail
    roles: tuple[_Role, ...]
    model_assessment: views.AssessmentStatus | ModelAssessment | None
    cost_policy: CostPolicy
    route_policy: _Policy
    provider_limits: tuple[views.ProviderUse, ...] | None
    compositions: CompositionList
    skills: tuple[str, ...]
    runtime_capabilities: _Abilities
    operator_config: _OperatorSettings
    warnings: tuple[str, ...]
    summary: _Counts | None = None
    providers: tuple[_Provider, ...] | None = None
    full_detail_hint: str | None = None
    models: tuple[ModelDetails, ...] | None = None
    billing: dict[str, _Billing] | None = None
    billing_sources: dict[str, str] | None = None
    model_assessment_status: views.AssessmentStatus | None = None


@dataclass(frozen=True, slots=True)
class Inspector:
    """Describes this installation without running anything."""

    configuration: Configuration
    warnings: Sequence[str]
    routing: Routing
    sandboxes: Sandboxes

    async def inspect(self, detail: Detail, caller: Caller) -> Inspection:
        inputs, security = await self.routing.inputs(), self.configuration.settings.security
        skills = await off_loop(available_skills, security, Path.home(), caller.workspace)
        try:
            await self.sandboxes.require_writing()
            limitations: tuple[str, ...] = ()
        except CouncilError as error:
            limitations = (str(error),)
        return await off_loop_quick(
            inspect,
            inputs,
            caller.session,
            detail,
            files=self.configuration.files,
            skills=tuple(skill.name for skill in skills),
            limitations=limitations,
            warnings=self.warnings,
        )


def inspect(
    inputs: RoutingInputs,
    session: str,
    detail: Detail = "compact",
    *,
    files: Sequence[Path] = (),
    skills: tuple[str, ...] = (),
    limitations: tuple[str, ...] = (),
    warnings: Sequence[str] = (),
) -> Inspection:
    most, candidates = None if detail == "full" else _SHOWN, inputs.candidates()
    policy, security = _policy(inputs, session, most), inputs.settings.security
    limits = None if policy.error else tuple(views.provider_use(inputs, inputs.policy())[:most])
    routing_warnings = list_models(inputs, session).warnings
    if most:
        routing_warnings = tuple(clamp(warning, 300) for warning in routing_warnings[:4])
    inspection = Inspection(
        detail=detail,
        roles=tuple(_Role(role=role, read_only=not role.writes) for role in Role),
        model_assessment=views.assessment_status(inputs) if most else inputs.assessment(),
        cost_policy=inputs.cost_policy(inputs.preference(session)),
        route_policy=policy,
        provider_limits=limits,
        compositions=list_compositions(inputs, session, most).with_changes(warnings=None),
        skills=skills,
        runtime_capabilities=_Abilities(
            mutation=not limitations,
            interactions=security.interaction_rounds > 0,
            event_stream=security.observability.expert_window == "interactive",
            limitations=limitations,
        ),
        operator_config=_OperatorSettings(
            path=str(files[-1] if files else user_config_file()),
            exists=bool(files),
            provisioning_mode=security.workspace_provisioning.mode,
            min_verdict=inputs.settings.gate.min_verdict,
            expert_lifetime=security.expert_lifetime,
            observability=_Observability.model_validate(dict(security.observability)),
        ),
        warnings=(*warnings, *routing_warnings),
    )
    if most:
        return _with_summary(inspection, [c for c in candidates if c.model.enabled])
    return inspection.with_changes(
        models=tuple(map(_details, candidates)),
        billing={
            c.key: _Billing(billing_type=c.billing.type, cost_multiplier=c.billing.multiplier)
            for c in candidates
        },
        billing_sources={c.key: c.billing.source for c in candidates},
        model_assessment_status=views.assessment_status(inputs),
    )


def list_models(inputs: RoutingInputs, session: str) -> ModelList:
    models = tuple(map(_details, inputs.candidates()))
    warnings = [*views.setting_warnings(inputs), *inputs.inventory.notes]
    try:
        warnings += views.policy_warnings(inputs, session)
    except ConfigError as error:
        warnings.insert(0, str(error))
    return ModelList(models=models, warnings=tuple(warnings))


def list_compositions(
    inputs: RoutingInputs, session: str, most: int | None = None
) -> CompositionList:
    """With `most`, only that many, and by name alone."""
    saved, problem = inputs.compositions()
    rosters = []
    for composition in saved.compositions[:most]:
        roles = {
            role: tuple(
                _RosterEntry(model=entry.model, reasoning_level=entry.reasoning_level)
                if entry.reasoning_level
                else entry.model
                for entry in pool
            )
            for role, pool in composition.roles.items()
        }
        rosters.append(_Roster(name=composition.name, roles=None if most else roles))
    return CompositionList(
        source_path=str(inputs.paths.compositions),
        session_key=session,
        compositions=tuple(rosters),
        session_binding=inputs.preference(session).composition,
        warnings=(problem,) if problem else (),
    )


def _policy(inputs: RoutingInputs, session: str, most: int | None) -> _Policy:
    path = str(inputs.paths.route_policy)
    try:
        policy = inputs.policy()
    except ConfigError as error:
        return _Policy(session_key=session, source_path=path, error=clamp(str(error), 500))
    system, own = policy.system, session_rule(policy, session, inputs.clock())
    allow = system.allow or own.allow or None
    if system.allow and own.allow:  # a provider on one list meets its models on the other
        allow = tuple(m.key for m in inputs.inventory.enabled if not forbidden(m, system, own))
    deny = tuple(dict.fromkeys(system.deny + own.deny))
    effective = _EffectiveRule(deny=deny[:most], allow=allow and allow[:most])
    return _Policy(session_key=session, source_path=path, effective=effective)


def _with_summary(inspection: Inspection, enabled: Sequence[Candidate]) -> Inspection:
    counts = Counter(candidate.model.provider for candidate in enabled)
    billing = {
        name: {c.billing.type for c in enabled if c.model.provider == name} for name in counts
    }
    return inspection.with_changes(
        summary=_Counts(
            model_count=len(enabled),
            provider_count=len(counts),
            role_count=len(Role),
            enabled_skill_count=len(inspection.skills),
        ),
        providers=tuple(
            _Provider(
                provider=name, model_count=count, billing_type="/".join(sorted(billing[name]))
            )
            for name, count in counts.most_common(_SHOWN)
        ),
        full_detail_hint=f'Lists stop at {_SHOWN}; detail: "full" has all, and each model.',
    )


def _details(candidate: Candidate) -> ModelDetails:
    model, price = candidate.model, candidate.price
    return ModelDetails(
        key=candidate.key,
        name=model.name,
        provider=model.provider,
        id=model.model_id,
        host=model.host or None,
        family=candidate.family,
        enabled=model.enabled,
        context_window=model.context_window,
        price=_Price(input=price.input, output=price.output) if price else None,
        capabilities={to_camel(name): score for name, score in candidate.capabilities.items()},
    )
