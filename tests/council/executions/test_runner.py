import time
from threading import Event

import anyio
import pytest

from orchestrator.council.executions.runner import bare_result
from orchestrator.domain.results import Status
from orchestrator.domain.roles import Role
from orchestrator.support.threads import off_loop, off_loop_cancellable, off_loop_quick
from tests.support.services import record_writer

pytestmark = pytest.mark.anyio


def start(services, work, summary=lambda: "Done."):
    execution = record_writer(services)

    async def conclude(interruption):
        status = Status.FAILED if interruption.error else Status.SUCCESS
        return bare_result(execution, status, summary())

    services.runner.start(services.runner.monitor(execution), work, conclude)
    return execution.id


async def broken():
    raise KeyError("ours")


@pytest.mark.parametrize(
    "fault", [{"work": broken}, {"work": anyio.lowlevel.checkpoint, "summary": lambda: 1 / 0}]
)
async def test_an_exception_in_one_execution_ends_no_other(services, fault):
    release = anyio.Event()
    healthy, faulty = start(services, release.wait), start(services, **fault)

    assert (await services.lookup.until_finished(faulty)).result.status is Status.FAILED
    assert [each.id for each in await services.lookup.running()] == [healthy]
    release.set()
    assert (await services.lookup.until_finished(healthy)).result.status is Status.SUCCESS


async def test_only_free_text_is_redacted(services):
    started = start(services, anyio.lowlevel.checkpoint, lambda: "The key is worker.")

    result = (await services.lookup.until_finished(started)).result

    assert (result.role, result.summary) == (Role.WORKER, "The key is [redacted].")


async def test_long_work_in_threads_holds_up_no_short_call():
    release = Event()
    async with anyio.create_task_group() as group:
        for run in [off_loop, off_loop_cancellable] * 60:
            group.start_soon(run, release.wait, 60)
        await anyio.wait_all_tasks_blocked()
        with anyio.fail_after(30):
            assert await off_loop_quick(time.monotonic)
            await anyio.lowlevel.checkpoint()
        release.set()
