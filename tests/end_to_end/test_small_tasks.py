"""Three calls for a fix; several patches at once; a rebase; a follow-up; a test first."""

import json
import re

import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.host import PATIENCE_S, Refused
from tests.support.product import BUGGY, FINISH, FIX, text_sent
from tests.support.projects import git, write_files

TRIPLE = "\n\ndef triple(a):\n    return a * 3\n"
NEW_TEST = "\n\ndef test_triple():\n    import calc\n\n    assert calc.triple(2) == 6\n"


def write(path, content):
    return calls(call("write_file", path=path, content=content))


def edit(old, new):
    return calls(call("edit_file", path="calc.py", old=old, new=new))


def applied(host, **arguments):
    while (reply := host.call("expert_apply", **arguments))["status"] == "running":
        pass
    return reply


def test_a_fix_takes_three_calls_and_a_follow_up_knows_the_task_and_shows_its_change(product):
    long_report = calls(call("finish", summary="Done. " * 600, risks=["A risk. " * 50] * 5))
    model = product.script([FIX, long_report, edit("a + b", "b + a"), FINISH])
    host = product.serve()

    started = host.call(
        "expert_delegate", role="debugger", task="Mend the sum.", mustPass=["test_add"]
    )
    first = started["executionId"]
    waited = host.text(
        "expert_wait", executionIds=[first], includeResult=True, timeoutMs=PATIENCE_S * 900
    )
    assert host.call("expert_apply", executionId=first)["status"] == "applied"

    (brief,) = json.loads(waited)["results"]
    assert len(waited.encode()) <= len(brief["diff"].encode()) + 1_200
    assert (brief["verdict"], brief["result"]["gate"]["basis"]) == ("proven", "check")
    assert "+    return a + b" in brief["diff"] and "test_add" in brief["reason"]
    again = host.call("expert_result", executionId=first, detail="brief")
    assert (again["diff"], again["verdict"]) == (brief["diff"], "proven")

    following = host.call("expert_delegate", role="debugger", task="Swap them.", basedOn=first)
    second = following["executionId"]
    assert "reminders" in started and "reminders" not in following
    assert host.result(second)["sinceParent"]["filesChanged"] == ["calc.py"]
    assert "The original task was:\nMend the sum." in text_sent(model.requests[2])
    since = host.call("expert_result", executionId=second, sinceParent=True)["diff"]
    assert "-    return a + b\n+    return b + a" in since
    assert applied(host, executionId=second, recheck=False)["status"] == "applied"
    assert "b + a" in (product.project / "calc.py").read_text()


def test_patches_are_gated_together_and_one_that_conflicts_is_rebased(product):
    uses_double = "from calc import double\n\n\ndef test_it():\n    assert double(1) == 2\n"
    resolved = BUGGY["calc.py"].replace("a - b", "a + b  # sum")
    model = product.script(
        [
            *(FIX, FINISH),
            *(write("extra.py", "ONE = 1\n"), write("test_extra.py", uses_double), FINISH),
            *(edit("a * 2", "a + 4"), FINISH),
            *(edit("a - b", "a - b  # sum"), FINISH),
            *(FINISH, write("calc.py", resolved), FINISH),
        ]
    )
    host = product.serve()
    fix, _ = host.work(acceptanceCommand="python -m pytest test_calc.py::test_add")
    extra, _ = host.work(task="Add ONE.", acceptanceCommand="python -c 'import extra'")
    clashing, _ = host.work(task="Double otherwise.")
    comment, _ = host.work(task="Comment on the sum.")

    refused = applied(host, executionIds=[extra, clashing])
    assert (refused["status"], refused["verdict"]) == ("refused", "failed")
    shown = product.cli("apply", fix, extra, "last", code=1).stdout
    assert f"expert-council rebase {comment[5:13]}" in shown and "basedOn" not in shown
    assert git(product.project, "status", "--short") == ""

    both = applied(host, executionIds=[fix, extra])
    assert (both["status"], both["verdict"]) == ("applied", "proven")
    assert both["files"] == ["calc.py", "extra.py", "test_extra.py"]
    assert [run["name"] for run in both["gate"]["runs"]].count("original") == 1

    with pytest.raises(Refused, match="exec_nowhere"):  # not for want of a role and a task
        host.call("expert_delegate", assignments=[{"basedOn": "exec_nowhere", "rebase": True}])
    rebased = product.json("rebase", comment, "--apply")
    assert "These files hold conflicts" in text_sent(model.requests[-3])
    assert "It leaves conflict markers in calc.py" in text_sent(model.requests[-2])
    assert "-    return a + b\n+    return a + b  # sum" in rebased["diff"]
    assert (product.project / "calc.py").read_text() == resolved
    report = product.json("report")
    assert (report["patches"], report["appliedPatches"]) == (5, 3)


def test_the_dear_model_writes_a_test_which_once_approved_is_frozen_for_the_cheap_one(product):
    test = write("test_calc.py", BUGGY["test_calc.py"] + NEW_TEST)
    loosened = write("test_calc.py", BUGGY["test_calc.py"] + NEW_TEST.replace("assert ", "# "))
    fix = write("calc.py", BUGGY["calc.py"] + TRIPLE)
    model = product.script(
        {"cheap": [fix, FINISH, loosened, FINISH], "strong": [test, FINISH, test, FINISH]},
        gate={"min_verdict": "proven"},
    )
    command, host = ("run", "Add triple(a).", "--test-first"), product.serve()
    with pytest.raises(Refused, match="passes no check"):
        host.delegate(goal="failing-test", mustPass=["test_add"])

    declined = product.json(*command, "--apply", code=1)
    assert (declined["status"], declined["verdict"]) == ("success", "no-regression")
    assert "test_calc.py::test_triple" in declined["gate"]["stillFailing"]
    assert "not approved" in declined["notApplied"]
    assert git(product.project, "status", "--short") == ""

    done = product.cli(*command, typed="y\n")
    assert "+def test_triple" in done.stderr
    assert re.search(r"Verdict +proven", done.stdout) and re.search(r"Basis +check", done.stdout)
    assert [request.model for request in model.requests] == ["strong"] * 4 + ["cheap"] * 2
    assert "2 files, +10 -0" in product.cli("diff", "last", "--stat").stdout

    write_files(product.project, {"README": "moved"})
    reply = product.json("apply", "last")
    assert (reply["verdict"], reply["treeMoved"]) == ("proven", True)
    assert reply["files"] == ["calc.py", "test_calc.py"]
    assert re.search(r"project .*proven, applied .*Add triple", product.cli("status").stdout)
    assert product.json("report")["saving"]["comparedWith"] == "local/strong"

    _, cheated = host.work(task="Make it pass.", basedOn=declined["executionId"], model="cheap")
    assert cheated["gate"]["verdict"] == "needs-review"
