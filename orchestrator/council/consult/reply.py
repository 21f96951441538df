"""The shape of the replies of `consult` and `list_models`."""

from collections.abc import Sequence
from typing import Literal

from orchestrator.domain.errors import CouncilError
from orchestrator.domain.supervision import Tally
from orchestrator.domain.wire import Json

Code = Literal[
    "INVALID_INPUT",
    "NO_MATCHING_MODELS",
    "UNKNOWN_TOOL",
    "NOT_ENOUGH_MODELS_ENABLED",
    "ALL_MODELS_FAILED",
    "INTERNAL_ERROR",
]
_TYPES: dict[Code, str] = {
    "INVALID_INPUT": "user_input_error",
    "NO_MATCHING_MODELS": "user_input_error",
    "UNKNOWN_TOOL": "user_input_error",
    "NOT_ENOUGH_MODELS_ENABLED": "configuration_error",
    "ALL_MODELS_FAILED": "service_error",
    "INTERNAL_ERROR": "system_error",
}


class Refusal(CouncilError):
    """A call that ends in an error envelope before any model is asked."""

    def __init__(self, code: Code, message: str, details: str | None = None) -> None:
        super().__init__(message)
        self.reply = failure(code, message, details or message)


def success(data: Json) -> Json:
    return {"status": "success", "data": data}


def failure(code: Code, message: str, details: str, data: Json | None = None) -> Json:
    error = {"code": code, "message": message, "type": _TYPES[code], "details": details}
    return {"status": "error", "error": error, "data": data}


def telemetry(tally: Tally, seconds: float, tool_budget: int | None) -> Json:
    cost = tally.usage.cost_usd
    return {
        "duration_s": round(seconds, 2),
        "tokens_in": tally.usage.input_tokens,
        "tokens_out": tally.usage.output_tokens,
        "api_calls": tally.usage.requests,
        "cost_usd": None if cost is None else round(cost, 8),
        "tool_rounds_used": tally.tool_rounds,
        "tool_rounds_budget": tool_budget,
        "files_read": list(tally.files_read),
        "paths_listed": list(tally.paths_listed),
        "tool_calls": dict(tally.tool_calls),
        "finish_reason": tally.finish_reason,
        "truncated": tally.finish_reason and tally.finish_reason == "length",
        **({"tokens_estimated": True} if tally.usage.estimated else {}),
    }


def consensus(perspectives: Sequence[Json], seconds: float) -> Json:
    """Totals. Despite its name it says nothing about agreement."""
    spent = [perspective["telemetry"] for perspective in perspectives]
    costs = [one["cost_usd"] for one in spent if one["cost_usd"] is not None]
    unpriced = sum(one["cost_usd"] is None and one["tokens_in"] > 0 for one in spent)
    succeeded = sum(perspective["status"] == "ok" for perspective in perspectives)
    return {
        "models_queried": len(perspectives),
        "models_succeeded": succeeded,
        "models_failed": len(perspectives) - succeeded,
        "wall_clock_s": round(seconds, 2),
        "total_tokens_in": sum(one["tokens_in"] for one in spent),
        "total_tokens_out": sum(one["tokens_out"] for one in spent),
        "total_cost_usd": round(sum(costs), 8) if costs else None,
        **({"models_unpriced": unpriced} if costs and unpriced else {}),
        **({"tokens_estimated": True} if any("tokens_estimated" in one for one in spent) else {}),
    }
