"""One execution from start to stored result: try, judge, and accept, retry or escalate."""

import time
from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from orchestrator.council.delegation.attempt import Orders, Setting, describe_fault, run_attempt
from orchestrator.council.delegation.grading import Work, as_attempt, assess, best, what_went_wrong
from orchestrator.council.delegation.result import as_aborted, history_of, result_of, usage_summary
from orchestrator.council.delegation.start import Bench, ReadingBench, earlier_work, find_start
from orchestrator.council.delegation.writer import WritingBench
from orchestrator.council.executions.artifacts import patch_path, store_result
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.models.budget import Allowance
from orchestrator.council.models.inspection import available_skills
from orchestrator.council.models.selection import Staffing
from orchestrator.council.services import Services
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Event, EventKind, Phase
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import (
    ExecutionMetadata,
    ExpertResult,
    FailureType,
    Status,
)
from orchestrator.domain.routing import Choice
from orchestrator.domain.verdicts import Verdict
from orchestrator.experts.withholding import describe_withheld
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop

_TIMEOUT_GROWTH = 1.5
_SHORTEST_ATTEMPT_SECONDS = 1.0
# One loop may be the model's fault. A second points to the task, which a dearer model would share.
_MOST_LOOPS = 2


class Delegation:
    def __init__(self, council: Services, execution: Execution, assignment: Assignment) -> None:
        self._council, self._execution, self._assignment = council, execution, assignment
        self._min_verdict = council.settings.gate.min_verdict
        self._monitor = Monitor(council, execution)
        self._scope = anyio.CancelScope()
        self._bench: Bench | None = None
        self._staffing: Staffing | None = None
        self._works: list[Work] = []
        self._recorded: set[Work] = set()
        self._reasons: dict[str, str] = {}
        self._reasons_without_net: dict[str, str] = {}
        self._risks: list[str] = []
        self._unavailable: list[str] = []
        self._fault: str | None = None
        self._abort_reason: str | None = None

    def abort(self, reason: str) -> None:
        self._abort_reason = self._abort_reason or reason
        self._scope.cancel()

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as background:
                background.start_soon(self._monitor.watch, self.abort)
                with self._scope:
                    await self._attempt_until_done(await self._prepare(background))
                background.cancel_scope.cancel()
        except Exception as error:
            self._fault = describe_fault(error)
        finally:
            with anyio.CancelScope(shield=True):
                await self._finish()

    async def _prepare(self, background: TaskGroup) -> Setting:
        council, execution, assignment = self._council, self._execution, self._assignment
        parent = council.executions.get(assignment.based_on) if assignment.based_on else None
        context = await off_loop(earlier_work, council, parent)
        start = None
        if assignment.role.writes or assignment.base == "head" or (parent and parent.snapshot):
            self._monitor.enter(Phase.SNAPSHOT)
            start = await find_start(council, execution, assignment, parent)
        if start and assignment.role.writes:
            engine = await council.engines.pick()
            self._bench = WritingBench(council, execution, assignment, self._monitor, start, engine)
            await self._bench.prepare(background, context)
        else:
            tree = start.tree if start else None
            self._bench = ReadingBench(council, execution, assignment.task, tree, context)
            if start and start.tree != start.snapshot.tree:
                # So that whoever is based on this reader continues from the patch that it read.
                await off_loop(council.executions.save_patched_tree, execution.id, start.tree)
        skills = await off_loop(available_skills, council, execution.root)
        staffing = self._staffing = await council.staffing()
        allowance = Allowance(
            council.settings.budget, max_cost_usd=assignment.max_cost_usd, execution_id=execution.id
        )
        return Setting(
            council, execution, assignment, staffing, self._monitor, self._bench, skills, allowance
        )

    async def _attempt_until_done(self, setting: Setting) -> None:
        assignment, session = self._assignment, self._execution.session
        timeout_s = (assignment.timeout_ms or assignment.role.default_timeout_ms) / 1000
        began = time.monotonic()
        choices = await self._first_choices(setting)
        orders = [Orders(c, min(timeout_s, self._seconds_left(began))) for c in choices]
        while True:
            latest = await self._run_round(setting, orders)
            ending = assess(latest, self._min_verdict)
            if ending.final or ending.status is Status.SUCCESS:
                return
            # Only the choice of another model depends on this, which may wait for the baseline.
            is_last = latest.number >= self._council.settings.retry.max_attempts
            has_success_check = is_last or await setting.bench.can_show_success()
            step = await off_loop(
                setting.staffing.next_step,
                assignment,
                session,
                [as_attempt(work, self._min_verdict) for work in self._works],
                has_success_check=has_success_check,
            )
            if step.choice is None:
                self._risks.append(f"No further attempt: {step.reason}")
                return
            if reason := self._why_stop(setting, began):
                self._risks.append(f"No further attempt: {reason}")
                return
            if ending.failure_type is FailureType.TIMEOUT:
                timeout_s *= _TIMEOUT_GROWTH
            resume = latest.tree if step.action == "retry" else None
            briefing = self._briefing(step.guidance, resumed=resume is not None)
            seconds = min(timeout_s, self._seconds_left(began))
            orders = [Orders(step.choice, seconds, briefing, resume)]

    def _why_stop(self, setting: Setting, began: float) -> str | None:
        if self._seconds_left(began) < _SHORTEST_ATTEMPT_SECONDS:
            return "maxTotalWallMs is used up."
        if len({work.number for work in self._works if work.report.looped}) >= _MOST_LOOPS:
            return (
                f"{_MOST_LOOPS} attempts went round in circles; make the task clearer or smaller."
            )
        return setting.allowance.why_used_up()

    async def _first_choices(self, setting: Setting) -> Sequence[Choice]:
        def choose_models(has_success_check: bool) -> Sequence[Choice]:
            return setting.staffing.choose_models(
                self._assignment, self._execution.session, has_success_check=has_success_check
            )

        with_net, without = (
            await off_loop(choose_models, True),
            await off_loop(choose_models, False),
        )
        # Knowing whether a test fails means waiting for the baseline: only if it changes anything.
        if [c.model for c in with_net] == [
            c.model for c in without
        ] and self._assignment.role.writes:
            self._reasons_without_net = {choice.model.key: choice.reason for choice in without}
            return with_net
        return with_net if await setting.bench.can_show_success() else without

    async def _run_round(self, setting: Setting, orders: Sequence[Orders]) -> Work:
        """Runs one attempt, or several candidates at once, and returns the best."""
        number = self._works[-1].number + 1 if self._works else 1
        rivals = [Work(number, o.choice.model.key, self._assignment.role.writes) for o in orders]
        self._works += rivals

        async def run(work: Work, order: Orders) -> None:
            self._reasons[work.model] = order.choice.reason
            work.tally.nudges = max((tally.nudges for tally in self._monitor.tallies), default=0)
            self._monitor.tallies.append(work.tally)
            try:
                await run_attempt(setting, work, order)
            finally:
                self._announce(work)
            if work.gate and work.gate.verdict is Verdict.PROVEN:
                race.cancel_scope.cancel()

        async with anyio.create_task_group() as race:
            for work, order in zip(rivals, orders, strict=True):
                race.start_soon(run, work, order)
        await anyio.lowlevel.checkpoint()
        await setting.bench.compare(rivals)
        winner = best(rivals[::-1], self._min_verdict)  # of equals, routing's first choice
        self._works.remove(winner)
        self._works.append(winner)
        await setting.bench.keep(best(self._works, self._min_verdict))
        await self._learn(setting, rivals)
        return winner

    async def _learn(self, setting: Setting, works: Sequence[Work]) -> None:
        has_success_check = (
            any(work.gate for work in works) and await setting.bench.can_show_success()
        )
        if not has_success_check and any(work.gate for work in works):
            self._reasons |= self._reasons_without_net
        await self._record(setting.staffing, has_success_check)

    async def _record(self, staffing: Staffing, has_success_check: bool) -> None:
        for work in [work for work in self._works if work not in self._recorded]:
            self._recorded.add(work)
            attempt = as_attempt(work, self._min_verdict)
            with self._monitor.tolerating_store_errors():
                self._unavailable += await off_loop(
                    staffing.record,
                    self._execution.id,
                    self._assignment.role,
                    attempt,
                    has_success_check=has_success_check,
                )

    def _briefing(self, guidance: str | None, *, resumed: bool) -> list[str]:
        tried = [what_went_wrong(work, self._min_verdict) for work in self._works[-3:]]
        files = (
            "The files hold the last attempt's changes; mend them."
            if resumed
            else "Those changes were discarded; the files are as they were."
        )
        return [
            *tried,
            *([files] if self._assignment.role.writes else []),
            *filter(None, [guidance]),
        ]

    def _seconds_left(self, began: float) -> float:
        ceiling = self._council.settings.security.guardrails.max_total_wall_ms
        if ceiling is None:
            return float("inf")
        return ceiling / 1000 - (time.monotonic() - began - self._monitor.seconds_waited)

    def _announce(self, work: Work) -> None:
        attempt = as_attempt(work, self._min_verdict)
        kind = EventKind.COMPLETED if attempt.status is Status.SUCCESS else EventKind.FAILED
        event = Event(
            EventKind.STOPPED if work.report.stopped_by_expert else kind,
            text=attempt.verdict,
            status=attempt.status,
            failure_type=attempt.failure_type,
            duration_ms=work.duration_ms,
            reason=None if attempt.status in (Status.SUCCESS, Status.ABORTED) else attempt.summary,
        )
        self._monitor.emit(event, work.model, work.number)

    async def _finish(self) -> None:
        council, execution = self._council, self._execution
        unstarted = Work(0, execution.progress.model or "", self._assignment.role.writes)
        chosen = best(self._works or [unstarted], self._min_verdict)
        chosen.fault = chosen.fault or (None if self._works else self._fault)
        try:
            if self._bench:
                await self._bench.keep(chosen)
        except (CouncilError, OSError) as error:
            # What is stored may be another attempt's patch, which this verdict is not about.
            chosen.capture_error, chosen.gate = describe_fault(error), None
        if self._staffing:  # what an abort cut short was paid for too
            await self._record(self._staffing, has_success_check=True)
        result = self._monitor.redacted(self._result(chosen))
        metadata = result.execution_metadata
        ending = Event(
            EventKind.DELEGATION_FINAL,
            status=result.status,
            failure_type=metadata.failure_type,
            duration_ms=metadata.duration_ms,
        )
        self._monitor.emit(ending, chosen.model, chosen.number or 1)
        await store_result(council, execution.id, result)

    def _result(self, chosen: Work) -> ExpertResult:
        monitor, execution, works = self._monitor, self._execution, self._works
        writes = self._assignment.role.writes
        folder = self._council.paths.execution(execution.id)
        metadata = ExecutionMetadata(
            execution_id=execution.id,
            attempts=len(works),
            usage=usage_summary(monitor.usage),
            duration_ms=round((time.time() - execution.created_at) * 1000),
            workspace=str(folder if writes else execution.root),
            isolated=writes,
            escalation_count=_escalations(works),
            unavailable_models=tuple(dict.fromkeys(self._unavailable))[:20] or None,
            interaction_rounds=monitor.interaction_rounds or None,
            tool_calls=sum(work.tally.tool_calls.total() for work in works),
            tool_errors=sum(work.tally.tool_errors for work in works),
            attention=tuple(monitor.attention) or None,
            attempt_history=history_of(works, self._min_verdict),
            persistence_errors=tuple(monitor.persistence_errors) or None,
            provisioning=self._bench.provisioning if self._bench else None,
            routing_reason=self._reasons.get(chosen.model),
        )
        patch = str(patch_path(self._council, execution.id))
        result = result_of(
            execution.role, chosen, self._min_verdict, metadata, self._all_risks(chosen), patch
        )
        if self._scope.cancelled_caught and result.status is not Status.SUCCESS:
            return as_aborted(result, self._abort_reason, chosen.tally.last_text)
        return result

    def _all_risks(self, chosen: Work) -> list[str]:
        risks = [*filter(None, [self._fault]), *(work.fault for work in self._works if work.fault)]
        risks += [*self._risks, *(self._bench.risks if self._bench else ())]
        risks += describe_withheld([work.tally for work in self._works])
        if self._unavailable:
            risks.append(
                f"Marked unavailable for now: {', '.join(sorted(set(self._unavailable)))}."
            )
        if not chosen.report.over_budget:  # else its summary says how to go on
            risks += [work.report.summary for work in self._works if work.report.over_budget]
        return risks


def _escalations(works: Sequence[Work]) -> int:
    first_round = {work.model for work in works if work.number == 1}
    return len({work.model for work in works} - first_round)
