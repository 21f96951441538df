import math

import anyio
import pytest

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.check import Checker, VerifyReply
from orchestrator.council.services import open_services
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import VerifyCall

pytestmark = pytest.mark.anyio


async def test_a_slow_command_is_joined_by_the_same_call_on_the_same_files(tmp_path, monkeypatch):
    async def run(self, call, subject):
        runs.append(subject.tree)
        number = len(runs)
        await released.wait()
        return VerifyReply(exit_code=number, duration_ms=1, output_tail="", message=None)

    async def verify(text, seconds):
        (project / "a.py").write_text(text)
        deadline = anyio.current_time() + seconds
        reply = await services.checker.verify_by(call, Caller(workspace=project), deadline)
        return reply.to_json()

    runs, released, call = [], anyio.Event(), VerifyCall(command=("make", "test"))
    monkeypatch.setattr(Checker, "_run", run)
    (project := tmp_path / "project").mkdir()
    paths = Paths.under(tmp_path / "data")
    async with open_services(
        Configuration(settings=Settings(), paths=paths, environ={})
    ) as services:
        assert (await verify("first", 0))["status"] == "running"
        assert (await verify("edited", 0))["status"] == "running"
        released.set()
        assert (await verify("first", math.inf))["exitCode"] == 1
        assert (await verify("first", math.inf))["exitCode"] == 3
