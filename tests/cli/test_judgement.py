"""What a reviewer or a verifier thinks of a patch, and what `run` does about it."""

import re

import pytest

from orchestrator.demo.model_server import call, calls, fail, say
from tests.support.product import FINISH, FIX, text_sent
from tests.support.projects import git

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
