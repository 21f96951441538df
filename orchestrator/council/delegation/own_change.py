"""A reader of the user's own change: `against`, or `basedOn` a run of the gate alone."""

from dataclasses import replace

from orchestrator.council.changes.briefing import describe_change
from orchestrator.council.changes.judge import Judge
from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.start import Start
from orchestrator.domain.changes import GateCall, GateResult
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Caller, Subject
from orchestrator.domain.requests import Checks
from orchestrator.domain.results import ExpertResult
from orchestrator.support.threads import off_loop, off_loop_quick


async def start_from_change(context: RunContext) -> Start | None:
    """None if the reader is about something else.

    The change does not become the reader's patch, so a writer that builds on its findings starts
    from the user's files, which already hold it.
    """
    projects = context.projects
    if context.assignment.against:
        subject, gate_result = await _judge_now(context)
    else:
        parent = await off_loop_quick(context.executions.get, context.assignment.based_on or "")
        if not (parent and parent.subject and isinstance(parent.result, GateResult)):
            return None
        await off_loop(projects.note_use, parent)
        subject, gate_result = parent.subject, parent.result
    if not gate_result.files_changed:
        raise UsageError(gate_result.gate.reason if gate_result.gate else gate_result.summary)
    subject = await off_loop(projects.without_secrets, replace(subject, project=context.project))
    told = await off_loop(lambda: describe_change(gate_result, projects.diff(subject)))
    return Start(subject=subject, earlier_work=told, gate_result=gate_result)


def with_verdict(result: ExpertResult, gate_result: GateResult) -> ExpertResult:
    """Or with why there is none."""
    if gate_result.gate:
        return result.with_changes(gate=gate_result.gate)
    return result.with_changes(risks=(gate_result.summary, *(result.risks or ())))


async def _judge_now(context: RunContext) -> tuple[Subject, GateResult]:
    assignment, project = context.assignment, context.project
    judge = Judge(context.settings, context.runner, context.projects, context.sandboxes)
    checks = {name: getattr(assignment, name) for name in Checks.model_fields}
    call = GateCall(against=assignment.against, **checks)
    caller = Caller(context.execution.session, project.root / project.subfolder)
    context.monitor.enter(Phase.GATE)
    change = await judge.read(call, caller)
    _, gate_result = await judge.judge_if_possible(change, call, caller)
    return change.subject, gate_result
