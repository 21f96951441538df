"""Reviewers of the user's own change: what they are given, and what is made of their findings."""

import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.host import Refused
from tests.support.product import BUGGY, text_sent
from tests.support.projects import git, write_files

BROKEN = BUGGY["calc.py"].replace("a * 2", "a * 3")
FINDINGS = ["calc.py:6 triples.", "calc.py:60 is unsafe.", "It feels wrong."]


def opinion(judgement, findings=()):
    return calls(call("finish", summary="Read it.", judgement=judgement, findings=findings))


def test_two_families_get_the_diff_the_evidence_and_the_commits(product):
    read = calls(call("read_file", path="calc.py"))
    script = {
        "claude-haiku-4-5": [read, opinion("reject", FINDINGS)],
        "claude-sonnet-4-5": [read, opinion("reject", FINDINGS)],
        "qwen3-coder": [opinion("approve")],
    }
    model = product.script(script, prices=[1, 1, 30])
    git(product.project, "checkout", "-qb", "topic")
    git(write_files(product.project, {"calc.py": BROKEN}), "commit", "-qam", "Triple it")
    git(product.project, "checkout", "-q", "main")

    reply = product.json("review", "Speed it up.", "--head", "topic", code=1)

    assert (reply["gate"]["verdict"], reply["judgement"]) == ("failed", "reject")
    claude, qwen = sorted(reply["reviews"], key=lambda review: review["model"])
    assert (qwen["model"], qwen["judgement"]) == ("local/qwen3-coder", "approve")
    assert claude["findings"] == [
        "calc.py:6 triples.",
        "[no such line: calc.py:60] calc.py:60 is unsafe.",
        "[cites no line] It feels wrong.",
    ]
    for told in map(text_sent, model.requests):
        for part in ("Speed it up.", "+    return a * 3", "Triple it", "assert 12 == 8"):
            assert part in told
    last = [request for request in model.requests if "claude" in request.model][-1]
    assert "a * 3" in last.messages[-1]["content"]


def test_with_no_engine_a_reader_still_gets_the_diff_and_nothing_passes(product):
    no_engine = {"DOCKER_HOST": f"unix://{product.folder}/no-engine"}
    model = product.script([opinion("approve"), opinion("approve", ["calc.py:7 is odd."])])
    host = product.serve(**no_engine)

    assert "Nothing changed" in host.work("reviewer", against="HEAD")[1]["summary"]
    write_files(product.project, {"calc.py": BROKEN, ".env": "TOKEN=canary\n"})
    for arguments, said in [
        ({"role": "reviewer", "against": "mian"}, "no branch, tag or commit"),
        ({"role": "debugger", "against": "HEAD"}, "is for a role that reads"),
    ]:
        with pytest.raises(Refused, match=said):
            host.delegate(**arguments)
    assert model.requests == []

    _, result = host.work("verifier", against="HEAD")
    shown = product.cli("review", "--markdown", code=1, **no_engine).stdout

    assert (result["judgement"], result.get("gate")) == ("approve", None)
    assert "No test was run." in result["risks"][0]
    for told in map(text_sent, model.requests):
        assert "+    return a * 3" in told
        assert "No test was run on it." in told
        assert "canary" not in told
    assert "### local/only: approve" in shown
    assert "no such line: calc.py:7" in shown
    judged = next(row for row in product.json("status")["recentCompleted"] if row["kind"] == "gate")
    with pytest.raises(Refused, match="your own change"):
        host.delegate(basedOn=judged["id"])


def test_a_reader_with_against_returns_the_verdict_of_the_callers_check(product):
    product.script([opinion("approve")])
    write_files(product.project, {"calc.py": BUGGY["calc.py"].replace("a - b", "a + b")})

    _, result = product.serve().work("reviewer", against="main", mustPass=["test_add"])

    assert (result["gate"]["verdict"], result["gate"]["basis"]) == ("proven", "check")
    assert (result["judgement"], result.get("patchPath")) == ("approve", None)


def test_a_reader_learns_nothing_of_hidden_acceptance_files(product):
    model = product.script([opinion("reject")])
    write_files(product.project, {"calc.py": f"{BUGGY['calc.py']}# a remark\n"})
    hidden = {"path": "test_canary.py", "content": "def test_canary():\n    assert 'canary' == 1\n"}

    _, result = product.serve().work("reviewer", against="main", acceptanceFiles=[hidden])

    told = text_sent(model.requests[0])
    assert "canary" in result["gate"]["reason"]
    assert "failed" in told and "canary" not in told
