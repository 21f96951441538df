"""The gate alone, with no model, no key and no configuration."""

import json

import pytest

from tests.support.host import Refused
from tests.support.product import BUGGY
from tests.support.projects import git, write_files

FIXED = BUGGY["calc.py"].replace("a - b", "a + b")
BROKEN = BUGGY["calc.py"].replace("a * 2", "a * 3")


@pytest.fixture
def product(product):
    del product.env["EXPERT_COUNCIL_CONFIG"]
    return product


def test_a_change_that_breaks_a_test_fails_whatever_settings_it_brings(product):
    write_files(product.project, {"calc.py": BROKEN, ".expert-council.yaml": "test: 'true'\n"})

    shown = product.cli("gate", code=1).stdout

    assert "the working files against HEAD: 2 files, +2 -1" in shown
    assert "failed  It breaks test_calc.py::test_double" in shown
    assert "assert 12 == 8" in shown
    assert "the base's settings were used" in shown
    (row,) = product.json("status")["recentCompleted"]
    assert (row["kind"], row["verdict"]) == ("gate", "failed")
    assert product.cli("result", row["id"]).stdout == shown
    assert "+    return a * 3" in product.cli("diff", row["id"]).stdout
    assert "your own change" in product.json("apply", row["id"], code=1)["message"]

    host = product.serve()
    waited = host.text("expert_wait", executionIds=[row["id"]], includeResult=True)
    (brief,) = json.loads(waited)["results"]
    assert len(waited.encode()) <= 1_200 and "diff" not in brief
    (failure,) = brief["result"]["failures"]
    assert failure["name"] == "test_calc.py::test_double" and "12 == 8" in failure["output"]
    asked = host.call("expert_result", executionId=row["id"], detail="brief", includeDiff=True)
    assert "+    return a * 3" in asked["diff"]


def test_a_change_to_a_withheld_file_alone_is_not_shown_as_no_files(product):
    git(write_files(product.project, {".env": "PASSWORD=one\n"}), "add", "-f", ".env")
    git(product.project, "commit", "-qm", "Add the settings")
    write_files(product.project, {".env": "PASSWORD=two\n"})

    done = product.cli("gate", code=1)

    assert "against HEAD: 1 withheld file\n" in done.stdout
    assert "0 files" not in done.stdout and "the expert" not in done.stdout + done.stderr


def test_a_host_has_a_patch_judged_by_its_check(product):
    patch = git(write_files(product.project, {"calc.py": FIXED}), "diff")
    git(product.project, "checkout", "-q", ".")
    host = product.serve()

    with pytest.raises(Refused, match="no branch, tag or commit 'mian'"):
        host.call("expert_gate", against="mian")
    started = host.call("expert_gate", patch=patch, mustPass=["test_calc.py::test_add"])
    result = host.result(started["executionId"])
    assert (result["status"], result["gate"]["verdict"]) == ("success", "proven")
    assert result["gate"]["basis"] == "check"
    assert result["diffStat"] == {"files": 1, "insertions": 1, "deletions": 1}
    assert git(product.project, "status", "--porcelain", "--ignored") == ""

    write_files(product.project, {"calc.py": BROKEN, ".cursorignore": "test_calc.py\n"})
    result = host.result(host.call("expert_gate")["executionId"])
    assert (result["status"], result["gate"]["verdict"]) == ("partial", "needs-review")
    assert "test_calc.py (marked secret in .cursorignore)" in result["gate"]["reason"]
    assert host.call("expert_cleanup", executionId=started["executionId"])["status"] == "cleaned"


def test_no_change_needs_no_engine_and_a_change_says_that_it_does(product):
    no_engine = {"DOCKER_HOST": f"unix://{product.folder}/no-engine"}

    reply = product.json("gate", **no_engine)
    assert (reply["gate"], reply["diffStat"]["files"]) == (None, 0)
    assert "Docker" in product.cli("gate", "--min-verdict", "proven", code=1, **no_engine).stderr
