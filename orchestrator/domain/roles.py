"""The seven roles, and what each may do."""

from enum import StrEnum


class Role(StrEnum):
    """The kind of work that an expert is given."""

    PLANNER = "planner"
    SCOUT = "scout"
    ORACLE = "architecture-oracle"
    WORKER = "implementation-worker"
    DEBUGGER = "debugger"
    REVIEWER = "reviewer"
    VERIFIER = "verifier"

    @property
    def writes(self) -> bool:
        return self in (Role.WORKER, Role.DEBUGGER)

    @property
    def judges(self) -> bool:
        return self in (Role.REVIEWER, Role.VERIFIER)

    @property
    def default_timeout_ms(self) -> int:
        if self.writes:
            return 1_200_000
        return 300_000 if self is Role.SCOUT else 600_000

    @property
    def default_reasoning_level(self) -> str:
        if self in (Role.SCOUT, Role.VERIFIER):
            return "low"
        return "high" if self in (Role.ORACLE, Role.DEBUGGER) else "medium"
