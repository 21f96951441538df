"""Commands about what an execution produced."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from orchestrator.cli.durations import timeout_in_ms
from orchestrator.cli.execution_ids import ExecutionId, IdOrLast, resolve, resolve_result
from orchestrator.cli.options import DEFAULTS, Common, answer, show_status, with_services
from orchestrator.cli.views.diff import show_diff
from orchestrator.cli.views.diff_stat import diff_stat_view
from orchestrator.cli.views.page_link import link_to_page
from orchestrator.cli.views.result import (
    applied_rows,
    show_result,
    verdict_rows,
)
from orchestrator.cli.views.terminal import (
    console,
    duration,
    labelled,
    note,
    print_json,
    short_id,
    text,
)
from orchestrator.config.paths import absolute
from orchestrator.council.executions.lookup import ExecutionReply
from orchestrator.council.executions.status import ProgressReply, ResultReply
from orchestrator.council.services import Services
from orchestrator.domain import tool_arguments
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import DiffStat
from orchestrator.domain.trees import Change
from orchestrator.domain.wire import parse
from orchestrator.support.threads import off_loop

if TYPE_CHECKING:
    from orchestrator.council.apply import ApplyReply
    from orchestrator.council.check import VerifyReply


def result(execution: IdOrLast, /, *, html: Path | None = None, common: Common = DEFAULTS) -> int:
    """Show the result of a delegation, a gate run, a consultation or a check.

    Examples: `expert-council result 3fa9`, `expert-council result 3fa9 --html review.html`

    Parameters
    ----------
    html
        Write it to this file instead, as a page that needs no server or network.
    """
    if html:
        return _export(execution, html, common)
    call = parse(
        tool_arguments.ResultCall,
        {"execution_id": execution, "detail": "full", "include_progress": True},
    )

    async def ask(services: Services) -> ExecutionReply:
        found = await resolve_result(services, execution, common)
        reply = await services.status.result(call.with_changes(execution_id=found))
        if reply.status != "not-found":
            link_to_page(services.paths, reply.execution_id)
        return reply

    def show(reply: ExecutionReply) -> None:
        if isinstance(reply, ProgressReply):
            console().print(text(f"Still running: {reply.phase}, {duration(reply.elapsed_ms)}."))
        elif isinstance(reply, ResultReply):
            show_result(console(), reply.execution_id, reply.result, applied=bool(reply.applied))

    return answer(common, ask, show)


def _export(given: str, file: Path, common: Common) -> int:
    from orchestrator.page.views.run import as_one_file

    async def read(services: Services) -> tuple[str, str]:
        found = await services.lookup.require(await resolve_result(services, given, common))
        return found.id, await off_loop(as_one_file, services, found)

    execution_id, page = with_services(common.load(), read)
    path = absolute(file)
    path.write_bytes(page.encode())
    if common.json:
        print_json({"executionId": execution_id, "htmlPath": str(path)})
    else:
        console().print(text(f"Wrote {path}."), soft_wrap=True)
    return 0


def diff(
    execution: IdOrLast,
    /,
    *,
    stat: bool = False,
    since_parent: bool = False,
    common: Common = DEFAULTS,
) -> int:
    """Print a patch, with its lines marked. Into a pipe or a file, it is what `git apply` takes.

    Example: `expert-council diff 3fa9 > fix.patch`

    Parameters
    ----------
    stat
        Show only how many lines change in each file.
    since_parent
        Of a follow-up, show only what it changed in the patch that it started from.
    """

    async def read(services: Services) -> tuple[Execution, bytes, tuple[Change, ...]]:
        found = await services.lookup.require(await resolve(services, execution, common))
        patch = await services.status.patch(found, since_parent=since_parent)
        return (
            found,
            patch,
            await off_loop(_changes, services, found, since_parent) if stat else (),
        )

    found, patch, changes = with_services(common.load(), read)
    execution_id = found.id
    if stat and common.json:
        files = [
            {"path": c.path, "insertions": c.added_lines, "deletions": c.removed_lines}
            for c in changes
        ]
        total = DiffStat.of(changes).to_json()
        print_json({"executionId": execution_id, "diffStat": total, "files": files})
    elif stat:
        console().print(diff_stat_view(changes))
    elif common.json:
        print_json({"executionId": execution_id, "diff": patch.decode(errors="replace")})
    elif sys.stdout.isatty():
        show_diff(console(), patch, found.patch_result.gate if found.patch_result else None)
    else:
        sys.stdout.buffer.write(patch)
    return 0


def _changes(services: Services, execution: Execution, since_parent: bool) -> tuple[Change, ...]:
    subject, result = execution.subject, execution.expert_result
    assert subject, "it has a patch"
    since = result.since_parent if result and since_parent else None
    base = since.start_tree if since else subject.snapshot.tree
    return services.projects.store(subject.project).changes(base, subject.tree)


def apply(
    execution: IdOrLast,
    /,
    *more: Annotated[str, Parameter(help="More ids: all are tested as one patch, then applied.")],
    force: bool = False,
    recheck: Annotated[bool | None, Parameter(negative="--no-recheck")] = None,
    undo: bool = False,
    common: Common = DEFAULTS,
) -> int:
    """Apply a patch to your working files: all of it or none, and never to the index.

    Examples: `expert-council apply last`, `expert-council apply 3fa9 b27c`

    Parameters
    ----------
    force
        Apply it although its verdict is failed, needs-review or below gate.min_verdict.
    recheck
        First test the patch merged with your files; by default, if they have changed.
    undo
        Take an applied patch out again.
    """
    arguments = {"force": force, "recheck": recheck, "undo": undo}
    call = parse(tool_arguments.ApplyCall, {"execution_ids": [execution, *more], **arguments})
    ids: list[str] = []

    def fits(candidate: Execution) -> bool:
        # A writer that made no patch is refused, or an older task's patch would take its place.
        return candidate.applied if undo else candidate.writes

    async def ask(services: Services) -> "ApplyReply":
        ids.extend([await resolve(services, given, common, fits) for given in call.ids])
        return await services.applier.apply(call.with_changes(execution_ids=ids))

    def show(reply: "ApplyReply") -> None:
        rows = verdict_rows(reply.gate) if reply.gate else []
        if reply.flags and not rows:
            rows.append(("Look at", text("\n".join(reply.flags), "yellow")))
        console().print(labelled([*rows, *applied_rows(reply)]))
        for each in ids if reply.status == "applied" else ():
            note(f"To take it out again: expert-council apply {short_id(each)} --undo")

    return answer(common, ask, show)


def verify(
    *words: Annotated[str, Parameter(help="The program and its arguments, after `--`.")],
    command: str | None = None,
    execution: Annotated[str | None, Parameter(name="--exec")] = None,
    workspace: str | None = None,
    timeout: str | None = None,
    timeout_ms: int | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Run a command in a container, on a patch or on your files. Exits 1 if it fails.

    Example: `expert-council verify --exec 3fa9 -- python -m pytest`

    Parameters
    ----------
    command
        The same in one argument, as a JSON array or as words.
    execution
        Run it with this execution's patch.
    workspace
        Run it on a copy of this project.
    timeout
        When to stop it, such as 90s; by default, 2m.
    timeout_ms
        The same, in milliseconds.
    """
    if bool(words) == (command is not None):
        raise UsageError("Give one command, after `--` or as --command: verify -- make test")
    call = parse(
        tool_arguments.VerifyCall,
        {
            "command": words if len(words) > 1 else _words_of(command or "".join(words)),
            "execution_id": execution,
            "workspace": workspace,
            "timeout_ms": timeout_in_ms(timeout, timeout_ms),
        },
    )

    async def run(services: Services) -> "VerifyReply":
        await services.cleanup.tidy()
        found = execution and await resolve(services, execution, common)
        return await services.checker.verify(call.with_changes(execution_id=found), common.caller)

    reply = with_services(common.load(), run)
    if common.json:
        print_json(reply.to_json())
    else:
        console().print(text(reply.output_tail.rstrip("\n")), soft_wrap=True)
        note(reply.message or f"Exit code {reply.exit_code} after {duration(reply.duration_ms)}.")
    return int(reply.exit_code != 0)


def _words_of(command: str) -> object:
    try:
        return json.loads(command) if command.lstrip().startswith("[") else shlex.split(command)
    except ValueError as error:
        raise UsageError(
            f'--command is malformed ({error}); write it as \'["make", "test"]\'.'
        ) from error


def shell(execution: IdOrLast, /, *, common: Common = DEFAULTS) -> int:
    """Open a shell in the gate's environment, with an execution's patch. Edits are thrown away.

    Example: `expert-council shell 3fa9`
    """

    async def open_shell(services: Services) -> int:
        return await services.checker.shell(await resolve(services, execution, common))

    return int(with_services(common.load(), open_shell) != 0)


def cleanup(execution: ExecutionId, /, *, common: Common = DEFAULTS) -> int:
    """Delete an execution's patch and logs, aborting it first. An apply can still be undone.

    Example: `expert-council cleanup 3fa9`
    """
    call = parse(tool_arguments.ExecutionCall, {"execution_id": execution})
    return answer(common, lambda services: services.cleanup.remove(call.execution_id), show_status)
