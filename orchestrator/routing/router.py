"""Choosing models for one role: readers by their score, writers by expected cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.config.settings import Settings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.experience import GateRecord, MarkerKind, Record
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import Choice, PlannedExpert
from orchestrator.routing import scores
from orchestrator.routing.candidates import Candidate, lookup
from orchestrator.routing.cascade import best_cascade, is_wasteful
from orchestrator.routing.constraints import Constraints, composition_entry, exclusion
from orchestrator.routing.estimates import Estimate, estimate
from orchestrator.routing.false_passes import false_pass_rate
from orchestrator.support.text import grouped, listing

_AIMS = {
    CostPolicy.ECONOMY: "lowest expected cost per solved task",
    CostPolicy.BALANCED: "lowest expected cost at the best model's success rate",
    CostPolicy.SPEED: "shortest expected time at the best model's success rate",
    CostPolicy.QUALITY: "highest expected success rate",
}
_NO_CHECK = "no check can show that the task is done, so a cheap first try has no safety net"


def find(candidates: Sequence[Candidate], address: str) -> Candidate:
    """By name or provider/model_id."""
    known = {c.model.name: c for c in candidates} | {c.key: c for c in candidates}
    if found := known.get(address) or lookup(known, [address]):
        return found
    valid = listing((c.key for c in candidates), 20)
    raise UsageError(f"No model is called {address!r}; the models are: {valid}.")


@dataclass(frozen=True, kw_only=True)
class Router:
    """Everything that one decision depends on. Equal routers decide alike."""

    settings: Settings
    candidates: Sequence[Candidate]
    role: Role
    policy: CostPolicy
    has_success_check: bool
    constraints: Constraints = field(default_factory=Constraints)
    records: Sequence[Record] = ()
    gate_record: GateRecord = field(default_factory=GateRecord)
    colleagues: Sequence[Candidate] = ()
    pin: str | None = None
    planned: PlannedExpert | None = None
    reasoning_level: str | None = None

    @cached_property
    def excluded(self) -> dict[str, str]:
        excluded = self._excluded_by(self.constraints)
        if self.pin or len(excluded) == len(self.candidates):
            firm = (m for m in self.constraints.markers if m.kind is not MarkerKind.UNRESPONSIVE)
            return self._excluded_by(replace(self.constraints, markers=tuple(firm)))
        return excluded

    def _excluded_by(self, constraints: Constraints) -> dict[str, str]:
        return {
            candidate.key: reason
            for candidate in self.candidates
            if (reason := exclusion(candidate, self.role, self.settings, constraints))
        }

    @cached_property
    def eligible(self) -> list[Candidate]:
        """By score, then by key."""
        allowed = (c for c in self.candidates if c.key not in self.excluded)
        return sorted(allowed, key=lambda c: (-round(self.score(c), 9), c.key))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        records = self.records if self.settings.routing.local_learning_max_adjustment else ()
        return estimate(self.candidates, self._weights, records, self.settings.routing)

    @cached_property
    def false_pass(self) -> float:
        routing = self.settings.routing
        measured = (
            routing.false_pass_with_check
            if self.has_success_check
            else routing.false_pass_without_check
        )
        learns = routing.local_learning_max_adjustment
        return false_pass_rate(measured, self.gate_record) if learns else measured

    def choose_models(self, count: int = 1) -> tuple[Choice, ...]:
        """Models to try at once, of different families while there are any."""
        if self.pin:
            return (self._pinned(self.pin, count),)
        if not self.eligible:
            raise UsageError(self.why_nobody())
        choices = [self._opening()]
        rest = [c for c in self.eligible if c.key != choices[0].model.key]
        while rest and len(choices) < count:
            families = {find(self.candidates, choice.model.key).family for choice in choices}
            unlike = [candidate for candidate in rest if candidate.family not in families]
            note = "another family" if unlike else "no other family is left"
            choices.append(self.pick(unlike or rest, note=note))
            rest = [c for c in rest if c.key != choices[-1].model.key]
        return tuple(choices)

    def within_reach(self) -> list[Candidate]:
        """Every model that a first try or an escalation may be given to."""
        return [find(self.candidates, self.pin)] if self.pin else self.eligible

    def pick(
        self,
        options: Sequence[Candidate],
        failed: Sequence[str] = (),
        *,
        length: int = 1,
        note: str = "",
    ) -> Choice:
        """The best of some eligible models, when `length` of them may yet be tried."""
        if not self.role.writes:
            best = options[0]
            return self.choose(best, note, self.explain_score(best), self._lessons(best.key))
        cascade = best_cascade(
            [self.estimates[option.key] for option in options],
            self._estimates_of(failed),
            length=length,
            false_pass=self.false_pass,
            policy=self.policy,
            slack=scores.extra_thrift(self.role, self.settings.routing),
        )
        first, *later = cascade.order
        chosen = next(option for option in options if option.key == first)
        aim = f"{self.policy}: {_AIMS[self.policy]}" if len(options) > 1 else "the only choice"
        guess = f"about ${self.estimates[first].cost:.2g} a try" if chosen.price else "no price"
        guess = "on your plan" if chosen.model.plan_value else guess
        then = f"if it fails, {', then '.join(later)}" if later else ""
        return self.choose(chosen, note, f"{aim} ({guess})", then, self._lessons(first, *later))

    def choose(self, candidate: Candidate, *reasons: str) -> Choice:
        entry = composition_entry(candidate.model, self.role, self.constraints.composition)
        level = (
            (entry.reasoning_level if entry else None)
            or self.reasoning_level
            or candidate.profile.preferred_reasoning_by_role.get(self.role)
            or self.role.default_reasoning_level
        )
        warning = _NO_CHECK if self.role.writes and not self.has_success_check else ""
        return Choice(candidate.model, "; ".join(filter(None, (*reasons, warning))), level)

    def gives_up(self, key: str, options: Sequence[Candidate], failed: Sequence[str]) -> bool:
        """Whether a policy that minds cost would sooner stop than try this model."""
        thrifty = self.policy in (CostPolicy.ECONOMY, CostPolicy.BALANCED)
        return (
            self.role.writes
            and thrifty
            and is_wasteful(
                self.estimates[key],
                self._estimates_of(failed),
                [self.estimates[o.key] for o in options],
            )
        )

    def models_left(self, attempts_made: int, models_tried: int) -> int:
        """How many more models can be reached if each takes its corrected retries."""
        retry = self.settings.retry
        by_attempts = (retry.max_attempts - attempts_made) / (1 + retry.corrected_retries_per_model)
        return max(min(math.ceil(by_attempts), retry.max_escalations + 1 - models_tried), 1)

    def score(self, candidate: Candidate) -> float:
        fit = scores.fit(candidate, self._weights, self.settings.routing.api_price_weight)
        return fit + sum(self._adjustments(candidate).values())

    def explain_score(self, candidate: Candidate) -> str:
        changes = [
            f"{points:+.2f} for {why}" for why, points in self._adjustments(candidate).items()
        ]
        terms = ", ".join([f"{self.policy}", f"{candidate.billing.type} billing", *changes])
        return f"scores {self.score(candidate):.2f} of 10 for the role ({terms})"

    def why_nobody(self) -> str:
        if not self.candidates:
            return "No model is configured; run `expert-council init`, or add one under `models`."
        return f"No model can take the role {self.role}. {grouped(self.excluded)}."

    @cached_property
    def _weights(self) -> dict[str, float]:
        return scores.weights(self.role, self.settings.routing, self.policy)

    def _estimates_of(self, keys: Sequence[str]) -> list[Estimate]:
        return [self.estimates[key] for key in keys if key in self.estimates]

    def _records_of(self, key: str) -> list[Record]:
        return [record for record in self.records if record.model == key]

    def _adjustments(self, candidate: Candidate) -> dict[str, float]:
        routing = self.settings.routing
        penalties = scores.penalties(candidate, self.role, self.colleagues, routing.diversity)
        changes = {why: -points for why, points in penalties.items()}
        learned = scores.learned(self._records_of(candidate.key))
        if points := learned * routing.local_learning_max_adjustment:
            changes["its results here"] = points
        return changes

    def _lessons(self, *keys: str) -> str:
        """The record of the models in the order, then of those passed over."""
        if not self.settings.routing.local_learning_max_adjustment:
            return ""
        lessons = [
            f"{key} solved {sum(r.succeeded for r in own)} of {sum(r.attempts for r in own)}"
            for key in dict.fromkeys([*keys, *(candidate.key for candidate in self.eligible)])
            if (own := self._records_of(key))
        ]
        return f"learned: {listing(lessons, 3)}" if lessons else "no results yet"

    def _pinned(self, address: str, count: int) -> Choice:
        candidate = find(self.candidates, address)
        if count > 1:
            raise UsageError("A pinned model works alone; leave out `model` or `candidates`.")
        if candidate.key in self.excluded:
            raise UsageError(
                f"{candidate.key} cannot take the role {self.role}: {self.excluded[candidate.key]}."
                f" These can: {listing(c.key for c in self.eligible)}."
            )
        return self.choose(candidate, "pinned by the caller")

    def _opening(self) -> Choice:
        note = ""
        if self.planned:
            key = self.planned.model
            if candidate := next((c for c in self.eligible if c.key == key), None):
                return self.choose(candidate, "the council's plan", self.planned.reason)
            note = f"the planned {key} is out ({self.excluded.get(key, 'no longer configured')})"
        return self.pick(self.eligible, length=self.models_left(0, 0), note=note)
