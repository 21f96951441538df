"""The list of runs, and what is said of a run wherever it is named."""

import math
from dataclasses import dataclass

from orchestrator.council.executions.recovery import awaits_its_patch
from orchestrator.council.services import Services
from orchestrator.domain.consultations import ConsultResult
from orchestrator.domain.executions import Execution, ExecutionKind
from orchestrator.domain.results import Status
from orchestrator.domain.verdicts import GateReport
from orchestrator.page.views.timeline import PHASES
from orchestrator.support.text import counted, valid_unicode

PER_PAGE = 50
_MOST_WORDS, _LONGEST_WORD, _LONGEST_TITLE = 12, 200, 160
_UNTITLED = {ExecutionKind.CHECK: "Check of the project's tests"}


@dataclass(frozen=True, slots=True)
class Summary:
    """A run at a glance."""

    execution: Execution
    is_orphan: bool
    """Its process ended before it did, and no other has closed it yet."""

    @property
    def is_running(self) -> bool:
        return self.execution.result is None and not self.is_orphan

    @property
    def can_be_recovered(self) -> bool:
        return self.is_orphan or awaits_its_patch(self.execution)

    @property
    def title(self) -> str:
        run = self.execution
        words = " ".join((run.description or run.task or "")[: 10 * _LONGEST_TITLE].split())
        if run.kind is ExecutionKind.GATE and words:
            words = words[0].upper() + words[1:] if words.startswith("the ") else words
        cut = words if len(words) <= _LONGEST_TITLE else words[:_LONGEST_TITLE] + "…"
        return cut or _UNTITLED.get(run.kind) or f"Untitled {run.role or run.kind} run"

    @property
    def gate(self) -> GateReport | None:
        result = self.execution.patch_result
        return result.gate if result else None

    @property
    def outcome(self) -> str:
        """The one word that matters most: where it stands, its judgement or its verdict."""
        run, expert = self.execution, self.execution.expert_result
        if run.result is None:
            if self.is_orphan:
                return "interrupted"
            return "asking" if run.open_question else "stopping" if run.abort_reason else "running"
        if expert and expert.judgement and expert.status is Status.SUCCESS:
            return expert.judgement
        is_reader = run.role is not None and not run.writes  # whose verdict is another run's
        return self.gate.verdict if self.gate and not is_reader else run.result.status

    @property
    def doing(self) -> str:
        return PHASES.get(self.execution.progress.phase, "The model is at work")

    @property
    def model(self) -> str | None:
        result, expert = self.execution.result, self.execution.expert_result
        if isinstance(result, ConsultResult):
            return counted(len(result.perspectives), "model")
        return expert.model if expert else self.execution.progress.model

    @property
    def cost_usd(self) -> float | None:
        return (self.execution.result or self.execution.progress).cost_usd


@dataclass(frozen=True, slots=True)
class Listing:
    """One page of the runs that match a search."""

    runs: list[Summary]
    query: str
    total: int
    page: int
    pages: int


def summarise(services: Services, execution: Execution) -> Summary:
    is_orphan = execution.result is None and not services.owners.holds_lock(execution.owner)
    if is_orphan:  # it may have ended, and its process too, since it was read
        execution = services.executions.get(execution.id) or execution
    return Summary(execution, is_orphan and execution.result is None)


def list_runs(services: Services, query: str, page: int) -> Listing:
    """A page beyond the last gives the last."""
    query = valid_unicode(query).replace("\0", "").strip()
    words = [word[:_LONGEST_WORD] for word in query.split()[:_MOST_WORDS]]
    found, total = services.executions.search(words, PER_PAGE, (page - 1) * PER_PAGE)
    if page > (pages := max(math.ceil(total / PER_PAGE), 1)):
        return list_runs(services, query, pages)
    return Listing([summarise(services, each) for each in found], query, total, page, pages)
