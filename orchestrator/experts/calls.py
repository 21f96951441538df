"""A model's tool calls, read with suspicion."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.domain.chat import AssistantMessage, Reply, ToolCall
from orchestrator.domain.tools import ToolOutcome, ToolSpec
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp

CHANGING_TOOLS = frozenset({"edit_file", "write_file", "run", "install_dependencies"})

_CUT_OFF = (
    "Your reply reached the output limit in the middle of these arguments, so the call was not "
    "made. Send less at once, for example several small edits."
)
# At most a few words of narration, and no backtick, which would make it a quotation.
_CALL_AS_TEXT = re.compile(
    r"([^`]{0,300}\n)?\s*(<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>)"
)
_DEEPEST_NESTING = 20


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: Json
    problem: str | None = None
    """Why the arguments could not be read."""

    @property
    def json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False).encode(errors="replace").decode()

    @property
    def identity(self) -> str:
        """Equal for calls that ask for the same thing."""
        return json.dumps([self.name, self.arguments, self.problem], sort_keys=True)

    def refusal(self, tools: Sequence[ToolSpec]) -> ToolOutcome | None:
        """The answer to a call that cannot even be tried."""
        names = [tool.name for tool in tools]
        if self.name not in names:
            unknown = f"There is no tool {clamp(self.name, 60)!r}; use one of: {', '.join(names)}."
            return ToolOutcome(unknown, ok=False)
        return ToolOutcome(self.problem, ok=False) if self.problem else None


def read_calls(reply: Reply) -> list[Call]:
    return [_read(call, reply.finish_reason == "length") for call in reply.message.tool_calls]


def is_botched_call(text: str) -> bool:
    """A call written as text that could not be made a real one. It is not an answer."""
    return bool(_CALL_AS_TEXT.match(text))


def resendable(message: AssistantMessage, calls: list[Call]) -> AssistantMessage:
    """Endpoints refuse a history that holds arguments which are not a JSON object."""
    repaired = (ToolCall(call.id, call.name, call.json) for call in calls)
    return replace(message, tool_calls=tuple(repaired))


def _read(call: ToolCall, cut_off: bool) -> Call:
    try:
        arguments = json.loads(call.arguments.strip() or ("" if cut_off else "{}"), strict=False)
        if isinstance(arguments, str):  # encoded twice
            arguments = json.loads(arguments, strict=False)
        _check_resendable(arguments)
    except (ValueError, RecursionError) as error:
        invalid = f"The arguments are not valid JSON ({error}); send the call again."
        return Call(call.id, call.name, {}, _CUT_OFF if cut_off else invalid)
    if not isinstance(arguments, dict | None):
        return Call(call.id, call.name, {}, "The arguments must be one JSON object, by name.")
    return Call(call.id, call.name, arguments or {})


def _check_resendable(value: Any, depth: int = 0) -> None:
    """Python reads more than it can write again, and more than an endpoint takes back."""
    if depth > _DEEPEST_NESTING:
        raise ValueError("they are nested too deeply")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_resendable(inner, depth + 1)
