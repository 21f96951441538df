"""What a reviewer or a verifier thinks of a patch, and what `run` does about it."""

import re

import pytest

from orchestrator.demo.model_server import call, calls, fail, say
from tests.support.product import FINISH, FIX, text_sent
from tests.support.projects import git, write_files

TASK = "Implement the feature that add() adds, and document it"
DOCUMENT = calls(call("write_file", path="NEWS", content="add() adds.\n"))
REJECT = calls(call("finish", summary="Not met.", judgement="reject", findings=["No document."]))
APPROVE = calls(call("finish", summary="Met.", judgement="approve"))


@pytest.mark.parametrize(
    ("role", "turn", "judgement"),
    [
        (
            "reviewer",
            calls(call("finish", summary="No.", judgement="Reject", status="failed")),
            "reject",
        ),
        ("verifier", say('Checked. {"summary": "Met.", "judgement": "approve"}'), "approve"),
        ("verifier", FINISH, "unsure"),
        ("scout", REJECT, None),
    ],
)
def test_only_reviewers_and_verifiers_have_a_judgement(product, role, turn, judgement):
    model = product.script([turn])

    result = product.json("delegate", role, "Look")

    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[0].body["tools"]}
    assert ("judgement" in tools["finish"]["parameters"]["properties"]) == bool(judgement)
    assert (result["status"], result.get("judgement")) == ("success", judgement)


def test_a_rejected_patch_goes_back_and_is_applied_once_it_is_approved(product):
    model = product.script([FIX, FINISH, REJECT, DOCUMENT, FINISH, APPROVE])

    result = product.json("run", TASK, "--must-pass", "test_add", "--apply")

    sent_back = text_sent(model.requests[3])
    for part in (TASK, "must pass: test_add", "No document.", "+    return a + b"):
        assert part in sent_back
    assert "+add() adds." in text_sent(model.requests[5])
    assert (result["verdict"], result["judgement"]) == ("proven", "approve")
    assert git(product.project, "status", "--short") == " M calc.py\n?? NEWS\n"


def test_a_second_rejection_ends_the_run_and_nothing_is_applied(product):
    model = product.script([FIX, FINISH, REJECT, DOCUMENT, FINISH, REJECT])

    shown = product.cli("run", TASK, "--apply", code=1).stdout

    assert len(model.requests) == 6
    assert re.search(r"Verdict .*\nJudgement +reject +by the verifier", shown)
    assert git(product.project, "status", "--short") == ""
    product.cli("apply", re.search(r"anyway, run `expert-council apply (\w+)`", shown)[1])
    assert (product.project / "NEWS").exists()


@pytest.mark.parametrize("then", [[FINISH], [DOCUMENT, FINISH, fail(400, "Down.")]])
def test_a_rejection_holds_if_the_follow_up_or_the_second_look_comes_to_nothing(product, then):
    product.script([FIX, FINISH, REJECT, *then], retry={"max_attempts": 1})

    result = product.json("run", TASK, "--apply", code=1)

    assert result["judgement"] == "reject" and "rejected" in result["notApplied"]
    assert git(product.project, "status", "--short") == ""


@pytest.mark.parametrize(
    ("turns", "why"),
    [
        ([FINISH, fail(400, "Down.")], "The verifier completed no look"),
        (
            [calls(call("write_file", path=".husky/pre-push", content="ls")), FINISH, APPROVE],
            ".husky",
        ),
    ],
)
def test_a_patch_that_nobody_reviewed_or_that_acts_by_itself_is_left_to_apply(product, turns, why):
    product.script([FIX, *turns], retry={"max_attempts": 1})

    result = product.json("run", TASK, "--apply", code=1)

    assert why in result["notApplied"]
    assert git(product.project, "status", "--short") == ""


def test_the_last_result_of_a_run_is_its_patch_and_not_its_review(product):
    product.script([FIX, FINISH, APPROVE])

    execution_id = product.json("run", TASK)["executionId"]

    assert product.json("result", "last")["executionId"] == execution_id


def test_one_readers_report_opens_no_ignored_file_to_the_next(product):
    write_files(product.project, {".gitignore": "dump.sql\n", "dump.sql": "canary\n"})
    report = calls(call("finish", summary="See dump.sql"))
    model = product.script([report, calls(call("read_file", path="dump.sql")), APPROVE])

    product.json("run", "Review the architecture")

    seen = text_sent(model.requests[2])
    assert "See dump.sql" in seen and "canary" not in seen
