import os
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import anyio
import docker
import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.docker.client import EngineFacts
from tests.support.engines import containers_of

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_no_engine_is_one_sentence_with_a_remedy(make_engines, tmp_path):
    with pytest.raises(SandboxError, match=r"missing\.sock is not running; start Docker"):
        await make_engines(engines=["unix:///nowhere/missing.sock"]).pick()


@pytest.mark.slow
async def test_runs_are_shared_between_the_live_engines(make_engines, remote, base, tmp_path):
    alias = Path(remote.host.removeprefix("unix://")).with_name("alias.sock")
    alias.symlink_to("docker.sock")
    hosts = [remote.host, f"unix://{alias}"]
    engines = make_engines(engines=["unix:///nowhere/missing.sock", *hosts])
    assert [(await engines.pick()).name for _ in range(2)] == hosts


async def test_the_engine_with_fewer_containers_is_picked(make_engines, monkeypatch):
    engines = make_engines(engines=["tcp://busy.invalid:1", "tcp://idle.invalid:1"])
    for engine, running in zip(engines.all, (4, 6), strict=True):

        async def facts(running=running):
            return EngineFacts(running=running, cores=running**2, rootless=False, limits_cpu=True)

        monkeypatch.setattr(engine.connection, "facts", facts)
    assert "idle" in (await engines.pick()).name


@pytest.mark.slow
async def test_work_survives_an_engine_that_goes_away(make_engines, remote, base, worktree):
    engines = make_engines(engines=[remote.host, {}])
    try:
        async with engines.all[0].open(base, worktree) as sandbox:
            await sandbox.call("write_file", {"path": "kept", "content": "paid for"})
            remote.stop()
            with pytest.raises(SandboxError, match="lost its engine"):
                await sandbox.run("true", 60)
        assert (worktree.path / "kept").read_text() == "paid for"
        assert await engines.pick() is engines.all[1]
        await engines.sweep(lambda owner: False)
    finally:
        remote.start()


@pytest.mark.parametrize("answers", [True, False])
async def test_a_worktree_is_reused_only_if_its_container_was_seen_to_end(
    local, base, worktree, monkeypatch, answers
):
    async def no_answer(*_):
        raise SandboxError("The engine hangs.")

    async with local.open(base, worktree) as sandbox:
        await sandbox.run("echo work > app.py", 60)
        monkeypatch.setattr(sandbox, "stop", no_answer)
        if not answers:
            monkeypatch.setattr(local.connection, "ask", no_answer)
    assert worktree.capture().tree != worktree.base
    worktree.release()
    assert worktree.path.exists() is answers


@pytest.mark.slow
async def test_only_a_local_engine_sees_our_files(make_engines, local, remote, tmp_path):
    assert await local.sees(tmp_path / "trees")
    assert not await make_engines(engines=[remote.host]).all[0].sees(tmp_path / "trees")
    assert list((tmp_path / "trees").iterdir()) == []


async def test_a_copied_tree_is_never_mounted(make_engines, base, worktree):
    async with make_engines(transport="copy").all[0].open(base, worktree) as sandbox:
        with closing(docker.from_env()) as client:
            mounts = client.api.inspect_container(sandbox.id)["Mounts"]
        assert await sandbox.read("app.py", 100) == b"answer = 41\n"
    assert [(m["Type"], m["Destination"]) for m in mounts] == [("volume", "/workspace")]


async def test_a_sweep_takes_only_this_stores_dead_owners(make_engines, base, store_id):
    def leave(store, owner):
        labels = {"expert-council.store": store, "expert-council.owner": owner}
        return client.api.create_container(base.image, "true", labels=labels)["Id"]

    engines = make_engines()
    with closing(docker.from_env()) as client:
        leave(store_id, "dead")
        stranger = leave(f"{store_id}-other", "dead")
        try:
            async with engines.all[0].open(base, None) as sandbox:
                await engines.sweep(lambda owner: owner == "me")
                assert containers_of(store_id) == [sandbox.id]
            assert containers_of(f"{store_id}-other") == [stranger]
        finally:
            client.api.remove_container(stranger)


async def test_closing_waits_for_a_container_that_is_starting(make_engines, base, store_id):
    """The process exits next, and the engine keeps a container that was only created."""
    engines = make_engines()

    async def use():
        with suppress(SandboxError):
            async with engines.all[0].open(base, None):
                await anyio.sleep_forever()

    with closing(docker.from_env()) as client:
        labelled = {"label": f"expert-council.store={store_id}", "event": "create"}
        events = client.events(filters=labelled)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(use)
            await anyio.to_thread.run_sync(next, events)
            await engines.aclose()
            created = client.api.containers(
                all=True, filters={"label": labelled["label"], "status": "created"}
            )
            tasks.cancel_scope.cancel()
        events.close()
    assert created == []
    with pytest.raises(SandboxError, match="shutting down"):
        async with engines.all[0].open(base, None):
            pass


async def test_an_unknown_runtime_is_named_and_leaves_nothing(
    make_engines, base, worktree, store_id
):
    with pytest.raises(SandboxError, match="no-such-runtime"):
        async with make_engines(runtime="no-such-runtime").all[0].open(base, worktree):
            pass
    assert containers_of(store_id) == []


@pytest.mark.parametrize(
    ("uid", "rootless", "user"),
    [(0, False, (10001, 10001)), (501, False, (501, 20)), (501, True, (0, 0))],
)
def test_a_container_is_never_the_hosts_root(monkeypatch, uid, rootless, user):
    monkeypatch.setattr(os, "getuid", lambda: uid)
    monkeypatch.setattr(os, "getgid", lambda: 20)
    assert EngineFacts(running=0, cores=1, rootless=rootless, limits_cpu=True).user == user


async def test_a_uid_that_no_image_knows_has_a_name_and_a_home(local, base, monkeypatch):
    monkeypatch.setattr(EngineFacts, "user", (4321, 20))
    spec = replace(base, env={"PATH": "/first:$PATH"})
    async with local.open(spec, None) as sandbox:
        lookup = "import getpass, os, pwd; print(pwd.getpwuid(os.getuid()).pw_dir)"
        script = f"python3 -c '{lookup}' && git init -q && git commit -qm x --allow-empty"
        result = await sandbox.run(f"{script} && echo ${{PATH%%:*}}", 60)
    assert result.output == "/home/expert\n/first\n"


def test_this_machines_memory_limits_only_a_local_engine(make_engines, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=0))

    assert not make_engines(engines=["unix:///absent.sock"]).has_room()
    assert make_engines(engines=["ssh://builder.invalid"]).has_room()
