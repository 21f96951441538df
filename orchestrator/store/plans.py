"""What hosts decided: councils, each session's preference, and the model assessment."""

from dataclasses import dataclass

from orchestrator.domain.profiles import ModelAssessment
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.routing import TeamPlan
from orchestrator.store.database import Database

_KEPT_PLANS = 1_000


@dataclass(frozen=True, slots=True)
class Preference:
    """How one session wants its models chosen."""

    cost_policy: CostPolicy | None = None
    composition: str | None = None
    file_binding: str | None = None
    """What the compositions file bound the session to at the time, so that a later edit shows."""


class Plans:
    """Reads and writes plans, preferences and the assessment."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, plan: TeamPlan, now: float) -> None:
        with self._database.transaction() as connection:
            connection.execute(
                "INSERT INTO plans VALUES (?, ?, ?)", (plan.id, now, plan.model_dump_json())
            )
            connection.execute(
                "DELETE FROM plans WHERE rowid <= last_insert_rowid() - ?", (_KEPT_PLANS,)
            )

    def get(self, plan_id: str) -> TeamPlan | None:
        rows = self._database.query("SELECT plan FROM plans WHERE id = ?", (plan_id,))
        return TeamPlan.model_validate_json(rows[0][0]) if rows else None

    def recent(self, count: int) -> list[TeamPlan]:
        rows = self._database.query(
            "SELECT plan FROM plans ORDER BY created_at DESC, rowid DESC LIMIT ?", (count,)
        )
        return [TeamPlan.model_validate_json(plan) for (plan,) in rows]

    def prefer(self, session: str, preference: Preference, now: float) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO preferences VALUES (?, ?, ?, ?, ?)",
            (session, preference.cost_policy, preference.composition, preference.file_binding, now),
        )

    def preference(self, session: str, since: float) -> Preference | None:
        rows = self._database.query(
            "SELECT cost_policy, composition, file_binding FROM preferences"
            " WHERE session = ? AND updated_at > ?",
            (session, since),
        )
        if not rows:
            return None
        policy, composition, file_binding = rows[0]
        return Preference(CostPolicy(policy) if policy else None, composition, file_binding)

    def assess(self, assessment: ModelAssessment) -> bool:
        """False if a newer one is there already."""
        changed = self._database.execute(
            "INSERT INTO assessment VALUES (1, ?, ?) ON CONFLICT DO UPDATE"
            " SET as_of = excluded.as_of, assessment = excluded.assessment"
            " WHERE excluded.as_of >= as_of",
            (assessment.as_of.timestamp(), assessment.model_dump_json(exclude_none=True)),
        )
        return changed > 0

    def assessment(self) -> ModelAssessment | None:
        rows = self._database.query("SELECT assessment FROM assessment")
        return ModelAssessment.model_validate_json(rows[0][0], extra="ignore") if rows else None
