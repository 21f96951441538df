import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import anyio
import docker
import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.docker.container_config import resident_code
from tests.support.engines import containers_of
from tests.support.product import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

OWNER = """
import anyio, pathlib, sys
from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.docker.engine import Tenant
from orchestrator.sandbox.docker.engine_pool import EnginePool
from orchestrator.sandbox.spec import ContainerSpec

async def main(data, store, image):
    paths = Paths.under(pathlib.Path(data))
    engine = await EnginePool(SandboxSettings(), paths, Tenant(store, "owner")).pick()
    async with engine.open(ContainerSpec(image=image), None) as sandbox:
        print("open", flush=True)
        await sandbox.run("sleep 900", 900)

anyio.run(main, *sys.argv[1:])
"""


async def test_nothing_of_the_hosts_environment_gets_in(make_engines, base, monkeypatch):
    monkeypatch.setenv("CANARY_API_KEY", "canary-value")
    engine = make_engines(proxy="http://canary-proxy.invalid").all[0]
    async with engine.open(base, None) as sandbox:
        seen = (
            await sandbox.run("env; cat /proc/*/environ /proc/*/cmdline; ls -A /tmp", 60)
        ).output
    assert "HOME=/home/expert" in seen
    assert "canary" not in seen.lower()
    assert "SSL_CERT_FILE" not in seen


async def test_a_command_has_no_privilege_and_writes_only_to_its_tree(local, base, worktree):
    async with local.open(base, worktree) as sandbox:
        status = (await sandbox.run("cat /proc/self/status", 60)).output
        folders = "/ /etc /usr/bin /var/tmp /opt /workspace/.. /workspace /tmp ~"
        writable = await sandbox.run(f"for d in {folders}; do touch $d/x 2>&- && echo $d; done", 60)
        await sandbox.run("echo KEY=canary > .env", 60)
        secret = await sandbox.call("read_file", {"path": ".env"})
    assert "CapBnd:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    assert writable.output.split() == ["/workspace", "/tmp", "/home/expert"]
    assert (worktree.path / "x").stat().st_uid != 0
    assert not secret.ok
    assert "canary" not in secret.text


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


async def test_a_command_can_neither_speak_for_the_resident_nor_kill_it(local, base):
    async with local.open(base, None) as sandbox:
        attempts = "echo forged > /proc/1/fd/1; cat /proc/1/fd/0; cat /proc/1/mem"
        assert (await sandbox.run(attempts, 60)).output.count("Permission denied") == 3
        await sandbox.run("for s in INT TERM STOP KILL; do kill -$s 1; done; kill -9 -1", 60)
        assert (await sandbox.run("echo alive", 60)).output == "alive\n"


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("os.write(1, encode({'id': 'guess', 'code': 0, 'limits': []}))", "not asked for"),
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


async def test_exhausted_memory_and_processes_are_named(make_engines, base):
    spawn = "import os\nfor _ in range(200): os.posix_spawn('/bin/sleep', ['sleep', '900'], {})"
    async with make_engines(memory_mb=96, processes=32).all[0].open(base, None) as sandbox:
        greedy = await sandbox.run("python3 -c \"b'x' * (400 << 20)\"", 60)
        assert (greedy.exit_code, greedy.limits) == (137, ("memory",))
        assert "memory limit of 96 MB" in greedy.output
        crowd = await sandbox.run(f'python3 -c "{spawn}"', 60)
        assert crowd.limits == ("processes",)
        assert "limit of 32 processes" in crowd.output
        after = await sandbox.run("kill -9 -1; echo alive", 60)
        assert (after.output, after.limits) == ("alive\n", ())


async def test_a_container_gets_no_more_cores_than_it_is_allowed(make_engines, base):
    async with make_engines(cpus=0.5).all[0].open(base, None) as sandbox:
        quota = await sandbox.run("cat /sys/fs/cgroup/cpu{.max,/cpu.cfs_quota_us} 2>&-", 60)
    assert quota.output.split()[0] == "50000"  # of each 100,000 microseconds


async def test_writing_on_past_the_disk_limit_ends_the_container(make_engines, base):
    async with make_engines(disk_mb=2).all[0].open(base, None) as sandbox:
        with pytest.raises(SandboxError, match=r"sandbox\.disk_mb"):
            for number in range(50):
                await sandbox.run(f"head -c 3M /dev/zero > {number}", 60)


async def test_a_container_ends_at_its_lifetime(make_engines, base):
    async with make_engines(lifetime_ms=2000).all[0].open(base, None) as sandbox:
        with pytest.raises(SandboxError, match=r"sandbox\.lifetime_ms"):
            await sandbox.run("sleep 900", 900)


async def test_a_killed_container_is_not_a_failed_command(local, base):
    async with local.open(base, None) as sandbox, anyio.create_task_group() as group:
        with closing(docker.from_env()) as client:
            group.start_soon(anyio.to_thread.run_sync, client.api.kill, sandbox.id)
            with pytest.raises(SandboxError, match="container ended"):
                await sandbox.run("sleep 900", 900)


def test_a_container_ends_with_its_owner(base, store_id, tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path, store_id, base.image]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as owner:
        try:
            assert owner.stdout.readline() == b"open\n"
            (container,) = containers_of(store_id)
            with closing(docker.from_env()) as client:
                eventually(
                    lambda: "sleep 900" in [p[-1] for p in client.api.top(container)["Processes"]]
                )
        finally:
            owner.kill()
    eventually(lambda: not containers_of(store_id))
