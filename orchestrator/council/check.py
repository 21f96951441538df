"""Running things in the gate's environment without a model: verify, check and shell."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.council.delegation.start import Start, take_snapshot
from orchestrator.council.executions.lookup import require
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import VerifyCall
from orchestrator.domain.trees import Project, Snapshot
from orchestrator.domain.wire import Json
from orchestrator.environments.provisioner import Environment
from orchestrator.gate.gate import Gate
from orchestrator.sandbox.docker.engine import Engine
from orchestrator.store.executions import Execution
from orchestrator.support.text import clamp_tail
from orchestrator.support.threads import off_loop
from orchestrator.workspace.worktree import Worktree


def gate_for(
    council: Services, engine: Engine, where: Project | Execution, snapshot: Snapshot
) -> Gate:
    return Gate(
        council.settings,
        council.paths,
        council.provisioner,
        engine,
        council.trees(where),
        snapshot,
        where.subfolder,
    )


async def check(council: Services, workspace: str | None, caller: Caller) -> Json:
    project = await off_loop(council.locate, workspace, caller)
    engine = await council.engines.pick()
    snapshot = await take_snapshot(council, project)
    preflight = await gate_for(council, engine, project, snapshot).preflight(council.listener)
    withheld = [f"{omission.path} ({omission.reason})" for omission in snapshot.omitted]
    return {"workspace": str(project.root), **preflight.to_json(), "leftOut": withheld}


async def verify(council: Services, call: VerifyCall, caller: Caller) -> Json:
    if call.execution_id and call.workspace:
        raise UsageError("Both executionId and workspace were given; give one.")
    where = (
        await require(council, call.execution_id)
        if call.execution_id
        else await off_loop(council.locate, call.workspace, caller)
    )
    async with (
        _checkout(council, where) as (environment, worktree),
        environment.open(worktree) as sandbox,
    ):
        ran = await sandbox.run(shlex.join(call.command), call.timeout_ms / 1000)
    notes = [
        f"It was stopped after {call.timeout_ms} ms." if ran.timed_out else None,
        environment.report.detail if environment.report.status == "failed" else None,
    ]
    return {
        "exitCode": None if ran.timed_out else ran.exit_code,
        "durationMs": ran.duration_ms,
        "outputTail": clamp_tail(council.redact(ran.output), 2_000),
        "message": " ".join(filter(None, notes)) or None,
    }


async def shell(council: Services, execution_id: str) -> int:
    execution = await require(council, execution_id)
    async with _checkout(council, execution) as (environment, worktree):
        if environment.report.status == "failed":
            council.listener("The dependencies could not be installed; `check` shows why.")
        return await environment.shell(worktree)


@asynccontextmanager
async def _checkout(
    council: Services, where: Project | Execution
) -> AsyncIterator[tuple[Environment, Worktree]]:
    await off_loop(council.locate, str(where.root / where.subfolder), Caller())  # still allowed?
    engine = await council.engines.pick()
    start = await _tree_of(council, where)
    trees, base = council.trees(where), start.snapshot.tree
    environment = await council.provisioner.provision(
        engine,
        trees,
        start.snapshot,
        None if start.tree == base else start.tree,
        subfolder=where.subfolder,
        notify=council.listener,
    )
    worktree = await off_loop(trees.lease, start.tree, purpose="expert", head=base)
    try:
        yield environment, worktree
    finally:
        await off_loop(worktree.release)


async def _tree_of(council: Services, where: Project | Execution) -> Start:
    if isinstance(where, Execution):
        if where.result is None:
            raise UsageError(f"{where.id} is still running; wait for it to end.")
        if where.snapshot and where.cleaned:
            raise UsageError(f"The patch of {where.id} was cleaned up; name the workspace instead.")
        if where.snapshot:
            return Start(where.snapshot, where.patched_tree or where.snapshot.tree)
    snapshot = await take_snapshot(council, where)
    return Start(snapshot, snapshot.tree)
