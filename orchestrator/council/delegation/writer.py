"""Where a writer works: a container over a worktree, and the gate after it."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, Self

import anyio

from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.grading import AttemptState, Patch
from orchestrator.council.delegation.start import Start, named_files
from orchestrator.domain.errors import CouncilError, SandboxLost, WorkspaceError
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Subject
from orchestrator.domain.requests import Checks
from orchestrator.domain.results import Provisioning
from orchestrator.domain.tools import Sandbox, ToolOutcome
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.experts.toolboxes import INSTALL_TOOL, WRITER_TOOLS
from orchestrator.gate.lines.judged import Judged
from orchestrator.sandbox.losses import again_if_lost
from orchestrator.support.text import describe_list, listing
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.command_lines import read_command_line
from orchestrator.workspace.worktree import Worktree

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


class WriterWorkplace:
    """What the attempts of one writable task share: the snapshot, its environment and its gate."""

    def __init__(
        self,
        context: RunContext,
        start: Subject,
        environments: ProjectEnvironments,
        provisioning: Provisioning,
    ) -> None:
        self.context, self.start, self.environments = context, start, environments
        self.provisioning = provisioning
        self.briefing: list[str] = []
        """What the expert is told besides its task."""
        self.paths: Sequence[str] = ()
        self.red_tests: Sequence[str] = ()
        """Empty until the baseline has run."""
        self.risks: list[str] = []
        self._gate = context.sandboxes.gate(environments)
        self._worktrees: list[Path] = []
        self._lost: dict[TreeId, tuple[Omission, ...]] = {}
        self._saved: TreeId | None = None
        self._has_leased = anyio.Event()
        self._acceptance_is_red = False

    @classmethod
    async def prepare(cls, context: RunContext, start: Start) -> Self:
        """Builds the image and installs the dependencies, unless both are cached."""
        subject = start.subject
        assert subject, "a writer always starts from a snapshot"
        context.monitor.enter(Phase.PROVISIONING)
        environments = await context.sandboxes.environments(start.with_approved_test or subject)
        environment = await environments.provision(subject.tree, notify=context.monitor.notify)
        view = await off_loop(environments.store.view, subject.tree)
        workplace = cls(context, subject, environments, environment.report)
        workplace.paths = view.paths
        workplace.briefing = [
            environment.advice,
            *_describe_checks(context.assignment),
            *await off_loop(named_files, context.assignment.task, view),
            *start.earlier_work,
        ]
        omitted = [e for e in subject.snapshot.omitted if e.path not in environment.files.contents]
        withheld = describe_list("Not given to the expert", omitted)
        workplace.risks = [*environment.risks, *withheld]
        workplace._lost[subject.tree] = start.lost
        return workplace

    async def open_session(self, attempt: AttemptState, resume: TreeId | None) -> "WriterSession":
        tree = resume or self.start.tree
        session = WriterSession(self, attempt)
        await session.start(tree, await self.provision(tree))
        return session

    async def provision(self, tree: TreeId, *, approved: bool = False) -> Environment:
        notify = self.context.monitor.notify
        return await self.environments.provision(tree, approved=approved, notify=notify)

    async def try_acceptance(self) -> None:
        """Before a model is paid. It raises if the check can never pass."""
        assignment, notify = self.context.assignment, self.context.monitor.notify
        self._acceptance_is_red = await self._gate.try_acceptance(
            assignment, assignment.task, notify
        )

    async def run_baseline(self) -> None:
        await self._has_leased.wait()  # on a large tree, two leases at once take twice as long
        # A head start only: whatever goes wrong here, the verdict meets again and reports.
        with suppress(CouncilError, OSError):
            assignment = self.context.assignment
            baseline = await self._gate.baseline(assignment)
            # A hidden file that replaces one of the project's is part of the baseline.
            if {file.path for file in assignment.acceptance_files}.isdisjoint(self.paths):
                self.red_tests = [t for t, case in baseline.cases.items() if case.outcome.red]

    async def has_success_check(self) -> bool:
        """Whether the caller named a check that is red on the base."""
        return self._acceptance_is_red or await self._gate.must_pass_is_red(self.context.assignment)

    async def run_gate(self, attempt: AttemptState) -> GateReport | None:
        context, patch = self.context, attempt.patch
        if patch is None or not patch.changes or attempt.capture_error:
            return None
        context.monitor.enter(Phase.GATE)
        grants = context.settings.security.tool_grants.get(context.assignment.role, ())
        if INSTALL_TOOL.name in grants:
            await self.provision(patch.tree, approved=True)
        folder = context.runner.files.folder(context.execution.id)
        log = folder / f"gate-{attempt.number}-{secrets.token_hex(2)}.log"
        return await self._gate.judge(
            patch.tree,
            context.assignment,
            log,
            context.monitor.notify,
            task=context.assignment.task,
            lost=patch.lost,
            parent=self.start.tree,
            goal=context.assignment.goal,
        )

    def judged(self, attempt: AttemptState) -> Judged | None:
        return self._gate.judged.get(attempt.patch.tree) if attempt.patch and attempt.gate else None

    async def compare(self, candidates: Sequence[AttemptState]) -> None:
        """Runs each self-tested patch against the new tests of the others."""
        self_tested = [c for c in candidates if c.gate and c.gate.verdict is Verdict.SELF_TESTED]
        for one, other in permutations(self_tested, 2):
            if one.patch and other.patch:
                passes = await self._gate.passes_tests_of(one.patch.tree, other.patch.tree)
                one.other_candidates_passed += passes

    async def save_as_result(self, attempt: AttemptState) -> None:
        if attempt.patch and attempt.patch.changes and attempt.patch.tree != self._saved:
            await off_loop(self._save, attempt.patch.tree)

    async def lease(self, tree: TreeId) -> Worktree:
        store, head = self.environments.store, self.start.snapshot.tree
        worktree = await off_loop(store.lease, tree, purpose="expert", head=head)
        self._has_leased.set()
        return worktree

    async def track(self, worktree: Worktree, *, in_use: bool) -> None:
        """Records the worktrees that hold unsaved work, for recovery after a crash."""
        if in_use:
            self._worktrees.append(worktree.path)
        else:
            self._worktrees.remove(worktree.path)
        executions, execution_id = self.context.executions, self.context.execution.id
        with self.context.monitor.tolerating_store_errors():
            await off_loop_quick(executions.save_worktrees, execution_id, list(self._worktrees))

    def capture(self, worktree: Worktree, attempt_number: int) -> Patch:
        """Turns a worktree into a stored patch. Blocks."""
        capture = worktree.capture()
        changes = self.environments.store.changes(self.start.snapshot.tree, capture.tree)
        if changes:
            subject = replace(self.start, tree=capture.tree)
            self.context.projects.save_attempt(self.context.execution.id, subject, attempt_number)
            if self._saved is None:  # the first stands in until a verdict picks one
                self._save(capture.tree)
        # What an earlier container lost stays lost, unless this one made up for it.
        changed = {change.path for change in changes}
        earlier = [each for each in self._lost.get(worktree.base, ()) if each.path not in changed]
        self._lost[capture.tree] = tuple(dict.fromkeys([*earlier, *capture.lost]))
        return Patch(
            tree=capture.tree,
            changes=changes,
            is_new=capture.tree != self.start.tree,
            omitted=capture.omitted,
            lost=self._lost[capture.tree],
        )

    def _save(self, tree: TreeId) -> None:
        self._saved = None  # if this fails, nobody knows which patch is stored
        self.context.projects.save_patch(self.context.execution.id, replace(self.start, tree=tree))
        self._saved = tree


@dataclass(frozen=True, slots=True)
class _OpenContainer:
    sandbox: Sandbox
    worktree: Worktree
    stack: AsyncExitStack
    environment: Environment


class WriterSession:
    """One attempt's tools. An install replaces the container behind them."""

    def __init__(self, workplace: WriterWorkplace, attempt: AttemptState) -> None:
        self._workplace, self._attempt = workplace, attempt
        self._container: _OpenContainer | None = None
        self._patch: Patch | None = None
        self._notify = workplace.context.monitor.notify
        self._has_background_process = False
        provisioning = workplace.context.settings.security.workspace_provisioning
        may_install = provisioning.install_dependencies != "off"
        self.specs = (*WRITER_TOOLS, INSTALL_TOOL) if may_install else WRITER_TOOLS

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
                patch = await off_loop(workplace.capture, worktree, self._attempt.number)
            except (CouncilError, OSError) as error:
                # The worktree holds the only copy, so it stays until that can be tried again.
                self._attempt.capture_error = f"The patch could not be stored yet: {error}"
                worktree.abandon()
                return self._patch
            finally:
                workplace.risks += container.sandbox.limits_reached
            earlier = self._patch.omitted if self._patch else ()
            self._patch = replace(patch, omitted=(*earlier, *patch.omitted))
            await workplace.track(worktree, in_use=False)
            await off_loop(worktree.release)
        return self._patch

    async def _run(self, container: _OpenContainer, arguments: Mapping[str, Any]) -> ToolOutcome:
        """Notes what tests and builds write. If that cannot be told, it stays in the patch."""
        worktree, before = container.worktree, None
        test_commands = [job.name for job in container.environment.project_plan.suites]
        line = read_command_line(str(arguments.get("command")), test_commands)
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


def _describe_checks(checks: Checks) -> list[str]:
    """With hidden files, even the command could give them away."""
    terms = []
    if checks.allowed_paths:
        terms.append(f"Change only files that match: {', '.join(checks.allowed_paths)}")
    if checks.must_pass:
        terms.append(f"These tests must pass: {', '.join(checks.must_pass)}")
    if checks.may_change_tests:
        terms.append(
            "The task is meant to change these tests, and the gate runs your version of them: "
            f"{', '.join(checks.may_change_tests)}\nAll other existing tests are frozen."
        )
    if checks.acceptance_files:
        terms.append("Your patch will also be judged by tests that you cannot see.")
    elif checks.acceptance_command:
        terms.append(f"This command must pass: {checks.acceptance_command}")
    return terms
