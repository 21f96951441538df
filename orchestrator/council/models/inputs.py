"""Gathers what a routing decision depends on, afresh each time, from the files and the store."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from pydantic import ValidationError

from orchestrator.config.compositions import Composition, Compositions, may_bind, read_compositions
from orchestrator.config.documents import read_document
from orchestrator.config.paths import Paths
from orchestrator.config.route_policy import RoutePolicy, read_route_policy
from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ConfigError, UsageError
from orchestrator.domain.experience import Marker
from orchestrator.domain.models import Inventory, ModelSpec
from orchestrator.domain.profiles import ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.routing import TeamPlan
from orchestrator.domain.wire import explain
from orchestrator.providers.vendors import VENDORS
from orchestrator.routing.candidates import Candidate, describe, flaw
from orchestrator.routing.constraints import (
    SESSION_LIFETIME_S,
    Constraints,
    forbidden,
    session_rule,
    uncountable,
    why_disabled,
)
from orchestrator.routing.misspellings import misspelt_denial
from orchestrator.store.accounts import Accounts
from orchestrator.store.database import Database
from orchestrator.store.owners import Owners
from orchestrator.store.plans import Plans, Preference
from orchestrator.store.samples import Samples
from orchestrator.support.text import listing
from orchestrator.support.threads import off_loop

if TYPE_CHECKING:
    from orchestrator.providers.pool import ModelPool


@dataclass(kw_only=True)
class RoutingInputs:
    """The models, policies and records that routing reads. Its methods block."""

    settings: Settings
    paths: Paths
    inventory: Inventory
    database: Database
    owners: Owners
    clock: Callable[[], float] = time.time
    import_problem: str | None = None
    _last_good_policy: RoutePolicy | None = None

    def __post_init__(self) -> None:
        self.samples, self.plans = Samples(self.database), Plans(self.database)
        self.accounts = Accounts(self.database, self.owners)

    def plan(self, plan_id: str) -> TeamPlan:
        if plan := self.plans.get(plan_id):
            return plan
        recent = listing(plan.id for plan in self.plans.recent(10))
        raise UsageError(f"No council has the id {plan_id!r}; the latest are: {recent}.")

    def why_barred(self, model: ModelSpec, session: str) -> str | None:
        """Why a setting, the route policy or a spending limit keeps a session from this model."""
        policy, candidate = self.policy(), self.candidate(model)
        rule = session_rule(policy, session, self.clock())
        return (
            why_disabled(candidate)
            or forbidden(model, policy.system, rule)
            or uncountable(candidate, self.settings)
        )

    def candidate(self, model: ModelSpec) -> Candidate:
        return describe(model, self.settings, self.assessment())

    def today(self) -> date:
        return datetime.fromtimestamp(self.clock(), UTC).date()

    def candidates(self) -> list[Candidate]:
        assessment = self.assessment()
        return [describe(model, self.settings, assessment) for model in self.inventory.models]

    def assessment(self) -> ModelAssessment | None:
        return self.plans.assessment() or self._import_assessment()

    def policy(self) -> RoutePolicy:
        try:
            self._last_good_policy = self._read_policy()
        except ConfigError as error:
            raise ConfigError(
                f"Nothing is routed until the route policy is fixed. {error}"
            ) from error
        return self._last_good_policy

    def policy_for_running_work(self) -> RoutePolicy:
        """Saving a half-edited file should not end the experts that are at work."""
        try:
            return self.policy()
        except ConfigError:
            if self._last_good_policy is None:
                raise
            return self._last_good_policy

    def compositions(self) -> tuple[Compositions, str | None]:
        """With what is wrong with the file, which stops only those who use a composition."""
        try:
            return read_compositions(self.paths.compositions), None
        except ConfigError as error:
            return Compositions(), str(error)

    def composition(self, name: str) -> Composition:
        saved = read_compositions(self.paths.compositions).compositions
        if found := next((composition for composition in saved if composition.name == name), None):
            return found
        raise UsageError(
            f"{self.paths.compositions} has no composition {name!r}; build with a costPolicy, "
            f"or with one of: {listing((composition.name for composition in saved), 32)}."
        )

    def preference(self, session: str) -> Preference:
        """That of the session's last build, unless the file's binding was edited since."""
        since = self.clock() - SESSION_LIFETIME_S
        saved, problem = self.compositions()
        if problem and may_bind(self.paths.compositions, session):
            raise ConfigError(f"Nothing is routed until the compositions are fixed. {problem}")
        binding = saved.sessions.get(session)
        lapsed = binding and binding.updated_at and binding.updated_at.timestamp() < since
        in_file = binding.name if binding and not lapsed else None
        chosen = self.plans.preference(session, since) or Preference()
        if problem or in_file in (None, chosen.file_binding):
            return chosen
        return Preference(chosen.cost_policy, in_file, in_file)

    def cost_policy(self, preference: Preference) -> CostPolicy:
        return preference.cost_policy or self.settings.routing.cost_policy

    def markers(self) -> tuple[Marker, ...]:
        current = {(model.key, model.access) for model in self.inventory.models}
        return tuple(
            m for m in self.accounts.markers(self.clock()) if (m.model, m.access) in current
        )

    def constraints(
        self, session: str, composition: str | None, minimum_context_window: int | None = None
    ) -> Constraints:
        policy, now = self.policy(), self.clock()
        return Constraints(
            policy=policy,
            session_rule=session_rule(policy, session, now),
            composition=self.composition(composition) if composition else None,
            markers=self.markers(),
            tokens_used=self.accounts.tokens_used(self.today()),
            minimum_context_window=minimum_context_window,
        )

    def _read_policy(self) -> RoutePolicy:
        path = self.paths.route_policy
        policy, known = read_route_policy(path), (*VENDORS, *self.settings.providers)
        if misspelt := misspelt_denial(policy, self.inventory.models, known, self.clock()):
            entry, meant = misspelt
            raise ConfigError(
                f"{path} denies {entry!r}, which is no model; write {meant!r} or remove it."
            )
        return policy

    def _import_assessment(self) -> ModelAssessment | None:
        """The file of an earlier installation is read until the store holds an assessment."""
        path = self.paths.data / "model-assessment.json"
        self.import_problem = None
        if not path.exists():
            return None
        try:
            document = read_document(path)
            content = document.get("assessment") or document.get("modelAssessment") or document
            assessment = ModelAssessment.model_validate(content, extra="ignore")
        except ConfigError as error:
            self.import_problem = f"The assessment was not imported. {error}"
        except ValidationError as error:
            self.import_problem = f"The assessment was not imported. {path}: {explain(error)}"
        else:
            if flaw(assessment, (), self.clock()) != "future-dated":
                self.plans.assess(assessment)
                return assessment
            self.import_problem = f"The assessment was not imported. {path}: asOf is in the future."
        return None


@dataclass(slots=True)
class Routing:
    """Hands out routing's inputs, once the models are known."""

    settings: Settings
    paths: Paths
    database: Database
    owners: Owners
    pool: Callable[[], "ModelPool"]
    _configured: Inventory | None = None

    @property
    def samples(self) -> Samples:
        return Samples(self.database)

    async def inputs(self, *, discover: bool = True) -> RoutingInputs:
        """Without `discover`, no server is asked for its models."""
        if discover:
            inventory = await self.pool().inventory()
        else:
            inventory = self._configured = self._configured or await off_loop(
                self._configured_models
            )
        return RoutingInputs(
            settings=self.settings,
            paths=self.paths,
            inventory=inventory,
            database=self.database,
            owners=self.owners,
        )

    def _configured_models(self) -> Inventory:
        try:
            return self.pool().configured()
        except ConfigError:  # a terminal that lacks the IDE's keys can still show and abort runs
            return Inventory((), ())
