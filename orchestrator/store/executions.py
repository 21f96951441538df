"""Executions: one owner advances each, and any process may look, answer or abort."""

import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.domain.events import Progress
from orchestrator.domain.interactions import Answer, PendingInteraction
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.store.database import Database

_SNAPSHOT = TypeAdapter(Snapshot)
_RUNNING = "finished_at IS NULL"


@dataclass(frozen=True, slots=True)
class Execution:
    id: str
    owner: str
    session: str
    role: Role
    description: str | None
    root: Path
    subfolder: str
    is_repository: bool
    created_at: float
    progress: Progress
    finished_at: float | None = None
    snapshot: Snapshot | None = None
    patched_tree: TreeId | None = None
    worktrees: tuple[Path, ...] = ()
    """Those in use now, which hold the only copy of an unfinished attempt."""
    abort_reason: str | None = None
    question: PendingInteraction | None = None
    answer: Answer | None = None
    result: ExpertResult | None = None
    applied: bool = False
    cleaned: bool = False

    @property
    def open_question(self) -> PendingInteraction | None:
        return None if self.answer or self.abort_reason or self.result else self.question


class Executions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.unstored: dict[str, ExpertResult] = {}
        """Results that this process could not write yet."""

    def create(self, executions: Iterable[Execution]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT INTO executions (id, owner, session, role, description, root, subfolder,"
                " is_repository, created_at, progress) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    (
                        *(new.id, new.owner, new.session, new.role, new.description),
                        *(str(new.root), new.subfolder, new.is_repository, new.created_at),
                        new.progress.model_dump_json(),
                    )
                    for new in executions
                ],
            )

    def get(self, execution_id: str) -> Execution | None:
        execution = next(iter(self._select("id = ?", execution_id)), None)
        if execution and execution_id in self.unstored:
            return replace(execution, result=self.unstored[execution_id])
        return execution

    def ids_starting_with(self, prefix: str, limit: int) -> list[str]:
        rows = self._database.query(
            "SELECT id FROM executions WHERE id >= ? AND id < ? LIMIT ?",
            (prefix, prefix + "\x7f", limit),
        )
        return [row["id"] for row in rows]

    def running(self) -> list[Execution]:
        return sorted(self._select(_RUNNING), key=lambda execution: execution.created_at)

    def recent(self, limit: int) -> list[Execution]:
        return self._select("finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?", limit)

    def expired(self, finished_before: float) -> list[Execution]:
        return self._select("cleaned = 0 AND finished_at < ?", finished_before)

    def claim(self, execution: Execution, owner: str) -> bool:
        """Takes over a running execution, unless another process just did."""
        return self._update(
            execution.id, f"owner = ? AND {_RUNNING}", (execution.owner,), owner=owner
        )

    def save_progress(self, execution_id: str, progress: Progress) -> None:
        self._update(execution_id, progress=progress.model_dump_json())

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

    def finish(self, execution_id: str, result: ExpertResult) -> None:
        self._update(
            execution_id,
            _RUNNING,
            finished_at=time.time(),
            result=result.model_dump_json(exclude_none=True),
            question=None,
        )

    def amend(self, execution_id: str, result: ExpertResult) -> None:
        self._update(execution_id, result=result.model_dump_json(exclude_none=True))

    def set_applied(self, execution_id: str, applied: bool) -> None:
        self._update(execution_id, applied=applied)

    def mark_cleaned(self, execution_id: str) -> None:
        self._update(execution_id, cleaned=True)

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


def _execution(row: sqlite3.Row) -> Execution:
    return Execution(
        id=row["id"],
        owner=row["owner"],
        session=row["session"],
        role=Role(row["role"]),
        description=row["description"],
        root=Path(row["root"]),
        subfolder=row["subfolder"],
        is_repository=bool(row["is_repository"]),
        created_at=row["created_at"],
        finished_at=row["finished_at"],
        progress=Progress.model_validate_json(row["progress"]),
        snapshot=row["snapshot"] and _SNAPSHOT.validate_python(json.loads(row["snapshot"])),
        patched_tree=row["patched_tree"],
        worktrees=tuple(map(Path, json.loads(row["worktrees"]))),
        abort_reason=row["abort_reason"],
        question=row["question"] and PendingInteraction.model_validate_json(row["question"]),
        answer=row["answer"] and Answer.model_validate_json(row["answer"]),
        result=row["result"] and ExpertResult.model_validate_json(row["result"]),
        applied=bool(row["applied"]),
        cleaned=bool(row["cleaned"]),
    )
