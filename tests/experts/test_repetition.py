"""A model that goes round in circles is stopped, and one that gets somewhere is not."""

import itertools

import pytest

from orchestrator.demo.model_server import call, calls
from orchestrator.domain.results import Status
from orchestrator.experts.loop import Repetition
from tests.support.consulting import consult, only
from tests.support.loops import FINISH, delegate

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("length", [1, 2, 7])
async def test_a_cycle_of_any_length_ends_the_attempt(tmp_path, length):
    cycle = [calls(call("think", thought=str(number))) for number in range(length)]
    run = await delegate(tmp_path, [*cycle * 30, FINISH])
    assert run.report.looped and run.report.status is Status.FAILED
    assert len(run.requests) == 19 + length


async def test_a_consultant_is_stopped_too(tmp_path):
    look = calls(call("list_dir", path="."))
    reply, requests = await consult(tmp_path, lambda _: look, {"mode": "scholar"}, root=tmp_path)
    assert len(requests) == 20 and "repeated" in only(reply)["analysis"]


def test_a_new_result_or_one_new_call_is_progress():
    polling, working = Repetition(), Repetition()
    for number in map(str, range(100)):
        assert not polling.is_stuck_after([("status", number)])
        assert not working.is_stuck_after([("test", "red"), (f"edit {number}", "done")])


def test_reading_many_files_again_is_no_loop():
    repetition, files = Repetition(), [(f"read {number}", "text") for number in range(64)]
    for start in itertools.chain(range(0, 64, 16), range(0, 64, 16)):
        assert not repetition.is_stuck_after(files[start : start + 16])
