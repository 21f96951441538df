"""Installs, through real containers and volumes."""

import secrets
import time
from contextlib import asynccontextmanager

import anyio
import pytest

from orchestrator.environments.installs.cache import expired
from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

DAY = 86_400


def with_setup(command, **more):
    return {".expert-council.yaml": f"toolchain: none\nsetup: |\n  {command}\n", **more}


@asynccontextmanager
async def alone(root, store_id=None, settings=None):
    """A gate with a cache of its own, which is emptied afterwards."""
    async with open_gate(root, settings, store_id=store_id or secrets.token_hex(8)) as judge:
        try:
            yield judge
        finally:
            for name in await volume_names(judge):
                await judge.engine.remove_volume(name)


async def volume_names(judge):
    return [volume.name for volume in await judge.engine.volumes()]


async def run_in(judge, environment, command):
    with judge.store.lease(judge.snapshot.tree, purpose="expert") as worktree:
        async with environment.open(worktree) as prepared:
            sandbox = prepared.sandbox
            return await sandbox.run(command, 120)


def installs(judge):
    return sum(note.startswith("Installing") for note in judge.notes)


async def test_parallel_runs_share_one_install_which_is_then_read_only(tmp_path):
    root = make_repository(tmp_path / "p", with_setup('echo made >"$COUNCIL_DEPS/file"'))
    async with alone(root) as judge:
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(judge.environment)
        environment = await judge.environment({"other.txt": "An edit elsewhere."})
        assert (installs(judge), environment.report.status) == (1, "ready")
        result = await run_in(judge, environment, "cat /deps/setup/file; touch /deps/setup/x")
    assert result.output.startswith("made\n")
    assert "Read-only" in result.output


async def test_an_install_that_was_cut_short_is_never_used(tmp_path):
    root = make_repository(tmp_path / "p", with_setup('touch "$COUNCIL_DEPS/whole"'))
    async with alone(root) as judge:
        (first,) = (await judge.environment()).spec.volumes
        # What a process that was killed in mid-install leaves: the volume, with no mark.
        assert await judge.engine.remove_volume(f"{first.name}-ready")
        (second,) = (await judge.environment()).spec.volumes
    assert second.name != first.name


async def test_a_failed_install_is_reported_and_leaves_nothing(tmp_path):
    root = make_repository(tmp_path / "p", with_setup("echo no such package; false\n  true"))
    async with alone(root) as judge:
        environment = await judge.environment()
        assert (environment.report.status, environment.spec.volumes) == ("failed", ())
        assert environment.report.detail == "no such package"
        assert await volume_names(judge) == []
        report = await judge.judge({"a": ""}, acceptance_command="false")
        assert (report.verdict, report.environment_broken) == ("unverified", True)
        assert installs(judge) == 1


async def test_a_patched_setup_script_never_runs(tmp_path):
    files = with_setup("sh get.sh", **{"get.sh": 'echo base >"$COUNCIL_DEPS/from"'})
    async with alone(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment({"get.sh": 'echo patch >"$COUNCIL_DEPS/from"'})
        assert (await run_in(judge, environment, "cat /deps/setup/from")).output == "base\n"


async def test_what_one_projects_setup_made_never_reaches_another(tmp_path):
    files = with_setup('cat own* >"$COUNCIL_DEPS/from"')
    first, second = (make_repository(tmp_path / n, files | {"own.txt": n}) for n in "ab")
    store_id = secrets.token_hex(8)
    async with alone(first, store_id) as one, alone(second, store_id) as other:
        await one.environment()
        assert (await run_in(other, await other.environment(), "cat /deps/setup/*")).output == "b"


@pytest.mark.parametrize("limit", [{"cacheDays": 1}, {"cacheMb": 1}])
async def test_an_install_past_a_limit_is_evicted_and_made_again(tmp_path, monkeypatch, limit):
    root = make_repository(tmp_path / "p", with_setup("head -c 2M /dev/zero >$COUNCIL_DEPS/big"))
    async with alone(root, settings={"security": {"workspaceProvisioning": limit}}) as judge:
        await judge.environment()
        await judge.provisioner.evict(judge.engine)
        assert len(await volume_names(judge)) == 1
        later = time.time() + 2 * DAY
        with monkeypatch.context() as patched:
            patched.setattr("orchestrator.environments.installs.cache._now", lambda: later)
            await judge.provisioner.evict(judge.engine)
        assert await volume_names(judge) == []
        assert (await judge.environment()).report.status == "ready"
        assert installs(judge) == 2


def test_eviction_goes_by_age_and_size_and_spares_what_may_be_in_use():
    idle_days = {"busy": 0, "recent": 1, "large": 2, "small": 3, "old": 20, "torn": 1, "going": 0}
    sizes = {"busy": 50, "recent": 30, "large": 30, "small": 5, "old": 0}
    used = {name: -days * DAY for name, days in idle_days.items()}
    assert sorted(expired(sizes, used, 0, 14 * DAY, 100)) == ["large", "old", "torn"]


async def test_a_dependency_that_does_not_exist_fails_the_patch(tmp_path):
    files = {"requirements.txt": "", "test_a.py": "def test_a(): ...\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"requirements.txt": "six==0.0.0.1\n"})
    assert (report.verdict, report.environment_broken) == ("failed", None)
    assert "six" in report.feedback
    assert "new dependency: six" in report.flags


async def test_a_devcontainer_is_built_and_gets_the_projects_variables_and_prepare(tmp_path):
    async with open_gate(make_repository(tmp_path / "empty", {})) as judge:
        base = (await judge.environment()).spec.image
    files = {
        ".devcontainer/devcontainer.json": '{"build": {"dockerfile": "Dockerfile"}}',
        ".devcontainer/Dockerfile": f"FROM {base}\nCOPY word /word\n",
        ".devcontainer/word": "built ",
        ".expert-council.yaml": (
            "env: {WORD: '$(as is)', PATH: '/tmp/bin:$PATH'}\nprepare: cp /word generated\n"
        ),
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment()
        result = await run_in(judge, environment, 'cat generated; echo "$WORD ${PATH%%:*}"')
        assert (await judge.environment({"a": ""})).spec.image == environment.spec.image
    assert result.output == "built $(as is) /tmp/bin\n"


async def test_the_operators_image_needs_no_uv_and_setup_can_add_to_the_install(tmp_path):
    async with open_gate(make_repository(tmp_path / "empty", {})) as judge:
        base = (await judge.environment()).spec.image
    files = {
        ".expert-council.yaml": "setup: pip install six\n",
        "test_a.py": "import shutil, six\n\ndef test_a():\n    assert not shutil.which('uv')\n",
    }
    settings = {"security": {"workspaceProvisioning": {"image": base}}}
    async with open_gate(make_repository(tmp_path / "p", files), settings) as judge:
        check = await judge.preflight()
    assert (check.image, check.runs[0].passed) == (base, 1)
