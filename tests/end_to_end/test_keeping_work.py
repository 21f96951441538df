"""Apply, undo and clean-up lose nothing, and write only what was tested."""

import os
import sqlite3
import time
from contextlib import closing

import docker
import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.host import Refused
from tests.support.product import FINISH, eventually, text_sent
from tests.support.projects import git, make_repository, write_files

CHECK = "sh ./check"
EDIT = calls(call("write_file", path="answer", content="new\n"))
CART = calls(call("write_file", path="lib/cart.js", content="x"))
DAY_S = 86_400


@pytest.fixture
def product(product):
    """A project in no language, so that these runs need only the base image."""
    files = {"answer": "old\n", "check": "grep -q new answer\n", ".gitignore": "lib/\n"}
    product.project = make_repository(product.folder / "plain", files)
    product.env["EXPERT_COUNCIL_WORKSPACE"] = str(product.project)
    return product


def run(command):
    return calls(call("run", command=command))


def work(product, *steps, **env):
    product.script([EDIT, *steps, FINISH])
    host = product.serve(**env)
    execution_id, result = host.work(acceptanceCommand=CHECK)
    return host, execution_id, result


def test_a_move_into_an_ignored_folder_deletes_nothing_and_needs_review(product):
    write_files(product.project, {"notes.py": "# a week of work\n"})
    host, execution_id, result = work(product, run("mkdir lib && mv notes.py lib/"))

    assert (result["gate"]["verdict"], result["filesChanged"]) == ("needs-review", ["answer"])
    assert "lib/notes.py" in result["gate"]["reason"]
    rechecked = host.call("expert_apply", executionId=execution_id, recheck=True)
    assert (rechecked["status"], rechecked["verdict"]) == ("refused", "needs-review")


def test_a_written_file_that_the_patch_lacks_holds_back_its_follow_up_too(product):
    host, execution_id, result = work(product, CART, FINISH, run("echo x > more"))

    _, follow_up = host.work(basedOn=execution_id)

    assert [each["gate"]["verdict"] for each in (result, follow_up)] == ["needs-review"] * 2
    assert follow_up["lostFiles"] == [{"path": "lib/cart.js", "reason": "ignored by git"}]


def test_a_placeholder_comment_is_flagged_and_needs_review(product):
    write_files(product.project, {"rules.c": "int a;\nint b;\nint c;\n"})
    _, _, result = work(product, run("echo '// ... rest of the file unchanged' > rules.c"))

    assert result["gate"]["verdict"] == "needs-review"
    assert any("rules.c" in flag for flag in result["gate"]["flags"])


def test_a_merge_is_tested_before_it_is_written_or_claims_no_verdict(product):
    host, execution_id, _ = work(product)
    write_files(product.project, {"check": "grep -q newer answer\n"})

    tested = host.call("expert_apply", executionId=execution_id)
    assert (tested["status"], tested["verdict"], tested["treeMoved"]) == ("refused", "failed", True)
    assert (product.project / "answer").read_text() == "old\n"

    untested = product.json("apply", execution_id, "--no-recheck")
    assert (untested["status"], "verdict" in untested) == ("applied", False)


def test_a_long_recheck_answers_running_and_the_next_call_joins_it(product):
    _, execution_id, _ = work(product)
    wait = "grep -q new answer && until test -e /tmp/go; do sleep 0.1; done\n"
    write_files(product.project, {"check": wait})
    host = product.serve(EXPERT_COUNCIL_MCP_TIMEOUT_MS="200")

    def apply():
        return host.call("expert_apply", executionId=execution_id)

    def has_the_patch(container):
        try:
            return container.exec_run("grep -q new /workspace/answer").exit_code == 0
        except docker.errors.APIError:  # It has not started, or ended after it was listed.
            return False

    def waiting():
        return list(filter(has_the_patch, product.containers()))

    assert apply()["status"] == "running"
    (container,) = eventually(waiting)
    assert (apply()["status"], waiting()) == ("running", [container])
    assert (product.project / "answer").read_text() == "old\n"
    container.exec_run("touch /tmp/go")

    reply = eventually(lambda: (reply := apply())["status"] != "running" and reply)
    assert (reply["status"], reply["verdict"]) == ("applied", "proven")


def test_undo_outlasts_a_clean_up_and_a_restart(product):
    write_files(product.project, {"draft.txt": "never committed\n"})
    host, execution_id, _ = work(product, run("rm draft.txt"))
    assert host.call("expert_apply", executionId=execution_id)["status"] == "applied"

    assert host.call("expert_cleanup", executionId=execution_id)["status"] == "cleaned"
    host.close()

    assert product.json("apply", execution_id, "--undo")["status"] == "undone"
    assert git(product.project, "status", "--short") == "?? draft.txt\n"


def test_a_patch_lasts_thirty_days_from_its_last_use(product):
    product.script(lambda request: FINISH if len(request.messages) > 2 else EDIT)
    host = product.serve()
    young, used, old = (host.work(acceptanceCommand=CHECK)[0] for _ in range(3))
    host.call("expert_apply", executionId=used)
    host.close()
    stray = write_files(product.data / "baselines", {"results.csv": "mine"}) / "results.csv"
    os.utime(stray, (0, 0))
    with closing(sqlite3.connect(product.data / "council.db")) as database, database:
        for execution_id, days in {young: 29, used: 31, old: 31}.items():
            aged = (time.time() - days * DAY_S, execution_id)
            database.execute("UPDATE executions SET finished_at = ? WHERE id = ?", aged)

    product.cli("run", "Again.", "--accept", "false", "--max-experts", "1", code=1)

    kept = [(product.data / "executions" / each).exists() for each in (young, used, old)]
    assert (kept, stray.exists()) == ([True, True, False], True)


def test_a_store_that_cannot_be_written_stops_apply_before_it_writes(product):
    host, execution_id, _ = work(product)
    with closing(sqlite3.connect(product.data / "council.db")) as database, database:
        database.execute(
            "CREATE TRIGGER no BEFORE UPDATE ON executions BEGIN SELECT RAISE(FAIL, 'full'); END"
        )

    with pytest.raises(Refused, match=r"council\.db"):
        host.call("expert_apply", executionId=execution_id)

    assert (product.project / "answer").read_text() == "old\n"


def test_apply_during_a_stopped_merge_needs_force(product):
    host, execution_id, _ = work(product)
    git(product.project, "checkout", "-qb", "other")
    git(product.project, "commit", "-q", "--allow-empty", "-m", "Theirs")
    git(product.project, "checkout", "-q", "main")
    git(product.project, "merge", "--no-ff", "--no-commit", "other")

    reply = host.call("expert_apply", executionId=execution_id)

    assert (reply["status"], "git merge" in reply["message"]) == ("refused", True)
    assert host.call("expert_apply", executionId=execution_id, force=True)["status"] == "applied"


def test_a_follow_up_does_not_get_a_file_that_was_marked_secret_meanwhile(product):
    write_files(product.project, {"pay.csv": "ann,canary\n"})
    host, execution_id, _ = work(product, FINISH, run("cat pay.csv answer"))
    write_files(product.project, {".aiexclude": "pay.csv\n"})

    host.work(basedOn=execution_id)

    seen = text_sent(product.model.requests[3])
    assert "No such file" in seen and "canary" not in seen


def test_a_reader_between_two_writers_does_not_hide_what_the_patch_lacks(product):
    approval = calls(call("finish", summary="Read it.", judgement="approve"))
    host, execution_id, _ = work(product, CART, FINISH, approval, run("echo x > more"))

    review, _ = host.work("reviewer", basedOn=execution_id)
    _, follow_up = host.work(basedOn=review)

    assert follow_up["filesChanged"] == ["answer", "more"]
    assert follow_up["gate"]["verdict"] == "needs-review"


def test_a_crash_in_the_gate_does_not_hide_what_the_patch_lacks(product):
    write_files(product.project, {"check": "grep -q new answer && sleep 600\n"})
    product.script([EDIT, CART, FINISH])
    host = product.serve()
    execution_id = host.delegate(acceptanceCommand=CHECK)
    eventually(lambda: product.json("status")["running"][0]["phase"] == "gate")

    host.process.kill()
    host.process.wait()

    result = product.serve().result(execution_id)
    assert result["lostFiles"] == [{"path": "lib/cart.js", "reason": "ignored by git"}]


def test_one_models_loss_is_not_charged_to_the_next(product):
    product.script(
        {"weak": [CART, *[FINISH] * 9], "strong": [EDIT, FINISH]}, retry={"max_attempts": 4}
    )

    _, result = product.serve().work(acceptanceCommand=CHECK)

    assert (result["model"], result["gate"]["verdict"]) == ("local/strong", "proven")


def test_a_follow_up_that_ended_early_still_hands_on_its_parents_patch(product):
    host, execution_id, _ = work(product, FINISH, run("echo x > more"))
    early, refused = host.work(basedOn=execution_id, acceptanceCommand="no-such-program")

    _, follow_up = host.work(basedOn=early, acceptanceCommand=CHECK)

    assert (refused["status"], follow_up["filesChanged"]) == ("failed", ["answer", "more"])


def test_readers_get_no_carried_file_that_the_task_does_not_name(product):
    files = {".worktreeinclude": "lib/\n", "lib/pay.csv": "canary\n", "lib/named.csv": "shown\n"}
    write_files(product.project, files)
    reads = calls(*(call("read_file", path=path) for path in ("lib/pay.csv", "lib/named.csv")))
    approval = calls(call("finish", summary="Read it.", judgement="approve"))
    host, execution_id, _ = work(product, FINISH, reads, approval)

    host.work("reviewer", basedOn=execution_id, task="Compare it with lib/named.csv.")

    seen = text_sent(product.model.requests[-1])
    assert "shown" in seen and "canary" not in seen


def test_a_follow_up_gets_the_report_of_a_reader_whose_parent_changed_nothing(product):
    review = calls(call("finish", summary="It needs a canary.", judgement="reject"))
    product.script(lambda request: review if "Review it" in text_sent(request)[-3_000:] else FINISH)
    host = product.serve()
    empty, _ = host.work(acceptanceCommand=CHECK)
    read, _ = host.work("reviewer", basedOn=empty, task="Review it.")
    asked = len(product.model.requests)

    host.work(basedOn=read)

    assert "It needs a canary." in text_sent(product.model.requests[asked])


def test_a_follow_up_lacks_its_parents_change_to_a_file_that_became_secret(product):
    host, execution_id, _ = work(product, run("echo ann > pay.csv"), FINISH, run("echo x > more"))
    write_files(product.project, {".aiexclude": "pay.csv\n"})

    _, result = host.work(basedOn=execution_id)

    assert result["lostFiles"] == [{"path": "pay.csv", "reason": "it is now secret"}]
    assert result["gate"]["verdict"] == "needs-review"


def test_a_writer_is_not_paid_for_a_workspace_that_its_repository_ignores(product):
    write_files(product.project, {"lib/tool/main.sh": "ls\n"})
    model = product.script([EDIT, FINISH])

    _, result = product.serve().work(workspace=str(product.project / "lib/tool"))

    assert (result["status"], model.requests) == ("failed", [])
    assert "ignores the workspace lib/tool" in result["summary"]
