"""Carrying out the tool calls of one reply, in order, and keeping count."""

import posixpath
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.results import ExpertReport
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.domain.tools import WORKSPACE, ToolOutcome
from orchestrator.experts.calls import CHANGING_TOOLS, Call
from orchestrator.support.text import clamp

MAX_CALLS = 16
_TOO_MANY = f"Not run: a reply may make {MAX_CALLS} calls. Ask again if you still need it."
_DUPLICATE = "Not run again: the same call is answered above."


@dataclass(slots=True)
class ToolRound:
    answers: dict[int, str] = field(default_factory=dict)
    """By the call's place in the reply."""
    failed: bool = False
    asked_host: bool = False
    report: ExpertReport | None = None


Perform = Callable[[Call, ToolRound], Awaitable[ToolOutcome | ExpertReport]]


async def run_tool_calls(
    calls: Sequence[Call], perform: Perform, supervisor: Supervisor, tally: Tally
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
        if isinstance(result, ExpertReport):
            tool_round.report = result
            break
        _count(call, outcome, tally)
        tool_round.answers[place] = outcome.text or "[No output]"
        tool_round.failed |= not outcome.ok
    return tool_round


def _announce(call: Call, supervisor: Supervisor) -> None:
    if call.name == "think":  # a thought is reasoning, which is recorded only when asked for
        supervisor.emit(Event(EventKind.TOOL_STARTED, tool=call.name))
        thought = str(call.arguments.get("thought", ""))
        supervisor.emit(Event(EventKind.ASSISTANT_TEXT, thought, reasoning=True))
    else:
        supervisor.emit(Event(EventKind.TOOL_STARTED, tool=call.name, arguments=call.json))


def _conclude(call: Call, outcome: ToolOutcome, duration_ms: int, supervisor: Supervisor) -> None:
    tool, ok = call.name, outcome.ok
    if outcome.text:
        supervisor.emit(Event(EventKind.TOOL_OUTPUT, outcome.text, tool=tool, ok=ok))
    supervisor.emit(Event(EventKind.TOOL_FINISHED, tool=tool, ok=ok, duration_ms=duration_ms))


def _count(call: Call, outcome: ToolOutcome, tally: Tally) -> None:
    tally.tool_calls[clamp(call.name, 60)] += 1
    tally.tool_errors += not outcome.ok
    visited = {"read_file": tally.files_read, "list_dir": tally.paths_listed}.get(call.name)
    if outcome.ok and visited is not None:
        path = posixpath.normpath(call.arguments.get("path") or ".").removeprefix(f"{WORKSPACE}/")
        if path not in visited:
            visited.append(path)
