import json
import socket
from contextlib import closing
from dataclasses import replace

import anyio
import docker
import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.startup import resident_code
from tests.support.engines import containers_of

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_listeners_are_out_of_reach_without_a_network(local, base):
    def connect(address, port):
        return f"timeout 20 bash -c ': > /dev/tcp/{address}/{port}'"

    async with local.open(replace(base, network=True), None) as server:
        await server.run("python3 -m http.server 8000 >/dev/null 2>&1 &", 60)
        with closing(docker.from_env()) as client:
            networks = client.api.inspect_container(server.id)["NetworkSettings"]["Networks"]
        sibling = connect(next(iter(networks.values()))["IPAddress"], 8000)
        async with local.open(replace(base, network=True), None) as online:
            assert (await online.run(f"until {sibling}; do sleep 0.1; done", 60)).exit_code == 0
        async with local.open(base, None) as offline:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                assert (await offline.run(connect(*listener.getsockname()), 60)).exit_code == 1
            assert "unreachable" in (await offline.run(sibling, 60)).output


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("os.write(1, encode({'id': 'guess', 'code': 0, 'limits': []}))", "not asked for"),
        # The id as it came on stdin, which gVisor lets a command read.
        ("os.write(1, encode({'id': request['id'][-16:], 'code': 0, 'limits': []}))", "not asked"),
        ("os.write(1, encode({'id': request['id'], 'code': 'zero'}))", "malformed"),
        ("os.write(1, LENGTHS.pack(9999, 0) + b'[' * 9999)", "malformed"),
        ("while True: os.write(1, b'y' * 65536)", "more than a reply may hold"),
        ("while True: os.write(2, b'y' * 65536)", "flood"),
    ],
)
async def test_a_resident_gone_wrong_is_cut_off(
    local, base, store_id, monkeypatch, misdeed, complaint
):
    sources = json.loads(resident_code())
    sources["sandbox_tools.resident"] += (
        f"\ndef run(self, request, _):\n {misdeed}\n threading.Event().wait()\nResident._run = run"
    )
    rogue = json.dumps(sources).encode() + b"\n"
    monkeypatch.setattr("orchestrator.sandbox.docker.engine.resident_code", lambda: rogue)
    async with local.open(base, None) as sandbox:
        with pytest.raises(SandboxError, match=complaint):
            await sandbox.run("true", 60)
        with pytest.raises(SandboxError, match=complaint):
            await sandbox.read("/etc/passwd", 10_000)
    assert containers_of(store_id) == []


async def test_a_killed_container_is_not_a_failed_command(local, base):
    async with local.open(base, None) as sandbox, anyio.create_task_group() as group:
        with closing(docker.from_env()) as client:
            group.start_soon(anyio.to_thread.run_sync, client.api.kill, sandbox.id)
            with pytest.raises(SandboxError, match="container ended"):
                await sandbox.run("sleep 900", 900)
