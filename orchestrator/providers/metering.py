"""What a call used, where the provider does not say, or says what cannot be."""

import json
from dataclasses import replace

from orchestrator.domain.chat import AssistantMessage, Usage
from orchestrator.domain.wire import Json

_BYTES_PER_TOKEN = 4
# Beyond any model's window, output limit and price.
_MOST_INPUT_TOKENS = 10_000_000
_MOST_OUTPUT_TOKENS = 1_000_000
_MOST_USD = 500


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


def with_estimates(usage: Usage, sent: Json, answer: AssistantMessage | None) -> Usage:
    """Each count that is missing is estimated from the bytes."""
    prompt = usage.input_tokens or _tokens_in(json.dumps(sent, ensure_ascii=False))
    output = usage.output_tokens or (_tokens_in(_written(answer)) if answer else 0)
    if (prompt, output) == (usage.input_tokens, usage.output_tokens):
        return usage
    # A cost of 0 beside no counts is a field left blank.
    cost = usage.cost_usd or None
    return replace(usage, input_tokens=prompt, output_tokens=output, cost_usd=cost, estimated=True)


def _written(answer: AssistantMessage) -> str:
    calls = (call.name + call.arguments for call in answer.tool_calls)
    return "".join([answer.text, answer.reasoning, *calls])


def _tokens_in(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
