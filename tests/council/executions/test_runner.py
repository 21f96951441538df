from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from threading import Event, current_thread, main_thread

import anyio
import pytest

from orchestrator.config.sandbox import EngineSettings
from orchestrator.council.executions.runner import bare_result
from orchestrator.domain.chat import Usage
from orchestrator.domain.results import Status, UsageSummary
from orchestrator.domain.roles import Role
from orchestrator.domain.tool_arguments import ResultCall
from orchestrator.sandbox.docker.client import DockerClient
from orchestrator.support.threads import off_loop, off_loop_cancellable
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


@asynccontextmanager
async def backlog(*runs):
    """Fills the threads of each way to run a job. The block fails if it has to wait for them."""
    release = Event()
    async with anyio.create_task_group() as group:
        for run in runs * 60:
            group.start_soon(run, lambda *_: release.wait(60))
        await anyio.wait_all_tasks_blocked()
        try:
            with anyio.fail_after(30):
                yield
                await anyio.lowlevel.checkpoint()
        finally:
            release.set()


async def test_long_work_in_threads_holds_up_no_short_call(services):
    async with backlog(off_loop, off_loop_cancellable):
        lookup = await services.get(lambda s: s.lookup)
        assert await lookup.running() == []


async def test_long_work_on_an_engine_holds_up_no_other_call_to_it(monkeypatch):
    engine = DockerClient(EngineSettings())
    monkeypatch.setattr(engine, "client", nullcontext)

    async with backlog(engine.ask):
        assert await engine.ask(lambda _: "answered") == "answered"


async def test_a_result_and_a_diff_are_redacted_off_the_event_loop(services):
    threads = {}

    def redact(text):
        threads[text.partition(" ")[0]] = current_thread()
        return text

    services.runner.redact = redact
    execution = record_writer(services)
    patch = services.files.write(execution.id, "changes.patch", b"diff --git")
    result = bare_result(execution, Status.SUCCESS, "Done.").with_changes(patch_path=str(patch))

    await services.runner.finish(services.runner.monitor(execution), result)
    call = ResultCall(execution_id=execution.id, include_diff=True)
    await replace(services.status, redact=redact).result(call)

    assert main_thread() not in (threads["Done."], threads["diff"])


async def test_a_result_that_is_held_in_memory_keeps_its_snapshot(services):
    execution = record_writer(services)
    as_accepted = replace(execution, snapshot=None)

    services.executions.hold_in_memory(as_accepted, bare_result(execution, Status.SUCCESS, "Done."))

    assert (await services.lookup.require(execution.id)).subject == execution.subject


def test_a_sum_of_costs_is_reported_without_float_noise():
    assert UsageSummary.of(Usage(cost_usd=0.1) + Usage(cost_usd=0.2)).estimated_cost == 0.3
