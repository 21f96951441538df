"""Executions as tables that still read well in a narrow terminal."""

import time
from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.text import Text

from orchestrator.cli.views.questions import question_view
from orchestrator.cli.views.terminal import dollars, duration, line, short_id, state, table
from orchestrator.domain.results import FailureType
from orchestrator.domain.roles import Role
from orchestrator.store.executions import Execution

_SHORT_ROLES = {Role.WORKER: "worker", Role.ORACLE: "oracle"}
_NARROW = 110


def running_table(console: Console, executions: Sequence[Execution]) -> RenderableType:
    if not executions:
        return Text("Nothing is running.", "dim")
    rows = [
        [
            *_who(console, execution, execution.progress.model),
            line(execution.progress.attempt),
            state(execution.progress.phase),
            line(duration((time.time() - execution.created_at) * 1000)),
            line(dollars(execution.progress.cost_usd)),
            line(execution.progress.last_action or ""),
        ]
        for execution in executions
    ]
    warnings = [
        line(f"{short_id(execution.id)}: {execution.progress.attention[-1].text}", "yellow")
        for execution in executions
        if execution.progress.attention
    ]
    headings = ("ID", "ROLE", "MODEL", "TRY", "PHASE", "TIME", "COST", "LAST ACTION")
    questions = [
        Group("", question_view(execution.id, execution.open_question))
        for execution in executions
        if execution.open_question
    ]
    return Group(_fitted(console, headings, rows), *warnings, *questions)


def finished_table(console: Console, executions: Sequence[Execution]) -> RenderableType:
    rows = []
    for execution in executions:
        if result := execution.result:
            metadata = result.execution_metadata
            judged = metadata.failure_type in (None, FailureType.TEST_FAILURE)
            outcome = result.gate.verdict if result.gate and judged else result.status
            rows.append(
                [
                    *_who(console, execution, result.model),
                    state("applied" if execution.applied else outcome),
                    line(duration(metadata.duration_ms)),
                    line(dollars(metadata.usage.estimated_cost if metadata.usage else None)),
                    line(execution.description or result.summary[:200]),
                ]
            )
    return _fitted(console, ("ID", "ROLE", "MODEL", "OUTCOME", "TIME", "COST", "SUMMARY"), rows)


def _who(console: Console, execution: Execution, model: str | None) -> list[Text]:
    narrow = console.width < _NARROW
    name = line((model or "").rpartition("/")[2] if narrow else model or "")
    name.truncate(16 if narrow else 40, overflow="ellipsis")
    role = _SHORT_ROLES.get(execution.role, execution.role.value)
    return [line(short_id(execution.id)), line(role), name]


def _fitted(console: Console, headings: Sequence[str], rows: list[list[Text]]) -> RenderableType:
    """The last column gets what the others leave, so that an id is never cut."""
    used = sum(
        max(len(heading), *(row[column].cell_len for row in rows)) + 2
        for column, heading in enumerate(headings[:-1])
    )
    for row in rows:
        row[-1].truncate(max(console.width - used, len(headings[-1])), overflow="ellipsis")
    return table(headings, rows)
