"""In each phase something dies. Afterwards the state is true and no edit is lost."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import docker
import pytest

from orchestrator.demo.model_server import call, calls
from orchestrator.store.database import Database
from tests.support.engines import containers_of, second_engine
from tests.support.projects import make_repository, write_files
from tests.support.stage import COMMAND, FINISH, Stage, eventually

EDIT = calls(call("write_file", path="answer", content="new\n"))
STALL = "sleep 987"
IN_A_CONTAINER = ["provisioning", "loop", "gate"]


@pytest.fixture
def stage(stage):
    """A project in no language, so that these runs need only the base image."""
    shutil.rmtree(stage.project)
    make_repository(stage.project, {"answer": "old\n"})
    return stage


def stall_in(phase, stage, engine=None, stalling=STALL, **settings):
    """Starts a run that stands still in a phase. Gives its host, id and stalled container."""
    if phase == "provisioning":
        write_files(stage.project, {".expert-council.yaml": f"setup: {STALL}\n"})
    stall = [calls(call("run", command=STALL, timeout=600))] if phase == "loop" else []
    stage.script([EDIT, *stall, FINISH], **settings)
    host = stage.serve()
    check = f"grep -q new answer && {stalling}" if phase == "gate" else "grep -q new answer"
    execution_id = host.delegate(acceptanceCommand=check)

    def stalled():
        with closing(docker.DockerClient(engine) if engine else docker.from_env()) as client:
            for container in containers_of(stage.store_id, engine):
                with suppress(docker.errors.APIError):
                    if any(
                        row[-1] == STALL for row in client.api.top(container)["Processes"] or ()
                    ):
                        return container
        assert host.call("expert_result", executionId=execution_id)["status"] == "running"
        return None

    return host, execution_id, eventually(stalled)


def assert_true_and_whole(stage, result, phase):
    has_edited = phase in ("loop", "gate")
    assert result["status"] == ("partial" if has_edited and not interrupted(result) else "failed")
    assert "gate" not in result
    assert result["filesChanged"] == (["answer"] if has_edited else [])
    assert not has_edited or "+new" in Path(result["patchPath"]).read_text()
    assert (stage.project / "answer").read_text() == "old\n"


def interrupted(result):
    return result["executionMetadata"].get("interrupted")


@pytest.mark.parametrize("phase", IN_A_CONTAINER)
def test_the_server_is_killed(stage, phase):
    host, execution_id, _ = stall_in(phase, stage)

    host.process.kill()

    result = stage.serve().result(execution_id)
    assert interrupted(result)
    assert_true_and_whole(stage, result, phase)
    eventually(lambda: not stage.containers())


def test_the_server_is_killed_in_the_snapshot(stage):
    entered, stalling = stage.folder / "entered", stage.folder / "bin/git"
    stall = f"echo $$ > {entered}; exec sleep 60"
    script = f'#!/bin/sh\ncase "$*" in *write-tree*|*fast-import*) {stall};; esac\n'
    write_files(stage.folder, {"bin/git": f'{script}exec {shutil.which("git")} "$@"\n'})
    stalling.chmod(0o755)
    stage.script([EDIT, FINISH])
    host = stage.serve(PATH=f"{stalling.parent}:{os.environ['PATH']}")
    execution_id = host.delegate()
    git = int(eventually(lambda: entered.exists() and entered.read_text()))

    host.process.kill()
    os.kill(git, 9)

    after = stage.serve()
    assert_true_and_whole(stage, after.result(execution_id), "snapshot")
    assert after.work(acceptanceCommand="grep -q new answer")[1]["gate"]["verdict"] == "proven"


def test_a_crash_leaves_a_second_servers_run_alone_and_retention_clears_the_rest(stage):
    dying, lost, _ = stall_in("loop", stage)
    release = threading.Event()
    model = stage.script(
        [EDIT, lambda _: release.wait() and FINISH],
        security={"worktreeRetentionMs": 1_000, "patchRetentionDays": 0.00001},
    )
    living = stage.serve()
    kept = living.delegate(acceptanceCommand="grep -q new answer")
    eventually(lambda: len(model.requests) == 2)

    dying.process.kill()
    stage.serve()
    eventually(lambda: not (stage.data / "executions" / lost).exists())
    release.set()

    assert living.result(kept)["gate"]["verdict"] == "proven"
    eventually(lambda: not any(stage.data.glob("worktrees/*/*/")) and not stage.containers())


@pytest.mark.parametrize("phase", IN_A_CONTAINER)
def test_the_container_is_killed(stage, phase):
    until_released = f"{{ {STALL} & until test -e /tmp/go; do sleep 0.1; done; kill $!; }}"
    host, execution_id, container = stall_in(phase, stage, stalling=until_released)

    def release_the_next():
        for other in set(containers_of(stage.store_id, None)) - {container}:
            with suppress(docker.errors.APIError):
                client.containers.get(other).exec_run("touch /tmp/go")
        return host.call("expert_result", executionId=execution_id)["status"] != "running"

    with closing(docker.from_env()) as client:
        client.api.kill(container)
        eventually(release_the_next)

    result = host.result(execution_id)
    if phase == "gate":  # the check is run again in a fresh one
        assert (result["status"], result["gate"]["verdict"]) == ("success", "proven")
    else:
        assert "container" in result["summary"] or "sandbox" in result["summary"]
        assert_true_and_whole(stage, result, phase)
        assert all(row["successRate"] is None for row in stage.json("report")["rows"])
    assert result["executionMetadata"]["attempts"] <= 1
    eventually(lambda: not stage.containers())


@pytest.mark.slow
def test_the_engine_goes_away(stage, tmp_path_factory):
    (image,) = stage.json("images", "build", "base")["built"]
    with second_engine(tmp_path_factory.getbasetemp(), [image]) as engine:
        for phase in IN_A_CONTAINER:
            host, execution_id, _ = stall_in(
                phase, stage, engine.host, sandbox={"engines": [engine.host]}
            )

            engine.stop()

            assert_true_and_whole(stage, host.result(execution_id), phase)
            engine.start()
            (stage.project / ".expert-council.yaml").unlink(missing_ok=True)
            eventually(lambda: not containers_of(stage.store_id, engine.host))


def serve_on_a_small_disk(stage):
    small = stage.folder / "small"
    small.mkdir()
    mount = f'mount -t tmpfs -o size=8m small {small} && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", mount, "sh", *COMMAND, "serve"]
    return stage.serve(command=command, EXPERT_COUNCIL_DATA_DIR=str(small))


def phase_of(host, execution_id):
    return host.call("expert_result", executionId=execution_id, includeProgress=True).get("phase")


@pytest.mark.parametrize("phase", ["snapshot", *IN_A_CONTAINER])
def test_the_disk_fills_up(stage, phase):
    def fill():
        with suppress(OSError):
            filler.write_bytes(bytes(8 << 20))
        return FINISH

    script = [EDIT, lambda _: fill()] if phase == "loop" else [EDIT, FINISH]
    stage.script([*script, EDIT, FINISH])
    host = serve_on_a_small_disk(stage)
    filler = Path(f"/proc/{host.process.pid}/root{stage.folder}/small/filler")
    if phase == "provisioning":
        write_files(stage.project, {".expert-council.yaml": "setup: sleep 3\n"})
    if phase == "snapshot":
        write_files(stage.project, {"large": os.urandom(9 << 20)})
    execution_id = host.delegate(acceptanceCommand="grep -q new answer && sleep 3")
    if phase in ("provisioning", "gate"):
        eventually(lambda: phase_of(host, execution_id) == phase)
        fill()

    result = host.result(execution_id)

    assert result["status"] != "success" or result["gate"]["verdict"] == "proven"
    assert result["status"] == "success" or "space" in str(result) or "full" in str(result)
    (stage.project / "large" if phase == "snapshot" else filler).unlink()
    eventually(lambda: host.call("expert_status")["recentCompleted"])
    assert (stage.project / "answer").read_text() == "old\n"
    if phase in ("snapshot", "provisioning"):  # there were no edits yet
        execution_id, _ = host.work(acceptanceCommand="grep -q new answer")
    assert host.call("expert_apply", executionId=execution_id)["status"] == "applied"
    assert (stage.project / "answer").read_text() == "new\n"


def test_a_recovered_patch_is_kept_from_when_it_is_found(stage):
    host, execution_id, _ = stall_in("loop", stage)
    host.process.kill()
    with closing(Database(stage.data / "council.db")) as database:
        database.execute("UPDATE executions SET created_at = created_at - 3 * 86400")

    stage.script([FINISH])
    stage.cli("delegate", "scout", "Look")  # which tidies first

    assert "+new" in stage.cli("diff", execution_id).stdout


def test_a_writer_queues_while_there_is_no_room_for_it(stage):
    release = threading.Event()
    model = stage.script(lambda r: FINISH if len(r.messages) > 2 else release.wait() and EDIT)
    host = serve_on_a_small_disk(stage)
    first = host.delegate()
    eventually(lambda: model.requests)

    second = host.delegate()
    eventually(lambda: phase_of(host, second) == "queued")
    release.set()

    assert [host.result(each)["status"] for each in (first, second)] == ["success"] * 2


@pytest.fixture
def open_stage(monkeypatch, store_id):
    """Outside pytest's own folder, which no other user may enter."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        monkeypatch.setenv("EXPERT_COUNCIL_DATA_DIR", f"{folder}/data")
        yield Stage(Path(folder), stack, store_id)


@pytest.mark.skipif(os.getuid() != 0, reason="every other test has then shown it")
def test_a_user_without_a_name_gets_a_patch_and_owns_the_files(open_stage):
    stage = open_stage
    write_files(stage.project, {"answer": "old\n"})
    stage.script([EDIT, FINISH])
    subprocess.run(["chown", "-R", "4321:4321", stage.folder], check=True)
    # It may read what only root can, since this Python and its packages may lie in root's home.
    reading = "+dac_read_search"
    user = ["setpriv", "--reuid=4321", "--regid=4321", f"--inh-caps={reading}"]
    user += [f"--ambient-caps={reading}", f"--groups={os.stat('/var/run/docker.sock').st_gid}"]
    host = stage.serve(command=[*user, *COMMAND, "serve"], HOME=str(stage.folder))

    execution_id, result = host.work(
        acceptanceCommand='grep -q new answer && [ "$(id -u)" = 4321 ]'
    )

    assert result["gate"]["verdict"] == "proven"
    assert host.call("expert_apply", executionId=execution_id)["status"] == "applied"
    assert (stage.project / "answer").stat().st_uid == 4321
