"""Choosing models for an assignment, and learning from how they did. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.errors import UsageError
from orchestrator.domain.experience import Marker
from orchestrator.domain.models import hosts_of
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import Choice, EscalateRequest, Step
from orchestrator.domain.wire import Wire
from orchestrator.routing import escalation
from orchestrator.routing.constraints import covers
from orchestrator.routing.escalation import outcome_of
from orchestrator.routing.markers import markers_for
from orchestrator.routing.router import Router, find
from orchestrator.store.plans import Preference
from orchestrator.support.text import clamp, listing


class EscalationAdvice(Wire):
    """What to do after the failures that a host reported."""

    action: Literal["retry", "escalate", "stop"]
    reason: str
    model: str | None
    corrected_instruction: str | None


class ResetReply(Wire):
    """The models whose outage markers were cleared."""

    cleared: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ModelSelector:
    """Routes one assignment. A success check is a test that could show that the task is done."""

    inputs: RoutingInputs
    assignment: Assignment
    session: str

    def choose_models(self, *, has_success_check: bool) -> tuple[Choice, ...]:
        """Those that try first, the best first."""
        require_a_model(self.inputs)
        return self._router(has_success_check).choose_models(self.assignment.candidates)

    def hosts(self) -> list[str]:
        """Those that may receive the assignment's code."""
        return hosts_of(candidate.model for candidate in self._router(True).within_reach())

    def next_step(self, attempts: Sequence[AttemptGrade], *, has_success_check: bool) -> Step:
        # From the attempts too, in case their markers could not be stored.
        models, now = self.inputs.inventory.models, self.inputs.clock()
        markers: list[Marker] = []
        for attempt in attempts:
            markers += markers_for(attempt, models, now, markers)
        try:
            router = self._router(has_success_check, markers)
        except UsageError as error:  # a file was spoilt meanwhile; the work so far is still wanted
            return Step("stop", str(error))
        return escalation.next_step(router, attempts)

    def _router(self, has_success_check: bool, markers: Sequence[Marker] = ()) -> Router:
        inputs, assignment, role = self.inputs, self.assignment, self.assignment.role
        plan = inputs.plan(assignment.council_id) if assignment.council_id else None
        preference = inputs.preference(self.session)
        if plan:
            preference = Preference(plan.cost_policy, plan.composition)
        window = plan.minimum_context_window if plan else None
        constraints = inputs.constraints(self.session, preference.composition, window)
        candidates = inputs.candidates()
        authors = inputs.samples.models_of(assignment.based_on) if assignment.based_on else []
        return Router(
            settings=inputs.settings,
            candidates=candidates,
            role=role,
            policy=inputs.cost_policy(preference),
            has_success_check=has_success_check,
            constraints=replace(
                constraints,
                markers=(*constraints.markers, *markers),
                max_cost_usd=assignment.max_cost_usd,
            ),
            records=inputs.samples.records(role),
            gate_record=inputs.samples.gate_record(had_check=has_success_check),
            colleagues=[c for c in candidates if c.key in authors and not role.writes],
            pin=assignment.model,
            planned=next((e for e in plan.experts if e.role is role), None) if plan else None,
            reasoning_level=assignment.reasoning_level,
        )


def require_a_model(inputs: RoutingInputs) -> None:
    """Where discovery chose none, its notes say why."""
    if inputs.inventory.notes and not inputs.inventory.enabled:
        raise UsageError(" ".join(["No model is in use.", *inputs.inventory.notes]))


def learn_from(
    inputs: RoutingInputs,
    execution_id: str,
    role: Role,
    attempt: AttemptGrade,
    *,
    has_success_check: bool,
) -> tuple[str, ...]:
    """Returns the keys of the models that the attempt got marked as out of service."""
    if markers := markers_for(attempt, inputs.inventory.models, inputs.clock(), inputs.markers()):
        inputs.accounts.mark(markers)
    outcome = outcome_of(attempt)
    inputs.samples.add(execution_id, role, attempt, outcome, had_check=has_success_check)
    return tuple(marker.model for marker in markers)


def advise(inputs: RoutingInputs, request: EscalateRequest, session: str) -> EscalationAdvice:
    """On failures that the host reports. Nothing is learned from them."""
    candidates = inputs.candidates()
    current = find(candidates, request.current_model).key
    attempts = [
        AttemptGrade(
            number=number,
            model=find(candidates, failure.model).key,
            status=Status.FAILED,
            summary=failure.summary,
            failure_type=failure.type,
        )
        for number, failure in enumerate(request.previous_failures, 1)
    ]
    if attempts[-1].model != current:
        # The last failure is then the current model's too; if it has none, it is still tried.
        own = next((a for a in reversed(attempts) if a.model == current), None)
        earlier = [attempt for attempt in attempts if attempt is not own]
        latest = own or replace(attempts[-1], model=current, failure_type=FailureType.UNKNOWN)
        attempts = [replace(a, number=n) for n, a in enumerate([*earlier, latest], 1)]
    has_check = any(attempt.failure_type is FailureType.TEST_FAILURE for attempt in attempts)
    selector = ModelSelector(inputs, Assignment(role=request.role, task=request.task), session)
    step = escalation.next_step(selector._router(has_check), attempts)
    why = f" Why: {step.choice.reason}." if step.choice and step.action == "escalate" else ""
    return EscalationAdvice(
        action=step.action,
        reason=clamp(step.reason, 2_000) + why,
        model=step.choice.model.key if step.choice else None,
        corrected_instruction=step.guidance,
    )


def reset_markers(inputs: RoutingInputs, scope: str) -> ResetReply:
    """Of `*`, a provider or a model."""
    models = inputs.inventory.models
    keys = {model.key for model in models if covers([scope], model)}
    cleared = inputs.accounts.unmark(
        lambda key: key in keys or scope in ("*", key, key.partition("/")[0]), inputs.clock()
    )
    if not (cleared or keys or scope == "*"):
        valid = dict.fromkeys(name for model in models for name in (model.provider, model.key))
        raise UsageError(f"Nothing is called {scope!r}; give * or one of: {listing(valid, 20)}.")
    return ResetReply(cleared=tuple(cleared))
