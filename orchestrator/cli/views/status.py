"""Executions as tables that still read well in a narrow terminal."""

from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.text import Text

from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.cli.views.questions import question_view
from orchestrator.cli.views.terminal import dollars, duration, line, short_id, state, table
from orchestrator.domain.events import Progress
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import FailureType, Result, Status
from orchestrator.domain.roles import Role
from orchestrator.support.text import clamp, one_line

_SHORT_ROLES = {Role.WORKER: "worker", Role.ORACLE: "oracle"}
_NARROW = 110
_TASK_BEFORE_REASON = 80


def running_table(console: Console, executions: Sequence[Execution]) -> RenderableType:
    if not executions:
        return Text("Nothing is running.", "dim")
    rows = [
        [
            *_who(console, execution, execution.progress.model),
            line(execution.progress.attempt),
            _phase(execution.progress),
            line(duration(execution.elapsed_ms)),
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
    headings = ("ID", "PROJECT", "ROLE", "MODEL", "TRY", "PHASE", "TIME", "COST", "LAST ACTION")
    questions = [
        Group("", question_view(execution.id, execution.open_question))
        for execution in executions
        if execution.open_question
    ]
    return Group(_fitted(console, headings, rows), *warnings, *questions)


def _phase(progress: Progress) -> Text:
    return Text(", ").join(state(each) for each in (progress.verdict, progress.phase) if each)


def finished_table(console: Console, executions: Sequence[Execution]) -> RenderableType:
    rows = [_finished_row(console, each, each.result) for each in executions if each.result]
    headings = ("ID", "PROJECT", "ROLE", "MODEL", "OUTCOME", "TIME", "COST", "TASK")
    return _fitted(console, headings, rows)


def _finished_row(console: Console, execution: Execution, result: Result) -> list[Text]:
    expert = execution.expert_result
    outcome: list[str] = [result.status]
    about = execution.description or execution.task or result.summary
    if expert and expert.gate:
        is_cut_short = expert.execution_metadata.failure_type not in (
            None,
            FailureType.TEST_FAILURE,
        )
        outcome = [expert.gate.verdict, *(outcome if is_cut_short else ())]
    elif expert and expert.judgement and expert.status is Status.SUCCESS:
        outcome = [expert.judgement]
    if (judged := execution.patch_result) and judged.gate:
        outcome = outcome if expert else [judged.gate.verdict]
        task = clamp(one_line(about), _TASK_BEFORE_REASON)
        about = f"{task} ({with_flag_names(judged.gate.reason)})"
    if execution.applied:
        outcome.append("applied")
    return [
        *_who(console, execution, expert.model if expert else None),
        Text(", ").join(map(state, outcome)),
        line(duration(execution.elapsed_ms)),
        line(dollars(result.cost_usd)),
        line(about[:300]),
    ]


def _who(console: Console, execution: Execution, model: str | None) -> list[Text]:
    narrow = console.width < _NARROW
    name = line((model or "").rpartition("/")[2] if narrow else model or "")
    name.truncate(16 if narrow else 40, overflow="ellipsis")
    role = _SHORT_ROLES.get(execution.role, execution.role) if execution.role else execution.kind
    project = line(execution.project.root.name if execution.project else "")
    project.truncate(8 if narrow else 24, overflow="ellipsis")
    return [line(short_id(execution.id)), project, line(role), name]


def _fitted(console: Console, headings: Sequence[str], rows: list[list[Text]]) -> RenderableType:
    """The last column gets what the others leave, so that an id is never cut."""
    used = sum(
        max(len(heading), *(row[column].cell_len for row in rows)) + 2
        for column, heading in enumerate(headings[:-1])
    )
    for row in rows:
        row[-1].truncate(max(console.width - used, len(headings[-1])), overflow="ellipsis")
    return table(headings, rows)
