"""The table of executions, and the log of their events. Every method blocks."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.domain.changes import GateResult
from orchestrator.domain.consultations import ConsultResult
from orchestrator.domain.events import Progress, RecordedEvent
from orchestrator.domain.executions import Execution, ExecutionKind
from orchestrator.domain.interactions import Answer, PendingInteraction
from orchestrator.domain.preflight import CheckResult
from orchestrator.domain.results import ExpertResult, Result
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Project, Snapshot, TreeId
from orchestrator.domain.wire import Nullable, Wire
from orchestrator.store.database import Database, StoreError

_SNAPSHOT = TypeAdapter(Snapshot)
_RUNNING = "finished_at IS NULL"
_ASKING = f"({_RUNNING} AND question IS NOT NULL AND answer IS NULL AND abort_reason IS NULL)"
_SEARCHED = """printf('%s %s %s %s %s %s %s %s', id, coalesce(role, kind), description, root,
    iif(applied, 'applied', ''), json_extract(progress, '$.model'),
    replace(json_extract(result, '$.model', '$.status', '$.judgement', '$.gate.verdict',
        '$.gate.advice'), 'null', ''),
    task)"""


class KindTotal(Wire):
    """How many executions of one kind have ended, and what they cost."""

    kind: ExecutionKind
    count: int
    cost_usd: Nullable[float]


class Executions:
    """Reads and writes execution records."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unstored: dict[str, Execution] = {}

    def create(self, executions: Iterable[Execution]) -> None:
        with self._database.transaction() as connection:
            for row in map(_new_row, executions):
                names, places = ", ".join(row), ", ".join("?" * len(row))
                sql = f"INSERT INTO executions ({names}) VALUES ({places})"
                connection.execute(sql, tuple(row.values()))

    def get(self, execution_id: str) -> Execution | None:
        if (held := self._unstored.get(execution_id)) and held.result:
            with suppress(StoreError):  # there may be room again, and then its patch can be saved
                self.finish(execution_id, held.result)
        unstored = self._unstored.get(execution_id)
        return unstored or next(iter(self._select("id = ?", execution_id)), None)

    def ids_starting_with(self, prefix: str, limit: int) -> list[str]:
        rows = self._database.query(
            "SELECT id FROM executions WHERE id >= ? AND id < ? LIMIT ?",
            (prefix, prefix + "\x7f", limit),
        )
        return [row["id"] for row in rows]

    def running(self) -> list[Execution]:
        found = [each for each in self._select(_RUNNING) if each.id not in self._unstored]
        return sorted(found, key=lambda execution: execution.created_at)

    def recent(self, limit: int) -> list[Execution]:
        unstored = dict(self._unstored)
        stored = self._select("finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?", limit)
        return [*unstored.values(), *(each for each in stored if each.id not in unstored)][:limit]

    def search(self, words: Sequence[str], limit: int, skip: int) -> tuple[list[Execution], int]:
        """Some of those that hold every word, in any case, and how many there are in all.

        Those that wait for an answer come first, then the other running ones, then the newest.
        """
        condition = " AND ".join([f"{_SEARCHED} GLOB ?"] * len(words)) or "1"
        rows = self._database.query(
            f"SELECT id FROM executions WHERE {condition}"
            f" ORDER BY {_ASKING} DESC, {_RUNNING} DESC, created_at DESC",
            [_glob_for(word) for word in words],
        )
        found = [
            each for (key,) in rows[skip : skip + limit] for each in self._select("id = ?", key)
        ]
        return found, len(rows)

    def based_on(self, execution_id: str) -> list[Execution]:
        """Those that continue or review it, the oldest first."""
        return self._select("based_on = ? ORDER BY created_at", execution_id)

    def expired(self, finished_before: float) -> list[Execution]:
        return self._select("cleaned = 0 AND finished_at < ?", finished_before)

    def finished_with_worktrees(self) -> list[Execution]:
        return self._select("cleaned = 0 AND finished_at IS NOT NULL AND worktrees != '[]'")

    def totals(self) -> tuple[KindTotal, ...]:
        rows = self._database.query(
            "SELECT kind, count(*), sum(cost_usd) FROM executions"
            " WHERE finished_at IS NOT NULL GROUP BY kind ORDER BY kind"
        )
        return tuple(KindTotal(kind=kind, count=count, cost_usd=cost) for kind, count, cost in rows)

    def count_patches(self) -> tuple[int, int]:
        """How many executions left a patch, and how many of those are applied."""
        ((made, applied),) = self._database.query(
            "SELECT count(*), total(applied) FROM executions"
            " WHERE json_extract(result, '$.patch_path') IS NOT NULL AND kind = 'delegation'"
        )
        return made, int(applied)

    def claim(self, execution: Execution, owner: str) -> bool:
        """Takes over a running execution, unless another process just did."""
        return self._update(
            execution.id, f"owner = ? AND {_RUNNING}", (execution.owner,), owner=owner
        )

    def save_progress(self, execution_id: str, progress: Progress) -> None:
        self._update(execution_id, progress=progress.model_dump_json())

    def add_events(self, execution_id: str, events: Iterable[RecordedEvent]) -> None:
        rows = [(execution_id, event.model_dump_json(exclude_none=True)) for event in events]
        with self._database.transaction() as connection:
            connection.executemany("INSERT INTO events (execution_id, event) VALUES (?, ?)", rows)

    def events(self, execution_id: str, skip: int = 0) -> list[RecordedEvent]:
        rows = self._database.query(
            "SELECT event FROM events WHERE execution_id = ? ORDER BY id LIMIT -1 OFFSET ?",
            (execution_id, skip),
        )
        return [RecordedEvent.model_validate_json(event) for (event,) in rows]

    def save_snapshot(self, execution_id: str, snapshot: Snapshot) -> None:
        # Plain json, because a file name need not be valid Unicode.
        self._update(execution_id, snapshot=json.dumps(_SNAPSHOT.dump_python(snapshot)))

    def save_patched_tree(self, execution_id: str, tree: TreeId) -> None:
        self._update(execution_id, patched_tree=tree)

    def save_worktrees(self, execution_id: str, worktrees: Iterable[Path]) -> None:
        self._update(execution_id, worktrees=json.dumps([str(path) for path in worktrees]))

    def request_abort(self, execution_id: str, reason: str) -> bool:
        return self._update(execution_id, _RUNNING, abort_reason=reason)

    def set_question(self, execution_id: str, question: PendingInteraction | None) -> None:
        self._update(execution_id, question=question and question.model_dump_json(), answer=None)

    def answer(self, execution_id: str, question: PendingInteraction, answer: Answer) -> bool:
        """False if that question is no longer the open one."""
        return self._update(
            execution_id,
            f"json_extract(question, '$.round') = ? AND answer IS NULL AND {_RUNNING}",
            (question.round,),
            answer=answer.model_dump_json(),
        )

    def finish(self, execution_id: str, result: Result) -> None:
        self._update(
            execution_id,
            _RUNNING,
            finished_at=time.time(),
            result=result.model_dump_json(exclude_none=True),
            cost_usd=result.cost_usd,
            question=None,
        )
        self._unstored.pop(execution_id, None)

    def hold_in_memory(self, execution: Execution, result: Result) -> None:
        """This process sees it as finished, until `finish` can be written."""
        with suppress(StoreError):  # the row has gained a snapshot and a patch meanwhile
            execution = self.get(execution.id) or execution
        self._unstored[execution.id] = replace(execution, result=result, worktrees=())

    def amend(self, execution_id: str, result: Result) -> None:
        self._update(execution_id, result=result.model_dump_json(exclude_none=True))

    def set_applied(self, execution_id: str, applied: bool) -> None:
        self._update(execution_id, applied=applied)

    def mark_cleaned(self, execution_id: str) -> None:
        """Forgets its task, its progress and its events too."""
        self._database.execute("DELETE FROM events WHERE execution_id = ?", (execution_id,))
        self._update(execution_id, cleaned=True, task=None, progress="{}")

    def _update(
        self,
        execution_id: str,
        condition: str = "1",
        parameters: tuple[object, ...] = (),
        **columns: object,
    ) -> bool:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        sql = f"UPDATE executions SET {assignments} WHERE id = ? AND {condition}"
        return self._database.execute(sql, (*columns.values(), execution_id, *parameters)) > 0

    def _select(self, condition: str, *parameters: object) -> list[Execution]:
        rows = self._database.query(f"SELECT * FROM executions WHERE {condition}", parameters)
        return [_execution(row) for row in rows]


def _glob_for(word: str) -> str:
    """SQLite's LIKE knows the cases of ASCII letters only."""

    def either_case(letter: str) -> str:
        forms = {form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1}
        return f"[{''.join(forms)}]" if len(forms) > 1 or letter in "*?[" else letter

    return f"*{''.join(map(either_case, word))}*"


def _new_row(execution: Execution) -> dict[str, object]:
    project = execution.project
    return {
        "id": execution.id,
        "kind": execution.kind,
        "owner": execution.owner,
        "session": execution.session,
        "task": execution.task,
        "description": execution.description,
        "role": execution.role,
        "based_on": execution.based_on,
        "root": project and str(project.root),
        "subfolder": project and project.subfolder,
        "is_repository": project and project.is_repository,
        "created_at": execution.created_at,
        "progress": execution.progress.model_dump_json(),
    }


def _execution(row: sqlite3.Row) -> Execution:
    kind = ExecutionKind(row["kind"])
    return Execution(
        id=row["id"],
        kind=kind,
        owner=row["owner"],
        session=row["session"],
        task=row["task"],
        description=row["description"],
        role=row["role"] and Role(row["role"]),
        based_on=row["based_on"],
        project=row["root"]
        and Project(Path(row["root"]), row["subfolder"], bool(row["is_repository"])),
        created_at=row["created_at"],
        finished_at=row["finished_at"],
        progress=Progress.model_validate_json(row["progress"]),
        snapshot=row["snapshot"] and _SNAPSHOT.validate_python(json.loads(row["snapshot"])),
        patched_tree=row["patched_tree"],
        worktrees=tuple(map(Path, json.loads(row["worktrees"]))),
        abort_reason=row["abort_reason"],
        question=row["question"] and PendingInteraction.model_validate_json(row["question"]),
        answer=row["answer"] and Answer.model_validate_json(row["answer"]),
        result=row["result"] and _result_reader(kind).validate_json(row["result"]),
        applied=bool(row["applied"]),
        cleaned=bool(row["cleaned"]),
    )


@cache
def _result_reader(kind: ExecutionKind) -> TypeAdapter[Result]:
    """Any but a delegation that was cut short has only a status and a summary."""
    if kind is ExecutionKind.DELEGATION:
        return TypeAdapter(ExpertResult)
    if kind is ExecutionKind.CONSULT:
        return TypeAdapter(ConsultResult | Result)
    if kind is ExecutionKind.GATE:
        return TypeAdapter(GateResult | Result)
    return TypeAdapter(CheckResult | Result)
