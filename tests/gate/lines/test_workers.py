"""Sharing work among containers that join late, or never."""

from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.gate.lines.workers import Workers
from orchestrator.support.background import side_tasks

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def opening(name):
    if name == "broken":
        raise SandboxError("no room")
    yield name


async def test_a_worker_that_joins_takes_the_next_item_and_one_that_fails_to_is_left_out():
    workers, done, seen, second_is_done = Workers("first"), [], [], anyio.Event()

    async def work(worker, item):
        if worker == "first":
            await second_is_done.wait()
        done.append((worker, item))
        if item == 3:
            second_is_done.set()

    async def note(worker):
        seen.append(worker)

    async with side_tasks() as tasks:
        for name in ("broken", "second"):
            tasks.start_soon(workers.join, partial(opening, name))
        await workers.share([1, 2, 3], work)
        await workers.on_each(note)

    assert done == [("second", 2), ("second", 3), ("first", 1)]
    assert sorted(seen) == ["first", "second"]


async def test_a_worker_takes_no_item_until_it_has_done_every_preparation():
    workers, events, may_end = Workers("first"), [], anyio.Event()

    async def prepare(name, worker):
        await may_end.wait()
        events.append((worker, name))

    async def work(worker, item):
        events.append((worker, item))

    async with side_tasks() as tasks:
        tasks.start_soon(workers.join, partial(opening, "second"))
        await anyio.wait_all_tasks_blocked()
        workers.prepare(partial(prepare, "a"))
        workers.prepare(partial(prepare, "b"))
        await workers.share([1, 2], work)
        may_end.set()
        await anyio.wait_all_tasks_blocked()
        await workers.share([3, 4], work)

    assert events[:4] == [("first", 1), ("first", 2), ("second", "a"), ("second", "b")]
    assert events[4:] == [("first", 3), ("second", 4)]


async def test_nothing_runs_in_a_container_after_its_error():
    started = []

    async def work(_, item):
        started.append(item)
        raise SandboxError("gone")

    with pytest.raises(SandboxError):
        await Workers("first").share([1, 2], work)
    assert started == [1]
