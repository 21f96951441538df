"""What a verdict decides: the status, a retry, a dearer model, and whether a patch is applied."""

import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.product import FINISH, FIX, text_sent
from tests.support.projects import write_files


def paid(model):
    return [request.model for request in model.requests if len(request.messages) <= 2]


def test_a_patch_that_nothing_checked_is_not_applied(product):
    write_files(product.project, {"test_calc.py": None})
    garble = calls(call("write_file", path="calc.py", content="def add(:\n"))
    model = product.script({"cheap": [garble, FINISH], "strong": [garble, FINISH]})

    result = product.json("delegate", "implementation-worker", "Tidy up.", "--apply", code=1)

    assert "unverified" in str(result) and len(paid(model)) == 1
    assert "a - b" in (product.project / "calc.py").read_text()


@pytest.mark.parametrize(
    ("checks", "says"),
    [
        ({"acceptanceCommand": "pytset -q"}, "pytset: command not found"),
        ({"acceptanceCommand": "pytest --fial-fast"}, "--fial-fast"),
        ({"acceptanceFiles": [{"path": "check.sh", "content": "false"}]}, "give acceptanceCommand"),
    ],
)
def test_a_check_that_can_never_pass_pays_no_model(product, checks, says):
    model = product.script([FIX, FINISH])

    _, result = product.serve().work(**checks)

    assert (result["status"], model.requests) == ("failed", [])
    assert says in str(result)


def test_an_absent_database_buys_no_retry(product):
    test = (
        "import socket\n\ndef test_stored():\n    socket.create_connection(('127.0.0.1', 5999))\n"
    )
    write_files(product.project, {"test_store.py": test})
    model = product.script({"cheap": [FIX, FINISH], "strong": [FIX, FINISH]})

    _, result = product.serve().work(mustPass=["test_stored"])

    assert (result["status"], result["gate"]["verdict"]) == ("partial", "unverified")
    assert "Connection refused" in result["gate"]["reason"]
    assert paid(model) == ["cheap"]


def test_a_check_with_an_old_failure_gets_one_retry_with_the_same_model(product):
    write_files(product.project, {"test_old.py": "def test_old():\n    assert 6 * 9 == 42\n"})
    note = calls(call("write_file", path="NOTES", content="test_old is not mine."))
    model = product.script({"cheap": [FIX, FINISH, note, FINISH], "strong": [FIX, FINISH]})

    _, result = product.serve().work(acceptanceCommand="pytest")

    assert (result["gate"]["verdict"], paid(model)) == ("needs-review", ["cheap", "cheap"])
    assert "assert (6 * 9) == 42" in text_sent(model.requests[-1])


def test_a_red_test_that_nobody_named_allows_no_cheap_first_try(product):
    model = product.script({"cheap": [FIX, FINISH], "strong": [FIX, FINISH]})

    _, result = product.serve().work()

    assert (result["gate"]["verdict"], result["gate"]["basis"]) == ("proven", "existing-tests")
    assert paid(model) == ["strong"]


def test_testing_a_follow_up_again_does_not_credit_it_with_its_parents_fix(product):
    remark = calls(call("write_file", path="notes.py", content="NOTE = 1\n"))
    product.script([FIX, FINISH, remark, FINISH])
    host = product.serve()
    follow_up, result = host.work(basedOn=host.work()[0])
    (product.project / "README").write_text("An edit of the user's.\n")

    reply = host.call("expert_apply", executionId=follow_up)

    assert (result["gate"]["verdict"], reply["verdict"]) == ("no-regression", "no-regression")
