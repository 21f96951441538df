"""What the attempts of a writer share: their environment, their stored patch and their gate."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Self

import anyio

from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.grading import AttemptState, Patch
from orchestrator.council.delegation.start import Start, named_files
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Phase
from orchestrator.domain.requests import Checks
from orchestrator.domain.results import Provisioning
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.experts.toolboxes import INSTALL_TOOL
from orchestrator.gate.lines.judged import Judged
from orchestrator.support.text import describe_list
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.worktrees.worktree import Worktree


class WriterWorkplace:
    """What the attempts of one writable task share: the snapshot, its environment and its gate."""

    def __init__(
        self,
        context: RunContext,
        start: Start,
        environments: ProjectEnvironments,
        provisioning: Provisioning,
    ) -> None:
        assert start.subject, "a writer always starts from a snapshot"
        self.context, self.start, self.environments = context, start.subject, environments
        self.first_tree, self.first_lost = start.earlier_tree or self.start.tree, start.lost
        """What an attempt begins with, unless it resumes another."""
        self.provisioning = provisioning
        self.briefing: list[str] = []
        """What the expert is told besides its task."""
        self.paths: Sequence[str] = ()
        self.red_tests: Sequence[str] = ()
        """Empty until the baseline has run."""
        self.risks: list[str] = []
        self._gate = context.sandboxes.gate(environments)
        self._worktrees: list[Path] = []
        self._saved: Patch | None = None
        self._is_chosen = False
        self._saving = threading.Lock()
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
        workplace = cls(context, start, environments, environment.report)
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
        return workplace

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
        """An empty patch too, since it may take back what is stored or what a parent did."""
        if attempt.patch:
            await off_loop(self._save, attempt.patch, is_chosen=True)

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

    def capture(self, worktree: Worktree, attempt_number: int, lost: Sequence[Omission]) -> Patch:
        """Turns a worktree into a stored patch. `lost` is what it lacked at its start. Blocks."""
        store, projects = self.environments.store, self.context.projects
        capture = worktree.capture()
        patch = Patch(
            tree=capture.tree,
            changes=store.changes(self.start.snapshot.tree, capture.tree),
            is_new=capture.tree != self.start.tree,
            omitted=capture.omitted,
            lost=capture.all_lost(lost, store.changes(worktree.base, capture.tree) if lost else ()),
        )
        if patch.changes:
            subject, execution_id = replace(self.start, tree=patch.tree), self.context.execution.id
            projects.files.save_lost(execution_id, patch.tree, patch.lost)
            projects.save_attempt(execution_id, subject, attempt_number)
            self._save(patch, is_chosen=False)  # the latest stands in until a verdict picks one
        return patch

    def _save(self, patch: Patch, *, is_chosen: bool) -> None:
        projects, execution_id = self.context.projects, self.context.execution.id
        with self._saving:  # candidates end at the same time
            may_replace = is_chosen or not self._is_chosen
            self._is_chosen |= is_chosen
            if patch != self._saved and (may_replace or self._saved is None):
                self._saved = None  # if this fails, nobody knows which patch is stored
                projects.files.save_lost(execution_id, patch.tree, patch.lost)
                projects.save_patch(execution_id, replace(self.start, tree=patch.tree))
                self._saved = patch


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
