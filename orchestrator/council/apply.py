"""Bringing patches into the user's files, if their verdicts allow, and taking them out again."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import anyio

from orchestrator.config.settings import GateSettings
from orchestrator.council.delegation.lineage import (
    ancestors,
    approved_test,
    continued,
    patch_of,
    with_test,
)
from orchestrator.council.executions.lookup import Lookup
from orchestrator.council.executions.runner import Runner
from orchestrator.council.merged_checks import merged_checks, no_better_than_each
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.executions import Execution, ExecutionKind, Subject
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.trees import TreeId
from orchestrator.domain.verdicts import CheckOutcome, GateReport, Verdict
from orchestrator.domain.wire import Wire
from orchestrator.store.database import StoreError
from orchestrator.store.samples import Samples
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
_UNTESTED = "This merge with your files is not what was tested, so it has no verdict."
_ALREADY_THERE = "The files already hold it; nothing was written."
_BLOCKED = (
    "Something that the patch does not know, such as an ignored file, is in the way of these, "
    "so none was touched; move it away and try again."
)


class ApplyReply(Wire):
    """What became of an apply or an undo."""

    execution_id: str
    """Of several, the one that is refused, or else the oldest."""
    execution_ids: tuple[str, ...] | None = None
    status: Literal["applied", "undone", "conflict", "refused", "running", "not-found"]
    files: tuple[str, ...] = ()
    tree_moved: bool = False
    to_rebase: str | None = None
    """The execution whose patch does not merge."""
    verdict: Verdict | None = None
    gate: GateReport | None = None
    """Only if the gate ran for this call."""
    flags: tuple[str, ...] | None = None
    message: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Patch:
    execution_id: str
    subject: Subject
    change: user_files.NamedPatch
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
    samples: Samples
    _rechecks: dict[tuple[str, ...], _Recheck] = field(default_factory=dict)

    async def apply(self, call: ApplyCall, patience_s: float = math.inf) -> ApplyReply:
        """All of the patches or none. `running`, if testing a merge outlasts `patience_s`."""
        deadline = anyio.current_time() + patience_s
        executions: dict[str, Execution] = {}
        for given in call.ids:
            if (execution := await self.lookup.find(given)) is None:
                message = await self.lookup.why_not_found(given)
                return ApplyReply(execution_id=given, status="not-found", message=message)
            executions[execution.id] = execution
        reply = await self._apply(list(executions.values()), call, deadline)
        return reply.with_changes(execution_ids=tuple(executions)) if len(call.ids) > 1 else reply

    def stop_recheck(self, execution_id: str) -> None:
        for ids in [ids for ids in self._rechecks if execution_id in ids]:
            self._rechecks.pop(ids).scope.cancel()

    async def _apply(
        self, executions: Sequence[Execution], call: ApplyCall, deadline: float
    ) -> ApplyReply:
        def refused(execution_id: str, why: str, verdict: Verdict | None = None) -> ApplyReply:
            why = f"{execution_id} is refused, so no patch was touched. {why}" if is_batch else why
            return ApplyReply(
                execution_id=execution_id, status="refused", verdict=verdict, message=why
            )

        patches: list[_Patch] = []
        is_batch = len(executions) > 1
        # A follow-up holds its parent's patch, so it has to come after that.
        for execution in sorted(executions, key=lambda execution: execution.created_at):
            if why := _why_no_patch(execution, call):
                return refused(execution.id, why)
            patches.append(await off_loop(self._open, execution))
            if (root := patches[-1].store.project.root) != patches[0].store.project.root:
                why = f"It belongs to another project, {root}; apply it by itself."
                return refused(execution.id, why)
        if call.undo:
            return await off_loop(self._undo, patches)
        if not call.force and (operation := await off_loop(stopped_operation, root)):
            return refused(
                patches[0].execution_id,
                f"A git {operation} is stopped here, and aborting it would take out part "
                "of the patch; finish it first, or force the patch if it belongs to it.",
            )
        # The verdict of a merge can stand in for that of one patch, but not for each of several.
        for patch in patches if is_batch or not call.recheck else ():
            if (gate := patch.result.gate) and (objection := self._objection(gate, call)):
                return refused(patch.execution_id, objection, gate.verdict)
            if is_batch and not gate and not call.force:
                return refused(patch.execution_id, "It has no verdict yet; apply it by itself.")
        for _ in range(_MOST_TRIES):
            if reply := await self._test_and_write(patches, call, deadline):
                return reply
        return refused(patches[0].execution_id, _KEEPS_MOVING).with_changes(tree_moved=True)

    def _open(self, execution: Execution) -> _Patch:
        result, subject = execution.expert_result, execution.subject
        assert result, "it has a patch"
        assert subject, "it has a patch"
        self.projects.locate_again(subject.project)
        self.projects.note_use(execution)
        return _Patch(
            execution_id=execution.id,
            subject=subject,
            change=patch_of(self.projects, execution),
            result=result,
            store=self.projects.store(subject.project),
        )

    async def _test_and_write(
        self, patches: Sequence[_Patch], call: ApplyCall, deadline: float
    ) -> ApplyReply | None:
        """None if the user's files moved between the test and the write."""
        first, changes = patches[0], [patch.change for patch in patches]
        merge = await off_loop(user_files.preview, first.store, changes)
        moved = any(merge.current != change.base for change in changes)
        reply = partial(ApplyReply, execution_id=first.execution_id, tree_moved=moved)
        if merge.tree is None:
            blamed = merge.in_conflict or first.execution_id
            message = _conflict(blamed, is_batch=len(patches) > 1)
            return reply(
                status="conflict", files=merge.conflicts, to_rebase=blamed, message=message
            )
        is_as_tested = len(patches) == 1 and not moved
        gate, rechecked = first.result.gate if is_as_tested else None, None
        if merge.tree != merge.current and _must_test(call, first, is_as_tested=is_as_tested):
            gate = rechecked = await self._recheck(patches, merge, merge.tree, deadline)
            if gate is None:
                return reply(status="running", message=_STILL_TESTING)
        reply = partial(reply, verdict=gate.verdict if gate else None, gate=rechecked)
        if gate and (objection := self._objection(gate, call)):
            message = f"They were tested as one patch. {objection}" if patches[1:] else objection
            return reply(status="refused", message=message)
        applied = await off_loop(self._write, patches, merge.current)
        if applied.status == "moved":
            return None
        if applied.status == "conflict":
            return reply(status="conflict", files=applied.files, message=_BLOCKED, tree_moved=True)
        untested = _UNTESTED if not is_as_tested and gate is None else None
        flagged = [gate] if gate else [patch.result.gate for patch in patches]
        return reply(
            status="applied",
            files=applied.files,
            flags=tuple(dict.fromkeys(f for each in flagged if each for f in each.flags)) or None,
            message=untested if applied.wrote else _ALREADY_THERE,
        )

    async def _recheck(
        self, patches: Sequence[_Patch], merge: user_files.Preview, merged: TreeId, deadline: float
    ) -> GateReport | None:
        """Waits for the test of this merge, which it starts if need be. None: still running."""
        ids = tuple(patch.execution_id for patch in patches)
        recheck = self._rechecks.get(ids)
        if recheck is None or recheck.merge != merge:
            if recheck:
                recheck.scope.cancel()
            recheck = self._rechecks[ids] = _Recheck(merge)
            judge = partial(self._judge, patches, merge.current, merged)
            self.runner.tasks.start_soon(recheck.run, judge)
        if not recheck.ended.is_set():
            with anyio.CancelScope(deadline=deadline):
                await recheck.ended.wait()
        if recheck.outcome and self._rechecks.get(ids) is recheck:
            del self._rechecks[ids]
        if isinstance(recheck.outcome, Exception):
            raise recheck.outcome
        return recheck.outcome

    async def _judge(
        self, patches: Sequence[_Patch], current: TreeId, merged: TreeId
    ) -> GateReport:
        files, first = self.runner.files, patches[0]
        asked = [await off_loop_quick(files.load_assignment, p.execution_id) for p in patches]
        now = await off_loop(self._base_of_merge, patches, asked, current)
        try:
            gate = self.sandboxes.gate(await self.sandboxes.environments(now))
        except SandboxError as error:
            raise SandboxError(
                f"{error} The patch has to be tested first; force it with recheck off to skip that."
            ) from error
        parent = None if patches[1:] else await off_loop(self._parent, first, asked[0], now, merged)
        reports = []
        for number, checks in enumerate(merged_checks(asked)):
            reports.append(
                await gate.judge(
                    merged,
                    checks,
                    files.folder(first.execution_id) / f"gate-recheck{number or ''}.log",
                    self.runner.notify,
                    task="\n".join(assignment.task for assignment in asked),
                    lost=[lost for patch in patches for lost in patch.result.lost_files or ()],
                    parent=parent,
                    goal=asked[0].goal if all(assignment.goal for assignment in asked) else None,
                )
            )
            if not reports[-1].is_acceptable(self.settings.min_verdict):
                break
        is_refused = not reports[-1].is_acceptable(self.settings.min_verdict)
        report = reports[-1] if is_refused else min(reports, key=lambda each: each.verdict.rank)
        if len(patches) > 1:
            alone = {patch.execution_id: own for patch in patches if (own := patch.result.gate)}
            return no_better_than_each(report, alone)
        if first.result.gate is None and current == first.subject.snapshot.tree:
            judged = first.result.with_changes(gate=report)
            await off_loop_quick(self.runner.executions.amend, first.execution_id, judged)
        return report

    def _base_of_merge(
        self, patches: Sequence[_Patch], asked: Sequence[Assignment], current: TreeId
    ) -> Subject:
        subject = patches[0].subject
        now = replace(subject, snapshot=replace(subject.snapshot, tree=current))
        if any(patch.subject.project != subject.project for patch in patches):
            now = replace(now, project=replace(subject.project, subfolder=""))
        for assignment in asked:
            test = approved_test(ancestors(self.projects, assignment), assignment)
            now = with_test(self.projects, now, test)
        return now

    def _parent(
        self, patch: _Patch, asked: Assignment, now: Subject, merged: TreeId
    ) -> TreeId | None:
        """The patch that a follow-up continues, on the files as they are now."""
        if asked.rebase:
            return None
        if since := patch.result.since_parent:
            tree = since.start_tree
        elif (earlier := continued(ancestors(self.projects, asked))) and earlier.patched_tree:
            tree = earlier.patched_tree
        else:
            return None
        # If that cannot be told apart from the follow-up, no test counts as the follow-up's own.
        return (
            patch.store.merge(patch.subject.snapshot.tree, now.snapshot.tree, tree).tree or merged
        )

    def _objection(self, gate: GateReport, call: ApplyCall) -> str | None:
        if call.force:
            return None
        if gate.verdict in (Verdict.FAILED, Verdict.NEEDS_REVIEW):
            return f"Its verdict is {gate.verdict}; {_FORCE}"
        if gate.acceptance is CheckOutcome.NOT_RUN:
            return f"Its check did not run; {_FORCE}"
        if not gate.is_acceptable(self.settings.min_verdict):
            return (
                f"Its verdict is {gate.verdict}, and gate.min_verdict demands "
                f"{self.settings.min_verdict}; {_FORCE}"
            )
        return None

    def _write(self, patches: Sequence[_Patch], expected: TreeId) -> user_files.Applied:
        self._record_state(patches)  # a database that cannot be written fails now, not afterwards
        changes = [patch.change for patch in patches]
        applied = user_files.apply(patches[0].store, changes, expected=expected)
        if applied.wrote:
            with suppress(StoreError):  # undo goes by the journal
                self._record_state(patches)
                self._tell_routing(patches, kept=True)
        return applied

    def _undo(self, patches: Sequence[_Patch]) -> ApplyReply:
        store, ids = patches[0].store, [patch.execution_id for patch in patches]
        undone = user_files.undo(store, *ids)
        reply = partial(
            ApplyReply, execution_id=ids[0], files=undone.files, tree_moved=undone.tree_moved
        )
        if undone.status == "conflict":
            reverse = user_files.reverse_patch(store, *ids)
            path = self.runner.files.write(ids[0], "undo.patch", reverse)
            return reply(
                status="conflict",
                message="These files have changed where the patch did, so none was touched; "
                f"take your edits out of them, or revert by hand from {path}.",
            )
        if undone.status == "not-found":
            why = "There is nothing to undo: it is not applied, or its undo record has expired."
            return reply(status="refused", message=why)
        with suppress(StoreError):
            self._record_state(patches)
            self._tell_routing(patches, kept=False)
        message = None if undone.wrote else "The files did not hold the patch, so none was written."
        return reply(status="undone", message=message)

    def _tell_routing(self, patches: Sequence[_Patch], *, kept: bool) -> None:
        for patch in patches:
            self.samples.set_kept(patch.execution_id, kept, patch.result.model)

    def _record_state(self, patches: Sequence[_Patch]) -> None:
        """Copies from the journal under its lock, so that calls that race cannot leave it wrong."""
        with patches[0].store.user_files():
            for patch in patches:
                is_applied = patch.store.journal.applied(patch.execution_id) is not None
                self.runner.executions.set_applied(patch.execution_id, is_applied)


def _why_no_patch(execution: Execution, call: ApplyCall) -> str | None:
    result = execution.expert_result
    if execution.result is None:
        return "It is still running; wait for it to end."
    if execution.kind is ExecutionKind.GATE:
        return "It judged your own change; `diff` prints that as a patch."
    if result and not result.patch_path and result.execution_metadata.files_changed_error:
        return result.execution_metadata.files_changed_error
    if not (result and result.patch_path and execution.subject):
        return "It changed nothing, so there is no patch."
    if execution.cleaned and not call.undo:
        return "Its patch was cleaned up; start its task again."
    return None


def _conflict(execution_id: str, *, is_batch: bool) -> str:
    remedy = "an expert carries it over if you give `rebase` with `basedOn`"
    if is_batch:
        return (
            f"Your edits or another of the patches change these files where {execution_id} does, "
            f"so none was touched. Apply the others; then {remedy}."
        )
    return f"These files have changed where the patch does, so none was touched; {remedy}."


def _must_test(call: ApplyCall, patch: _Patch, *, is_as_tested: bool) -> bool:
    if patch.result.gate is None and not call.force:  # an aborted run has no verdict yet
        return True
    return not is_as_tested if call.recheck is None else call.recheck
