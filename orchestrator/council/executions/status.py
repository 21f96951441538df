"""What executions have come to: one result, one execution's progress, or the state of all."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, SerializeAsAny

from orchestrator.config.security import ObservabilitySettings
from orchestrator.council.executions.lookup import ExecutionReply, Lookup
from orchestrator.council.models import views
from orchestrator.council.models.inputs import Routing
from orchestrator.council.models.plan_use import PlanUse, plan_use
from orchestrator.council.models.plans import CompactPlan
from orchestrator.council.models.savings import Saving, saving
from orchestrator.domain.changes import GateResult
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Attention, Phase, Progress
from orchestrator.domain.executions import Execution, ExecutionKind
from orchestrator.domain.interactions import PendingInteraction
from orchestrator.domain.results import AttemptSummary, ExpertResult, Judgement, Result, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.tool_arguments import ResultCall
from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Wire
from orchestrator.store.execution_files import PATCH, RESULT, ExecutionFiles
from orchestrator.store.executions import KindTotal
from orchestrator.support.text import clamp, iso_time
from orchestrator.support.threads import off_loop, off_loop_quick

_DIFF_PAGE = 16_000
_ROWS_WITH_REASON = 5  # with more, a summary of twenty rows would have to be cut
_REASON_CHARACTERS = 160


class ResultReply(ExecutionReply):
    """The result of an execution that has ended, and a page of its diff."""

    verdict: Verdict | None
    reason: str | None
    """Repeated from the result, so that a host reads them before the model's claim."""
    kind: ExecutionKind
    result: SerializeAsAny[Result]
    applied: bool | None
    diff: str | None
    next_offset: int | None
    result_path: str | None = Field(exclude=True)
    """Named only if the reply has to be cut."""


class ProgressReply(ExecutionReply, Progress):
    """Where a running execution stands."""

    kind: ExecutionKind
    role: Role | None
    started_at: str
    elapsed_ms: int
    workspace: str | None
    isolated: bool
    pending_interaction: PendingInteraction | None
    deadline: float | None = Field(None, exclude=True)
    attention: tuple[Attention, ...] = Field((), exclude_if=lambda warnings: not warnings)


class Narration(Wire):
    """What a running expert last said."""

    message_count: int
    last_assistant_text: str | None


class RunningRow(Wire):
    """One running execution in a list."""

    id: str
    kind: ExecutionKind
    role: Role | None
    status: Literal["running"] = "running"
    phase: Phase
    verdict: Verdict | None
    model: str | None
    attempt: int
    elapsed_ms: int
    remaining_ms: int | None
    pending_interaction: PendingInteraction | None
    attention: tuple[Attention, ...] | None
    progress: Narration | None


class FinishedRow(Wire):
    """One finished execution in a list."""

    id: str
    verdict: Verdict | None
    reason: str | None
    judgement: Judgement | None
    kind: ExecutionKind
    role: Role | None
    status: Status
    model: str | None
    task_description: str | None
    duration_ms: int
    cost_usd: float | None
    applied: bool | None
    attempt_history: tuple[AttemptSummary, ...] | None


class StatusReply(Wire):
    """The executions of all of the user's processes. The view decides which parts are present."""

    running: tuple[RunningRow, ...] | None = None
    recent_completed: tuple[FinishedRow, ...] | None = None
    provider_slots: tuple[views.ProviderSlots, ...] | None = None
    executions: tuple[RunningRow | FinishedRow, ...] | None = None
    plans: tuple[CompactPlan, ...] | None = None
    telemetry: tuple[views.ModelRecord, ...] | None = None
    model_assessment: views.AssessmentStatus | None = None


class SpendingReport(Wire):
    """Attempts by model and role, and executions by kind."""

    rows: tuple[views.ModelRecord, ...]
    total: views.Spending
    executions: tuple[KindTotal, ...]
    patches: int
    applied_patches: int
    saving: Saving | None
    plans: tuple[PlanUse, ...] | None


@dataclass(frozen=True, slots=True)
class StatusReader:
    """Shows executions. It changes no result."""

    lookup: Lookup
    files: ExecutionFiles
    routing: Routing
    observability: ObservabilitySettings
    redact: Callable[[str], str]

    async def result(self, call: ResultCall, page: int = _DIFF_PAGE) -> ExecutionReply:
        execution = await self.lookup.find(call.execution_id)
        if execution is None:
            return await self.lookup.not_found(call.execution_id)
        if execution.result is None:
            if call.include_progress:
                return progress_of(execution)
            return ExecutionReply(execution_id=execution.id, status="running")
        diff, end = None, call.offset + page
        has_patch = execution.patch_result and execution.patch_result.patch_path
        is_gone = execution.cleaned and not call.include_diff  # a brief result goes without it
        # The caller of the gate alone wrote the diff itself.
        comes_with_diff = call.detail == "brief" and execution.kind is not ExecutionKind.GATE
        wants_diff = call.include_diff or call.since_parent or comes_with_diff
        if wants_diff and has_patch and not is_gone:
            patch = await self.patch(execution, since_parent=call.since_parent)
            diff = await off_loop_quick(self.redact, patch.decode(errors="replace"))
        copy = self.files.folder(execution.id) / RESULT
        gate = execution.patch_result.gate if execution.patch_result else None
        return ResultReply(
            execution_id=execution.id,
            status="completed",
            verdict=gate.verdict if gate else None,
            reason=gate.reason if gate else None,
            kind=execution.kind,
            result=_without_paths(execution.result) if execution.cleaned else execution.result,
            applied=execution.applied or None,
            diff=diff and diff[call.offset : end],
            next_offset=end if diff and end < len(diff) else None,
            result_path=str(copy) if await off_loop_quick(copy.exists) else None,
        )

    async def results_with_diffs(self, execution_ids: Sequence[str]) -> list[ExecutionReply]:
        """The diffs share one page."""
        calls = [ResultCall(execution_id=each, detail="brief") for each in execution_ids]
        return [await self.result(call, _DIFF_PAGE // len(calls)) for call in calls]

    async def patch(self, execution: Execution, *, since_parent: bool = False) -> bytes:
        if execution.result is None:
            raise UsageError(f"{execution.id} is still running; wait for it to end.")
        if not (execution.patch_result and execution.patch_result.patch_path):
            raise UsageError(f"{execution.id} changed nothing, so it has no patch.")
        if execution.cleaned:
            raise UsageError(f"The patch of {execution.id} was cleaned up; start its task again.")
        if not since_parent:
            return await off_loop((self.files.folder(execution.id) / PATCH).read_bytes)
        since = execution.expert_result and execution.expert_result.since_parent
        if not (since and since.patch_path):
            raise UsageError(f"{execution.id} continues no patch; leave out sinceParent.")
        return await off_loop(Path(since.patch_path).read_bytes)

    async def status(self, view: Literal["summary", "running", "full"]) -> StatusReply:
        running = tuple(map(self._running_row, await self.lookup.running()))
        if view == "running":
            return StatusReply(running=running)
        inputs, is_full = await self.routing.inputs(discover=False), view == "full"
        recent = await self.lookup.recent(100 if is_full else 20)
        finished = tuple(
            _finished_row(each, each.result, is_full=is_full, is_recent=place < _ROWS_WITH_REASON)
            for place, each in enumerate(recent)
            if each.result
        )
        if not is_full:
            slots = await off_loop_quick(views.provider_slots, inputs)
            return StatusReply(running=running, recent_completed=finished, provider_slots=slots)
        return StatusReply(
            executions=(*running, *finished),
            plans=tuple(map(CompactPlan.of, await off_loop_quick(inputs.plans.recent, 10))),
            telemetry=(await off_loop_quick(views.model_records, inputs))[0],
            model_assessment=await off_loop_quick(views.assessment_status, inputs),
        )

    async def report(self) -> SpendingReport:
        inputs = await self.routing.inputs(discover=False)
        rows, total = await off_loop_quick(views.model_records, inputs)
        kinds = await off_loop_quick(self.lookup.executions.totals)
        patches, applied = await off_loop_quick(self.lookup.executions.count_patches)
        return SpendingReport(
            rows=rows,
            total=total,
            executions=kinds,
            patches=patches,
            applied_patches=applied,
            saving=await off_loop_quick(saving, inputs),
            plans=await off_loop_quick(plan_use, inputs) or None,
        )

    def _running_row(self, execution: Execution) -> RunningRow:
        progress, shown = execution.progress, self.observability
        seconds_left = progress.deadline and max(progress.deadline - time.time(), 0)
        narration = Narration(
            message_count=progress.message_count, last_assistant_text=progress.last_assistant_text
        )
        return RunningRow(
            id=execution.id,
            kind=execution.kind,
            role=execution.role,
            phase=progress.phase,
            verdict=progress.verdict,
            model=progress.model,
            attempt=progress.attempt,
            elapsed_ms=execution.elapsed_ms,
            remaining_ms=None if seconds_left is None else round(seconds_left * 1000),
            pending_interaction=execution.open_question,
            attention=progress.attention or None,
            progress=narration if shown.expert_window != "off" and shown.stream_to_host else None,
        )


def progress_of(execution: Execution) -> ProgressReply:
    return ProgressReply(
        execution_id=execution.id,
        status="running",
        kind=execution.kind,
        role=execution.role,
        started_at=iso_time(execution.created_at),
        elapsed_ms=execution.elapsed_ms,
        workspace=str(execution.project.root) if execution.project else None,
        isolated=execution.writes,
        pending_interaction=execution.open_question,
        **dict(execution.progress),
    )


def _finished_row(
    execution: Execution, result: Result, *, is_full: bool, is_recent: bool
) -> FinishedRow:
    expert = execution.expert_result
    history = expert.execution_metadata.attempt_history or () if expert else None
    gate = execution.patch_result.gate if execution.patch_result else None
    return FinishedRow(
        id=execution.id,
        kind=execution.kind,
        role=execution.role,
        status=result.status,
        model=expert.model if expert else None,
        task_description=execution.description and clamp(execution.description, 60),
        verdict=gate.verdict if gate else None,
        reason=clamp(gate.reason, _REASON_CHARACTERS) if gate and (is_full or is_recent) else None,
        judgement=expert.judgement if expert else None,
        duration_ms=execution.elapsed_ms,
        cost_usd=result.cost_usd,
        applied=execution.applied or None,
        attempt_history=history if is_full else None,
    )


def _without_paths(result: Result) -> Result:
    """Of files that were cleaned up."""
    if not isinstance(result, ExpertResult | GateResult):
        return result
    gate = result.gate and result.gate.with_changes(log_path=None)
    if isinstance(result, ExpertResult) and result.since_parent:
        result = result.with_changes(since_parent=result.since_parent.with_changes(patch_path=None))
    return result.with_changes(patch_path=None, gate=gate)
