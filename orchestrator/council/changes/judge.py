"""The gate alone: a verdict on a change that no expert made. It needs no model."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from orchestrator.config.settings import Settings
from orchestrator.council.changes.reading import ChangeToJudge, read_change, read_patch_change
from orchestrator.council.executions.measuring import add_line_evidence
from orchestrator.council.executions.monitor import Monitor
from orchestrator.council.executions.runner import Runner
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.changes import GateCall, GateResult
from orchestrator.domain.errors import SandboxError, UsageError
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.requests import Checks
from orchestrator.domain.results import DiffStat, Status
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.domain.wire import with_text_changed
from orchestrator.environments.plans.project_file import NAMES
from orchestrator.store.execution_files import PATCH
from orchestrator.support.text import listing
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.changes.patch_files import read_patch_file
from orchestrator.workspace.location import is_allowed


@dataclass(frozen=True, slots=True)
class Judge:
    """Reads a change, has the gate test it, and records that like any other execution."""

    settings: Settings
    runner: Runner
    projects: Projects
    sandboxes: Sandboxes

    async def read(
        self, call: GateCall, caller: Caller, patch: bytes | None = None
    ) -> ChangeToJudge:
        """`patch` is one that the caller has read itself. Every mistake in the call shows here."""
        if call.min_verdict and call.min_verdict.rank < Verdict.UNVERIFIED.rank:
            raise UsageError(
                f"A change that is {call.min_verdict} never passes; as the minimum, give "
                "unverified, no-regression, self-tested or proven."
            )
        project = await off_loop(self.projects.locate, call.workspace, caller)
        store = await off_loop(self.projects.store, project)
        if call.patch:
            patch = await off_loop(self._patch_of, call.patch, project.root / project.subfolder)
        if patch is None:
            return await off_loop(read_change, store, project, call.against, call.head)
        if call.head:
            raise UsageError("Both a patch and a head were given; give one.")
        return await off_loop(read_patch_change, store, project, patch, call.against)

    async def judge(
        self, change: ChangeToJudge, call: GateCall, caller: Caller, *, verdict_only: bool = False
    ) -> tuple[str, GateResult]:
        """Gives the id under which it is recorded too. `verdict_only` leaves out line evidence."""
        await self._require_engine(change, call)
        execution = self._execution(change, caller)
        work = partial(self._evaluate, change, call, verdict_only=verdict_only)
        return execution.id, await self.runner.run_here(execution, work)

    async def judge_if_possible(
        self, change: ChangeToJudge, call: GateCall, caller: Caller
    ) -> tuple[str, GateResult]:
        """With no engine it records the change untested, since a reader needs none."""
        try:
            await self._require_engine(change, call)
        except SandboxError as error:
            untested = {"status": Status.PARTIAL, "summary": f"No test was run. {error}"}
        else:
            return await self.judge(change, call, caller)
        execution = self._execution(change, caller)

        async def record(_: Monitor) -> GateResult:
            return (await self._record(change, execution.id)).with_changes(**untested)

        return execution.id, await self.runner.run_here(execution, record)

    async def start(self, change: ChangeToJudge, call: GateCall, caller: Caller) -> str:
        """Like `judge`, in the background. Gives the id to wait for."""
        await self._require_engine(change, call)
        execution = self._execution(change, caller)
        with anyio.CancelScope(shield=True):  # a recorded execution must get an owner that runs it
            await self.runner.run_in_background(execution, partial(self._evaluate, change, call))
        return execution.id

    async def _evaluate(
        self, change: ChangeToJudge, call: GateCall, monitor: Monitor, *, verdict_only: bool = False
    ) -> GateResult:
        result, minimum = await self._record(change, monitor.execution.id), self._minimum(call)
        if not _needs_tests(change, call, minimum):
            return result
        subject, folder = change.subject, self.runner.files.folder(monitor.execution.id)
        monitor.enter(Phase.PROVISIONING)
        environments = await self.sandboxes.environments(subject)
        base = await environments.provision(subject.snapshot.tree, notify=monitor.notify)
        monitor.enter(Phase.GATE)
        gate = self.sandboxes.gate(environments)
        if call.acceptance_command or call.acceptance_files:
            # The diff stands for the task: it may add the program or option that the check uses.
            diff = await off_loop(self.projects.diff, subject)
            await gate.try_acceptance(call, diff.decode(errors="replace"), monitor.notify)
        report = await gate.judge(
            subject.tree,
            call,
            folder / "gate.log",
            monitor.notify,
            withheld=change.difference.untested,
        )
        flags = (*report.flags, *base.risks, *_flags(change, result.files_changed))
        result = result.with_changes(
            status=_status(report, minimum),
            summary=f"{report.verdict}: {change.description}",
            gate=report.with_changes(flags=flags),
            failures=report.failures or None,
            acceptance_files=tuple(file.path for file in call.acceptance_files) or None,
            provisioning=base.report,
        )
        if self.settings.line_evidence.enabled and not verdict_only:
            judged = gate.judged[subject.tree]
            result = await add_line_evidence(result, judged, self.runner, monitor)
        return await off_loop_quick(with_text_changed, result, self.runner.redact)

    async def _record(self, change: ChangeToJudge, execution_id: str) -> GateResult:
        """Stores it as the execution's patch. Gives its result for as long as nothing has run."""
        subject = change.subject
        store = await off_loop(self.projects.store, change.project)
        changes = await off_loop(store.changes, subject.snapshot.tree, subject.tree)
        await off_loop(self.projects.save_start, execution_id, subject)
        if changes:
            await off_loop(self.projects.save_patch, execution_id, subject)
        left_out = "".join(f" ({flag})" for flag in _flags(change, ()))
        result = GateResult(
            status=Status.SUCCESS,
            summary=f"Nothing changed: {change.description}{left_out}.",
            change=change.description,
            commits=change.commits or None,
            files_changed=tuple(each.path for each in changes),
            files_withheld=tuple(each.path for each in change.difference.untested) or None,
            diff_stat=DiffStat.of(changes),
            patch_path=str(self.runner.files.folder(execution_id) / PATCH) if changes else None,
        )
        return await off_loop_quick(with_text_changed, result, self.runner.redact)

    async def _require_engine(self, change: ChangeToJudge, call: GateCall) -> None:
        if _needs_tests(change, call, self._minimum(call)):
            await self.sandboxes.engines.pick()

    def _minimum(self, call: GateCall) -> Verdict:
        return call.min_verdict or self.settings.gate.min_verdict

    def _execution(self, change: ChangeToJudge, caller: Caller) -> Execution:
        return Execution(
            kind=ExecutionKind.GATE,
            owner=self.runner.owner,
            session=caller.session,
            description=self.runner.redact(change.description),
            project=change.project,
        )

    def _patch_of(self, given: str, folder: Path) -> bytes:
        if "\n" in given:
            return given.encode()
        path = Path(os.path.realpath(folder / os.path.expanduser(given)))
        if not is_allowed(path, self.settings.security.allowed_workspace_roots):
            raise UsageError(
                f"The patch {given} is outside security.allowedWorkspaceRoots; give its text."
            )
        if not os.path.isfile(path):  # a pipe would never answer
            raise UsageError(f"There is no file {path}; give the patch's path, or its text.")
        return read_patch_file(path)


def _needs_tests(change: ChangeToJudge, checks: Checks, minimum: Verdict) -> bool:
    """An empty change breaks nothing, and must not pass for one that was to show more."""
    return not change.is_empty or checks.has_check or minimum.rank > Verdict.NO_REGRESSION.rank


def _status(report: GateReport, minimum: Verdict) -> Status:
    if report.verdict is Verdict.FAILED:
        return Status.FAILED
    return Status.SUCCESS if report.is_acceptable(minimum) else Status.PARTIAL


def _flags(change: ChangeToJudge, paths: tuple[str, ...]) -> list[str]:
    flags = [
        f"the base's settings were used; commit {name} by itself for it to count"
        for name in NAMES
        if name in paths
    ]
    if untracked := change.difference.untracked:
        flags.append(f"untracked, and left out: {listing(map(str, untracked), 10, longest=200)}")
    return flags
