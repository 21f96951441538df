"""What a command cannot do, and what ends its container."""

import subprocess
from dataclasses import replace

import pytest

from orchestrator.domain.errors import SandboxError
from tests.support.engines import owner_command, owners_on, until_empty

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_nothing_of_the_hosts_environment_gets_in(make_engine, base, monkeypatch):
    monkeypatch.setenv("CANARY_API_KEY", "canary-value")
    engine = make_engine(proxy="http://canary-proxy.invalid")
    async with engine.open(base, None) as sandbox:
        seen = (
            await sandbox.run("env; cat /proc/*/environ /proc/*/cmdline; ls -A /tmp", 60)
        ).output
    assert "HOME=/home/expert" in seen
    assert "canary" not in seen.lower()
    assert "SSL_CERT_FILE" not in seen


async def test_a_command_has_no_privilege_and_writes_only_to_its_tree(engine, base, worktree):
    async with engine.open(base, worktree) as sandbox:
        status = (await sandbox.run("cat /proc/self/status", 60)).output
        # PR_GET_NO_NEW_PRIVS, which gVisor leaves out of the status.
        ask = "import ctypes; print(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))"
        assert (await sandbox.run(f"python3 -c '{ask}'; ulimit -Hc", 60)).output == "1\n0\n"
        folders = "/ /etc /usr/bin /var/tmp /opt /workspace/.. /workspace /tmp ~"
        writable = await sandbox.run(f"for d in {folders}; do touch $d/x 2>&- && echo $d; done", 60)
        await sandbox.run("echo KEY=canary > .env", 60)
        secret = await sandbox.call("read_file", {"path": ".env"})
    assert "CapBnd:\t0000000000000000" in status
    assert writable.output.split() == ["/workspace", "/tmp", "/home/expert"]
    assert "\nUid:\t0\t" not in status or (worktree.path / "x").stat().st_uid != 0  # rootless
    assert not secret.ok
    assert "canary" not in secret.text


async def test_a_further_writable_folder_starts_empty_each_time(engine, base):
    spec = replace(base, writable=("/var/tmp", "/data/shop", "/srv"))
    for _ in range(2):
        async with engine.open(spec, None) as sandbox:
            result = await sandbox.run("mkdir /var/tmp/a /data/shop/a /srv/a", 60)
        assert (result.exit_code, result.output) == (0, "")


@pytest.mark.usefixtures("not_gvisor")
async def test_a_command_can_neither_speak_for_the_resident_nor_kill_it(engine, base):
    async with engine.open(base, None) as sandbox:
        attempts = "echo forged > /proc/1/fd/1; cat /proc/1/fd/0; cat /proc/1/mem"
        assert (await sandbox.run(attempts, 60)).output.count("Permission denied") == 3
        await sandbox.run("for s in INT TERM STOP KILL; do kill -$s 1; done; kill -9 -1", 60)
        assert (await sandbox.run("echo alive", 60)).output == "alive\n"


@pytest.mark.usefixtures("not_gvisor")
async def test_exhausted_memory_and_processes_are_named(make_engine, base):
    spawn = "import os\nfor _ in range(200): os.posix_spawn('/bin/sleep', ['sleep', '900'], {})"
    async with make_engine(memory_mb=96, processes=32).open(base, None) as sandbox:
        greedy = await sandbox.run("python3 -c \"b'x' * (400 << 20)\"", 60)
        assert (greedy.exit_code, greedy.limits) == (137, ("memory",))
        assert "memory limit of 96 MB" in greedy.output
        crowd = await sandbox.run(f'python3 -c "{spawn}" && sleep 50', 60)
        assert crowd.limits == ("processes",)
        assert "limit of 32 processes" in crowd.output
        after = await sandbox.run("kill -9 -1 2>&-; echo alive", 60)
        assert (after.output, after.limits) == ("alive\n", ())


@pytest.mark.usefixtures("not_gvisor")
async def test_a_container_gets_no_more_cores_than_it_is_allowed(make_engine, base):
    async with make_engine(cpus=0.5).open(base, None) as sandbox:
        quota = await sandbox.run("cat /sys/fs/cgroup/cpu{.max,/cpu.cfs_quota_us} 2>&-", 60)
    assert quota.output.split()[0] == "50000"  # of each 100,000 microseconds


async def test_writing_on_past_the_disk_limit_ends_the_container(make_engine, base):
    async with make_engine(disk_mb=2).open(base, None) as sandbox:
        with pytest.raises(SandboxError, match=r"sandbox\.disk_mb"):
            for number in range(50):
                await sandbox.run(f"head -c 3M /dev/zero > {number}", 60)


async def test_a_container_ends_at_its_lifetime(make_engine, base):
    async with make_engine(lifetime_ms=2000).open(base, None) as sandbox:
        with pytest.raises(SandboxError, match=r"sandbox\.lifetime_ms"):
            await sandbox.run("sleep 900", 900)


async def test_a_sandbox_reaches_its_own_services_under_their_names(engine, base):
    async with engine.open(replace(base, hosts=("db",)), None) as sandbox:
        await sandbox.run("python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &", 60)
        for name in ("localhost", "db"):
            connect = f"until (: >/dev/tcp/{name}/8000) 2>&-; do sleep 0.1; done"
            assert (await sandbox.run(connect, 60)).exit_code == 0


async def test_a_container_ends_with_its_owner(engine, base, store_id, paths):
    script = """
    async with engine.open(ContainerSpec(image), None) as sandbox:
        await sandbox.run("sleep 900", 900, on_output=lambda _: print("running", flush=True))
    """
    command = owner_command(script, engine.settings, paths.data, store_id, base.image)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline() == b"running\n"
            assert await owners_on(engine) == ["owner"]
        finally:
            owner.kill()
    await until_empty(engine)
