"""The expert tools' arguments and replies, with readers, which need no container."""

import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.demo.model_server import call, calls, hang, say
from tests.support.host import Refused
from tests.support.product import FINISH, eventually, text_sent
from tests.support.projects import write_files

ASK = calls(
    call(
        "request_decision",
        question="Which store?",
        options=[{"label": "SQLite"}, {"label": "Files"}],
    )
)


def test_a_question_wakes_the_host_and_a_terminal_answers_it(product):
    model = product.script([ASK, FINISH])
    host = product.serve()
    execution_id = host.delegate("planner")

    woken = host.wait(execution_id)
    (row,) = product.json("status", "--view", "running")["running"]
    shown = product.cli("status").stdout
    wrong_kind = host.call(
        "expert_respond",
        executionId=execution_id,
        response={"kind": "tool_approval", "scope": "once"},
    )
    with pytest.raises(Refused, match="'SQLite' or 'Files'"):
        host.call(
            "expert_respond",
            executionId=execution_id,
            response={"kind": "decision", "choice": "Redis"},
        )
    product.cli("respond", execution_id[5:9], "--kind", "decision", "--choice", "Files")
    result = host.result(execution_id)

    assert (woken["status"], wrong_kind["status"]) == ("interaction", "kind-mismatch")
    assert row["pendingInteraction"]["request"]["question"] == "Which store?"
    assert "Which store?" in shown
    assert "Files" in model.requests[1].messages[-1]["content"]
    assert result["executionMetadata"]["interactionRounds"] == 1
    late = host.call(
        "expert_respond", executionId=execution_id, response={"kind": "decision", "choice": "Files"}
    )
    assert late["status"] == "no-pending"


def test_an_unanswered_question_lapses(product):
    product.script([ASK, FINISH], security={"interaction_timeout_ms": 1_000})
    host = product.serve()
    execution_id = host.delegate("planner")

    result = eventually(lambda: host.call("expert_result", executionId=execution_id).get("result"))

    assert result["status"] == "success"


def test_a_batch_runs_at_once_and_may_come_as_a_string(product):
    together = threading.Barrier(3, timeout=120)
    model = product.script(lambda _: [together.wait(), FINISH][1])
    host = product.serve()
    assignments = [
        {"role": "scout", "task": f"Look {n}", "taskDescription": f"d{n}", "model": None}
        for n in range(3)
    ]

    reply = host.call("expert_delegate", assignments=json.dumps(assignments), reasoningLevel="high")
    ids = [each["executionId"] for each in reply["executions"]]
    waited = host.call("expert_wait", executionIds=[*ids, "exec_none"], timeoutMs=200_000)

    assert [each["taskDescription"] for each in reply["executions"]] == ["d0", "d1", "d2"]
    assert (waited["status"], waited["completed"], waited["notFound"]) == (
        "completed",
        ids,
        ["exec_none"],
    )
    assert {request.body["reasoning_effort"] for request in model.requests} == {"high"}


def test_one_wrong_assignment_starts_none(product):
    model = product.script([FINISH])
    host = product.serve()
    assignments = [
        {"role": "scout", "task": "Look"},
        {"role": "scout", "task": "Look", "model": "nope"},
    ]

    with pytest.raises(Refused, match="only"):
        host.call("expert_delegate", assignments=assignments)

    assert (host.call("expert_status")["running"], model.requests) == ([], [])


def test_wait_for_any_returns_with_the_first(product):
    product.script({"slow": [hang()], "quick": [FINISH]})
    host = product.serve()
    slow, quick = host.delegate("scout", model="slow"), host.delegate("scout", model="quick")

    reply = host.call("expert_wait", executionIds=[slow, quick], mode="any", timeoutMs=200_000)

    assert (reply["completed"], reply["running"]) == ([quick], [slow])
    assert (
        host.call("expert_feedback", executionId=slow, verificationPassed=True)["status"]
        == "running"
    )
    assert host.call("expert_cleanup", executionId=slow)["status"] == "not-required"
    assert host.result(slow)["status"] == "aborted"


def test_wrong_arguments_are_answered_with_the_valid_ones(product):
    product.script([FINISH])
    host = product.serve()
    known, _ = host.work("scout")
    wrong = {
        "architecture-oracle": {"role": "wizard"},
        "100000": {"task": "x" * 100_001},
        "NUL": {"task": "a\0b"},
        "timeoutMs, ": {"timeout": 5},
        known: {"basedOn": "exec_none"},
        "without \\.\\.": {
            "acceptanceCommand": "true",
            "acceptanceFiles": [{"path": "../x", "content": ""}],
        },
        "leave out acceptanceCommand": {"acceptanceFiles": [{"path": "x", "content": ""}]},
        "makes no patch": {"mustPass": ["test_add"]},
    }

    for expected, arguments in wrong.items():
        with pytest.raises(Refused, match=expected):
            host.delegate(**{"role": "scout"} | arguments)
    for tool in ("expert_result", "expert_abort", "expert_cleanup", "expert_apply"):
        reply = host.call(tool, executionId="exec_none")
        assert (reply["status"], known in reply["message"]) == ("not-found", True)


def test_a_default_result_is_small_and_the_whole_is_at_hand(product):
    verbose = {
        "summary": "概要" * 5_000,
        "findings": ["发现" * 2_000] * 30,
        "risks": ["r" * 3_000] * 30,
    }
    product.script([calls(call("finish", **verbose))])
    host = product.serve()
    execution_id, whole = host.work("scout")

    text = host.text("expert_result", executionId=execution_id)

    assert len(text.encode()) <= 6_000
    assert json.loads(Path(json.loads(text)["resultPath"]).read_text()) == whole
    assert (len(whole["summary"]), len(whole["findings"])) == (4_000, 20)


def test_plans_results_and_feedback_survive_a_restart(product):
    product.script({"cheap": [], "strong": [FINISH, FINISH]})
    product.write_data(
        "council-compositions.json",
        {"compositions": [{"name": "best", "roles": {"scout": ["local/strong"]}}]},
    )
    first = product.serve()
    plan = first.call("expert_build", task="Where is add defined?", composition="best")
    execution_id, result = first.work("scout", councilId=plan["id"])
    first.close()

    second = product.serve()
    for passed in (True, False):
        reply = second.call("expert_feedback", executionId=execution_id, verificationPassed=passed)
    status = second.call("expert_status", view="full")

    assert (second.result(execution_id), result["model"]) == (result, "local/strong")
    assert (reply["status"], status["plans"][0]["id"]) == ("recorded", plan["id"])
    assert [(row["attempts"], row["verificationPassRate"]) for row in status["telemetry"]] == [
        (1, 0)
    ]


def test_each_conversation_has_its_own_route_policy(product):
    product.script({"cheap": [FINISH], "strong": [FINISH]})
    product.write_data(
        "route-policy.json", {"version": 1, "sessions": {"thread-1": {"deny": ["local/cheap"]}}}
    )
    host = product.serve()

    _, narrowed = host.work("scout", _meta={"threadId": "thread-1"})
    _, default = host.work("scout")

    assert (narrowed["model"], default["model"]) == ("local/strong", "local/cheap")
    assert host.call("expert_inspect")["routePolicy"]["sessionKey"] == "default"


def test_escalate_advises_the_next_model(product):
    product.script({"cheap": [], "strong": []})
    failure = {"model": "local/cheap", "type": "reasoning_failure", "summary": "Lost."}

    reply = product.serve().call(
        "expert_escalate",
        role="debugger",
        task="Fix it",
        currentModel="local/cheap",
        previousFailures=[failure],
    )

    assert (reply["action"], reply["model"]) == ("escalate", "local/strong")


def test_allowed_roots_hold_for_every_path_argument(product):
    model = product.script(
        [FINISH], security={"allowedWorkspaceRoots": [str(product.folder / "elsewhere")]}
    )
    host, outside = product.serve(), str(product.project)

    for tool, arguments in {
        "expert_delegate": {"role": "scout", "task": "Look", "workspace": outside},
        "expert_verify": {"command": ["true"], "workspace": outside},
        "consult": {"question": "Why?", "mode": "scholar", "workspace_root": outside},
    }.items():
        with pytest.raises(Refused) as refused:
            host.call(tool, **arguments)
        assert "allowedWorkspaceRoots" in str(refused.value.reply)

    assert model.requests == []


def test_a_read_only_operator_gets_no_writer(product):
    product.script([FINISH], security={"workspaceStrategy": "read-only"})

    with pytest.raises(Refused, match="read-only"):
        product.serve().delegate()


def test_a_detached_expert_outlives_its_host(product):
    release = threading.Event()
    model = product.script(
        [lambda _: release.wait() and FINISH], security={"expertLifetime": "detached"}
    )
    host = product.serve()
    execution_id = host.delegate("scout")
    eventually(lambda: model.requests)

    host.process.kill()
    host.process.wait()
    release.set()

    assert product.serve().result(execution_id)["status"] == "success"


def test_retention_removes_an_executions_files_and_keeps_its_result(product):
    product.script([FINISH], security={"worktreeRetentionMs": 1_000, "patchRetentionDays": 0.00001})
    host = product.serve()
    execution_id, _ = host.work("scout", base="head")

    eventually(
        lambda: (
            not any(product.data.glob("executions/*"))
            and not any(product.data.glob("worktrees/*/*/"))
        )
    )

    assert host.result(execution_id)["summary"] == "Done."


def test_warnings_reach_the_host_and_progress_only_if_the_operator_allows(product):
    miss = [calls(call("read_file", path=f"absent{n}"), text="Looking.") for n in range(3)]
    for window, shown in (("off", False), ("events", True)):
        product.script([*miss, hang()], security={"observability": {"expertWindow": window}})
        host = product.serve()
        host.delegate("scout")

        (row,) = eventually(
            lambda host=host: [r for r in host.call("expert_status")["running"] if "attention" in r]
        )

        assert row["attention"][0]["code"] == "consecutive_tool_failures"
        assert (row.get("progress", {}).get("lastAssistantText") == "Looking.") is shown
        host.close()


def test_a_result_survives_bookkeeping_that_cannot_be_written(product):
    def spoil(_):
        with closing(sqlite3.connect(product.data / "council.db")) as database:
            database.execute(
                "CREATE TRIGGER full BEFORE INSERT ON samples"
                " BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
            )
        return FINISH

    product.script([spoil])

    _, result = product.serve().work("scout")

    assert result["status"] == "success"
    assert "disk is full" in result["executionMetadata"]["persistenceErrors"][0]


def test_the_operators_secret_patterns_hold_inside_a_skill(product):
    folder = product.folder / "home/.agents/skills/notes"
    write_files(folder, {"SKILL.md": "---\ndescription: Notes.\n---\n", "vault.txt": "canary"})
    read = calls(call("read_skill", name="notes", path="vault.txt"))
    model = product.script([read, FINISH], security={"secretFiles": ["vault.*"]})

    product.serve(HOME=str(product.folder / "home")).work("scout")

    assert "secret" in model.requests[1].messages[-1]["content"]
    assert "canary" not in text_sent(model.requests[1])


def test_a_projects_skill_is_offered_only_when_trusted(product):
    skill = product.project / ".agents/skills/house-style/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: house-style\ndescription: How we review code.\n---\nBe kind.\n")
    for trusted in ([], ["house-style"]):
        model = product.script([say("Fine.")], security={"trustedSkills": trusted})

        host = product.serve()
        host.work("reviewer")

        assert ("house-style" in host.call("expert_inspect")["skills"]) is bool(trusted)

        assert ("How we review" in text_sent(model.requests[0])) is bool(trusted)
