"""Bringing a patch into the user's files, if its verdict allows, and taking it out again."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import anyio

from orchestrator.config.settings import GateSettings
from orchestrator.council.executions.lookup import Lookup
from orchestrator.council.executions.runner import Runner
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.executions import ExecutionKind, Subject
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.trees import TreeId
from orchestrator.domain.verdicts import CheckOutcome, GateReport, Verdict
from orchestrator.domain.wire import Wire
from orchestrator.store.database import StoreError
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace import apply as user_files
from orchestrator.workspace.location import stopped_operation
from orchestrator.workspace.trees import TreeStore

_FORCE = "read the diff, and if it is right, apply it with force (--force)."
_MOST_TRIES = 3
_STILL_TESTING = (
    "The patch is being tested with your files as they are now, and nothing is written yet; "
    "call again to wait for that."
)
_KEEPS_MOVING = (
    "Your files kept changing while the patch was tested with them, so nothing was written; "
    "try again, or turn recheck off to apply it untested."
)
_UNTESTED = "Your files have changed since the patch was tested, so this merge has no verdict."
_CONFLICT = "These files have changed where the patch does, so none was touched; delegate again."


class ApplyReply(Wire):
    """What became of an apply or an undo."""

    execution_id: str
    status: Literal["applied", "undone", "conflict", "refused", "running", "not-found"]
    files: tuple[str, ...] = ()
    tree_moved: bool = False
    verdict: Verdict | None = None
    gate: GateReport | None = None
    """Only if the gate ran for this call."""
    flags: tuple[str, ...] | None = None
    message: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Patch:
    execution_id: str
    subject: Subject
    result: ExpertResult
    store: TreeStore


@dataclass(slots=True)
class _Recheck:
    """A test of a merge. It may outlast the call that started it."""

    merge: user_files.Preview
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)
    outcome: GateReport | Exception | None = None

    async def run(self, judge: Callable[[], Awaitable[GateReport]]) -> None:
        try:
            with self.scope:
                self.outcome = await judge()
        except Exception as error:  # for whoever waits; it must not end the process's other tasks
            self.outcome = error
        finally:
            self.ended.set()


@dataclass(frozen=True, slots=True)
class Applier:
    """The only use case that writes the user's files."""

    settings: GateSettings
    lookup: Lookup
    runner: Runner
    projects: Projects
    sandboxes: Sandboxes
    _rechecks: dict[str, _Recheck] = field(default_factory=dict)

    async def apply(self, call: ApplyCall, patience_s: float = math.inf) -> ApplyReply:
        """Answers `running` if testing a merge takes longer than `patience_s`."""
        deadline = anyio.current_time() + patience_s
        execution = await self.lookup.find(call.execution_id)
        if execution is None:
            message = await self.lookup.why_not_found(call.execution_id)
            return ApplyReply(execution_id=call.execution_id, status="not-found", message=message)
        refused = partial(ApplyReply, execution_id=execution.id, status="refused")
        result, subject = execution.expert_result, execution.subject
        if execution.result is None:
            return refused(message="It is still running; wait for it to end.")
        if execution.kind is ExecutionKind.GATE:
            return refused(message="It judged your own change; `diff` prints that as a patch.")
        if result and not result.patch_path and result.execution_metadata.files_changed_error:
            return refused(message=result.execution_metadata.files_changed_error)
        if not (result and result.patch_path and subject):
            return refused(message="It changed nothing, so there is no patch.")
        if execution.cleaned and not call.undo:
            return refused(message="Its patch was cleaned up; delegate again.")
        await off_loop(self.projects.locate_again, subject.project)
        await off_loop(self.projects.note_use, execution)
        store = await off_loop(self.projects.store, subject.project)
        patch = _Patch(execution_id=execution.id, subject=subject, result=result, store=store)
        if call.undo:
            return await off_loop(self._undo, patch)
        if not call.force and (operation := await off_loop(stopped_operation, store.project.root)):
            return refused(
                message=f"A git {operation} is stopped here, and aborting it would take out part "
                "of the patch; finish it first, or force the patch if it belongs to it."
            )
        if result.gate and not call.recheck and (objection := self._objection(result.gate, call)):
            return refused(message=objection, verdict=result.gate.verdict)
        for _ in range(_MOST_TRIES):
            if reply := await self._test_and_write(patch, call, deadline):
                return reply
        return refused(message=_KEEPS_MOVING, tree_moved=True)

    def stop_recheck(self, execution_id: str) -> None:
        if recheck := self._rechecks.pop(execution_id, None):
            recheck.scope.cancel()

    async def _test_and_write(
        self, patch: _Patch, call: ApplyCall, deadline: float
    ) -> ApplyReply | None:
        """None if the user's files moved between the test and the write."""
        base, stored = patch.subject.snapshot.tree, patch.result.gate
        merge = await off_loop(user_files.preview, patch.store, base, patch.subject.tree)
        moved = merge.current != base
        reply = partial(ApplyReply, execution_id=patch.execution_id, tree_moved=moved)
        if merge.tree is None:
            return reply(status="conflict", files=merge.conflicts, message=_CONFLICT)
        gate, rechecked = None if moved else stored, None
        if merge.tree != merge.current and _must_test(call, stored, moved=moved):
            gate = rechecked = await self._recheck(patch, merge, merge.tree, deadline)
            if gate is None:
                return reply(status="running", message=_STILL_TESTING)
        reply = partial(reply, verdict=gate.verdict if gate else None, gate=rechecked)
        if gate and (objection := self._objection(gate, call)):
            return reply(status="refused", message=objection)
        applied = await off_loop(self._write, patch, merge.current)
        if applied.status == "moved":
            return None
        if applied.status == "conflict":
            return reply(status="conflict", files=applied.files, message=_CONFLICT, tree_moved=True)
        message = _UNTESTED if moved and gate is None else None
        flagged = gate or stored
        return reply(
            status="applied",
            files=applied.files,
            flags=flagged.flags or None if flagged else None,
            message=message if applied.wrote else "The files already hold it; nothing was written.",
        )

    async def _recheck(
        self, patch: _Patch, merge: user_files.Preview, merged: TreeId, deadline: float
    ) -> GateReport | None:
        """Waits for the test of this merge, which it starts if need be. None: still running."""
        recheck = self._rechecks.get(patch.execution_id)
        if recheck is None or recheck.merge != merge:
            self.stop_recheck(patch.execution_id)
            recheck = self._rechecks[patch.execution_id] = _Recheck(merge)
            judge = partial(self._judge, patch, merge.current, merged)
            self.runner.tasks.start_soon(recheck.run, judge)
        if not recheck.ended.is_set():
            with anyio.CancelScope(deadline=deadline):
                await recheck.ended.wait()
        if recheck.outcome and self._rechecks.get(patch.execution_id) is recheck:
            del self._rechecks[patch.execution_id]
        if isinstance(recheck.outcome, Exception):
            raise recheck.outcome
        return recheck.outcome

    async def _judge(self, patch: _Patch, current: TreeId, merged: TreeId) -> GateReport:
        files, result = self.runner.files, patch.result
        now = replace(patch.subject, snapshot=replace(patch.subject.snapshot, tree=current))
        try:
            gate = self.sandboxes.gate(await self.sandboxes.environments(now))
        except SandboxError as error:
            raise SandboxError(
                f"{error} The patch has to be tested first; force it with recheck off to skip that."
            ) from error
        checks = await off_loop_quick(files.load_assignment, patch.execution_id)
        log = files.folder(patch.execution_id) / "gate-recheck.log"
        lost = result.lost_files or ()
        report = await gate.judge(
            merged, checks, log, self.runner.notify, task=checks.task, lost=lost
        )
        if result.gate is None and current == patch.subject.snapshot.tree:
            judged = result.with_changes(gate=report)
            await off_loop_quick(self.runner.executions.amend, patch.execution_id, judged)
        return report

    def _objection(self, gate: GateReport, call: ApplyCall) -> str | None:
        if call.force:
            return None
        if gate.verdict in (Verdict.FAILED, Verdict.NEEDS_REVIEW):
            return f"Its verdict is {gate.verdict}; {_FORCE}"
        if gate.acceptance is CheckOutcome.NOT_RUN:
            return f"Its check did not run; {_FORCE}"
        if gate.verdict.rank < self.settings.min_verdict.rank:
            return (
                f"Its verdict is {gate.verdict}, and gate.min_verdict demands "
                f"{self.settings.min_verdict}; {_FORCE}"
            )
        return None

    def _write(self, patch: _Patch, expected: TreeId) -> user_files.Applied:
        self._record_state(patch)  # a database that cannot be written fails now, not afterwards
        base, tree = patch.subject.snapshot.tree, patch.subject.tree
        applied = user_files.apply(patch.store, patch.execution_id, base, tree, expected=expected)
        if applied.wrote:
            with suppress(StoreError):  # undo goes by the journal
                self._record_state(patch)
        return applied

    def _undo(self, patch: _Patch) -> ApplyReply:
        undone = user_files.undo(patch.store, patch.execution_id)
        reply = partial(
            ApplyReply,
            execution_id=patch.execution_id,
            files=undone.files,
            tree_moved=undone.tree_moved,
        )
        if undone.status == "conflict":
            reverse = user_files.reverse_patch(patch.store, patch.execution_id)
            path = self.runner.files.write(patch.execution_id, "undo.patch", reverse)
            return reply(
                status="conflict",
                message="These files have changed where the patch did, so none was touched; "
                f"take your edits out of them, or revert by hand from {path}.",
            )
        if undone.status == "not-found":
            message = "There is nothing to undo: it is not applied, or its undo record has expired."
            return reply(status="refused", message=message)
        with suppress(StoreError):
            self._record_state(patch)
        return reply(status="undone")

    def _record_state(self, patch: _Patch) -> None:
        """Copies from the journal under its lock, so that calls that race cannot leave it wrong."""
        with patch.store.user_files():
            is_applied = patch.store.journal.applied(patch.execution_id) is not None
            self.runner.executions.set_applied(patch.execution_id, is_applied)


def _must_test(call: ApplyCall, stored: GateReport | None, *, moved: bool) -> bool:
    if stored is None and not call.force:  # an aborted or interrupted run has no verdict yet
        return True
    return moved if call.recheck is None else call.recheck
