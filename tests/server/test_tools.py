"""The expert tools' arguments and replies, with readers, which need no container."""

import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.demo.model_server import call, calls, hang, say
from tests.support.host import Refused
from tests.support.projects import write_files
from tests.support.stage import FINISH, eventually, told

ASK = calls(
    call(
        "request_decision",
        question="Which store?",
        options=[{"label": "SQLite"}, {"label": "Files"}],
    )
)


def test_a_question_wakes_the_host_and_a_terminal_answers_it(stage):
    model = stage.script([ASK, FINISH])
    host = stage.serve()
    execution_id = host.delegate("planner")

    woken = host.wait(execution_id)
    (row,) = stage.json("status", "--view", "running")["running"]
    shown = stage.cli("status").stdout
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
    stage.cli("respond", execution_id[5:9], "--kind", "decision", "--choice", "Files")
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


def test_an_unanswered_question_lapses(stage):
    stage.script([ASK, FINISH], security={"interaction_timeout_ms": 1_000})
    host = stage.serve()
    execution_id = host.delegate("planner")

    result = eventually(lambda: host.call("expert_result", executionId=execution_id).get("result"))

    assert result["status"] == "success"


def test_a_batch_runs_at_once_and_may_come_as_a_string(stage):
    together = threading.Barrier(3, timeout=120)
    model = stage.script(lambda _: [together.wait(), FINISH][1])
    host = stage.serve()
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


def test_one_wrong_assignment_starts_none(stage):
    model = stage.script([FINISH])
    host = stage.serve()
    assignments = [
        {"role": "scout", "task": "Look"},
        {"role": "scout", "task": "Look", "model": "nope"},
    ]

    with pytest.raises(Refused, match="only"):
        host.call("expert_delegate", assignments=assignments)

    assert (host.call("expert_status")["running"], model.requests) == ([], [])


def test_wait_for_any_returns_with_the_first(stage):
    stage.script({"slow": [hang()], "quick": [FINISH]})
    host = stage.serve()
    slow, quick = host.delegate("scout", model="slow"), host.delegate("scout", model="quick")

    reply = host.call("expert_wait", executionIds=[slow, quick], mode="any", timeoutMs=200_000)

    assert (reply["completed"], reply["running"]) == ([quick], [slow])
    assert (
        host.call("expert_feedback", executionId=slow, verificationPassed=True)["status"]
        == "running"
    )
    assert host.call("expert_cleanup", executionId=slow)["status"] == "not-required"
    assert host.result(slow)["status"] == "aborted"


def test_wrong_arguments_are_answered_with_the_valid_ones(stage):
    stage.script([FINISH])
    host = stage.serve()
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


def test_a_default_result_is_small_and_the_whole_is_at_hand(stage):
    verbose = {
        "summary": "概要" * 5_000,
        "findings": ["发现" * 2_000] * 30,
        "risks": ["r" * 3_000] * 30,
    }
    stage.script([calls(call("finish", **verbose))])
    host = stage.serve()
    execution_id, whole = host.work("scout")

    text = host.text("expert_result", executionId=execution_id)

    assert len(text.encode()) <= 6_000
    assert json.loads(Path(json.loads(text)["resultPath"]).read_text()) == whole
    assert (len(whole["summary"]), len(whole["findings"])) == (4_000, 20)


def test_plans_results_and_feedback_survive_a_restart(stage):
    stage.script({"cheap": [], "strong": [FINISH, FINISH]})
    stage.write_data(
        "council-compositions.json",
        {"compositions": [{"name": "best", "roles": {"scout": ["local/strong"]}}]},
    )
    first = stage.serve()
    plan = first.call("expert_build", task="Where is add defined?", composition="best")
    execution_id, result = first.work("scout", councilId=plan["id"])
    first.close()

    second = stage.serve()
    for passed in (True, False):
        reply = second.call("expert_feedback", executionId=execution_id, verificationPassed=passed)
    status = second.call("expert_status", view="full")

    assert (second.result(execution_id), result["model"]) == (result, "local/strong")
    assert (reply["status"], status["plans"][0]["id"]) == ("recorded", plan["id"])
    assert [(row["attempts"], row["verificationPassRate"]) for row in status["telemetry"]] == [
        (1, 0)
    ]


def test_each_conversation_has_its_own_route_policy(stage):
    stage.script({"cheap": [FINISH], "strong": [FINISH]})
    stage.write_data(
        "route-policy.json", {"version": 1, "sessions": {"thread-1": {"deny": ["local/cheap"]}}}
    )
    host = stage.serve()

    _, narrowed = host.work("scout", _meta={"threadId": "thread-1"})
    _, default = host.work("scout")

    assert (narrowed["model"], default["model"]) == ("local/strong", "local/cheap")
    assert host.call("expert_inspect")["routePolicy"]["sessionKey"] == "default"


def test_escalate_advises_the_next_model(stage):
    stage.script({"cheap": [], "strong": []})
    failure = {"model": "local/cheap", "type": "reasoning_failure", "summary": "Lost."}

    reply = stage.serve().call(
        "expert_escalate",
        role="debugger",
        task="Fix it",
        currentModel="local/cheap",
        previousFailures=[failure],
    )

    assert (reply["action"], reply["model"]) == ("escalate", "local/strong")


def test_allowed_roots_hold_for_every_path_argument(stage):
    model = stage.script(
        [FINISH], security={"allowedWorkspaceRoots": [str(stage.folder / "elsewhere")]}
    )
    host, outside = stage.serve(), str(stage.project)

    for tool, arguments in {
        "expert_delegate": {"role": "scout", "task": "Look", "workspace": outside},
        "expert_verify": {"command": ["true"], "workspace": outside},
        "consult": {"question": "Why?", "mode": "scholar", "workspace_root": outside},
    }.items():
        with pytest.raises(Refused) as refused:
            host.call(tool, **arguments)
        assert "allowedWorkspaceRoots" in str(refused.value.reply)

    assert model.requests == []


def test_a_read_only_operator_gets_no_writer(stage):
    stage.script([FINISH], security={"workspaceStrategy": "read-only"})

    with pytest.raises(Refused, match="read-only"):
        stage.serve().delegate()


def test_a_detached_expert_outlives_its_host(stage):
    release = threading.Event()
    model = stage.script(
        [lambda _: release.wait() and FINISH], security={"expertLifetime": "detached"}
    )
    host = stage.serve()
    execution_id = host.delegate("scout")
    eventually(lambda: model.requests)

    host.process.kill()
    host.process.wait()
    release.set()

    assert stage.serve().result(execution_id)["status"] == "success"


def test_retention_removes_an_executions_files_and_keeps_its_result(stage):
    stage.script([FINISH], security={"worktreeRetentionMs": 1_000, "patchRetentionDays": 0.00001})
    host = stage.serve()
    execution_id, _ = host.work("scout", base="head")

    eventually(
        lambda: (
            not any(stage.data.glob("executions/*")) and not any(stage.data.glob("worktrees/*/*/"))
        )
    )

    assert host.result(execution_id)["summary"] == "Done."


def test_warnings_reach_the_host_and_progress_only_if_the_operator_allows(stage):
    miss = [calls(call("read_file", path=f"absent{n}"), text="Looking.") for n in range(3)]
    for window, shown in (("off", False), ("events", True)):
        stage.script([*miss, hang()], security={"observability": {"expertWindow": window}})
        host = stage.serve()
        host.delegate("scout")

        (row,) = eventually(
            lambda host=host: [r for r in host.call("expert_status")["running"] if "attention" in r]
        )

        assert row["attention"][0]["code"] == "consecutive_tool_failures"
        assert (row.get("progress", {}).get("lastAssistantText") == "Looking.") is shown
        host.close()


def test_a_result_survives_bookkeeping_that_cannot_be_written(stage):
    def spoil(_):
        with closing(sqlite3.connect(stage.data / "council.db")) as database:
            database.execute(
                "CREATE TRIGGER full BEFORE INSERT ON samples"
                " BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
            )
        return FINISH

    stage.script([spoil])

    _, result = stage.serve().work("scout")

    assert result["status"] == "success"
    assert "disk is full" in result["executionMetadata"]["persistenceErrors"][0]


def test_the_operators_secret_patterns_hold_inside_a_skill(stage):
    folder = stage.folder / "home/.agents/skills/notes"
    write_files(folder, {"SKILL.md": "---\ndescription: Notes.\n---\n", "vault.txt": "canary"})
    read = calls(call("read_skill", name="notes", path="vault.txt"))
    model = stage.script([read, FINISH], security={"secretFiles": ["vault.*"]})

    stage.serve(HOME=str(stage.folder / "home")).work("scout")

    assert "secret" in model.requests[1].messages[-1]["content"]
    assert "canary" not in told(model.requests[1])


def test_a_projects_skill_is_offered_only_when_trusted(stage):
    skill = stage.project / ".agents/skills/house-style/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: house-style\ndescription: How we review code.\n---\nBe kind.\n")
    for trusted in ([], ["house-style"]):
        model = stage.script([say("Fine.")], security={"trustedSkills": trusted})

        host = stage.serve()
        host.work("reviewer")

        assert ("house-style" in host.call("expert_inspect")["skills"]) is bool(trusted)

        assert ("house-style" in told(model.requests[0])) is bool(trusted)
