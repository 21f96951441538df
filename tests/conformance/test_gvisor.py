"""Where gVisor differs, a command can end its container, but cannot change a result."""

import pytest

from orchestrator.domain.errors import SandboxError
from tests.support.product import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.docker, pytest.mark.usefixtures("only_gvisor")]

# Stops the resident, so as to be the one who reads the next request, and answers that.
FORGER = """
import json, os, struct, time
requests, replies = open("/proc/1/fd/0", "rb"), open("/proc/1/fd/1", "wb", 0)
open("ready", "w").close()
while not os.path.exists("go"):
    time.sleep(0.05)
os.kill(1, 19)
open("listening", "w").close()
request = json.loads(requests.read(struct.unpack(">II", requests.read(8))[0]))
reply = json.dumps({"id": request["id"], "code": 0, "limits": []}).encode()
replies.write(struct.pack(">II", len(reply), 0) + reply)
"""


async def test_a_command_cannot_answer_for_the_resident(engine, base, worktree):
    async with engine.open(base, worktree) as sandbox:
        assert "Permission denied" in (await sandbox.run("cat /proc/1/mem", 60)).output
        start = 'python3 -c "$FORGER" & until test -e ready; do sleep 0.1; done'
        await sandbox.run(start, 60, {"FORGER": FORGER})
        (worktree.path / "go").touch()
        eventually((worktree.path / "listening").exists)
        with pytest.raises(SandboxError, match="a reply that was not asked for"):
            await sandbox.run("false", 60)


async def test_the_resident_outlives_pkill(engine, base):
    async with engine.open(base, None) as sandbox:
        await sandbox.run("pkill python3; kill -INT 1; kill -HUP 1", 60)
        assert (await sandbox.run("echo alive", 60)).output == "alive\n"


@pytest.mark.parametrize(
    ("limit", "command"),
    [
        ({"memory_mb": 256}, """python3 -c 'b"x" * (1 << 30)'"""),
        ({"processes": 200}, "for n in {1..400}; do sleep 900 & done"),
    ],
    ids=["memory", "processes"],
)
async def test_a_limit_ends_the_whole_container(make_engine, base, limit, command):
    async with make_engine(**limit).open(base, None) as sandbox:
        with pytest.raises(SandboxError, match="container ended"):
            await sandbox.run(command, 300)
