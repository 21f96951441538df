"""Bringing a patch into the user's files, if its verdict allows, and taking it out again."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio

from orchestrator.council.check import gate_for
from orchestrator.council.executions.artifacts import load_assignment, note_use, write_file
from orchestrator.council.executions.lookup import find, not_found
from orchestrator.council.reply_size import fit
from orchestrator.council.services import Services
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.domain.wire import Json
from orchestrator.store.database import StoreError
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop
from orchestrator.workspace import apply as files
from orchestrator.workspace.location import stopped_operation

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


async def apply(
    council: Services, call: ApplyCall, caller: Caller, patience_s: float = math.inf
) -> Json:
    """Answers `running` if a recheck takes longer than `patience_s`."""
    deadline = anyio.current_time() + patience_s
    execution = await find(council, call.execution_id)
    if execution is None:
        return not_found(council, call.execution_id) | {"files": [], "treeMoved": False}
    reply = {"executionId": execution.id, "files": [], "treeMoved": False}
    if obstacle := _obstacle(execution, call):
        return reply | {"status": "refused", "message": obstacle}
    await off_loop(council.locate, str(execution.root / execution.subfolder), caller)
    await off_loop(note_use, council, execution)
    if call.undo:
        return fit(reply | await off_loop(_undo, council, execution), {})
    if refusal := await off_loop(_refusal, council, execution, call):
        return fit(reply | refusal, {})
    for _ in range(_MOST_TRIES):
        if outcome := await _test_and_write(council, execution, call, deadline):
            return fit(reply | outcome, {})
    return reply | {"status": "refused", "treeMoved": True, "message": _KEEPS_MOVING}


def _obstacle(execution: Execution, call: ApplyCall) -> str | None:
    if execution.result is None:
        return "It is still running; wait for it to end."
    if execution.result.patch_path is None:
        return "It changed nothing, so there is no patch."
    if execution.cleaned and not call.undo:
        return "Its patch was cleaned up; delegate again."
    return None


def _refusal(council: Services, execution: Execution, call: ApplyCall) -> Json | None:
    """What stands in the way before anything is tested."""
    assert execution.result
    if call.force:
        return None
    if operation := stopped_operation(execution.root):
        message = (
            f"A git {operation} is stopped here, and aborting it would take out part of the patch; "
            "finish it first, or force the patch if it belongs to it."
        )
        return {"status": "refused", "message": message}
    gate = execution.result.gate
    if gate and not call.recheck and (objection := _objection(council, gate)):
        return {"status": "refused", "message": objection, "verdict": gate.verdict}
    return None


async def _test_and_write(
    council: Services, execution: Execution, call: ApplyCall, deadline: float
) -> Json | None:
    """None if the user's files moved between the test and the write."""
    assert execution.result and execution.snapshot and execution.patched_tree
    base, tree = execution.snapshot.tree, execution.patched_tree
    trees = await off_loop(council.trees, execution)
    merge = await off_loop(files.preview, trees, base, tree)
    if merge.tree is None:
        return _conflict(merge.conflicts)
    moved = merge.current != base
    gate, rechecked = None if moved else execution.result.gate, None
    if merge.tree != merge.current and _must_test(call, execution.result.gate, moved=moved):
        now = replace(execution.snapshot, tree=merge.current)
        judge = partial(_judge, council, execution, now, merge.tree)
        both = (merge.current, merge.tree)
        gate = rechecked = await council.rechecks.join(execution.id, both, judge, deadline)
        if gate is None:
            return {"status": "running", "treeMoved": moved, "message": _STILL_TESTING}
    evidence = {
        "verdict": gate and gate.verdict,
        "gate": rechecked and rechecked.to_json(),
        "treeMoved": moved,
    }
    if gate and not call.force and (objection := _objection(council, gate)):
        return evidence | {"status": "refused", "message": objection}
    applied = await off_loop(_write, council, execution, merge.current)
    if applied.status == "moved":
        return None
    if applied.status == "conflict":
        return _conflict(applied.files)
    untested = _UNTESTED if moved and gate is None else None
    flagged = gate or execution.result.gate
    return evidence | {
        "status": "applied",
        "files": list(applied.files),
        "flags": list(flagged.flags) if flagged and flagged.flags else None,
        "message": untested if applied.wrote else "The files already hold it; nothing was written.",
    }


def _must_test(call: ApplyCall, stored: GateReport | None, *, moved: bool) -> bool:
    if stored is None and not call.force:  # an aborted or interrupted run has no verdict yet
        return True
    return moved if call.recheck is None else call.recheck


async def _judge(
    council: Services, execution: Execution, now: Snapshot, merged: TreeId
) -> GateReport:
    assert execution.result and execution.snapshot
    try:
        engine = await council.engines.pick()
    except SandboxError as error:
        raise SandboxError(
            f"{error} The patch has to be tested first; force it with recheck off to skip that."
        ) from error
    checks = await off_loop(load_assignment, council, execution.id)
    log = council.paths.execution(execution.id) / "gate-recheck.log"
    gate = await gate_for(council, engine, execution, now).judge(
        merged, checks, log, council.listener, lost=execution.result.lost_files or ()
    )
    if execution.result.gate is None and now.tree == execution.snapshot.tree:
        judged = execution.result.model_copy(update={"gate": gate})
        await off_loop(council.executions.amend, execution.id, judged)
    return gate


def _objection(council: Services, gate: GateReport) -> str | None:
    if gate.verdict in (Verdict.FAILED, Verdict.NEEDS_REVIEW):
        return f"Its verdict is {gate.verdict}; read the diff, and force it if it is right."
    if gate.verdict.rank < (min_verdict := council.settings.gate.min_verdict).rank:
        return (
            f"Its verdict is {gate.verdict}, and gate.min_verdict demands {min_verdict}; "
            "read the diff, and force it if it is right."
        )
    return None


def _write(council: Services, execution: Execution, expected: TreeId) -> files.Applied:
    assert execution.snapshot and execution.patched_tree
    _record_state(council, execution)  # a store that cannot be written fails now, not afterwards
    base, tree = execution.snapshot.tree, execution.patched_tree
    applied = files.apply(council.trees(execution), execution.id, base, tree, expected=expected)
    if applied.wrote:
        with suppress(StoreError):  # undo goes by the journal
            _record_state(council, execution)
    return applied


def _undo(council: Services, execution: Execution) -> Json:
    trees = council.trees(execution)
    undone = files.undo(trees, execution.id)
    if undone.status == "conflict":
        reverse = council.paths.execution(execution.id) / "undo.patch"
        write_file(reverse, files.reverse_patch(trees, execution.id))
        message = (
            "These files have changed where the patch did, so none was touched; "
            f"take your edits out of them, or revert by hand from {reverse}."
        )
        return _conflict(undone.files) | {"message": message}
    if undone.status == "not-found":
        message = "There is nothing to undo: it is not applied, or its undo record has expired."
        return {"status": "refused", "message": message}
    with suppress(StoreError):
        _record_state(council, execution)
    return {"status": "undone", "files": list(undone.files), "treeMoved": undone.tree_moved}


def _record_state(council: Services, execution: Execution) -> None:
    """Copies from the journal under its lock, so that calls that race cannot leave it wrong."""
    trees = council.trees(execution)
    with trees.user_files():
        is_applied = trees.journal.applied(execution.id) is not None
        council.executions.set_applied(execution.id, is_applied)


def _conflict(paths: tuple[str, ...]) -> Json:
    message = "These files have changed where the patch does, so none was touched; delegate again."
    return {"status": "conflict", "files": list(paths), "treeMoved": True, "message": message}
