"""One attempt of a writer: its container over a worktree, and the patch that it leaves."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import anyio

from orchestrator.council.delegation.grading import AttemptState, Patch
from orchestrator.council.delegation.writer import WriterWorkplace
from orchestrator.domain.errors import CouncilError, SandboxLost, WorkspaceError
from orchestrator.domain.tools import Sandbox, ToolOutcome
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.environments.environment import Environment
from orchestrator.experts.toolboxes import INSTALL_TOOL, WRITER_TOOLS
from orchestrator.sandbox.losses import again_if_lost
from orchestrator.support.text import listing
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.worktrees.command_lines import read_command_line
from orchestrator.workspace.worktrees.worktree import Worktree

_REPAIRED = (
    "[This ran in a new container, which has more of what the tests need. Your edits are kept; "
    "ignored files, /tmp and the data of services are not.]"
)
_REPLACED = (
    "[The container was lost, through no fault of yours, and a new one has started. Your edits are "
    "kept; running processes, ignored files, /tmp and the data of services are not.]"
)
_OUTPUT_LEFT_OUT = (
    "[Tests or a build wrote these files, which stay out of your patch: {}. "
    "If the task needs one in the patch, run `touch` on it.]"
)


@dataclass(frozen=True, slots=True)
class _OpenContainer:
    sandbox: Sandbox
    worktree: Worktree
    stack: AsyncExitStack
    environment: Environment


class WriterSession:
    """One attempt's tools. An install replaces the container behind them."""

    def __init__(
        self, workplace: WriterWorkplace, attempt: AttemptState, lost: Sequence[Omission]
    ) -> None:
        self._workplace, self._attempt, self._lost = workplace, attempt, lost
        self._container: _OpenContainer | None = None
        self._patch: Patch | None = None
        self._notify = workplace.context.monitor.notify
        self._has_background_process = False
        provisioning = workplace.context.settings.security.workspace_provisioning
        may_install = provisioning.install_dependencies != "off"
        self.specs = (*WRITER_TOOLS, INSTALL_TOOL) if may_install else WRITER_TOOLS

    @classmethod
    async def open(
        cls, workplace: WriterWorkplace, attempt: AttemptState, resume: Patch | None
    ) -> Self:
        tree = resume.tree if resume else workplace.first_tree
        session = cls(workplace, attempt, resume.lost if resume else workplace.first_lost)
        await session.start(tree, await workplace.provision(tree))
        return session

    async def paths(self) -> Sequence[str]:
        return self._workplace.paths

    @property
    def red_tests(self) -> Sequence[str]:
        return self._workplace.red_tests

    async def start(self, tree: TreeId, environment: Environment) -> None:
        await again_if_lost(lambda: self._start(tree, environment), self._notify)

    async def _start(self, tree: TreeId, environment: Environment) -> None:
        worktree, stack = await self._workplace.lease(tree), AsyncExitStack()
        try:
            opening = environment.open(worktree, notify=self._notify)
            prepared = await stack.enter_async_context(opening)
            await prepared.sandbox.sync()
            await off_loop(worktree.settle)  # what preparing wrote stays out of the patch
        except BaseException:
            with anyio.CancelScope(shield=True):
                await stack.aclose()
            await off_loop(worktree.release)
            raise
        self._container = _OpenContainer(prepared.sandbox, worktree, stack, environment)
        self._has_background_process = False
        await self._workplace.track(worktree, in_use=True)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        if name == INSTALL_TOOL.name:
            return await self._install()
        notes = [_REPAIRED] if name == "run" and await self._move_to_repaired_environment() else []
        first = self._container
        assert first, "an install that leaves no container ends the attempt"

        async def call_in_new_container() -> ToolOutcome:
            await self._start((await self._stop_to_go_on()).tree, first.environment)
            return await self._call(name, arguments)

        try:
            outcome = await self._call(name, arguments)
        except SandboxLost:  # the worktree holds all but this call's changes
            self._attempt.lost_its_sandbox = True
            outcome = await again_if_lost(call_in_new_container, self._notify)
            notes.append(_REPLACED)
        return replace(outcome, text="\n".join((*notes, outcome.text)))

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        container = self._container
        assert container
        if name == "run":
            outcome = await self._run(container, arguments)
        else:
            outcome = await container.sandbox.call(name, arguments)
        # So that capture knows when it leaves out a file that the expert wrote.
        authorship = container.worktree.authorship.after(name, arguments)
        if (outcome.ok or name == "run") and authorship != container.worktree.authorship:
            await off_loop_quick(container.worktree.record_authorship, authorship)
        return outcome

    async def stop_and_capture(self) -> Patch | None:
        """Ends the container, and stores what it changed. It cannot be cancelled."""
        container, self._container = self._container, None
        if container is None:
            return self._patch
        workplace, worktree = self._workplace, container.worktree
        with anyio.CancelScope(shield=True):
            try:
                await container.stack.aclose()
                patch = await off_loop(
                    workplace.capture, worktree, self._attempt.number, self._lost
                )
            except (CouncilError, OSError) as error:
                # The worktree holds the only copy, so it stays until that can be tried again.
                self._attempt.capture_error = f"The patch could not be stored yet: {error}"
                worktree.abandon()
                return self._patch
            finally:
                workplace.risks += container.sandbox.limits_reached
            earlier = self._patch.omitted if self._patch else ()
            self._patch = replace(patch, omitted=(*earlier, *patch.omitted))
            self._lost = patch.lost
            await workplace.track(worktree, in_use=False)
            await off_loop(worktree.release)
        return self._patch

    async def _run(self, container: _OpenContainer, arguments: Mapping[str, Any]) -> ToolOutcome:
        """Notes what tests and builds write. If that cannot be told, it stays in the patch."""
        worktree, environment, before = container.worktree, container.environment, None
        command = arguments.get("command")
        test_commands = [job.name for job in environment.project_plan.suites]
        line = read_command_line(str(command), test_commands)
        if isinstance(command, str):
            arguments = {**arguments, "command": environment.own_line(command)}
        # Such a process could write the expert's work during any later test run.
        self._has_background_process |= line.leaves_a_process
        if line.runs_tests_or_builds and not self._has_background_process:
            with suppress(WorkspaceError):
                before = await off_loop(worktree.stamps)
        outcome = await container.sandbox.call("run", arguments)
        with suppress(WorkspaceError):
            if before is not None and (
                paths := await off_loop(worktree.record_output, before, line)
            ):
                note = _OUTPUT_LEFT_OUT.format(listing(paths, 8))
                return replace(outcome, text=f"{note}\n{outcome.text}")
        return outcome

    async def _move_to_repaired_environment(self) -> bool:
        """The baseline runs beside the expert, and may find that the tests need more."""
        workplace, container = self._workplace, self._container
        if not container or self._has_background_process:
            return False
        if is_outdated := container.environment.repairs != workplace.environments.repairs:
            repaired = await workplace.provision(container.environment.tree)
            await self.start((await self._stop_to_go_on()).tree, repaired)
        return is_outdated

    async def _stop_to_go_on(self) -> Patch:
        patch = await self.stop_and_capture()
        if patch is None or self._attempt.capture_error:  # going on would drop the edits
            raise WorkspaceError(self._attempt.capture_error)
        return patch

    async def _install(self) -> ToolOutcome:
        patch, workplace = await self._stop_to_go_on(), self._workplace
        wanted = await workplace.provision(patch.tree, approved=True)
        if wanted.report.status == "failed":
            await self.start(patch.tree, await workplace.provision(workplace.start.snapshot.tree))
            return ToolOutcome(f"The install failed: {wanted.report.detail}", ok=False)
        await self.start(patch.tree, wanted)
        return ToolOutcome("Installed. Your edits are kept; running processes are gone.")
