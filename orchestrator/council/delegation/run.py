"""The steps of one delegation, and the result that it ends with."""

from contextlib import suppress

import anyio

from orchestrator.council.delegation.attempt import AttemptSpec, RunContext, model_slot, run_model
from orchestrator.council.delegation.grading import AttemptState, grade
from orchestrator.council.delegation.own_change import start_from_change, with_verdict
from orchestrator.council.delegation.result import as_aborted, assemble_result
from orchestrator.council.delegation.retry import Attempts
from orchestrator.council.delegation.session import WriterSession
from orchestrator.council.delegation.start import Start, find_start, open_read_tools
from orchestrator.council.delegation.writer import WriterWorkplace
from orchestrator.council.executions.measuring import add_line_evidence
from orchestrator.council.executions.runner import Interruption, describe_fault
from orchestrator.domain.changes import GateResult
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.results import DiffStat, ExpertResult, SinceParent, Status
from orchestrator.domain.trees import TreeId
from orchestrator.support.threads import off_loop


class Delegation:
    """Runs a task until an attempt is accepted, or no further one is worth making."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._attempts = Attempts(context)
        self._workplace: WriterWorkplace | None = None
        self._start = Start(subject=None)
        self._gate_result: GateResult | None = None
        self._result: ExpertResult | None = None
        """Once nothing but line evidence is left, so that an abort no longer changes it."""

    async def run(self) -> None:
        if self._context.assignment.role.writes:
            await self._run_writer()
        else:
            await self._run_reader()

    async def _run_writer(self) -> None:
        context, attempts = self._context, self._attempts

        # 1. Snapshot the user's files.
        start = self._start = await find_start(context)
        # 2. Get an environment for them, and try the caller's check in it.
        workplace = self._workplace = await WriterWorkplace.prepare(context, start)
        await workplace.try_acceptance()
        briefing = workplace.briefing

        async def make_attempt(attempt: AttemptState, spec: AttemptSpec) -> None:
            async with model_slot(context, attempt, spec):
                session = await WriterSession.open(workplace, attempt, spec.resume)
                try:
                    # 3. Let the expert work.
                    attempt.report = await run_model(context, attempt, spec, session, briefing)
                finally:
                    # 4. Capture its patch, also after an abort or a timeout: it was paid for.
                    attempt.patch = await session.stop_and_capture()
            # 5. Have the gate test the patch.
            attempt.gate = await workplace.run_gate(attempt)

        async with anyio.create_task_group() as background:
            background.start_soon(workplace.run_baseline)
            specs = await attempts.choose_first(workplace.has_success_check)
            while specs:
                await workplace.compare(await attempts.run_together(specs, make_attempt))
                await workplace.save_as_result(attempts.best())
                # 6. Accept it, or choose the model that tries next.
                specs = await attempts.choose_next(workplace.has_success_check)
            background.cancel_scope.cancel()
        # 7. Find the lines of the chosen patch that need reading.
        await self._measure(workplace)

    async def _measure(self, workplace: WriterWorkplace) -> None:
        context, attempts = self._context, self._attempts
        judged = workplace.judged(attempts.best()) if attempts.made else None
        if judged and context.settings.line_evidence.enabled:
            self._result = result = await self.conclude(Interruption())
            if result.gate:
                self._result = await add_line_evidence(
                    result, judged, context.runner, context.monitor
                )

    async def _run_reader(self) -> None:
        context, attempts = self._context, self._attempts
        start = await start_from_change(context) or await find_start(context)
        self._gate_result = start.gate_result

        async def make_attempt(attempt: AttemptState, spec: AttemptSpec) -> None:
            async with (
                model_slot(context, attempt, spec),
                open_read_tools(context, start, attempt) as tools,
            ):
                attempt.report = await run_model(context, attempt, spec, tools, start.earlier_work)

        specs = await attempts.choose_first()
        while specs:
            await attempts.run_together(specs, make_attempt)
            specs = await attempts.choose_next()

    async def conclude(self, interruption: Interruption) -> ExpertResult:
        """Stores the best attempt's patch, however the work has ended."""
        if self._result:
            metadata = self._result.execution_metadata
            ended = metadata.with_changes(duration_ms=self._context.execution.elapsed_ms)
            return self._result.with_changes(execution_metadata=ended)
        context, attempts, workplace = self._context, self._attempts, self._workplace
        fault = describe_fault(interruption.error) if interruption.error else None
        chosen = attempts.best() if attempts.made else attempts.unstarted(fault)
        try:
            if workplace:
                await workplace.save_as_result(chosen)
        except (CouncilError, OSError) as error:
            # What is stored may be another attempt's patch, which this verdict is not about.
            chosen.capture_error, chosen.gate = describe_fault(error), None
            chosen.grade = grade(chosen, context.settings.gate.min_verdict)
        await attempts.learn(has_success_check=True)  # what an abort cut short was paid for too
        context.monitor.model, context.monitor.attempt = chosen.model, chosen.number or 1
        result = assemble_result(
            context.monitor,
            context.assignment.role,
            chosen,
            attempts.made,
            risks=[
                *filter(None, [fault]),
                *attempts.risks(),
                *(workplace.risks if workplace else ()),
            ],
            folder=context.runner.files.folder(context.execution.id),
            provisioning=workplace.provisioning if workplace else None,
            unavailable_models=attempts.unavailable,
            interaction_rounds=context.questions.asked,
        )
        if self._gate_result and context.assignment.against:
            result = with_verdict(result, self._gate_result)
        if chosen.patch and chosen.changes:
            with suppress(CouncilError, OSError):  # the whole patch is stored, and shows it too
                since = await off_loop(self._save_since_parent, chosen.patch.tree)
                result = result.with_changes(since_parent=since)
        if interruption.abort_reason and result.status is not Status.SUCCESS:
            return as_aborted(result, interruption.abort_reason, chosen.tally.last_text)
        return result

    def _save_since_parent(self, tree: TreeId) -> SinceParent | None:
        context, earlier = self._context, self._start.earlier_tree
        if earlier is None or context.assignment.based_on is None:
            return None
        store = context.projects.store(context.project)
        changes, patch = store.changes(earlier, tree), store.patch(earlier, tree)
        path = context.runner.files.write(context.execution.id, "since-parent.patch", patch)
        return SinceParent(
            based_on=context.assignment.based_on,
            start_tree=earlier,
            files_changed=tuple(change.path for change in changes),
            diff_stat=DiffStat.of(changes),
            patch_path=str(path),
        )
