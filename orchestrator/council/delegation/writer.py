"""The writers' bench: a container over a worktree, and the gate after it."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from orchestrator.council.check import gate_for
from orchestrator.council.delegation.grading import Work
from orchestrator.council.delegation.result import describe_omissions
from orchestrator.council.delegation.start import Start
from orchestrator.council.delegation.task_files import named_files
from orchestrator.council.executions.artifacts import save_attempt, save_patch
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.services import Services
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Phase
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import Provisioning
from orchestrator.domain.tools import Sandbox, Toolbox, ToolOutcome, ToolSpec
from orchestrator.domain.trees import TreeId
from orchestrator.domain.verdicts import Verdict
from orchestrator.environments.provisioner import Environment
from orchestrator.experts.toolboxes import SandboxToolbox
from orchestrator.sandbox.docker.engine import Engine
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop
from orchestrator.workspace.worktree import Worktree


@dataclass(slots=True)
class _Container:
    """Held by a task of its own, so that a tool call can swap it for another."""

    sandbox: Sandbox
    worktree: Worktree
    leave: anyio.Event = field(default_factory=anyio.Event)
    gone: anyio.Event = field(default_factory=anyio.Event)

    async def close(self) -> None:
        self.leave.set()
        await self.gone.wait()


@dataclass(frozen=True, slots=True)
class _RecordingToolbox:
    """Records which files the expert writes, so that capture knows when it leaves one out."""

    tools: Toolbox
    worktree: Callable[[], Worktree]

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return self.tools.specs

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        outcome = await self.tools.call(name, arguments)
        worktree = self.worktree()
        authorship = worktree.authorship.after(name, arguments)
        # A command may write a file and then fail.
        if (outcome.ok or name == "run") and authorship != worktree.authorship:
            await off_loop(worktree.record_authorship, authorship)
        return outcome


class WritingBench:
    def __init__(
        self,
        council: Services,
        execution: Execution,
        assignment: Assignment,
        monitor: Monitor,
        start: Start,
        engine: Engine,
    ) -> None:
        self._council, self._execution, self._assignment = council, execution, assignment
        self._monitor, self._start, self._engine = monitor, start, engine
        self._trees = council.trees(execution)
        self._base = start.snapshot.tree
        self._gate = gate_for(council, engine, execution, start.snapshot)
        self._worktrees: list[Path] = []
        self._lost = {start.tree: start.lost}
        self._has_leased = anyio.Event()
        self.context: Sequence[str] = ()
        self.risks: Sequence[str] = ()
        self.provisioning: Provisioning | None = None

    async def prepare(self, background: TaskGroup, context: Sequence[str]) -> None:
        self._monitor.enter(Phase.PROVISIONING)
        environment = await self._provision(self._start.tree)
        self.provisioning = environment.report
        task, tree = self._assignment.task, self._start.tree
        files = await off_loop(lambda: named_files(task, self._trees.view(tree)))
        self.context = [*filter(None, [environment.advice]), *self._terms(), *files, *context]
        withheld = describe_omissions("Not given to the expert", self._start.snapshot.omitted)
        self.risks = [*environment.risks, *withheld]
        background.start_soon(self._run_baseline)

    @asynccontextmanager
    async def seat(self, work: Work, resume: TreeId | None) -> AsyncIterator[Toolbox]:
        tree = resume or self._start.tree
        async with anyio.create_task_group() as holders:
            container: _Container = await holders.start(
                self._hold, work, tree, await self._provision(tree)
            )

            async def install() -> ToolOutcome:
                nonlocal container
                await container.close()
                edited = work.tree or tree
                wanted = await self._provision(edited, approved=True)
                failed = wanted.report.status == "failed"
                environment = await self._provision(self._base) if failed else wanted
                container = await holders.start(self._hold, work, edited, environment)
                if failed:
                    return ToolOutcome(f"The install failed: {wanted.report.detail}", ok=False)
                return ToolOutcome("Installed. Your edits are kept; running processes are gone.")

            policy = self._council.settings.security.workspace_provisioning.install_dependencies
            tools = SandboxToolbox(lambda: container.sandbox, None if policy == "off" else install)
            yield _RecordingToolbox(tools, lambda: container.worktree)
            await container.close()

    async def can_show_success(self) -> bool:
        if self._assignment.has_check:
            return True
        return bool((await self._gate.preflight(lambda _: None)).failing)

    async def check(self, work: Work) -> None:
        if work.tree is None or not work.changes:
            return
        self._monitor.enter(Phase.GATE)
        grants = self._council.settings.security.tool_grants.get(self._assignment.role, ())
        if "install_dependencies" in grants:
            await self._provision(work.tree, approved=True)
        log = self._folder / f"gate-{work.number}-{secrets.token_hex(2)}.log"
        work.gate = await self._gate.judge(
            work.tree, self._assignment, log, self._monitor.notify, lost=work.lost
        )

    async def compare(self, rivals: Sequence[Work]) -> None:
        self_tested = [w for w in rivals if w.gate and w.gate.verdict is Verdict.SELF_TESTED]
        for work, other in permutations(self_tested, 2):
            if work.tree and other.tree:
                work.passes_rivals += await self._gate.passes_tests_of(work.tree, other.tree)

    async def keep(self, work: Work) -> None:
        stored = self._council.executions.get(self._execution.id)
        if work.tree and work.changes and not (stored and stored.patched_tree == work.tree):
            snapshot = self._start.snapshot
            await off_loop(save_patch, self._council, self._execution, snapshot, work.tree)

    @property
    def _folder(self) -> Path:
        return self._council.paths.execution(self._execution.id)

    def _terms(self) -> list[str]:
        """The caller's checks. With hidden files, even the command could give them away."""
        checks, terms = self._assignment, []
        if checks.allowed_paths:
            terms.append(f"Change only files that match: {', '.join(checks.allowed_paths)}")
        if checks.must_pass:
            terms.append(f"These tests must pass: {', '.join(checks.must_pass)}")
        if checks.acceptance_files:
            terms.append("Your patch will also be judged by tests that you cannot see.")
        elif checks.acceptance_command:
            terms.append(f"This command must pass: {checks.acceptance_command}")
        return terms

    async def _provision(self, tree: TreeId, *, approved: bool = False) -> Environment:
        return await self._council.provisioner.provision(
            self._engine,
            self._trees,
            self._start.snapshot,
            None if tree == self._base else tree,
            subfolder=self._execution.subfolder,
            approved=approved,
            notify=self._monitor.notify,
        )

    async def _run_baseline(self) -> None:
        await self._has_leased.wait()  # on a large tree, two leases at once take twice as long
        # A head start only: whatever goes wrong here, the verdict meets again and reports.
        with suppress(CouncilError, OSError):
            await self._gate.baseline(lambda _: None)

    async def _hold(
        self,
        work: Work,
        tree: TreeId,
        environment: Environment,
        *,
        task_status: TaskStatus[_Container],
    ) -> None:
        worktree = await off_loop(self._trees.lease, tree, purpose="expert", head=self._base)
        self._has_leased.set()
        container = None
        try:
            async with environment.open(worktree) as sandbox:
                self._worktrees.append(worktree.path)
                container = _Container(sandbox, worktree)
                await self._save_worktrees()
                task_status.started(container)
                await container.leave.wait()
        finally:
            if container is None:
                await off_loop(worktree.release)
            else:
                self.risks = [*self.risks, *container.sandbox.limits_reached]
                await self._take_changes(work, worktree)
                container.gone.set()

    async def _take_changes(self, work: Work, worktree: Worktree) -> None:
        try:
            await off_loop(self._capture, work, worktree)
        except (CouncilError, OSError) as error:
            # The worktree holds the only copy. Whoever next asks for the result tries again.
            work.capture_error = f"The patch could not be stored yet: {error}"
            worktree.abandon()
            return
        self._worktrees.remove(worktree.path)
        await self._save_worktrees()
        await off_loop(worktree.release)

    def _capture(self, work: Work, worktree: Worktree) -> None:
        capture = worktree.capture()
        changes = self._trees.changes(self._base, capture.tree)
        if changes:
            # Every attempt's patch is kept. The first also stands in until a verdict picks one.
            save_attempt(self._council, self._execution, self._base, capture.tree, work.number)
            stored = self._council.executions.get(self._execution.id)
            if stored and stored.patched_tree is None:
                save_patch(self._council, self._execution, self._start.snapshot, capture.tree)
        work.tree, work.changes = capture.tree, changes
        work.idle = capture.tree == self._start.tree
        work.omitted += capture.omitted
        # What an earlier container lost stays lost, unless this one made up for it.
        changed = {change.path for change in changes}
        earlier = [each for each in self._lost.get(worktree.base, ()) if each.path not in changed]
        work.lost = self._lost[capture.tree] = tuple(dict.fromkeys([*earlier, *capture.lost]))

    async def _save_worktrees(self) -> None:
        executions = self._council.executions
        with self._monitor.tolerating_store_errors():
            await off_loop(executions.save_worktrees, self._execution.id, list(self._worktrees))
