"""A model as routing and the loop see it. Its endpoint and key stay in `providers`."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """One model: its names, its price, and who serves it."""

    key: str
    """`provider/model_id`; unique within an inventory."""
    name: str
    provider: str
    model_id: str
    account: str
    """What shares caps and outages: the provider, or for `custom` its base URL."""
    enabled: bool = True
    code_name: str | None = None
    context_window: int | None = None
    price: Price | None = None
    """None is unknown, never free."""
    reasons: bool | None = None
    access: str = ""
    """Changes with the model's address or key, and gives away neither."""
    host: str = ""
    """Who receives what the model is sent."""
    local: bool = False
    """It is known to run on the user's own server."""
    relayed: bool = False
    """The user's own server passes its requests on to a cloud."""
    plan_value: Price | None = None
    """Only for a model on a plan, whose `price` is zero: what its like costs by the call."""


def hosts_of(models: Iterable[ModelSpec]) -> list[str]:
    return list(dict.fromkeys(model.host for model in models))


@dataclass(frozen=True, slots=True)
class Inventory:
    """Every model that is configured or was found."""

    models: tuple[ModelSpec, ...]
    notes: tuple[str, ...] = ()
    """What discovery found or could not reach, for the user."""

    @property
    def enabled(self) -> tuple[ModelSpec, ...]:
        return tuple(model for model in self.models if model.enabled)

    def find(self, address: str) -> ModelSpec | None:
        return next((m for m in self.models if address in (m.name, m.key)), None)
