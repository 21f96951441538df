"""One writable task, end to end over stdio."""

import os
import signal
from pathlib import Path

import pytest

from orchestrator.demo.model_server import call, calls, hang
from tests.support.host import Refused
from tests.support.product import BREAK, BUGGY, FINISH, FIX, KEY, eventually, text_sent
from tests.support.projects import git, write_files

ONCE = {"retry": {"max_attempts": 1}}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_fix_is_proven_applied_and_undone_without_touching_git_or_other_edits(product):
    product.script([FIX, FINISH])
    write_files(product.project, {"notes.txt": "mine", "calc.py": BUGGY["calc.py"] + "# edited\n"})
    before = contents(product.project)
    host = product.serve()

    execution_id, result = host.work()

    assert (result["status"], result["gate"]["verdict"]) == ("success", "proven")
    assert [name.rpartition(":")[2] for name in result["gate"]["fixed"]] == ["test_add"]
    assert result["filesChanged"] == ["calc.py"]
    assert result["diffStat"] == {"files": 1, "insertions": 1, "deletions": 1}
    assert contents(product.project) == before
    git(product.project, "apply", "--check", result["patchPath"])
    assert (
        "+    return a + b"
        in host.call("expert_result", executionId=execution_id, includeDiff=True)["diff"]
    )

    applied = host.call("expert_apply", executionId=execution_id)

    assert (applied["status"], applied["files"], applied["treeMoved"]) == (
        "applied",
        ["calc.py"],
        False,
    )
    calc = product.project / "calc.py"
    assert contents(product.project) == before | {calc: before[calc].replace(b"a - b", b"a + b")}
    assert host.call("expert_apply", executionId=execution_id, undo=True)["status"] == "undone"
    assert contents(product.project) == before

    assert host.call("expert_cleanup", executionId=execution_id)["status"] == "cleaned"
    assert not Path(result["patchPath"]).exists()
    assert host.call("expert_apply", executionId=execution_id)["status"] == "refused"
    assert (host.close(), host.noise) == (0, [])
    product.wait_until_no_container_is_left()


def test_a_claim_of_success_without_a_change_is_partial(product):
    product.script(lambda _: calls(call("finish", summary="All fixed!", status="success")))

    _, result = product.serve().work()

    assert (result["status"], result["filesChanged"]) == ("partial", [])
    assert result["summary"] == "The expert changed nothing. Its own account: All fixed!"


def test_a_failed_patch_needs_force_and_a_moved_line_is_a_conflict(product):
    product.script([BREAK, FINISH], **ONCE)
    host = product.serve()
    execution_id, result = host.work()
    assert (result["status"], result["gate"]["verdict"]) == ("partial", "failed")
    assert result["executionMetadata"]["failureType"] == "test_failure"
    assert host.call("expert_apply", executionId=execution_id)["status"] == "refused"

    mine = BUGGY["calc.py"].replace("a * 2", "a + a")
    write_files(product.project, {"calc.py": mine})
    conflict = host.call("expert_apply", executionId=execution_id, force=True)
    assert (conflict["status"], conflict["files"]) == ("conflict", ["calc.py"])
    assert (product.project / "calc.py").read_text() == mine

    write_files(product.project, BUGGY)
    assert host.call("expert_apply", executionId=execution_id, force=True)["status"] == "applied"


def test_recheck_refuses_a_patch_that_the_files_have_since_outgrown(product):
    product.script([FIX, FINISH])
    host = product.serve()
    execution_id, _ = host.work()
    relies_on_the_bug = "from calc import add\n\n\ndef test_new():\n    assert add(3, 1) == 2\n"
    write_files(product.project, {"test_new.py": relies_on_the_bug})

    reply = host.call("expert_apply", executionId=execution_id, recheck=True)

    assert (reply["status"], reply["gate"]["verdict"]) == ("refused", "failed")
    assert "a - b" in (product.project / "calc.py").read_text()


def test_min_verdict_holds_back_a_patch_that_shows_nothing(product):
    note = calls(call("write_file", path="NOTES.md", content="Hello\n"))
    product.script([note, FINISH], gate={"min_verdict": "self-tested"}, **ONCE)
    host = product.serve()

    execution_id, result = host.work()

    assert (result["status"], result["gate"]["verdict"]) == ("partial", "no-regression")
    assert "min_verdict" in host.call("expert_apply", executionId=execution_id)["message"]


def test_a_failure_goes_back_to_the_expert_but_hidden_files_never_do(product):
    model = product.script(
        [BREAK, FINISH, FIX, calls(call("edit_file", path="calc.py", old="* 3", new="* 2")), FINISH]
    )
    hidden = "from calc import add\n\n\ndef test_sentinel():\n    assert add(7000, 321) == 7321\n"

    _, result = product.serve().work(
        acceptanceCommand="python -m pytest hidden_check.py",
        acceptanceFiles=[{"path": "hidden_check.py", "content": hidden}],
    )

    assert (result["gate"]["verdict"], result["executionMetadata"]["attempts"]) == ("proven", 2)
    assert "A check that you cannot see fails" in text_sent(model.requests[2])
    for secret in ("7321", "sentinel", "hidden_check"):
        assert not any(secret in text_sent(request) for request in model.requests)


def test_abort_keeps_the_patch_and_apply_gates_it_first(product):
    model = product.script([FIX, hang()])
    host = product.serve()
    execution_id = host.delegate()
    eventually(lambda: len(model.requests) == 2)
    progress = eventually(
        lambda: host.call("expert_result", executionId=execution_id, includeProgress=True).get(
            "filesChangedSoFar"
        )
    )

    reply = host.call("expert_abort", executionId=execution_id, reason="Enough.")
    result = host.result(execution_id)

    assert (reply["status"], progress) == ("abort-requested", ["calc.py"])
    assert (result["status"], result["filesChanged"]) == ("aborted", ["calc.py"])
    assert "Enough." in result["summary"]
    assert model.requests[1].hung_up.wait(30)
    assert host.call("expert_abort", executionId=execution_id)["status"] == "already-finished"
    applied = host.call("expert_apply", executionId=execution_id)
    assert (applied["status"], applied["verdict"]) == ("applied", "proven")


def test_a_timeout_keeps_the_files_and_the_last_words(product):
    edit = calls(*FIX.calls, text="Changing the sign.")
    product.script([edit, hang()], **ONCE)

    _, result = product.serve().work(timeoutMs=8_000)

    assert result["executionMetadata"]["failureType"] == "timeout"
    assert (result["status"], result["filesChanged"]) == ("partial", ["calc.py"])
    assert "Changing the sign." in result["summary"]


def test_after_kill_9_no_container_is_left_and_the_next_process_recovers_the_patch(product):
    model = product.script([FIX, calls(call("run", command="sleep 600", timeout=600))])
    host = product.serve()
    execution_id = host.delegate()
    eventually(lambda: len(model.requests) == 2)
    assert product.containers()

    host.process.kill()

    eventually(lambda: not [c for c in product.containers() if c.status != "created"], seconds=30)
    result = product.serve().result(execution_id)
    assert (result["status"], result["executionMetadata"]["interrupted"]) == ("failed", True)
    assert "+    return a + b" in Path(result["patchPath"]).read_text()
    product.wait_until_no_container_is_left()


@pytest.mark.parametrize("ending", ["stdin", signal.SIGTERM, signal.SIGINT])
def test_a_server_that_is_told_to_stop_stores_its_runs_as_aborted(product, ending):
    model = product.script([FIX, hang()])
    host = product.serve()
    execution_id = host.delegate()
    eventually(lambda: len(model.requests) == 2)

    if ending == "stdin":
        host.process.stdin.close()
    else:
        os.kill(host.process.pid, ending)

    assert host.process.wait(60) == 0
    result = product.json("result", execution_id)["result"]
    assert (result["status"], result["filesChanged"]) == ("aborted", ["calc.py"])


def test_verify_runs_in_a_container_on_the_patch_or_the_workspace(product):
    product.script([FIX, FINISH])
    host = product.serve()
    execution_id, _ = host.work()
    command = ["python", "-m", "pytest", "-q"]

    patched = host.call("expert_verify", executionId=execution_id, command=command)
    unpatched = host.call("expert_verify", workspace=str(product.project), command=command)
    literal = host.call(
        "expert_verify", command=["sh", "-c", 'pwd; echo "$0"; touch x', "$(id); a"]
    )
    slow = host.call("expert_verify", command=["sleep", "600"], timeoutMs=1_000)

    assert (patched["exitCode"], unpatched["exitCode"], slow["exitCode"]) == (0, 1, None)
    assert "1 failed" in unpatched["outputTail"]
    assert literal["outputTail"] == "/workspace\n$(id); a\n"
    assert not (product.project / "x").exists()


def test_no_key_reaches_a_container_a_result_a_log_or_the_stored_state(product):
    git(write_files(product.project, {"app/.env": "PORT=80\n"}), "add", "-f", "app/.env")
    git(product.project, "commit", "-qm", "Add a file whose stand-in the container gets")
    write_files(product.project, {".env": "TOKEN=file-canary\n"})
    look = calls(
        call("run", command="env; cat .env /proc/*/environ; git log -p"), text=f"Key {KEY}"
    )
    security = {
        "observability": {"expertWindow": "interactive", "contentStream": "transcript+args"}
    }
    model = product.script(
        [look, FIX, calls(call("finish", summary=f"I saw {KEY}"))],
        security=security,
        log_level="DEBUG",
    )
    host = product.serve(SOME_TOKEN="variable-canary")

    _, result = host.work(task=f"Fix add. My key is {KEY}", taskDescription=KEY)
    host.close()

    assert ".env" in " ".join(result["risks"]) and "app/.env" not in " ".join(result["risks"])
    assert "canary" not in text_sent(model.requests[-1]).replace(f"Key {KEY}", "")
    for path, content in {**contents(product.data), host.log: host.log.read_bytes()}.items():
        assert KEY.encode() not in content, path


@pytest.mark.parametrize(
    ("workspace", "cause"),
    [("/", "home folder or above"), ("~", "home folder"), ("/no/such/folder", "not a folder")],
)
def test_a_bad_workspace_is_refused_before_any_token(product, workspace, cause):
    model = product.script([FINISH])

    with pytest.raises(Refused, match=cause):
        product.serve().delegate(workspace=workspace)

    assert model.requests == []


def test_without_an_engine_writing_is_refused_and_reading_works(product):
    model = product.script([FINISH])
    host = product.serve(DOCKER_HOST=f"unix://{product.folder}/absent.sock")

    with pytest.raises(Refused, match="Docker"):
        host.delegate()

    assert model.requests == []
    _, result = host.work("scout")
    assert result["status"] == "success"
    assert "filesChanged" not in result
    assert host.call("expert_inspect")["runtimeCapabilities"]["mutation"] is False


def test_without_a_model_the_remedy_is_named(product):
    with pytest.raises(Refused, match="expert-council init"):
        product.serve().delegate()


def test_hidden_files_without_a_command_are_run_as_tests(product):
    product.script([FIX, FINISH], **ONCE)
    hidden = "from calc import add\n\n\ndef test_text():\n    assert add(1, 1) == 3\n"

    _, result = product.serve().work(acceptanceFiles=[{"path": "test_more.py", "content": hidden}])

    assert result["gate"]["verdict"] == "failed"
