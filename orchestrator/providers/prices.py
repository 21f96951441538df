"""What a model costs and how much it can read, as genai-prices' bundled table has it."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from orchestrator.domain.chat import Usage
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers.endpoints import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@dataclass(frozen=True, slots=True)
class Published:
    _model: "ModelInfo"

    @property
    def context_window(self) -> int | None:
        return self._model.context_window

    def price(self, input_tokens: int = 0) -> Price | None:
        """The price now, for a prompt of this size: both can change it."""
        prices = self._model.get_prices(datetime.now(UTC))
        prompt, output, cache_read, cache_write = (
            _rate(getattr(prices, f"{kind}_mtok", None), input_tokens)
            for kind in ("input", "output", "cache_read", "cache_write")
        )
        if prompt is None or output is None:
            return None
        return Price(prompt, output, cache_read, cache_write)


def published(endpoint: Endpoint, model_id: str) -> Published | None:
    """Only this endpoint's own prices count: the same model elsewhere costs something else.

    The first lookup blocks for some tenths of a second.
    """
    price_list = endpoint.vendor.price_list if endpoint.vendor else None
    if not price_list and not endpoint.address.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider = get_snapshot().find_provider(
            None, price_list, None if price_list else endpoint.address
        )
        return Published(get_snapshot().find_provider_model(model_id, provider, None, None)[1])
    except LookupError:
        return None


def completed(spec: ModelSpec, facts: Published | None) -> ModelSpec:
    """The spec with its gaps filled."""
    if facts is None:
        return spec
    window = spec.context_window or facts.context_window
    return replace(spec, price=spec.price or facts.price(), context_window=window)


def cost_of(usage: Usage, price: Price | None) -> float | None:
    if price is None:
        return None
    fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    return (
        fresh * price.input
        + usage.cache_read_tokens * read
        + usage.cache_write_tokens * write
        + usage.output_tokens * price.output
    ) / 1e6


def _rate(rate: Any, input_tokens: int) -> float | None:
    if hasattr(rate, "tiers"):
        reached = [tier.price for tier in rate.tiers if input_tokens > tier.start]
        rate = reached[-1] if reached else rate.base
    return None if rate is None else float(rate)
