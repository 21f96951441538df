"""Delegations, consultations and checks share one record and one event log."""

import json
import sqlite3
from contextlib import closing

from orchestrator.demo.model_server import call, calls, say
from tests.support.product import FINISH

LOOK = calls(call("read_file", path="calc.py"))


def events_of(product, execution_id):
    shown = product.cli("watch", "--exec", execution_id, "--json").stdout
    return [json.loads(line) for line in shown.splitlines()]


def test_a_consultation_is_listed_read_again_and_counted(product):
    product.script([LOOK, say("It subtracts.")])
    product.cli("consult", "What is wrong?", "--mode", "scholar")

    (row,) = product.json("status")["recentCompleted"]
    (spent,) = product.json("report")["executions"]

    assert (row["kind"], row["status"]) == ("consult", "success")
    assert "It subtracts." in product.cli("result", row["id"]).stdout
    assert "consult finished: success" in product.cli("watch", "--exec", row["id"]).stdout
    assert (spent["kind"], spent["count"], spent["costUsd"]) == ("consult", 1, row["costUsd"])
    assert row["costUsd"] > 0
    assert product.json("apply", row["id"], code=1)["status"] == "refused"


def test_the_event_log_is_always_on_and_holds_no_content(product):
    product.script([LOOK, FINISH])
    execution_id = product.json("delegate", "scout", "Find the bug")["executionId"]

    events = events_of(product, execution_id)

    assert "working" in [event.get("phase") for event in events]
    assert "read_file" in [event.get("tool") for event in events]
    assert (events[-1]["kind"], events[-1]["status"]) == ("delegation_final", "success")
    assert not any(word in json.dumps(events) for word in ("calc.py", "a - b", "Done.", "bug"))


def test_a_check_is_recorded_with_its_phases(product):
    execution_id = product.json("check")["executionId"]

    shown = product.json("result", execution_id)

    assert (shown["kind"], shown["result"]["preflight"]["ok"]) == ("check", True)
    assert [e["phase"] for e in events_of(product, execution_id)[:-1]] == ["snapshot", "gate"]


def test_cleaning_up_a_consultation_removes_its_question_and_answers(product):
    product.script([say("It subtracts.")])
    product.cli("consult", "What is wrong?", "--mode", "scribe")
    (row,) = product.json("status")["recentCompleted"]

    assert product.json("cleanup", row["id"])["status"] == "cleaned"

    with closing(sqlite3.connect(product.data / "council.db")) as database:
        stored = "\n".join(database.iterdump())
    assert "It subtracts" not in stored and "What is wrong" not in stored
    assert "cleaned up" in product.cli("result", row["id"]).stdout
    assert product.json("report")["executions"][0]["costUsd"] == row["costUsd"]
