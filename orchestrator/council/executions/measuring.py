"""The last step of an execution with a verdict: showing that, and then adding line evidence."""

from contextlib import suppress
from typing import TypeVar

from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.domain.changes import GateResult
from orchestrator.domain.events import Phase
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.wire import with_text_changed
from orchestrator.gate.lines.judged import Judged
from orchestrator.support.threads import off_loop, off_loop_quick

ResultT = TypeVar("ResultT", GateResult, ExpertResult)


async def add_line_evidence(
    result: ResultT, judged: Judged, runner: Runner, monitor: Monitor
) -> ResultT:
    """The verdict is kept first, so that neither an abort nor a crash can lose it."""
    from orchestrator.gate.lines.measure import with_line_evidence  # slow to import

    assert result.gate
    monitor.decided = decided = await off_loop_quick(with_text_changed, result, runner.redact)
    with suppress(OSError):
        await off_loop(runner.files.save_decided, monitor.execution.id, decided)
    monitor.enter(Phase.MEASURING)
    monitor.notify(f"The verdict is {result.gate.verdict}. Finding the lines that need reading")
    await monitor.publish()
    settings = runner.configuration.settings.line_evidence
    return result.with_changes(gate=await with_line_evidence(result.gate, judged, settings))
