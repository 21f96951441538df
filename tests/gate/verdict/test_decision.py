"""The verdict, from made-up evidence."""

import pytest

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Acceptance, Edits, Evidence, Lint, Run

OUTCOMES = {"+": Outcome.PASSED, "-": Outcome.FAILED, "~": Outcome.SKIPPED, "!": Outcome.ERROR}
EDITED = Edits(tests=frozenset({"t.py"}))


def run(tests, end=End.COMPLETE, detail="", **more):
    """`+a -b ~c` passes, fails and skips those tests of t.py; `!u.py` did not load."""
    cases = {}
    for sign, name in ((word[0], word[1:]) for word in tests.split()):
        test = name if ".py" in name else f"t.py::{name}"
        file = test.partition("::")[0]
        cases[test] = Case(test, OUTCOMES[sign], file, detail, group=test == file)
    return Run({"suite": SuiteReport(cases, end, output="the runner's output")}, **more)


def decision(baseline, original, own=None, **more):
    runs = [run(each) if isinstance(each, str) else each for each in (baseline, original, own)]
    return decide(Evidence(*runs, **more))


def test_tests_that_were_already_red_are_listed_and_not_blamed():
    result = decision("-a -b +c", "+a -b +c")
    assert (result.verdict, result.fixed) == ("proven", ("t.py::a",))
    assert (result.still_failing, result.broken) == (("t.py::b",), {})


@pytest.mark.parametrize("after", ["+a -b", "+a ~b", "+a"])
def test_a_test_that_breaks_or_vanishes_outweighs_a_fix(after):
    result = decision("-a +b", after)
    assert (result.verdict, list(result.broken)) == ("failed", ["t.py::b"])


def test_a_skipped_test_that_starts_to_pass_proves_nothing():
    assert decision("~a +b", "+a +b").verdict == "no-regression"


def test_a_flaky_test_counts_neither_way():
    flaky = frozenset({"t.py::a", "t.py::b"})
    assert decision("-a +b +c", "+a -b +c", flaky=flaky).verdict == "no-regression"


def test_a_file_that_stops_loading_breaks_each_of_its_tests():
    result = decision("+a +b +u.py::c", "!t.py +u.py::c")
    assert list(result.broken) == ["t.py::a", "t.py::b"]


def test_a_file_that_starts_loading_fixes_only_its_passing_tests():
    result = decision("!t.py", "+a -b")
    assert (result.verdict, result.fixed) == ("proven", ("t.py::a",))
    assert result.still_failing == ("t.py::b",)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ("+f[x] +f[y] -f[z]", "no-regression"),
        ("+f[x] +f[y] +f[z]", "proven"),
        ("+f[x] -f[y] -f[z]", "failed"),
        ("+f[x] -f[y]", "failed"),
        ("+f[x] +f[y]", "failed"),
    ],
)
def test_parameter_ids_that_follow_the_code_are_compared_by_their_counts(after, verdict):
    assert decision("-f[1] +f[2] +f[3]", after).verdict == verdict


def test_a_script_that_now_reaches_its_runner_is_compared_by_its_exit_status():
    stopped = Run({"suite": SuiteReport.of([Case("suite", Outcome.FAILED)])})
    assert decision(stopped, "+a +b").fixed == ("suite",)


def test_a_script_that_fails_on_both_sides_and_names_no_test_shows_nothing():
    red = SuiteReport.of(
        [Case("make test", Outcome.FAILED, detail="cannot load such file -- prism")]
    )
    alone = Run({"make test": red})
    result = decision(alone, alone)
    assert (result.verdict, result.environment_broken) == ("unverified", False)
    assert "`make test`" in result.reason and "prism" in result.reason
    beside_a_suite = Run({"make test": red, **run("+a").reports})
    assert decision(beside_a_suite, beside_a_suite).verdict == "no-regression"


@pytest.mark.parametrize("form", ["CAUSE {}", "{} CAUSE"])
def test_a_long_crash_keeps_its_cause_at_either_end(form):
    crashed = run("!t.py", detail=form.format("from somewhere\n" * 200))
    reason = decision(crashed, crashed).reason
    assert "CAUSE" in reason and len(reason) < 600


def test_tests_missing_from_an_interrupted_run_neither_passed_nor_vanished():
    result = decision("+a +b -c", run("+a", End.INTERRUPTED))
    assert (result.verdict, result.fixed, result.broken) == ("no-regression", (), {})


def test_a_failure_that_an_interrupted_baseline_never_reached_is_not_blamed():
    assert decision(run("+a", End.INTERRUPTED), run("+a -b", End.INTERRUPTED)).broken == {}


def test_a_crash_after_a_working_baseline_is_the_patchs_fault():
    result = decision("+a", run("", End.CRASHED))
    assert (result.verdict, result.environment_broken) == ("failed", False)


@pytest.mark.parametrize(
    ("baseline", "more", "says"),
    [
        (run("", End.CRASHED), {}, "the runner's output"),
        (run("!t.py", detail="No module named 'numpy'"), {}, "numpy"),
        (run("", End.CRASHED), {"base_install_failure": "no such package"}, "no such package"),
        (run("", End.INTERRUPTED), {}, "gate.timeout_ms"),
        (run("+a", modules={"calc": "/deps/calc.py"}, foreign=("calc",)), {}, "/deps/calc.py"),
    ],
)
def test_a_broken_environment_is_reported_as_that(baseline, more, says):
    result = decision(baseline, baseline, must_pass=("t.py::a",), **more)
    assert (result.verdict, result.environment_broken) == ("unverified", True)
    assert says in result.reason


def test_new_tests_are_not_blamed_for_a_broken_environment():
    broken = run("!t.py", detail="No module named 'numpy'")
    assert decision(broken, broken, "!t.py !u.py").verdict == "unverified"


@pytest.mark.parametrize("tests", ["", "~a"])
def test_no_test_is_unverified_but_no_fault_of_the_environment(tests):
    result = decision(tests, tests)
    assert (result.verdict, result.environment_broken) == ("unverified", False)


def test_the_first_tests_of_a_project_can_test_themselves():
    assert decision("", "", "+a", own_on_base=run("!t.py")).verdict == "self-tested"


def test_an_old_test_does_not_count_for_sharing_a_file_with_a_new_import():
    result = decision("+a", "+a", "+a", own_on_base=run("!t.py"), edits=EDITED)
    assert result.verdict == "no-regression"


def test_an_old_test_that_was_made_stricter_counts():
    result = decision("+a", "+a", "+a", own_on_base=run("-a"), edits=EDITED)
    assert result.verdict == "self-tested"


def test_editing_one_test_does_not_excuse_breaking_its_neighbour():
    result = decision("+a +b", "-a -b", "+a -b", edits=EDITED)
    assert (result.verdict, list(result.broken)) == ("failed", ["t.py::b"])


def test_a_fix_that_also_removes_a_passing_test_needs_review():
    assert decision("-a +b", "+a +b", "+a", edits=EDITED).verdict == "needs-review"


def test_a_test_whose_own_text_changed_never_proves():
    edits = Edits(inline={"m.py": frozenset({"m.half"})})
    result = decision("-m.py::pkg.m.half +a", "+m.py::pkg.m.half +a", edits=edits)
    assert (result.verdict, result.fixed) == ("needs-review", ())


def test_a_doctest_that_no_suite_runs_may_be_edited():
    edits = Edits(inline={"m.py": frozenset({"m.half"})})
    assert decision("-a", "+a", edits=edits).verdict == "proven"


@pytest.mark.parametrize(
    ("acceptance", "verdict", "says", "hopeless"),
    [
        (Acceptance.FIXED, "proven", "acceptance check", False),
        (Acceptance.ALREADY_PASSED, "no-regression", "already passed", False),
        (Acceptance.FLAKY, "no-regression", "flaky", False),
        (Acceptance.FAILS, "failed", "fails", False),
        (Acceptance.CANNOT_RUN, "failed", "not found", True),
    ],
)
def test_with_an_acceptance_check_no_other_test_proves(acceptance, verdict, says, hopeless):
    result = decision("-a", "+a", acceptance=acceptance)
    assert (result.verdict, result.environment_broken) == (verdict, hopeless)
    assert says in result.reason


def test_an_acceptance_check_proves_where_no_suite_works():
    crashed = run("", End.CRASHED)
    assert decision(crashed, crashed, acceptance=Acceptance.FIXED).verdict == "proven"


def test_an_acceptance_check_that_fails_in_a_broken_environment_buys_no_other_model():
    broken = run("!t.py", detail="No module named 'numpy'")
    result = decision(broken, broken, acceptance=Acceptance.FAILS)
    assert (result.verdict, result.environment_broken) == ("failed", True)
    assert "numpy" in result.reason


@pytest.mark.parametrize(
    "wish",
    ["d/t.py::C::a[1]", "d/t.py::C::a", "./d/t.py::C", "t.py::C::a", "d.t.C.a", "a", "d/t.py"],
)
def test_must_pass_takes_an_id_as_people_write_it(wish):
    before, after = "-d/t.py::C::a[1] ~d/t.py::s -u.py::ab", "+d/t.py::C::a[1] ~d/t.py::s -u.py::ab"
    assert decision(before, after, must_pass=(wish,)).verdict == "proven"


def test_with_must_pass_another_fixed_test_does_not_prove():
    assert decision("+a -b", "+a +b", must_pass=("a",)).verdict == "no-regression"


@pytest.mark.parametrize("state", ["-a +b", "~a +b"])
def test_a_must_pass_test_that_does_not_pass_fails_the_patch(state):
    result = decision(state, state, must_pass=("a",))
    assert (result.verdict, result.environment_broken) == ("failed", False)


def test_a_must_pass_test_that_still_awaits_its_code_fails_the_patch():
    waiting = run("!t.py", detail="cannot import name 'triple'")
    result = decision(waiting, waiting, must_pass=("t.py::a",))
    assert (result.verdict, result.environment_broken) == ("failed", False)
    assert decision(waiting, "+a", must_pass=("t.py::a",)).verdict == "proven"


def test_a_mistyped_must_pass_is_named_and_buys_no_other_model():
    result = decision("-test_add", "+test_add", must_pass=("t.py::test_ad",))
    assert (result.verdict, result.environment_broken) == ("failed", True)
    assert "the nearest is t.py::test_add" in result.reason


def test_only_a_build_that_the_patch_broke_is_blamed():
    broken = run("+a", build_failures={"python": "error"})
    assert decision("+a", broken).verdict == "failed"
    assert decision(broken, broken).verdict == "no-regression"


def linted(*findings, status=1):
    return run("+a", lints={"mypy": Lint(status, findings)})


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (linted("a.py:40:2: error: bad type"), "no-regression"),
        (linted("moved.py:1:1: error: bad type"), "no-regression"),
        (linted(status=0), "no-regression"),
        (linted(status=2), "no-regression"),
        (linted("a.py:3:1: error: bad type", "a.py:9:1: error: bad type"), "failed"),
        (linted("a.py:3:1: error: worse type"), "failed"),
    ],
)
def test_a_type_check_that_is_already_red_counts_by_its_new_findings(after, verdict):
    assert decision(linted("a.py:3:1: error: bad type"), after).verdict == verdict


def test_a_finding_that_only_the_patchs_configuration_hides_needs_review():
    edits = Edits(runner=frozenset({"mypy.ini"}))
    clean = linted(status=0)
    assert decision(clean, linted("a.py:1: error: x"), clean, edits=edits).verdict == "needs-review"


def test_a_fix_that_wrote_to_the_tests_proves_nothing():
    result = decision("-a +b", "+a +b", tampered=frozenset({"t.py"}))
    assert result.verdict == "needs-review"
    assert "writes to tests: t.py" in result.reason


def test_other_fixes_do_not_stand_in_for_an_acceptance_check_that_did_not_run():
    result = decision("-a +b", "+a +b", acceptance=Acceptance.NOT_RUN)
    assert result.verdict == "no-regression"
    assert "give acceptanceCommand" in result.reason
