"""What a call used and cost. Prices come from genai-prices' bundled table."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from orchestrator.domain.chat import AssistantMessage, Usage
from orchestrator.domain.models import Price
from orchestrator.domain.wire import Json
from orchestrator.providers.endpoints import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


_BYTES_PER_TOKEN = 4
# Beyond any model's window, output limit and price.
_MOST_INPUT_TOKENS = 10_000_000
_MOST_OUTPUT_TOKENS = 1_000_000
_MOST_USD = 500


@dataclass(frozen=True, slots=True)
class ListPrice:
    """One model's entry in the price table."""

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


def published(endpoint: Endpoint, model_id: str) -> ListPrice | None:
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
        return ListPrice(get_snapshot().find_provider_model(model_id, provider, None, None)[1])
    except LookupError:
        return None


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


def believable(usage: Usage) -> Usage:
    """Without the figures that no single call can reach."""

    def count(tokens: int, most: int = _MOST_INPUT_TOKENS) -> int:
        return tokens if tokens <= most else 0

    tokens = Usage(
        input_tokens=count(usage.input_tokens),
        output_tokens=count(usage.output_tokens, _MOST_OUTPUT_TOKENS),
        cache_read_tokens=count(usage.cache_read_tokens),
        cache_write_tokens=count(usage.cache_write_tokens),
    )
    # A cost that was worked out from an absurd count is as wrong as the count.
    is_sound = tokens == replace(usage, cost_usd=None) and (usage.cost_usd or 0) <= _MOST_USD
    return usage if is_sound else tokens


def with_estimates(usage: Usage, sent: Json, answer: AssistantMessage) -> Usage:
    """Each count that is missing is estimated from the bytes."""
    prompt = usage.input_tokens or _tokens_in(json.dumps(sent, ensure_ascii=False))
    output = usage.output_tokens or _tokens_in(_written(answer))
    if (prompt, output) == (usage.input_tokens, usage.output_tokens):
        return usage
    # A cost of 0 beside no counts is a field left blank.
    cost = usage.cost_usd or None
    return replace(usage, input_tokens=prompt, output_tokens=output, cost_usd=cost, estimated=True)


def unfinished(sent: Json, bytes_written: int, told: Usage) -> Usage:
    """What a request probably used whose reply never came whole. `told` is what it had said."""
    told = believable(told)
    prompt = told.input_tokens or _tokens_in(json.dumps(sent, ensure_ascii=False))
    output = max(told.output_tokens, -(-bytes_written // _BYTES_PER_TOKEN))
    return replace(told, input_tokens=prompt, output_tokens=output, estimated=True)


def _written(answer: AssistantMessage) -> str:
    calls = (call.name + call.arguments for call in answer.tool_calls)
    return "".join([answer.text, answer.reasoning, *calls])


def _tokens_in(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
