"""One row of counts for every attempt: what routing learns from, and what reports show."""

import json
import sqlite3

from orchestrator.domain.experience import AttemptOutcome, GateRecord, Record
from orchestrator.domain.results import AttemptGrade, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.verdicts import Verdict
from orchestrator.store.database import Database

# Models change behind their names, and a decision must not slow down as history grows.
_REMEMBERED = 2_000

# The host's word replaces the gate's, so no attempt counts twice.
# An apply is only a claim, since `run --apply` applies a patch that nobody has read.
_RESULT = """CASE
    WHEN feedback = 1 THEN 'confirmed'
    WHEN feedback = 0 OR kept = 0 THEN 'failed'
    WHEN kept = 1 AND outcome != 'confirmed' THEN 'claimed'
    ELSE outcome END"""

# The attempt that the host was handed is its model's best one.
_DELIVERED = """(
    SELECT id FROM samples WHERE execution_id = ? AND model = coalesce(?, model)
    AND outcome != 'excused' ORDER BY merit DESC, number DESC, id LIMIT 1
)"""

_GATE_RECORD = f"""
    SELECT total(verdict = 'failed' AND result = 'failed'), total(passed),
        total(passed AND coalesce(feedback, kept) IS NOT NULL), total(passed AND result = 'failed')
    FROM (
        SELECT *, {_RESULT} AS result, outcome IN ('confirmed', 'claimed') AS passed FROM samples
        WHERE had_check = ? AND verdict IS NOT NULL ORDER BY id DESC LIMIT ?
    )
"""

_RECORDS = f"""
    SELECT model, after, sum(result = 'confirmed'), sum(result = 'claimed'), sum(result = 'failed'),
        sum(result != 'failed' AND after = '[]'), sum(tool_errors), count(feedback),
        coalesce(sum(feedback), 0), count(cost_usd), total(cost_usd), total(duration_ms) / 1000
    FROM (SELECT *, {_RESULT} AS result FROM samples WHERE role = ? ORDER BY id DESC LIMIT ?)
    WHERE result NOT IN ('open', 'excused') GROUP BY model, after ORDER BY model, after
"""

_TOTALS = f"""
    SELECT model, role, count(*) AS attempts, count(DISTINCT execution_id) AS executions,
        sum(result IN ('confirmed', 'claimed')) AS accepted, sum(result = 'failed') AS failed,
        sum(result = 'excused') AS excused,
        sum(id IN (SELECT min(id) FROM samples GROUP BY execution_id)) AS first_attempts,
        sum(result IN ('confirmed', 'claimed') AND after = '[]') AS first_passes,
        count(feedback) AS feedback_given, total(feedback) AS feedback_passed,
        sum(cost_usd) AS cost_usd, sum(input_tokens) AS input_tokens,
        sum(output_tokens) AS output_tokens, sum(cache_read_tokens) AS cache_read_tokens,
        sum(tool_calls) AS tool_calls, sum(tool_errors) AS tool_errors,
        {", ".join(f"sum(verdict IS '{verdict}') AS [verdict {verdict}]" for verdict in Verdict)}
    FROM (SELECT *, {_RESULT} AS result FROM samples) GROUP BY model, role ORDER BY model, role
"""


class Samples:
    """Records attempts, and adds them up."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        execution_id: str,
        role: Role,
        attempt: AttemptGrade,
        outcome: AttemptOutcome,
        *,
        had_check: bool,
    ) -> None:
        usage = attempt.usage
        merit = 10 * (attempt.status is Status.SUCCESS)
        merit += attempt.verdict.rank + 1 if attempt.verdict else 0
        with self._database.transaction() as connection:
            earlier = connection.execute(
                "SELECT model FROM samples WHERE execution_id = ? AND number < ?"
                " AND outcome = 'failed' ORDER BY model",
                (execution_id, attempt.number),
            )
            row = {
                "execution_id": execution_id,
                "number": attempt.number,
                "model": attempt.model,
                "role": role,
                "after": json.dumps([model for (model,) in earlier]),
                "outcome": outcome,
                "verdict": attempt.verdict,
                "had_check": had_check,
                "merit": merit,
                "cost_usd": usage.cost_usd,
                "duration_ms": attempt.duration_ms,
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "cache_read_tokens": usage.cache_read_tokens,
                "tool_calls": attempt.tool_calls,
                "tool_errors": attempt.tool_errors,
            }
            connection.execute(
                f"INSERT OR REPLACE INTO samples ({', '.join(row)})"
                f" VALUES ({', '.join('?' * len(row))})",
                tuple(row.values()),
            )

    def give_feedback(self, execution_id: str, passed: bool, model: str | None) -> None:
        sql = f"UPDATE samples SET feedback = ? WHERE id = {_DELIVERED}"
        self._database.execute(sql, (passed, execution_id, model))

    def set_kept(self, execution_id: str, kept: bool, model: str | None) -> None:
        """The user applied the patch, or undid it."""
        sql = f"UPDATE samples SET kept = ? WHERE id = {_DELIVERED}"
        self._database.execute(sql, (kept, execution_id, model))

    def gate_record(self, *, had_check: bool) -> GateRecord:
        (row,) = self._database.query(_GATE_RECORD, (had_check, _REMEMBERED))
        return GateRecord(*map(int, row))

    def records(self, role: Role) -> tuple[Record, ...]:
        rows = self._database.query(_RECORDS, (role, _REMEMBERED))
        return tuple(Record(row[0], tuple(json.loads(row[1])), *row[2:]) for row in rows)

    def models_of(self, execution_id: str) -> list[str]:
        sql = "SELECT DISTINCT model FROM samples WHERE execution_id = ? AND outcome != 'excused'"
        return [model for (model,) in self._database.query(sql, (execution_id,))]

    def costs_of(self, execution_id: str) -> dict[tuple[int, str], float | None]:
        """By the attempt's number and model."""
        sql = "SELECT number, model, cost_usd FROM samples WHERE execution_id = ?"
        return {(n, model): cost for n, model, cost in self._database.query(sql, (execution_id,))}

    def totals(self) -> list[sqlite3.Row]:
        return self._database.query(_TOTALS)
