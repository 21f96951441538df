"""Which patch is applied or rebased, and what it is merged from."""

import json
import os
from dataclasses import replace
from types import SimpleNamespace

import anyio
import pytest

from orchestrator.council.delegation.start import find_start
from orchestrator.council.executions.runner import bare_result
from orchestrator.domain.experience import AttemptOutcome, GateRecord
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import DiffStat, SinceParent, Status
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.verdicts import GateReport
from orchestrator.workspace.storage.diffs import MarkedMerge
from tests.support.product import COMMAND
from tests.support.routing import CHEAP, WORKER, proven
from tests.support.services import record_writer

pytestmark = pytest.mark.anyio


def finish(services, files, parent=None):
    """A writer whose whole patch writes `files`."""
    execution = record_writer(services)
    tree = services.projects.store(execution.project).edit(execution.snapshot.tree, write=files)
    asked = Assignment(role="debugger", task="Mend it.", based_on=parent and parent.id)
    services.runner.files.save_assignment(execution.id, asked)
    services.projects.save_patch(execution.id, replace(execution.subject, tree=tree))
    since = parent and SinceParent(
        based_on=parent.id,
        start_tree=parent.subject.tree,
        files_changed=(),
        diff_stat=DiffStat.of(()),
    )
    result = bare_result(execution, Status.SUCCESS, "Done.").with_changes(
        gate=GateReport(verdict="proven", reason="A test passes now."),
        patch_path="changes.patch" if files else None,
        since_parent=since,
    )
    services.executions.finish(execution.id, result)
    return services.executions.get(execution.id)


async def test_routing_learns_from_an_apply_and_from_its_undo(services):
    execution, samples = finish(services, {"answer": b"one\n"}), services.routing.samples
    services.executions.amend(execution.id, execution.expert_result.with_changes(model=CHEAP.key))
    samples.add(execution.id, WORKER, proven(CHEAP), AttemptOutcome.CONFIRMED, had_check=True)
    for undo in (False, True):
        await services.applier.apply(ApplyCall(execution_id=execution.id, undo=undo))
        expected = GateRecord(passed=1, taken=1, found_wrong=int(undo))
        assert samples.gate_record(had_check=True) == expected


@pytest.mark.parametrize("is_cleaned_up", [False, True])
async def test_a_follow_up_replaces_the_applied_patch_of_its_line(services, is_cleaned_up):
    first = finish(services, {"answer": b"one\n", "debug": b"x"})
    parent = first if is_cleaned_up else finish(services, {"answer": b"two\n"}, first)
    last, root = finish(services, {"answer": b"three\n"}, parent), first.project.root
    await services.applier.apply(ApplyCall(execution_id=first.id))
    if is_cleaned_up:
        await services.cleanup.remove(first.id)

    reply = await services.applier.apply(ApplyCall(execution_id=last.id, recheck=False))

    assert (reply.status, reply.files) == ("applied", ("answer", "debug"))
    assert ((root / "answer").read_text(), (root / "debug").exists()) == ("three\n", False)


async def test_a_rebase_starts_from_the_parent_that_the_files_hold(services):
    first = finish(services, {"answer": b"one\n", "debug": b"x"})
    last, execution = finish(services, {"answer": b"two\n"}, first), record_writer(services)
    await services.applier.apply(ApplyCall(execution_id=first.id))
    context = SimpleNamespace(
        assignment=Assignment(role="debugger", task="Carry it.", based_on=last.id, rebase=True),
        execution=execution,
        project=execution.project,
        monitor=services.runner.monitor(execution),
        projects=services.projects,
        executions=services.executions,
    )

    assert (await find_start(context)).carried == MarkedMerge(last.subject.tree)


async def test_last_never_means_the_patch_of_an_older_task(services):
    older = finish(services, {"answer": b"turned down\n"})
    latest = finish(services, {})

    done = await anyio.run_process(
        [*COMMAND, "apply", "last", "--json", "--cwd", older.project.root],
        env=os.environ | {"EXPERT_COUNCIL_DATA_DIR": str(services.paths.data)},
        check=False,
    )

    reply = json.loads(done.stdout)
    assert (reply["executionId"], reply["status"]) == (latest.id, "refused")
    assert (older.project.root / "answer").read_text() == "old\n"
