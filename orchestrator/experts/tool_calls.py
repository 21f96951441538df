"""The tool calls of one reply: reading them, carrying them out in order, and counting them."""

import json
import math
import posixpath
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.domain.chat import AssistantMessage, Reply, ToolCall
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.results import ExpertReport, Step
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import WORKSPACE, ToolOutcome, ToolSpec
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp, valid_unicode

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
MAX_CALLS = 16
_TOO_MANY = f"Not run: a reply may make {MAX_CALLS} calls. Ask again if you still need it."
_DUPLICATE = "Not run again: the same call is answered above."


@dataclass(frozen=True, slots=True)
class ParsedCall:
    """A tool call whose arguments have been read, or found unreadable."""

    id: str
    name: str
    arguments: Json
    problem: str | None = None
    """Why the arguments could not be read."""

    @property
    def json(self) -> str:
        return valid_unicode(json.dumps(self.arguments, ensure_ascii=False))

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


def read_calls(reply: Reply) -> list[ParsedCall]:
    return [_read(call, reply.finish_reason == "length") for call in reply.message.tool_calls]


def is_botched_call(text: str) -> bool:
    """A call written as text that could not be made a real one. It is not an answer."""
    return bool(_CALL_AS_TEXT.match(text))


def resendable(message: AssistantMessage, calls: list[ParsedCall]) -> AssistantMessage:
    """Endpoints refuse a history that holds arguments which are not a JSON object."""
    repaired = (ToolCall(call.id, call.name, call.json) for call in calls)
    return replace(message, tool_calls=tuple(repaired))


def _read(call: ToolCall, cut_off: bool) -> ParsedCall:
    try:
        arguments = json.loads(call.arguments.strip() or ("" if cut_off else "{}"), strict=False)
        if isinstance(arguments, str):  # encoded twice
            arguments = json.loads(arguments, strict=False)
        _check_resendable(arguments)
    except (ValueError, RecursionError) as error:
        invalid = f"The arguments are not valid JSON ({error}); send the call again."
        return ParsedCall(call.id, call.name, {}, _CUT_OFF if cut_off else invalid)
    if not isinstance(arguments, dict | None):
        return ParsedCall(call.id, call.name, {}, "The arguments must be one JSON object, by name.")
    return ParsedCall(call.id, call.name, arguments or {})


def _check_resendable(value: Any, depth: int = 0) -> None:
    """Python reads more than it can write again, and more than an endpoint takes back."""
    if depth > _DEEPEST_NESTING:
        raise ValueError("they are nested too deeply")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_resendable(inner, depth + 1)


@dataclass(slots=True)
class ToolRound:
    """What came of the tool calls of one reply."""

    answers: dict[int, str] = field(default_factory=dict)
    """By the call's place in the reply."""
    failed: bool = False
    asked_host: bool = False
    report: ExpertReport | None = None


Perform = Callable[[ParsedCall, ToolRound], Awaitable[ToolOutcome | ExpertReport]]


async def run_tool_calls(
    calls: Sequence[ParsedCall], perform: Perform, supervisor: Supervisor, tally: Tally
) -> ToolRound:
    tool_round = ToolRound(
        dict.fromkeys(range(len(calls)), _TOO_MANY), failed=len(calls) > MAX_CALLS
    )
    tally.tool_rounds += 1
    made: set[str] = set()
    # `finish` goes last, since it depends on how the others went.
    for place, call in sorted(enumerate(calls[:MAX_CALLS]), key=lambda c: c[1].name == "finish"):
        if call.identity in made:
            tool_round.answers[place] = _DUPLICATE
            continue
        if call.name in CHANGING_TOOLS:
            made.clear()
        made.add(call.identity)
        _announce(call, supervisor)
        started = time.monotonic()
        result = await perform(call, tool_round)
        outcome = ToolOutcome("") if isinstance(result, ExpertReport) else result
        _conclude(call, outcome, int((time.monotonic() - started) * 1000), supervisor)
        tally.last_steps.append(Step(tool=valid_unicode(clamp(call.name, 60)), ok=outcome.ok))
        if isinstance(result, ExpertReport):
            tool_round.report = result
            break
        _count(call, outcome, tally)
        tool_round.answers[place] = outcome.text or "[No output]"
        tool_round.failed |= not outcome.ok
    return tool_round


def _announce(call: ParsedCall, supervisor: Supervisor) -> None:
    if call.name == "think":  # a thought is reasoning, which is recorded only when asked for
        supervisor.emit(Event(EventKind.TOOL_STARTED, tool=call.name))
        thought = str(call.arguments.get("thought", ""))
        supervisor.emit(Event(EventKind.ASSISTANT_TEXT, thought, reasoning=True))
    else:
        supervisor.emit(Event(EventKind.TOOL_STARTED, tool=call.name, arguments=call.json))


def _conclude(
    call: ParsedCall, outcome: ToolOutcome, duration_ms: int, supervisor: Supervisor
) -> None:
    tool, ok = call.name, outcome.ok
    if outcome.text:
        supervisor.emit(Event(EventKind.TOOL_OUTPUT, outcome.text, tool=tool, ok=ok))
    supervisor.emit(Event(EventKind.TOOL_FINISHED, tool=tool, ok=ok, duration_ms=duration_ms))


def _count(call: ParsedCall, outcome: ToolOutcome, tally: Tally) -> None:
    tally.tool_calls[clamp(call.name, 60)] += 1
    tally.tool_errors += not outcome.ok
    visited = {"read_file": tally.files_read, "list_dir": tally.paths_listed}.get(call.name)
    if outcome.ok and visited is not None:
        path = posixpath.normpath(call.arguments.get("path") or ".").removeprefix(f"{WORKSPACE}/")
        if path not in visited:
            visited.append(path)
