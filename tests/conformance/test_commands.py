"""Commands, tools, and the tree that they change."""

import hashlib
import os

import anyio
import pytest

from orchestrator.domain.errors import SandboxError
from tests.support.engines import until_empty

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

SLEEPERS = "pgrep -c -x sleep"


@pytest.fixture
async def sandbox(engine, base, worktree):
    async with engine.open(base, worktree) as opened:
        yield opened


async def test_the_tree_arrives_with_its_git_and_comes_back_unchanged(sandbox, worktree):
    result = await sandbox.run("git status --short; pwd; cat app.py; readlink outward", 60)
    assert result.output == "/workspace\nanswer = 41\n../../../../elsewhere\n"
    assert (await sandbox.call("content_search", {"pattern": "41"})).text.startswith("app.py:1")
    assert worktree.capture().tree == worktree.base


async def test_each_edit_is_on_the_host_when_its_call_returns(sandbox, worktree):
    for old in range(41, 50):
        await sandbox.call("edit_file", {"path": "app.py", "old": f"{old}", "new": f"{old + 1}"})
        assert (worktree.path / "app.py").read_text() == f"answer = {old + 1}\n"
    await sandbox.call("write_file", {"path": "new/é ✓.txt", "content": "a\r\nb"})
    assert (worktree.path / "new/é ✓.txt").read_bytes() == b"a\r\nb"


async def test_every_kind_of_change_reaches_the_host(sandbox, worktree, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    root = worktree.path
    script = f"""set -e
        rm app.py; mkdir app.py; echo in > app.py/inner
        rm -r docs; ln -s {outside} docs
        echo x > run.sh; chmod +x run.sh; echo odd > "$(printf 'line\\nbreak')"; mkfifo pipe
        head -c 3145733 /dev/urandom > big; sha256sum < big"""
    result = await sandbox.run(script, 60)
    assert result.output.split()[0] == hashlib.sha256((root / "big").read_bytes()).hexdigest()
    assert (root / "app.py/inner").read_text() == "in\n"
    assert os.readlink(root / "docs") == str(outside)
    assert (root / "run.sh").stat().st_mode & 0o100
    assert (root / "line\nbreak").read_text() == "odd\n"

    await sandbox.run("rm docs; mkdir docs; echo back > docs/b; chmod -x run.sh; rm -r app.py", 60)
    assert (root / "docs/b").read_text() == "back\n"
    assert not (root / "run.sh").stat().st_mode & 0o100
    assert not (root / "app.py").exists()
    assert list(outside.iterdir()) == []


async def test_a_command_gives_its_output_and_its_exit_code(sandbox):
    result = await sandbox.run('echo "$A"; echo é >&2; printf "\\377"; exit 3', 60, {"A": "$(x) y"})
    assert (result.exit_code, result.output, result.timed_out) == (3, "$(x) y\né\n\ufffd", False)
    assert (await sandbox.run("kill -TERM $$", 60)).exit_code == 143
    assert (await sandbox.run("cat; yes | head -1", 60)).output == "y\n"
    assert (await sandbox.run(f"printf %s {'a' * 300_000} | wc -c", 60)).output == "300000\n"
    assert (await sandbox.run("echo \0", 60)).exit_code == 126


async def test_a_model_gets_words_and_both_ends_of_a_long_output(sandbox):
    outcome = await sandbox.call("run", {"command": "seq 3000000; exit 2", "timeout": "60"})
    assert not outcome.ok
    assert outcome.text.startswith("1\n2\n")
    assert outcome.text.endswith("\n3000000\n[exit code 2]")
    assert "of 22,888,896 bytes left out" in outcome.text
    assert len(outcome.text) < 12_100
    assert "'command' is missing" in (await sandbox.call("run", {})).text
    assert "no tool 'fly'" in (await sandbox.call("fly", {})).text


async def test_a_timeout_kills_all_that_the_command_started_and_nothing_else(sandbox):
    await sandbox.run("tail -f /dev/null &", 60)
    result = await sandbox.run("(setsid sleep 900 &); trap '' TERM; echo began; sleep 900", 2)
    assert (result.timed_out, result.output) == (True, "began\n")
    assert (await sandbox.run(f"{SLEEPERS}; pgrep -c -x tail", 60)).output == "0\n1\n"


async def test_cancelling_kills_the_command_and_keeps_the_sandbox(sandbox, worktree):
    with anyio.move_on_after(2):
        await sandbox.run("echo half > work; setsid sleep 900 & sleep 900", 900)
    assert (await sandbox.run(SLEEPERS, 60)).output == "0\n"
    assert (worktree.path / "work").read_text() == "half\n"


async def test_read_takes_only_a_regular_file_within_the_limit(sandbox):
    await sandbox.run("printf 'a\\0b' > /tmp/f; : > /tmp/empty; mkfifo /tmp/pipe", 60)
    assert await sandbox.read("/tmp/f", 3) == b"a\0b"
    assert await sandbox.read("/tmp/empty", 3) == b""
    for path in ("/tmp/f", "/tmp/missing", "/tmp", "/tmp/pipe", "/dev/zero"):
        assert await sandbox.read(path, 2) is None


async def test_work_is_kept_when_the_run_is_cancelled(engine, base, worktree):
    with anyio.CancelScope() as scope:
        async with engine.open(base, worktree) as sandbox:
            scope.deadline = anyio.current_time() + 2
            await sandbox.run("while true; do echo line >> log; sleep 0.01; done", 900)
    written = (worktree.path / "log").read_text()
    await until_empty(engine)
    assert written.startswith("line\n")
    assert (worktree.path / "log").read_text() == written
    with pytest.raises(SandboxError, match="closed"):
        await sandbox.run("true", 60)


async def test_the_disk_limit_stops_a_writer_who_may_then_tidy_up(make_engine, base, worktree):
    fill = "mkdir -m 300 d; for n in {1..400}; do head -c 1M /dev/zero >d/$n; sleep .02; done"
    async with make_engine(disk_mb=20).open(base, worktree) as sandbox:
        result = await sandbox.run(fill, 120)
        assert (result.exit_code, result.limits) == (137, ("disk",))
        assert "disk limit of 20 MB" in result.output
        tidied = await sandbox.run("rm -r d; echo done > note", 60)
        assert (tidied.exit_code, tidied.limits) == (0, ())
    assert (worktree.path / "note").exists()
    assert not (worktree.path / "d").exists()


async def test_the_disk_limit_holds_while_more_is_deleted_than_written(make_engine, base, worktree):
    (worktree.path / "old").write_bytes(b"x" * (12 << 20))
    async with make_engine(disk_mb=2).open(base, worktree) as sandbox:
        result = await sandbox.run("rm old; head -c 3M /dev/zero >new", 60)
    assert result.limits == ("disk",)


@pytest.mark.parametrize(
    "fill",
    [
        "for n in {1..200}; do touch $n-{1..50}; sleep .02; done",
        "for n in {1..20}; do mkdir $LONG; cd $LONG; done; "
        "for n in {1..200}; do head -c 100K /dev/zero >$n; sleep .02; done",
    ],
    ids=["empty files", "very long paths"],
)
async def test_the_disk_limit_counts_what_has_no_size_to_see(make_engine, base, worktree, fill):
    async with make_engine(disk_mb=2).open(base, worktree) as sandbox:
        result = await sandbox.run(fill, 120, {"LONG": "d" * 250})
    assert (result.exit_code, result.limits) == (137, ("disk",))
    worktree.release()
    assert not worktree.path.exists()
