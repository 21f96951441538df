"""A run's event log, as its attempts, phases and questions. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from orchestrator.domain.events import EventKind, Phase, RecordedEvent
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import AttemptSummary

PHASES: dict[str | None, str] = {
    Phase.SNAPSHOT: "Copying your files",
    Phase.PROVISIONING: "Installing",
    Phase.QUEUED: "Waiting for its turn",
    Phase.GATE: "Testing",
    Phase.MEASURING: "Finding the lines to read",
}
"""All but those in which a model works, which a timeline shows as attempts."""
_REMARKS: dict[str, str] = {
    EventKind.INTERACTION_OPENED: "Asked a question",
    EventKind.INTERACTION_ANSWERED: "Question closed",
}
_ENDINGS = (EventKind.COMPLETED, EventKind.FAILED, EventKind.STOPPED)
Costs = Mapping[tuple[int, str], float | None]


@dataclass(slots=True)
class Entry:
    """One line of a timeline."""

    at_ms: float | None
    """Since the run began. None where it has no event log."""
    title: str
    model: str | None = None
    steps: list[RecordedEvent] = field(default_factory=list)
    """An attempt's tool calls."""
    outcome: str | None = None
    said: str | None = None
    duration_ms: float | None = None
    cost_usd: float | None = None


def timeline(execution: Execution, events: Sequence[RecordedEvent], costs: Costs) -> list[Entry]:
    result = execution.expert_result
    history = result.execution_metadata.attempt_history or () if result else ()
    summaries = {(each.attempt, each.model): each for each in history}
    entries: list[Entry] = []
    attempts: dict[tuple[int, str], Entry] = {}
    phase: Entry | None = None

    def attempt(key: tuple[int, str], at_ms: float | None) -> Entry:
        if key not in attempts:
            title = _title(key, list(attempts)) if execution.role else "Reading"
            attempts[key] = Entry(at_ms, title, key[1], cost_usd=costs.get(key))
            entries.append(attempts[key])
        return attempts[key]

    for event in events:
        at_ms = max(datetime.fromisoformat(event.t).timestamp() - execution.created_at, 0) * 1000
        key = (event.attempt, event.model or "")
        if phase and event.kind in (EventKind.PHASE, EventKind.DELEGATION_FINAL):
            phase.duration_ms, phase = at_ms - (phase.at_ms or 0), None
        if event.kind == EventKind.PHASE and event.phase in PHASES:
            entries.append(phase := Entry(at_ms, PHASES[event.phase]))
        elif event.kind == EventKind.STARTED:
            attempt(key, at_ms)
        elif event.kind == EventKind.TOOL_FINISHED:
            attempt(key, at_ms).steps.append(event)
        elif event.kind in _ENDINGS:
            ended = attempt(key, at_ms)
            ended.outcome, ended.duration_ms = event.status, event.duration_ms
        elif title := _remark(event):
            entries.append(Entry(at_ms, title))
    for key, summary in summaries.items():
        _complete(attempt(key, None), summary)
    if entries and execution.finished_at:
        entries.append(Entry(execution.elapsed_ms, "Ended"))
    return entries


def _title(key: tuple[int, str], earlier: Sequence[tuple[int, str]]) -> str:
    number, model = key
    before = [other for n, other in earlier if n == number - 1]
    if before:
        return f"Attempt {number}, {'a retry' if model in before else 'an escalation'}"
    is_rival = any(n == number for n, _ in earlier)
    return f"Attempt {number}, another candidate" if is_rival else f"Attempt {number}"


def _remark(event: RecordedEvent) -> str | None:
    if event.kind == EventKind.ATTENTION:
        return f"Warning: {(event.code or '').replace('_', ' ')}"
    return _REMARKS.get(event.kind)


def _complete(entry: Entry, summary: AttemptSummary) -> None:
    entry.outcome, entry.duration_ms = summary.verdict or summary.status, summary.duration_ms
    entry.said = summary.summary if summary.failure_type else None
