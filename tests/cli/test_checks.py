"""Giving checks on the command line, and reading what the gate made of them."""

import codecs
import re

import pytest

from orchestrator.cli.acceptance_files import read_acceptance_files
from orchestrator.cli.views.result import labelled, verdict_rows
from orchestrator.cli.views.terminal import console
from orchestrator.demo.model_server import call, calls
from orchestrator.domain.verdicts import GateReport
from tests.support.product import BREAK, FINISH, FIX, text_sent
from tests.support.projects import write_files

HIDDEN = "from calc import add\r\n\r\n\r\ndef test_hidden():\r\n    assert add(20, 22) == 42\r\n"


def test_a_hidden_file_proves_a_patch_and_the_expert_is_told_what_it_may_change(product):
    model = product.script([FIX, FINISH])
    write_files(product.folder, {"a=b.py": codecs.BOM_UTF8 + HIDDEN.encode()})

    result = product.json(
        *("delegate", "debugger", "Fix add", "--may-change", "test_calc.py::test_double"),
        *("--accept-file", "test_hidden.py=../a=b.py", "--accept", "pytest test_hidden.py"),
    )

    assert (result["verdict"], result["filesChanged"]) == ("proven", ["calc.py"])
    told = text_sent(model.requests[0])
    assert re.search("meant to change these tests.*test_calc.py::test_double", told)
    assert "test_hidden" not in told


@pytest.mark.parametrize(
    ("flag", "remedy"),
    [
        ("test_a.py", "write PATH=SOURCE"),
        ("test_a.py=absent.py", "relative to the current folder"),
        ("test_a.py=.", "give a file"),
        ("test_a.py=binary", "give a text file"),
        ("test_a.py=large", "shorten or split"),
        ("../test_a.py=good", "relative to the repository root"),
        ("/tmp/test_a.py=good", "relative to the repository root"),
        ("./good.py=good", "give each PATH once"),
    ],
)
def test_a_wrong_accept_file_is_refused_with_a_remedy(user, monkeypatch, flag, remedy):
    write_files(user.home, {"binary": b"\x89PNG\0", "large": "x" * 1_000_001, "good": HIDDEN})
    monkeypatch.chdir(user.home)

    printed = user.run("run", "Fix", "--accept-file", "good.py=good", "--accept-file", flag, code=2)

    assert "--accept-file" in printed.err and remedy in printed.err


def test_a_script_from_windows_can_be_run(tmp_path):
    (tmp_path / "script").write_bytes("set -e\r\ntrue\r\n".encode("utf-16"))

    (file,) = read_acceptance_files([f"check.sh={tmp_path}/script"])

    assert file.content == "set -e\ntrue\n"


def test_the_verdict_comes_before_the_models_claim(product):
    claim = calls(call("finish", summary="All tests pass."))
    model = product.script([BREAK, claim], retry={"max_attempts": 1})
    host = product.serve()
    assignment = {"role": "debugger", "task": "Fix add", "mayChangeTests": ["test_add"]}
    (started,) = host.call("expert_delegate", assignments=[assignment])["executions"]
    execution_id = started["executionId"]
    while host.call("expert_wait", executionIds=[execution_id])["status"] == "timed-out":
        pass

    reply = host.call("expert_result", executionId=execution_id)
    (row,) = host.call("expert_status")["recentCompleted"]
    shown, listed = product.cli("result", execution_id).stdout, product.cli("status").stdout

    assert re.search("meant to change these tests.*test_add", text_sent(model.requests[0]))
    assert list(reply)[:4] == ["executionId", "status", "verdict", "reason"]
    assert reply["result"]["summaryBy"] == "model"
    assert row["verdict"] == "failed" and "test_double" in row["reason"]
    assert re.match("Verdict +failed .*test_double", shown)
    assert "The model says: All tests pass." in shown
    assert re.search("failed .*test_double", listed) and "All tests pass" not in listed


def test_the_evidence_is_shown(capsys):
    gate = GateReport(
        verdict="proven",
        reason="It passes.",
        basis="existing-tests",
        acceptance="passed-with-own-tests",
        changed_assertions=[
            {"path": "test_a.py", "line": 4, "before": "a == 1", "after": "a == 2"}
        ],
        parts=["", "api"],
        untested=["web/app.js"],
        runs=[{"name": "baseline lint", "command": "ruff check", "exit_code": 0}],
    )

    console().print(labelled(verdict_rows(gate)))

    shown = " ".join(capsys.readouterr().out.split())
    assert "Basis existing-tests" in shown and "Acceptance passed-with-own-tests" in shown
    assert "test_a.py:4 - a == 1 + a == 2" in shown
    assert "Parts tested . api Not tested web/app.js" in shown
    assert "without the patch (ruff check): exit code 0" in shown


def test_what_tests_write_stays_out_of_the_patch_and_the_experts_files_stay_in(product):
    writes = "def test_log():\n    open('shop.db', 'w').close()\n"
    write_files(product.project, {"test_log.py": writes})
    line = "printf Fixed > NEWS && python -m pytest -q"
    generator = "python -c \"open('table' + '.csv', 'w')\" && python -m pytest -q"
    runs = [calls(call("run", command=command)) for command in (line, generator)]
    model = product.script([FIX, *runs, FINISH])

    result = product.json("delegate", "debugger", "Fix add")

    assert result["filesChanged"] == ["NEWS", "calc.py", "table.csv"]
    assert "Left out of the patch: shop.db (written by a test run or a build)." in result["risks"]
    assert "stay out of your patch: shop.db" in model.requests[2].messages[-1]["content"]


def test_a_named_test_that_still_fails_is_not_called_broken():
    gate = GateReport(
        verdict="failed", reason="", broken=("a", "b"), still_failing=("b",), log_path=""
    )
    rows = {label: value.plain for label, value in verdict_rows(gate)}
    assert (rows["Broken"], rows["Red before"]) == ("a", "b")
