"""A slip of the user's costs little, and its message leads to the cause."""

import pytest

from orchestrator.demo.model_server import call, calls, fail
from tests.support.product import BREAK, FINISH, FIX, KEY
from tests.support.projects import write_files

WRITE = ("delegate", "implementation-worker", "Fix add")
LOOK = ("delegate", "scout", "Look")


def test_correcting_an_address_lifts_the_marker_that_it_earned(product):
    model = product.script([fail(404, "Not found."), FINISH])
    right = product.config.read_text()
    product.config.write_text(right.replace(model.base_url, f"{model.base_url}/typo"))

    assert "path of the base_url" in product.cli(*LOOK, code=1).stdout
    assert "marked unavailable" in product.cli(*LOOK, code=2).stderr
    product.config.write_text(right)

    assert product.json(*LOOK)["status"] == "success"


def test_correcting_a_key_lifts_its_marker_and_doctor_shows_it_until_then(product):
    product.script([fail(401, "Bad key."), FINISH], security={"workspaceStrategy": "read-only"})
    product.cli(*LOOK, code=1)

    assert "Marked: " in product.cli("doctor").stdout
    product.config.write_text(product.config.read_text().replace(KEY, f"{KEY}2"))

    assert "Marked: " not in product.cli("doctor").stdout
    assert product.json(*LOOK)["status"] == "success"


@pytest.mark.parametrize("typo", ["tset_calc.py", "test_calc.py::test_ad"])
def test_a_typo_in_the_acceptance_command_costs_one_attempt(product, typo):
    product.script([FIX, FINISH])

    result = product.json(*WRITE, "--accept", f"pytest {typo}", code=1)

    assert "check its spelling" in result["gate"]["reason"]
    assert result["executionMetadata"]["attempts"] == 1


@pytest.mark.parametrize(
    ("check", "verdict"),
    [("test_new.py::test_new", "proven"), ("--doctest-modules new.py", "self-tested")],
)
def test_a_check_that_waits_for_a_module_is_no_typo(product, check, verdict):
    write_files(product.project, {"test_new.py": "import new\n\n\ndef test_new():\n    pass\n"})
    create = calls(call("write_file", path="new.py", content="'''\n>>> 1\n1\n'''\n"))
    product.script([FIX, FINISH, create, FINISH])

    result = product.json(*WRITE, "--accept", f"pytest {check}")

    assert (result["gate"]["verdict"], result["executionMetadata"]["attempts"]) == (verdict, 2)


def test_a_wildcard_denies_and_an_entry_that_matches_nothing_is_named(product):
    product.script({"a-1": [], "b": [FINISH]}, security={"workspaceStrategy": "read-only"})
    product.write_data("route-policy.json", {"system": {"deny": ["local/a*", "retired"]}})

    done = product.cli(*LOOK)

    assert "local/b" in done.stdout
    assert "match no model: retired." in done.stderr
    assert "match no model: retired." in product.cli("doctor").stdout


def test_an_emptied_route_policy_allows_nothing(product):
    model = product.script([FINISH])
    (product.data / "route-policy.json").write_text("\n")

    assert "is empty" in product.cli(*LOOK, code=2).stderr
    assert not model.requests


def test_a_key_variable_without_braces_is_named_and_never_sent(product):
    product.script([FINISH])
    product.config.write_text(product.config.read_text().replace(KEY, "$MY_KEY"))

    assert "${NAME}" in product.cli(*LOOK, code=2).stderr


def test_applying_what_is_there_already_says_so_and_leaves_nothing_to_undo(product):
    product.script([FIX, FINISH])
    execution_id = product.json(*WRITE)["executionId"]
    source = product.project / "calc.py"
    source.write_text(source.read_text().replace("a - b", "a + b"))

    assert "nothing was written" in product.cli("apply", execution_id).stdout
    assert "nothing to undo" in product.cli("apply", execution_id, "--undo", code=1).stdout
    assert "a + b" in source.read_text()


def test_a_run_says_why_each_attempt_failed_and_that_nothing_was_applied(product):
    missing = calls(call("read_file", path="nowhere.py"))
    product.script([missing, BREAK, FINISH, FINISH])

    done = product.cli(*WRITE, "--apply", code=1)

    assert "read_file failed: nowhere.py" in done.stderr
    assert "failed It breaks test_calc.py::test_double." in done.stderr
    assert "local/only, attempt 2" in done.stderr
    assert "Attempt 1, local/only: It breaks" in done.stdout
    assert "Not applied" in done.stdout


def test_check_fails_on_a_broken_prepare_step_and_shows_its_output(product):
    write_files(product.project, {".expert-council.yaml": "prepare: mkae generated\n"})

    assert "mkae: command not found" in product.cli("check", code=1).stdout


def test_with_no_questions_the_expert_does_not_wait(product):
    ask = calls(call("request_decision", question="Which?"))
    model = product.script([ask, FINISH], security={"expertLifetime": "detached"})

    done = product.cli("delegate", "planner", "Plan", "--no-questions")

    assert "The expert asks" not in done.stderr
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["help", "run"], 0, "--accept"),
        (["--config", "x", "models"], 2, "Flags go after the command"),
        (["run", "fix", "the", "bug"], 2, "Put quotes"),
        (["run", "Fix", "--reasoning-level", "hgih"], 2, '"high"'),
    ],
)
def test_a_mistyped_command_line_gets_a_hint(product, arguments, code, said):
    done = product.cli(*arguments, code=code)

    assert said in done.stdout + done.stderr


def test_consult_names_a_key_that_is_not_set_also_in_json(product):
    product.script([])
    product.config.write_text(product.config.read_text().replace(KEY, "${NO_SUCH_KEY}"))

    error = product.json("consult", "Why?", code=2)["error"]

    assert error["type"] == "configuration_error"
    assert "${NO_SUCH_KEY}, which is not set" in error["message"]
