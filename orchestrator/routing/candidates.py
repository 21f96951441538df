"""What is known of each model: its metadata, the user's profile and the host's assessment."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from orchestrator.config.routing import ModelProfile
from orchestrator.config.settings import Settings
from orchestrator.domain.experience import names_of
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.profiles import BillingTerms, BillingType, Capabilities, ModelAssessment

_Value = TypeVar("_Value")

_PREPAID = (BillingType.SUBSCRIPTION, BillingType.QUOTA, BillingType.FREE)
_ONE_FAMILY = {"o": "gpt", "chatgpt": "gpt", "codex": "gpt", "qwq": "qwen"} | dict.fromkeys(
    ("devstral", "codestral", "magistral", "ministral", "mixtral"), "mistral"
)
MOST_MODELS = 64
_LIFETIME_S = 30 * 86_400
_CLOCK_SKEW_S = 300


@dataclass(frozen=True, slots=True)
class Billing:
    """How a model is paid for, and who said so."""

    type: BillingType
    multiplier: float
    disabled: bool
    source: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A model that routing may choose, with all that is known about it."""

    model: ModelSpec
    family: str
    capabilities: Mapping[str, float]
    profile: ModelProfile
    billing: Billing
    price: Price | None

    @property
    def key(self) -> str:
        return self.model.key

    @property
    def may_be_billed(self) -> bool:
        """By the call. Only the user's word puts a model on a plan; a host's is a guess."""
        on_plan = self.billing.source == "configuration" and self.billing.type in _PREPAID
        return not (self.model.local or self.model.plan_value or on_plan)


def describe(model: ModelSpec, settings: Settings, assessment: ModelAssessment | None) -> Candidate:
    own_names = model.key, model.name
    profile = lookup(settings.profiles.models, own_names) or ModelProfile()
    assessed = lookup(assessment.models, own_names) if assessment else None
    capabilities = _from_metadata(model) | profile.stated | (assessed.stated if assessed else {})
    price = model.price if model.price and _is_sound(model.price) else None
    names = (*filter(None, [profile.billing_profile]), *names_of(model))
    layers: dict[str, Mapping[str, BillingTerms]] = {
        "configuration": settings.billing.providers,
        "assessment": assessment.billing if assessment else {},
    }
    billing = _billing(names, layers, price)
    if model.plan_value and billing.source != "configuration":
        billing = replace(billing, type=BillingType.SUBSCRIPTION, source="plan")
    return Candidate(
        model=model,
        family=family(model.model_id),
        capabilities=capabilities,
        profile=profile,
        billing=billing,
        price=price,
    )


def family(model_id: str) -> str:
    word = re.search(r"[^\W\d_]+", model_id.rpartition("/")[2].lower())
    return _ONE_FAMILY.get(word[0], word[0]) if word else model_id


def fold_name(name: str) -> str:
    """People vary the case of a name, and the slash that ends a URL."""
    return name.strip().rstrip("/").casefold()


def lookup(entries: Mapping[str, _Value], names: Iterable[str]) -> _Value | None:
    """The entry under the first of these names that has one."""
    folded = {fold_name(key): value for key, value in entries.items()}
    return next((folded[name] for name in map(fold_name, names) if name in folded), None)


def _is_sound(price: Price) -> bool:
    return all(math.isfinite(rate) and rate >= 0 for rate in (price.input, price.output))


def _from_metadata(model: ModelSpec) -> dict[str, float]:
    scores = dict.fromkeys(Capabilities.model_fields, 5.0) | {"autonomous_execution": 4.0}
    if model.reasons is not None:
        scores["reasoning"] = 6 if model.reasons else 4
    if model.context_window:
        steps = (500_000, 8), (128_000, 6), (64_000, 5), (0, 4)
        scores["long_context"] = next(s for least, s in steps if model.context_window >= least)
    return scores


def _billing(
    names: tuple[str, ...], layers: Mapping[str, Mapping[str, BillingTerms]], price: Price | None
) -> Billing:
    """Each term comes from the first entry that states it; any entry can disable."""
    found = [
        (source, terms)
        for source, entries in layers.items()
        for name in names
        if (terms := lookup(entries, [name]))
    ]
    if price is None:
        inferred = "default", BillingType.UNKNOWN
    else:
        inferred = "price", BillingType.METERED if price.input or price.output else BillingType.FREE
    source, kind = next(((s, t.billing_type) for s, t in found if t.billing_type), inferred)
    multiplier = next((terms.multiplier for _, terms in found if terms.multiplier), 1.0)
    return Billing(kind, multiplier, any(terms.disabled for _, terms in found), source)


def unassessed(assessment: ModelAssessment | None, models: Sequence[ModelSpec]) -> list[str]:
    scores = assessment.models if assessment else {}
    return [model.key for model in models if lookup(scores, (model.key, model.name)) is None]


def flaw(assessment: ModelAssessment | None, models: Sequence[ModelSpec], now: float) -> str | None:
    """Why the host's assessment cannot be relied on, if it cannot."""
    if assessment is None:
        return "missing"
    age = now - assessment.as_of.timestamp()
    if age < -_CLOCK_SKEW_S:
        return "future-dated"
    if age > _LIFETIME_S:
        return "stale"
    # An assessment holds only so many models, and must not be impossible to complete.
    covered = len(models) - len(unassessed(assessment, models))
    return "inventory-changed" if covered < min(len(models), MOST_MODELS) else None
