"""An engine's images, volumes, shell and clean-up."""

import os
import pty
import subprocess
from dataclasses import replace

import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.images.catalogue import ensure_custom_image, require_programs
from orchestrator.sandbox.spec import ContainerSpec, Volume
from tests.support.engines import owner_command, owners_on, until_empty

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_an_image_is_built_once_and_can_be_built_on(engine, base):
    dockerfile = f"FROM {base.image}\nCOPY word /word\n"
    wanted = {"dockerfile": dockerfile, "files": {"word": b"built"}}
    image, messages = await ensure_custom_image(engine, print, **wanted), []
    assert await ensure_custom_image(engine, messages.append, **wanted) == image
    assert messages == []
    assert {image, base.image} <= {each.tag for each in await engine.images.listing()}
    async with engine.open(ContainerSpec(image), None) as sandbox:
        assert await sandbox.read("/word", 9) == b"built"
    with pytest.raises(SandboxError, match="it has no cobol"):
        await require_programs(engine, image, ["sh", "cobol"])


async def test_a_volume_is_filled_once_and_then_read_only(engine, base, worktree, store_id):
    volume = Volume(name=f"expert-council-test-{store_id}", target="/deps")
    in_tree = replace(volume, target="/workspace/docs/modules")
    reading = replace(base, volumes=(volume,), in_tree=(in_tree,))
    await engine.create_volume(volume.name, {"kind": "test"})
    try:
        filling = replace(base, volumes=(replace(volume, writable=True),))
        async with engine.open(filling, None) as writer:
            assert (await writer.run("echo 1 > /deps/f", 60)).exit_code == 0
        assert not await engine.has_volume(volume.name)
        assert [each.sealed for each in await engine.volumes()] == [False]
        await engine.seal_volume(volume.name, {"record": '{"any": "text é"}'})
        assert await engine.has_volume(volume.name)

        async with engine.open(reading, worktree) as reader:
            writes = await reader.run("echo 2 > /deps/f; echo 2 > docs/modules/f; : >docs/b", 60)
            assert (writes.output.count("Read-only"), writes.exit_code) == (2, 0)
            assert await reader.read("docs/modules/f", 9) == b"1\n"
            assert not await engine.remove_volume(volume.name)
        assert (worktree.path / "docs/b").exists()
        assert not (worktree.path / "docs/modules/f").exists()
        (listed,) = await engine.volumes()
        assert (listed.name, listed.sealed) == (volume.name, True)
        assert {"kind": "test", "record": '{"any": "text é"}'}.items() <= listed.labels.items()
    finally:
        assert await engine.remove_volume(volume.name)
    assert not await engine.has_volume(volume.name)
    assert await engine.volumes() == []
    with pytest.raises(SandboxError, match="is gone"):
        async with engine.open(reading, None):
            pass


async def test_a_sweep_ends_the_containers_of_dead_owners_only(make_engine, base):
    mine, theirs = make_engine(), make_engine(owner="dead")
    async with mine.open(base, None) as kept, theirs.open(base, None) as swept:
        assert sorted(await owners_on(mine)) == ["dead", "me"]
        await mine.sweep(lambda owner: owner == "me")
        with pytest.raises(SandboxError):
            await swept.run("sleep 900", 900)
        assert (await kept.run("echo alive", 60)).output == "alive\n"
    await until_empty(mine)


async def test_every_check_of_doctor_passes(engine, base, tmp_path):
    checks = [check async for check in engine.examine(tmp_path / "trees", print)]
    assert [check for check in checks if not check.passed] == []
    assert {"engine", "images"} < {check.name for check in checks}


def test_the_shell_is_a_terminal_in_the_sandbox(sandbox_settings, base, store_id, paths):
    script = """
    async with engine.open(ContainerSpec(image, env={"GREETING": "hello"}), None) as container:
        return await engine.shell(container)
    """
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b'test -t 0 && echo "$GREETING-$PWD"; exit 7\n')
    try:
        command = owner_command(script, sandbox_settings(), paths.data, store_id, base.image)
        shell = subprocess.run(command, stdin=terminal, capture_output=True, timeout=120)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert b"hello-/workspace" in shell.stdout, shell.stderr
    assert shell.returncode == 7
