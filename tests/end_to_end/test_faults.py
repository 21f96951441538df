"""In each phase something dies. Afterwards the state is true and no edit is lost."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import docker
import pytest

from orchestrator.demo.model_server import call, calls
from orchestrator.store.database import Database
from tests.support.engines import containers_of, second_engine
from tests.support.product import COMMAND, FINISH, ProductFixture, eventually
from tests.support.projects import make_repository, write_files

EDIT = calls(call("write_file", path="answer", content="new\n"))
STALL = "sleep 987"
UNTIL_RELEASED = f"{{ {STALL} & until test -e /tmp/go; do sleep 0.1; done; kill $!; }}"
IN_A_CONTAINER = ["provisioning", "loop", "gate"]


@pytest.fixture
def product(product):
    """A project in no language, so that these runs need only the base image."""
    shutil.rmtree(product.project)
    make_repository(product.project, {"answer": "old\n"})
    return product


def stall_in(phase, product, engine=None, stalling=STALL, serve=ProductFixture.serve, **settings):
    """Starts a run that stands still in a phase. Gives its host, id and stalled container."""
    if phase == "provisioning":
        write_files(product.project, {".expert-council.yaml": f"setup: '{stalling}'\n"})
    stall = [calls(call("run", command=STALL, timeout=600))] if phase == "loop" else []
    product.script([EDIT, *stall, FINISH, EDIT, FINISH], **settings)
    host = serve(product)
    check = f"grep -q new answer && {stalling}" if phase == "gate" else "grep -q new answer"
    execution_id = host.delegate(acceptanceCommand=check)

    def stalled():
        with closing(docker.DockerClient(engine) if engine else docker.from_env()) as client:
            for container in containers_of(product.store_id, engine):
                with suppress(docker.errors.APIError):
                    if any(
                        row[-1] == STALL for row in client.api.top(container)["Processes"] or ()
                    ):
                        return container
        assert host.call("expert_result", executionId=execution_id)["status"] == "running"
        return None

    return host, execution_id, eventually(stalled)


def assert_true_and_whole(product, result, phase):
    has_edited = phase in ("loop", "gate")
    assert result["status"] == ("partial" if has_edited and not interrupted(result) else "failed")
    assert "gate" not in result
    assert result["filesChanged"] == (["answer"] if has_edited else [])
    assert not has_edited or "+new" in Path(result["patchPath"]).read_text()
    assert (product.project / "answer").read_text() == "old\n"


def interrupted(result):
    return result["executionMetadata"].get("interrupted")


@pytest.mark.parametrize("phase", IN_A_CONTAINER)
def test_the_server_is_killed(product, phase):
    host, execution_id, _ = stall_in(phase, product)

    host.process.kill()

    result = product.serve().result(execution_id)
    assert interrupted(result)
    assert_true_and_whole(product, result, phase)
    product.wait_until_no_container_is_left()


def test_the_server_is_killed_in_the_snapshot(product):
    entered, stalling = product.folder / "entered", product.folder / "bin/git"
    stall = f"echo $$ > {entered}; exec sleep 60"
    script = f'#!/bin/sh\ncase "$*" in *write-tree*|*fast-import*) {stall};; esac\n'
    write_files(product.folder, {"bin/git": f'{script}exec {shutil.which("git")} "$@"\n'})
    stalling.chmod(0o755)
    product.script([EDIT, FINISH])
    host = product.serve(PATH=f"{stalling.parent}:{os.environ['PATH']}")
    execution_id = host.delegate()
    git = int(eventually(lambda: entered.exists() and entered.read_text()))

    host.process.kill()
    os.kill(git, 9)

    after = product.serve()
    assert_true_and_whole(product, after.result(execution_id), "snapshot")
    assert after.work(acceptanceCommand="grep -q new answer")[1]["gate"]["verdict"] == "proven"


def test_a_crash_leaves_a_second_servers_run_alone_and_retention_clears_the_rest(product):
    dying, lost, _ = stall_in("loop", product)
    release = threading.Event()
    model = product.script(
        [EDIT, lambda _: release.wait() and FINISH],
        security={"worktreeRetentionMs": 1_000, "patchRetentionDays": 0.00001},
    )
    living = product.serve()
    kept = living.delegate(acceptanceCommand="grep -q new answer")
    eventually(lambda: len(model.requests) == 2)

    dying.process.kill()
    product.serve()
    eventually(lambda: not (product.data / "executions" / lost).exists())
    release.set()

    assert living.result(kept)["gate"]["verdict"] == "proven"
    eventually(lambda: not any(product.data.glob("worktrees/*/*/")) and not product.containers())


@pytest.mark.parametrize("phase", IN_A_CONTAINER)
def test_the_container_is_killed(product, phase):
    host, execution_id, container = stall_in(phase, product, stalling=UNTIL_RELEASED)

    def release_the_next():
        for other in set(containers_of(product.store_id, None)) - {container}:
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
        assert_true_and_whole(product, result, phase)
        assert all(row["successRate"] is None for row in product.json("report")["rows"])
    assert result["executionMetadata"]["attempts"] <= 1
    product.wait_until_no_container_is_left()


@pytest.mark.slow
def test_the_engine_goes_away(product, tmp_path_factory):
    (image,) = product.json("images", "build", "base")["built"]
    with second_engine(tmp_path_factory.getbasetemp(), [image]) as engine:
        for phase in IN_A_CONTAINER:
            host, execution_id, _ = stall_in(
                phase, product, engine.host, sandbox={"engines": [engine.host]}
            )

            engine.stop()

            assert_true_and_whole(product, host.result(execution_id), phase)
            engine.start()
            (product.project / ".expert-council.yaml").unlink(missing_ok=True)
            eventually(lambda: not containers_of(product.store_id, engine.host))


def serve_on_a_small_disk(product):
    small = product.folder / "small"
    small.mkdir()
    # The copy gives it this test's store id, by which its containers are found.
    mount = f"mount -t tmpfs -o size=8m,mode=700 small {small}"
    mount += f' && cp {product.data}/council.db {small} && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if os.getuid():  # root for the mount alone, in a user namespace, and then this user again
        if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
            pytest.skip("this user may not make a mount namespace")
        command.insert(1, "--map-root-user")
        command += ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
    return product.serve(command=[*command, *COMMAND, "serve"], EXPERT_COUNCIL_DATA_DIR=str(small))


@contextmanager
def releasing_every_container(product):
    done = threading.Event()

    def release():
        with closing(docker.from_env()) as client:
            while not done.wait(0.2):
                for container in containers_of(product.store_id):
                    with suppress(docker.errors.APIError):
                        client.containers.get(container).exec_run("touch /tmp/go")

    thread = threading.Thread(target=release)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def phase_of(host, execution_id):
    return host.call("expert_result", executionId=execution_id, includeProgress=True).get("phase")


@pytest.mark.parametrize("phase", ["snapshot", *IN_A_CONTAINER])
def test_the_disk_fills_up(product, phase):
    def filler():
        return Path(f"/proc/{host.process.pid}/root{product.folder}/small/filler")

    def fill():
        with suppress(OSError):
            filler().write_bytes(bytes(8 << 20))
        return FINISH

    if phase in ("provisioning", "gate"):
        host, execution_id, _ = stall_in(
            phase, product, stalling=UNTIL_RELEASED, serve=serve_on_a_small_disk
        )
        fill()
    else:
        product.script([EDIT, (lambda _: fill()) if phase == "loop" else FINISH, EDIT, FINISH])
        host = serve_on_a_small_disk(product)
        if phase == "snapshot":
            write_files(product.project, {"large": os.urandom(9 << 20)})
        execution_id = host.delegate(acceptanceCommand="grep -q new answer")

    with releasing_every_container(product):
        result = host.result(execution_id)

        assert result["status"] != "success" or result["gate"]["verdict"] == "proven"
        assert result["status"] == "success" or "space" in str(result) or "full" in str(result)
        (product.project / "large" if phase == "snapshot" else filler()).unlink()
        eventually(lambda: host.call("expert_status")["recentCompleted"])
        assert (product.project / "answer").read_text() == "old\n"
        if phase in ("snapshot", "provisioning"):  # there were no edits yet
            execution_id, _ = host.work(acceptanceCommand="grep -q new answer")
        reply = host.call("expert_apply", executionId=execution_id)
        assert reply["status"] == "applied", str(reply)
    assert (product.project / "answer").read_text() == "new\n"


def test_a_recovered_patch_is_kept_from_when_it_is_found(product):
    host, execution_id, _ = stall_in("loop", product)
    host.process.kill()
    with closing(Database(product.data / "council.db")) as database:
        database.execute("UPDATE executions SET created_at = created_at - 3 * 86400")

    product.script([FINISH])
    product.cli("delegate", "scout", "Look")  # which tidies first

    assert "+new" in product.cli("diff", execution_id).stdout


def test_a_writer_queues_while_there_is_no_room_for_it(product):
    release = threading.Event()
    model = product.script(lambda r: FINISH if len(r.messages) > 2 else release.wait() and EDIT)
    host = serve_on_a_small_disk(product)
    first = host.delegate(acceptanceCommand="grep -q new answer")
    eventually(lambda: model.requests)

    second = host.delegate(acceptanceCommand="grep -q new answer")
    eventually(lambda: phase_of(host, second) == "queued")
    release.set()

    assert [host.result(each)["status"] for each in (first, second)] == ["success"] * 2


@pytest.fixture
def shared_product(monkeypatch, store_id):
    """Outside pytest's own folder, which no other user may enter."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        monkeypatch.setenv("EXPERT_COUNCIL_DATA_DIR", f"{folder}/data")
        yield ProductFixture(Path(folder), stack, store_id)


@pytest.mark.skipif(os.getuid() != 0, reason="every other test has then shown it")
def test_a_user_without_a_name_gets_a_patch_and_owns_the_files(shared_product):
    product = shared_product
    write_files(product.project, {"answer": "old\n"})
    product.script([EDIT, FINISH])
    subprocess.run(["chown", "-R", "4321:4321", product.folder], check=True)
    # It may read what only root can, since this Python and its packages may lie in root's home.
    reading = "+dac_read_search"
    user = ["setpriv", "--reuid=4321", "--regid=4321", f"--inh-caps={reading}"]
    user += [f"--ambient-caps={reading}", f"--groups={os.stat('/var/run/docker.sock').st_gid}"]
    host = product.serve(command=[*user, *COMMAND, "serve"], HOME=str(product.folder))

    execution_id, result = host.work(
        acceptanceCommand='grep -q new answer && [ "$(id -u)" = 4321 ]'
    )

    assert result["gate"]["verdict"] == "proven"
    assert host.call("expert_apply", executionId=execution_id)["status"] == "applied"
    assert (product.project / "answer").stat().st_uid == 4321
