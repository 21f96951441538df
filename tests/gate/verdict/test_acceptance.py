"""The verdict with the caller's acceptance check, from made-up evidence."""

from dataclasses import replace

import pytest

from orchestrator.domain.test_results import End
from orchestrator.gate.verdict.evidence import Edits, Run
from tests.support.evidence import EDITED, check, decision, exiting, run, with_status_only

REFUSED = "ConnectionRefusedError: [Errno 111] Connection refused"
NOT_FOUND = exiting(4, "", "ERROR: not found: /workspace/t.py::new")


@pytest.mark.parametrize(
    ("runs", "verdict", "outcome", "says"),
    [
        (check("-c", "+c"), "proven", "passed", "acceptance check"),
        (check("+c", "+c"), "no-regression", "already-passed", "already passed"),
        (check("~c", "+c"), "no-regression", "already-passed", "skipped"),
        (check("-c", "+c", flaky={"t.py::c"}), "needs-review", "flaky", "pass and fail"),
        (check("-c", "-c"), "failed", "failed", "t.py::c. The cause: assert 0 == 1"),
        (check("-c +d", "+c ~d"), "failed", "failed", "t.py::d"),
        (check("!t.py", "+c ~d"), "needs-review", "passed", "skipped"),
        (check(NOT_FOUND, NOT_FOUND), "failed", "failed", "finds no such test"),
        (check("-c -d", "+c -d"), "needs-review", "failed", "t.py::d"),
        (check("-c -d", "+c -d", command="pytest t.py::c t.py::d"), "failed", "failed", "t.py::d"),
        (check("-c -d", "+c -d", files={"t.py"}), "failed", "failed", "t.py::d"),
        (check(*[run("!c", detail=REFUSED)] * 2), "unverified", "not-run", "Connection refused"),
        (check("-c", "-c", unrun_files=("x.sh",)), "unverified", "not-run", "acceptanceCommand"),
    ],
)
def test_with_an_acceptance_check_no_other_test_proves(runs, verdict, outcome, says):
    result = decision("-a", "+a", acceptance=runs)
    assert (result.verdict, result.check) == (verdict, outcome)
    assert says in result.reason


def in_two_suites(first, second):
    return Run({"one": run(first).reports["suite"], "two": run(second).reports["suite"]})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (("-c -d", "~c -d"), ("-c +d", "~c +d"), "failed"),
        (("-c -d", "-c -d"), ("-c +d", "+c +d"), "failed"),
        (("-c -d", "~c -d"), ("+c +d", "~c +d"), "proven"),
    ],
)
def test_no_suite_hides_what_a_test_did_in_another(before, after, verdict, order):
    base, patched = in_two_suites(*before[::order]), in_two_suites(*after[::order])
    given = check(base, patched, command=None, files={"t.py"})
    assert decision(base, patched, acceptance=given).verdict == verdict
    assert decision(base, patched, must_pass=("c", "d")).verdict == verdict


def test_an_exit_status_that_a_new_script_decides_is_no_proof():
    runs = check(with_status_only(2), with_status_only(0))
    result = decision("+a", "+a", acceptance=runs, decided_by_new_scripts={"suite"})
    assert (result.verdict, result.check) == ("no-regression", "passed-with-own-tests")


def test_only_a_check_ties_a_proof_to_the_task():
    assert decision("-a", "+a").basis == "existing-tests"
    assert decision("-a", "+a", must_pass=("a",)).basis == "check"
    assert decision("+a", "+a", "+a +b", own_on_base=run("-b")).basis == "own-tests"
    assert decision("+a", "+a").basis == "none"


def test_a_check_does_not_stand_in_for_a_suite_that_cannot_run():
    crashed = run("", End.CRASHED)
    assert decision(crashed, crashed, acceptance=check("-c", "+c")).verdict == "unverified"


@pytest.mark.parametrize(
    ("error", "task", "is_hopeless"),
    [
        (REFUSED, "", True),
        ("No module named 'numpy'", "", True),
        ("No module named 'rebate'", "rebate", False),
        ("sh: 1: pg_dump: not found", "", True),
        ("cli.py: error: unrecognized arguments: --json", "", False),
        ("Cannot find module '../rebate'", "", False),
        ("ImportError: cannot import name 'rebate'", "", False),
    ],
)
def test_only_what_no_patch_could_fix_buys_no_other_model(error, task, is_hopeless):
    red = run("+a !u.py", detail=error)
    for checks in ({"must_pass": ("u.py::b",)}, {"acceptance": check(red, red)}):
        result = decision(red, red, task_words={task}, **checks)
        assert (result.is_hopeless, result.verdict == "failed") == (is_hopeless, not is_hopeless)


@pytest.mark.parametrize(
    ("why", "verdict"),
    [
        ("needs a GPU", "unverified"),
        ("could not import 'torch': No module named 'torch'", "unverified"),
        ("could not import 'rebate': No module named 'rebate'", "failed"),
    ],
)
@pytest.mark.parametrize("command", ["pytest -m gpu", "pytest t.py::c"])
def test_a_check_that_is_skipped_on_both_sides_fails_only_for_a_module_of_the_task(
    command, why, verdict
):
    skipped = run("~c ~d")
    (report,) = skipped.reports.values()
    report.cases.update({test: replace(case, detail=why) for test, case in report.cases.items()})
    runs = check(skipped, skipped, command=command)
    assert decision("+a", "+a", acceptance=runs, task_words={"rebate"}).verdict == verdict


@pytest.mark.parametrize("before", ["-c", "+c", "!t.py"])
def test_a_check_that_only_the_patch_skips_fails(before):
    assert decision("+a", "+a", acceptance=check(before, "~c")).verdict == "failed"


def test_a_check_whose_tests_now_pass_and_that_fails_as_it_did_needs_a_review():
    floor = "FAIL Required test coverage of 90% not reached. Total: {}%"
    runs = check(exiting(1, "-c", floor.format(71)), exiting(1, "+c", floor.format(74)))
    result = decision("+a", "+a", acceptance=runs)
    assert (result.verdict, result.earns_one_retry) == ("needs-review", False)
    assert (
        decision("+a", "+a", acceptance=replace(runs, before=exiting(1, "-c"))).verdict == "failed"
    )


def test_a_check_that_passes_only_with_edited_tests_needs_a_review():
    result = decision("+a", "-a", "+a", edits=EDITED, acceptance=check("+a", "-a", "+a"))
    assert (result.verdict, result.check) == ("needs-review", "passed-with-own-tests")
    assert decision("-a", "-a", "+a", edits=EDITED, must_pass=("a",)).verdict == "needs-review"


@pytest.mark.parametrize(
    ("on_base", "verdict"), [("-new", "self-tested"), ("+new", "no-regression")]
)
def test_a_check_that_names_the_models_own_test_proves_nothing(on_base, verdict):
    runs = check(NOT_FOUND, NOT_FOUND, "+new", on_base)
    assert decision("+a", "+a", "+a +new", acceptance=runs).verdict == verdict


def test_a_changed_doctest_may_be_what_passes_a_check_that_names_no_test():
    runs = check(with_status_only(1), with_status_only(0))
    edits = Edits(inline={"m.py": frozenset({"m.half"})})
    assert decision("+a", "+a", edits=edits, acceptance=runs).verdict == "needs-review"


@pytest.mark.parametrize(
    ("other", "given", "verdict"),
    [
        ("~b", {"command": "pytest t.py::a t.py::b"}, "unverified"),
        ("~u.py", {"command": "pytest t.py u.py"}, "unverified"),
        ("~u.py::b", {"command": None, "files": {"t.py", "u.py"}}, "unverified"),
        ("~Windows::a", {"command": "pytest ./t.py::a './t.py::Windows::a'"}, "unverified"),
        ("+b_all ~b", {"command": "pytest -k 'a or b or b_all'"}, "unverified"),
        ("+b_all ~b", {"command": "pytest -k 'a or b'"}, "proven"),
        ("~Windows::a", {"command": "pytest t.py::a"}, "proven"),
        ("~a[2]", {"command": "pytest t.py::a"}, "proven"),
        ("~Windows::a", {"command": "pytest -k a"}, "proven"),
        ("~b", {"command": "pytest t.py"}, "proven"),
    ],
)
def test_a_check_has_not_run_if_a_test_that_it_names_is_skipped(other, given, verdict):
    runs = check(f"-a {other}", f"+a {other}", **given)
    assert decision("+x", "+x", acceptance=runs).verdict == verdict
