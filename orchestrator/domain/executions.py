"""The one record of every execution: a delegation, a consultation, a check or a gate run."""

import secrets
import time
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from orchestrator.domain.changes import GateResult
from orchestrator.domain.events import Progress
from orchestrator.domain.interactions import Answer, PendingInteraction
from orchestrator.domain.results import ExpertResult, Result
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Project, Snapshot, TreeId


class ExecutionKind(StrEnum):
    """What was asked for."""

    DELEGATION = "delegation"
    CONSULT = "consult"
    CHECK = "check"
    GATE = "gate"


@dataclass(frozen=True, slots=True)
class Caller:
    """What the host tells us besides the arguments."""

    session: str = "default"
    workspace: Path | None = None
    has_all_tools: bool = True
    """False under `serve --tools core`, so that no reply suggests a tool that the host lacks."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """The files that an execution is about: a snapshot, and that snapshot with its patch."""

    project: Project
    snapshot: Snapshot
    tree: TreeId

    @property
    def has_patch(self) -> bool:
        return self.tree != self.snapshot.tree


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """One process, its owner, advances it. Any process may look at it, answer it or abort it."""

    id: str = field(default_factory=lambda: f"exec_{secrets.token_hex(6)}")
    kind: ExecutionKind
    owner: str
    session: str
    task: str | None = None
    description: str | None = None
    role: Role | None = None
    based_on: str | None = None
    """The execution that it continues or reviews."""
    project: Project | None = None
    created_at: float = field(default_factory=time.time)
    finished_at: float | None = None
    progress: Progress = field(default_factory=Progress)
    snapshot: Snapshot | None = None
    patched_tree: TreeId | None = None
    worktrees: tuple[Path, ...] = ()
    """Those in use now, which hold the only copy of an unfinished attempt."""
    abort_reason: str | None = None
    question: PendingInteraction | None = None
    answer: Answer | None = None
    result: Result | None = None
    applied: bool = False
    cleaned: bool = False

    @property
    def writes(self) -> bool:
        return self.role is not None and self.role.writes

    @property
    def subject(self) -> Subject | None:
        if self.project is None or self.snapshot is None:
            return None
        tree = self.patched_tree or self.snapshot.tree
        return Subject(project=self.project, snapshot=self.snapshot, tree=tree)

    @property
    def expert_result(self) -> ExpertResult | None:
        return self.result if isinstance(self.result, ExpertResult) else None

    @property
    def patch_result(self) -> ExpertResult | GateResult | None:
        """Its result, if that is of a kind that can have a verdict and a patch."""
        return self.result if isinstance(self.result, ExpertResult | GateResult) else None

    @property
    def open_question(self) -> PendingInteraction | None:
        return None if self.answer or self.abort_reason or self.result else self.question

    @property
    def elapsed_ms(self) -> int:
        return round(((self.finished_at or time.time()) - self.created_at) * 1000)


def short_id(execution_id: str) -> str:
    return execution_id.removeprefix("exec_")[:8]
