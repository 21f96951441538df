"""Routing as the council uses it. Every method blocks, so call it off the event loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestrator.config.paths import Paths
from orchestrator.config.route_policy import RoutePolicy
from orchestrator.config.settings import Settings
from orchestrator.council.models import plans, views
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import BudgetExceeded, ConfigError, UsageError
from orchestrator.domain.experience import Marker
from orchestrator.domain.models import Inventory, ModelSpec, hosts_of
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import (
    BuildRequest,
    Choice,
    Detail,
    EscalateRequest,
    Step,
    TeamPlan,
)
from orchestrator.domain.wire import Json
from orchestrator.routing import escalation
from orchestrator.routing.blame import markers_for, outcome_of
from orchestrator.routing.candidates import describe
from orchestrator.routing.constraints import (
    covers,
    forbidden,
    limits_of,
    over_cap,
    session_rule,
    uncountable,
)
from orchestrator.routing.router import Router, find
from orchestrator.store.accounts import Accounts
from orchestrator.store.database import Database
from orchestrator.store.owners import Owners
from orchestrator.store.plans import Plans, Preference
from orchestrator.store.samples import Samples
from orchestrator.support.text import clamp, listing


class Staffing:
    def __init__(
        self,
        settings: Settings,
        paths: Paths,
        database: Database,
        owners: Owners,
        inventory: Inventory,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._samples, self._accounts = Samples(database), Accounts(database, owners)
        self._plans = Plans(database)
        self._models, self._clock = inventory.models, clock
        self._sources = RoutingInputs(
            settings, paths, inventory, self._samples, self._accounts, self._plans, clock
        )

    def choose_models(
        self, assignment: Assignment, session: str, *, has_success_check: bool
    ) -> tuple[Choice, ...]:
        """Best first. `has_success_check`: a check can show that the task is done."""
        self.require_a_model()
        return self._router(assignment, session, has_success_check).choose_models(
            assignment.candidates
        )

    def require_a_model(self) -> None:
        """Where discovery chose none, its notes say why."""
        inventory = self._sources.inventory
        if inventory.notes and not inventory.enabled:
            raise UsageError(" ".join(["No model is in use.", *inventory.notes]))

    def hosts(self, assignment: Assignment, session: str) -> list[str]:
        """Those that may receive this assignment's code."""
        return hosts_of(c.model for c in self._router(assignment, session, True).within_reach())

    def next_step(
        self,
        assignment: Assignment,
        session: str,
        attempts: Sequence[AttemptGrade],
        *,
        has_success_check: bool,
    ) -> Step:
        # From the attempts too, in case their markers could not be stored.
        markers = [m for a in attempts for m in markers_for(a, self._models, self._clock())]
        try:
            router = self._router(assignment, session, has_success_check, markers)
        except UsageError as error:  # a file was spoilt meanwhile; the work so far is still wanted
            return Step("stop", str(error))
        return escalation.next_step(router, attempts)

    def record(
        self, execution_id: str, role: Role, attempt: AttemptGrade, *, has_success_check: bool
    ) -> tuple[str, ...]:
        """Learns from an attempt. Returns the keys of the models that it got marked."""
        markers = markers_for(attempt, self._models, self._clock())
        if markers:
            self._accounts.mark(markers)
        self._samples.add(
            execution_id, role, attempt, outcome_of(attempt, has_success_check=has_success_check)
        )
        return tuple(marker.model for marker in markers)

    def feedback(self, execution_id: str, passed: bool, model: str | None = None) -> None:
        self._samples.give_feedback(execution_id, passed, model)

    def charge(self, model: ModelSpec, usage: Usage) -> None:
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        billing = describe(model, self._sources.settings, self._sources.assessment()).billing
        weighted = (uncached + usage.output_tokens) * billing.multiplier
        self._accounts.add_tokens(model.account, self._sources.today(), weighted)

    def forbidden(self, model: ModelSpec, session: str) -> str | None:
        """Why the route policy or a spending limit keeps a session from this model."""
        policy = self._sources.policy()
        rule = session_rule(policy, session, self._clock())
        return forbidden(model, policy.system, rule) or self.uncountable(model)

    def uncountable(self, model: ModelSpec) -> str | None:
        settings = self._sources.settings
        return uncountable(describe(model, settings, None), settings)

    def may_be_billed(self, model: ModelSpec) -> bool:
        return describe(model, self._sources.settings, None).may_be_billed

    def check_caps(self, model: ModelSpec) -> None:
        try:
            policy = self._sources.policy_for_running_work()
        except ConfigError as error:
            raise BudgetExceeded(str(error)) from error
        if reason := over_cap(model, policy, self._accounts.tokens_used(self._sources.today())):
            path = self._sources.paths.route_policy
            raise BudgetExceeded(f"{model.key} is {reason}; wait, or raise the cap in {path}.")

    def reserve_slot(self, slot_id: str, model: ModelSpec) -> bool:
        limits = limits_of(model, self._sources.policy_for_running_work())
        return self._accounts.reserve(slot_id, model.account, limits.max_concurrency)

    def release_slot(self, slot_id: str) -> None:
        self._accounts.release(slot_id)

    def build(self, request: BuildRequest, session: str) -> Json:
        return plans.build(self._sources, request, session)

    def convene(self, request: BuildRequest, session: str) -> TeamPlan:
        return plans.plan_readers(self._sources, request, session)

    def plan(self, plan_id: str) -> TeamPlan:
        if plan := self._plans.get(plan_id):
            return plan
        recent = listing(plan.id for plan in self._plans.recent(10))
        raise UsageError(f"No council has the id {plan_id!r}; the latest are: {recent}.")

    def escalate(self, request: EscalateRequest, session: str) -> Json:
        """Advice on failures that the host reports. Nothing is learned from them."""
        candidates = self._sources.candidates()
        current = find(candidates, request.current_model).key
        attempts = [
            AttemptGrade(number, find(candidates, f.model).key, Status.FAILED, f.summary, f.type)
            for number, f in enumerate(request.previous_failures, 1)
        ]
        if attempts[-1].model != current:
            # The last failure is then the current model's too; if it has none, it is still tried.
            own = next((a for a in reversed(attempts) if a.model == current), None)
            earlier = [attempt for attempt in attempts if attempt is not own]
            latest = own or replace(attempts[-1], model=current, failure_type=FailureType.UNKNOWN)
            attempts = [replace(a, number=n) for n, a in enumerate([*earlier, latest], 1)]
        has_success_check = any(
            attempt.failure_type is FailureType.TEST_FAILURE for attempt in attempts
        )
        router = self._router(
            Assignment(role=request.role, task=request.task), session, has_success_check
        )
        step = escalation.next_step(router, attempts)
        reply: Json = {"action": step.action, "reason": clamp(step.reason, 2_000)}
        if step.choice:
            reply["model"] = step.choice.model.key
        if step.choice and step.action == "escalate":
            reply["reason"] += f" Why: {step.choice.reason}."
        if step.guidance:
            reply["correctedInstruction"] = step.guidance
        return reply

    def reset(self, scope: str) -> Json:
        """Clears the markers of `*`, a provider or a model."""
        keys = {model.key for model in self._models if covers([scope], model)}
        cleared = self._accounts.unmark(
            lambda key: key in keys or scope in ("*", key, key.partition("/")[0]), self._clock()
        )
        if not (cleared or keys or scope == "*"):
            valid = dict.fromkeys(n for m in self._models for n in (m.provider, m.key))
            raise UsageError(
                f"Nothing is called {scope!r}; give * or one of: {listing(valid, 20)}."
            )
        return {"cleared": cleared}

    def inspect(self, session: str, detail: Detail = "compact") -> Json:
        return views.inspect(self._sources, session, detail)

    def compositions(self, session: str) -> Json:
        return views.compositions(self._sources, session)

    def missing_assessment(self) -> Json | None:
        return plans.missing_assessment(self._sources)

    def setting_warnings(self) -> list[str]:
        return list(views.setting_warnings(self._sources))

    def policy_warnings(self, session: str) -> list[str]:
        return list(views.policy_warnings(self._sources, self._sources.policy(), session))

    def reminders(self, session: str) -> list[str]:
        preference, (_, problem) = self._sources.preference(session), self._sources.compositions()
        reminders = [clamp(problem, 500)] if problem else []
        reminders += self.policy_warnings(session)
        if not (preference.cost_policy or preference.composition):
            reminders.append(
                f"This session has no cost policy, so {self._sources.cost_policy(preference)}"
                " applies; expert_build takes constraints.costPolicy: economy, balanced or speed."
            )
        return reminders

    def provider_slots(self) -> list[Json]:
        """The twelve busiest. `remaining` is None where there is no limit."""
        try:
            policy = self._sources.policy_for_running_work()
        except ConfigError:  # status must still show what is running
            policy = RoutePolicy()
        return [
            {
                "provider": row["provider"],
                "inFlight": row["inFlight"],
                "maxConcurrency": (limit := row["maxConcurrency"]),
                "remaining": max(limit - row["inFlight"], 0) if limit else None,
            }
            for row in views.provider_limits(self._sources, policy)[:12]
        ]

    def overview(self) -> Json:
        return {
            "plans": [plans.compact(plan) for plan in self._plans.recent(10)],
            "telemetry": self.report()["rows"],
            "modelAssessment": views.assessment_status(self._sources),
        }

    def report(self) -> Json:
        return views.report(self._sources)

    def _router(
        self,
        assignment: Assignment,
        session: str,
        has_success_check: bool,
        markers: Sequence[Marker] = (),
    ) -> Router:
        sources, role = self._sources, assignment.role
        plan = self.plan(assignment.council_id) if assignment.council_id else None
        chosen = (
            Preference(plan.cost_policy, plan.composition) if plan else sources.preference(session)
        )
        window = plan.minimum_context_window if plan else None
        constraints = sources.constraints(session, chosen.composition, window)
        candidates = sources.candidates()
        authors = self._samples.models_of(assignment.based_on) if assignment.based_on else []
        return Router(
            sources.settings,
            candidates,
            role,
            sources.cost_policy(chosen),
            has_success_check,
            replace(
                constraints,
                markers=(*constraints.markers, *markers),
                max_cost_usd=assignment.max_cost_usd,
            ),
            self._samples.records(role),
            colleagues=[c for c in candidates if c.key in authors and not role.writes],
            pin=assignment.model,
            planned=next((e for e in plan.experts if e.role is role), None) if plan else None,
            reasoning_level=assignment.reasoning_level,
        )
