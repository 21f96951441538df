"""Git's pre-push hook. Only the verdict `failed` stops a push."""

import os
from pathlib import Path

from orchestrator.cli.options import with_services
from orchestrator.cli.views.result import show_change
from orchestrator.cli.views.terminal import complain, console, warn
from orchestrator.config.loading import load_configuration
from orchestrator.council.changes.pushes import Push, read_pushes
from orchestrator.council.changes.turns import no_verdict
from orchestrator.council.services import Services
from orchestrator.domain.changes import GateCall
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.results import Status
from orchestrator.support.threads import off_loop
from orchestrator.workspace.changes.history import History


def judge_push(announced: str, config: Path | None) -> int:
    caller, failed = Caller(workspace=Path.cwd()), []

    async def judge_all(services: Services) -> None:
        project = await off_loop(services.projects.locate, None, caller)
        for push in await off_loop(lambda: list(read_pushes(History(project.root), announced))):
            try:
                if await _fails(services, push, caller):
                    failed.append(push.ref)
            except Exception as error:
                warn(no_verdict(error))

    try:
        with_services(load_configuration(config, os.environ), judge_all)
    except Exception as error:  # no fault of ours may hold a push back
        warn(no_verdict(error))
    if failed:
        complain(f"The gate failed {', '.join(failed)}; fix that, or push with --no-verify.")
    return int(bool(failed))


async def _fails(services: Services, push: Push, caller: Caller) -> bool:
    if push.base is None:
        raise UsageError(f"No commit of {push.ref} is on a remote yet, to compare it with.")
    call = GateCall(against=push.base, head=push.head)
    change = await services.judge.read(call, caller)
    if change.is_empty:
        return False
    await services.cleanup.tidy()
    execution_id, result = await services.judge.judge(change, call, caller, verdict_only=True)
    show_change(console(stderr=True), execution_id, result)
    return result.status is Status.FAILED
