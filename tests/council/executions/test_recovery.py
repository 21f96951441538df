from dataclasses import replace

import anyio
import pytest

from orchestrator.council.apply import Applier
from orchestrator.council.executions.recovery import save_leftovers
from orchestrator.council.executions.runner import bare_result
from orchestrator.domain.results import Status
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.store.database import StoreError
from tests.support.services import leave_worktree, record_writer

pytestmark = pytest.mark.anyio


def finish_proven(services, execution, **metadata):
    store = services.projects.store(execution.project)
    tree = store.edit(execution.snapshot.tree, write={"answer": b"winner\n"})
    services.projects.save_patch(execution.id, replace(execution.subject, tree=tree))
    bare = bare_result(execution, Status.SUCCESS, "Done.")
    result = bare.with_changes(
        gate=GateReport(verdict=Verdict.PROVEN, reason="A test passes now."),
        patch_path="changes.patch",
        execution_metadata=bare.execution_metadata.with_changes(**metadata),
    )
    services.executions.finish(execution.id, result)
    return services.executions.get(execution.id)


async def test_a_dead_owners_edits_become_a_patch_with_no_verdict(services):
    execution = record_writer(services, owner="dead")
    leave_worktree(services, execution, "half done\n")

    found = await services.lookup.require(execution.id)

    assert (found.result.status, found.result.gate) == (Status.FAILED, None)
    assert found.result.execution_metadata.interrupted
    assert b"+half done" in await services.status.patch(found)
    assert found.worktrees == ()


async def test_another_candidates_worktree_never_changes_a_result(services):
    execution = record_writer(services)
    leave_worktree(services, execution, "loser\n")
    stored = finish_proven(services, execution)

    read = await services.lookup.require(execution.id)
    save_leftovers(read, services.projects)
    tidied = await services.lookup.require(execution.id)

    assert read == stored
    assert tidied == replace(stored, worktrees=())
    assert b"+winner" in await services.status.patch(tidied)
    (attempt,) = services.files.folder(execution.id).glob("attempt-*.patch")
    assert b"+loser" in attempt.read_bytes()


async def test_a_patch_that_could_not_be_stored_is_recovered_without_a_verdict(services):
    execution = record_writer(services)
    leave_worktree(services, execution, "latest\n")
    finish_proven(services, execution, files_changed_error="The disk was full.")

    found = await services.lookup.require(execution.id)

    assert found.result.gate is None
    assert b"+latest" in await services.status.patch(found)


async def test_a_recovery_that_cannot_be_stored_still_ends_the_execution(services, monkeypatch):
    def full_disk(*arguments):
        raise StoreError("The disk is full.")

    execution = record_writer(services, owner="dead")
    monkeypatch.setattr(services.executions, "finish", full_disk)

    found = await services.lookup.require(execution.id)

    assert found.result.status is Status.FAILED
    assert await services.lookup.running() == []
    assert [each.id for each in await services.lookup.recent(5)] == [execution.id]


async def test_a_recovery_that_breaks_still_ends_the_execution(services, monkeypatch):
    execution = record_writer(services, owner="dead")
    leave_worktree(services, execution, "half done\n")
    monkeypatch.setattr(services.projects, "save_attempt", lambda *_: 1 / 0)

    found = await services.lookup.require(execution.id)

    assert "ZeroDivisionError" in found.result.summary
    assert (found.worktrees[0] / "answer").read_text() == "half done\n"


async def test_cleaning_up_stops_the_test_of_a_merge(services, monkeypatch):
    execution, ended = finish_proven(services, record_writer(services)), anyio.Event()

    async def endless_gate(*_):
        try:
            await anyio.sleep_forever()
        finally:
            ended.set()

    monkeypatch.setattr(Applier, "_judge", endless_gate)
    call = ApplyCall(execution_id=execution.id, recheck=True)
    assert (await services.applier.apply(call, patience_s=0)).status == "running"

    assert (await services.cleanup.remove(execution.id)).status == "cleaned"

    await anyio.wait_all_tasks_blocked()
    assert ended.is_set()


async def test_a_damaged_record_of_lost_files_does_not_stop_a_recovery(services):
    execution = record_writer(services, owner="dead")
    leave_worktree(services, execution, "half done\n")
    services.files.write(execution.id, f"lost-{execution.snapshot.tree}.json", b"")

    found = await services.lookup.require(execution.id)

    assert b"+half done" in await services.status.patch(found)
    assert "damaged" in found.result.lost_files[0].reason
