"""Commands about what an execution produced."""

import json
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from orchestrator.cli.options import DEFAULTS, Common, answer, show_status, with_services
from orchestrator.cli.views.result import (
    applied_row,
    labelled,
    show_diff,
    show_result,
    verdict_rows,
)
from orchestrator.cli.views.terminal import console, duration, note, print_json, text
from orchestrator.council.executions.lookup import ExecutionReply
from orchestrator.council.executions.status import ProgressReply, ResultReply
from orchestrator.council.services import Services
from orchestrator.domain import tool_arguments
from orchestrator.domain.errors import UsageError
from orchestrator.domain.wire import parse

if TYPE_CHECKING:
    from orchestrator.council.apply import ApplyReply

ExecutionId = Annotated[
    str, Parameter(name="ID", help="An execution's id, or a unique start of it.")
]


def result(execution: ExecutionId, /, *, common: Common = DEFAULTS) -> int:
    """Show the result of a delegation, a gate run, a consultation or a check.

    Example: `expert-council result 3fa9`
    """
    call = parse(
        tool_arguments.ResultCall,
        {"execution_id": execution, "detail": "full", "include_progress": True},
    )

    def show(reply: ExecutionReply) -> None:
        if isinstance(reply, ProgressReply):
            console().print(text(f"Still running: {reply.phase}, {duration(reply.elapsed_ms)}."))
        elif isinstance(reply, ResultReply):
            show_result(console(), reply.execution_id, reply.result, applied=bool(reply.applied))

    return answer(common, lambda services: services.status.result(call), show)


def diff(execution: ExecutionId, /, *, common: Common = DEFAULTS) -> int:
    """Print an execution's patch. Into a pipe or a file, it is exactly what `git apply` takes.

    Example: `expert-council diff 3fa9 > fix.patch`
    """

    async def read(services: Services) -> tuple[str, bytes]:
        found = await services.lookup.require(execution)
        return found.id, await services.status.patch(found)

    execution_id, patch = with_services(common.load(), read)
    if common.json:
        print_json({"executionId": execution_id, "diff": patch.decode(errors="replace")})
    elif sys.stdout.isatty():
        show_diff(console(), patch)
    else:
        sys.stdout.buffer.write(patch)
    return 0


def apply(
    execution: ExecutionId,
    /,
    *,
    force: bool = False,
    recheck: Annotated[bool | None, Parameter(negative="--no-recheck")] = None,
    undo: bool = False,
    common: Common = DEFAULTS,
) -> int:
    """Apply a patch to your working files: all of it or none, and never to the index.

    Example: `expert-council apply 3fa9`

    Parameters
    ----------
    force
        Apply it although its verdict is failed, needs-review or below gate.min_verdict.
    recheck
        First test the patch merged with your files; by default, if they have changed.
    undo
        Take an applied patch out again.
    """
    arguments = {"execution_id": execution, "force": force, "recheck": recheck, "undo": undo}
    call = parse(tool_arguments.ApplyCall, arguments)

    def show(reply: "ApplyReply") -> None:
        rows = verdict_rows(reply.gate) if reply.gate else []
        if reply.flags and not rows:
            rows.append(("Look at", text("\n".join(reply.flags), "yellow")))
        console().print(labelled([*rows, applied_row(reply)]))

    return answer(common, lambda services: services.applier.apply(call), show)


def verify(
    *,
    command: str,
    execution: Annotated[str | None, Parameter(name="--exec")] = None,
    workspace: str | None = None,
    timeout_ms: int | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Run a command in a container, on a patch or on your files. Exits 1 if it fails.

    Example: `expert-council verify --exec 3fa9 --command '["python", "-m", "pytest"]'`

    Parameters
    ----------
    command
        The program and its arguments, as a JSON array or as words.
    execution
        Run it with this execution's patch.
    workspace
        Run it on a copy of this project.
    timeout_ms
        When to stop it; by default, 120000.
    """
    try:
        words = json.loads(command) if command.lstrip().startswith("[") else shlex.split(command)
    except ValueError as error:
        raise UsageError(
            f'--command is malformed ({error}); write it as \'["make", "test"]\'.'
        ) from error
    arguments = {"execution_id": execution, "workspace": workspace, "timeout_ms": timeout_ms}
    call = parse(tool_arguments.VerifyCall, {"command": words, **arguments})
    reply = with_services(common.load(), lambda s: s.checker.verify(call, common.caller))
    if common.json:
        print_json(reply.to_json())
    else:
        console().print(text(reply.output_tail.rstrip("\n")), soft_wrap=True)
        note(reply.message or f"Exit code {reply.exit_code} after {duration(reply.duration_ms)}.")
    return int(reply.exit_code != 0)


def shell(execution: ExecutionId, /, *, common: Common = DEFAULTS) -> int:
    """Open a shell in the gate's environment, with an execution's patch. Edits are thrown away.

    Example: `expert-council shell 3fa9`
    """
    return int(with_services(common.load(), lambda s: s.checker.shell(execution)) != 0)


def cleanup(execution: ExecutionId, /, *, common: Common = DEFAULTS) -> int:
    """Delete an execution's patch and logs, aborting it first. An apply can still be undone.

    Example: `expert-council cleanup 3fa9`
    """
    call = parse(tool_arguments.ExecutionCall, {"execution_id": execution})
    return answer(common, lambda services: services.cleanup.remove(call.execution_id), show_status)
