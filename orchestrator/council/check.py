"""Running things in a project's environment with no model: `check`, `verify` and `shell`."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.council.executions.lookup import Lookup
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Caller, Execution, ExecutionKind, Subject
from orchestrator.domain.preflight import CheckResult
from orchestrator.domain.results import Status
from orchestrator.domain.tool_arguments import VerifyCall
from orchestrator.domain.wire import Nullable, Wire
from orchestrator.environments.environment import Environment, PreparedSandbox
from orchestrator.support.background import Background
from orchestrator.support.text import clamp_tail
from orchestrator.support.threads import off_loop


class VerifyReply(Wire):
    """How one command ended. One that was stopped has no exit code."""

    exit_code: Nullable[int]
    duration_ms: int
    output_tail: str
    message: str | None


class VerifyRunning(Wire):
    """The command has not ended yet, and goes on."""

    status: Literal["running"] = "running"
    message: str = "It goes on; call expert_verify again with the same arguments for its result."


@dataclass(frozen=True, slots=True)
class Checker:
    """Runs a project's tests, one command or a shell, on a copy of its files."""

    lookup: Lookup
    runner: Runner
    projects: Projects
    sandboxes: Sandboxes
    _unfinished: dict[tuple[object, ...], Background[VerifyReply]] = field(default_factory=dict)

    async def check(
        self, workspace: str | None, caller: Caller, limit_s: float
    ) -> tuple[str, CheckResult]:
        """Gives the id under which it is recorded too. Each suite is stopped after `limit_s`."""
        project = await off_loop(self.projects.locate, workspace, caller)
        await self.sandboxes.engines.pick()

        async def work(monitor: Monitor) -> CheckResult:
            monitor.enter(Phase.SNAPSHOT)
            subject = await off_loop(self.projects.snapshot, project)
            monitor.enter(Phase.GATE)
            gate = self.sandboxes.gate(await self.sandboxes.environments(subject))
            preflight = await gate.preflight(monitor.notify, limit_s)
            return CheckResult(
                status=Status.SUCCESS if preflight.ok else Status.FAILED,
                summary=preflight.reason,
                workspace=str(project.root),
                preflight=preflight,
                left_out=tuple(
                    str(each)
                    for each in subject.snapshot.omitted
                    if each.path not in preflight.stand_ins
                ),
            )

        execution = Execution(
            kind=ExecutionKind.CHECK,
            owner=self.runner.owner,
            session=caller.session,
            project=project,
        )
        return execution.id, await self.runner.run_here(execution, work)

    async def verify(self, call: VerifyCall, caller: Caller) -> VerifyReply:
        return await self._run(call, await self._subject_to_verify(call, caller))

    async def verify_by(
        self, call: VerifyCall, caller: Caller, deadline: float
    ) -> VerifyReply | VerifyRunning:
        """Waits until `deadline` at most. The same call on the same files joins the same run."""
        subject = await self._subject_to_verify(call, caller)
        key = (caller.session, call, subject.project, subject.tree)
        running = self._unfinished.pop(key, None) or Background(
            self.runner.tasks, lambda: self._run(call, subject)
        )
        if reply := await running.result_by(deadline):
            return reply
        self._unfinished[key] = running
        return VerifyRunning()

    async def _subject_to_verify(self, call: VerifyCall, caller: Caller) -> Subject:
        if call.execution_id and call.workspace:
            raise UsageError("Both executionId and workspace were given; give one.")
        if call.execution_id:
            return await self._subject_of(call.execution_id)
        project = await off_loop(self.projects.locate, call.workspace, caller)
        return await off_loop(self.projects.snapshot, project)

    async def _run(self, call: VerifyCall, subject: Subject) -> VerifyReply:
        async with self._open(subject) as (prepared, environment):
            line = environment.own_line(shlex.join(call.command))
            ran = await prepared.sandbox.run(line, call.timeout_ms / 1000)
        notes = [
            f"It was stopped after {call.timeout_ms} ms." if ran.timed_out else None,
            environment.report.detail if environment.report.status == "failed" else None,
        ]
        return VerifyReply(
            exit_code=None if ran.timed_out else ran.exit_code,
            duration_ms=ran.duration_ms,
            output_tail=clamp_tail(await off_loop(self.runner.redact, ran.output), 2_000),
            message=" ".join(filter(None, notes)) or None,
        )

    async def shell(self, execution_id: str) -> int:
        """A shell on this process's terminal. Gives its exit code."""
        async with self._open(await self._subject_of(execution_id)) as (prepared, environment):
            if environment.report.status == "failed":
                self.runner.notify("The dependencies could not be installed; `check` shows why.")
            for step, output in prepared.build_failures.items():
                self.runner.notify(f"Preparing {step} failed: {clamp_tail(output, 300)}")
            return await environment.engine.shell(prepared.sandbox)

    @asynccontextmanager
    async def _open(self, subject: Subject) -> AsyncIterator[tuple[PreparedSandbox, Environment]]:
        environments = await self.sandboxes.environments(subject)
        environment = await environments.provision(subject.tree, notify=self.runner.notify)
        lease = environments.store.leased(subject.tree, "expert", head=subject.snapshot.tree)
        async with (
            lease as worktree,
            environment.open(worktree, notify=self.runner.notify) as prepared,
        ):
            yield prepared, environment

    async def _subject_of(self, execution_id: str) -> Subject:
        execution = await self.lookup.require(execution_id)
        if execution.result is None:
            raise UsageError(f"{execution.id} is still running; wait for it to end.")
        if execution.project is None:
            raise UsageError(f"{execution.id} was about no project; name the workspace instead.")
        if execution.subject and execution.cleaned:
            raise UsageError(
                f"The patch of {execution.id} was cleaned up; name the workspace instead."
            )
        project = await off_loop(self.projects.locate_again, execution.project)
        return execution.subject or await off_loop(self.projects.snapshot, project)
