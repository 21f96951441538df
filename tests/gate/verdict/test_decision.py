"""The verdict, from made-up evidence."""

from dataclasses import replace

import pytest

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.comparison import disagreements
from orchestrator.gate.verdict.evidence import Edits, Lint, Part, Run
from tests.support.evidence import EDITED, OUTCOMES, check, decision, exiting, run, with_status_only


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


def test_a_file_that_starts_loading_proves_only_if_none_of_its_tests_is_red():
    assert decision("!t.py", "+a +b").verdict == "proven"
    result = decision("!t.py", "+a -b", must_pass=("a",))
    assert (result.verdict, result.earns_one_retry) == ("needs-review", True)
    assert "t.py::b" in result.reason


@pytest.mark.parametrize(
    ("after", "unloaded", "sources", "verdict"),
    [
        ("+a -b !u.py", 3, ("calc.py",), "unverified"),
        ("+a -b !u.py", 2, ("calc.py",), "no-regression"),
        ("+a -b !u.py", 3, (), "no-regression"),
        ("+a +b !u.py", 3, ("calc.py",), "proven"),
    ],
    ids=["most", "half", "no code changed", "a test shows the change"],
)
def test_where_many_tests_do_not_load(after, unloaded, sources, verdict):
    part = Part(folder="", changed=("calc.py",), sources=sources, suites=("suite",))

    result = decision("+a -b !u.py", after, parts=(part,), unloaded_tests={"u.py": unloaded})

    assert result.verdict == verdict


def test_new_tests_make_up_for_none_that_do_not_load_but_their_error_may_be_the_task():
    part = Part(folder="", changed=("calc.py",), sources=("calc.py",), suites=("suite",))
    more = {"parts": (part,), "unloaded_tests": {"u.py": 3}}
    undone = run("+a !u.py", detail="ImportError: cannot import name 'total' from 'calc'")

    assert decision("+a !u.py", "+a !u.py", "+a +b +c +d !u.py", **more).verdict == "unverified"
    assert decision(undone, undone, **more).verdict == "no-regression"


def test_a_red_test_behind_a_crash_has_no_baseline():
    assert decision(run("-a", End.CRASHED), "+a -b").verdict == "needs-review"
    assert decision(run("-a", End.CRASHED), "+a +b").verdict == "proven"
    # A runner may not say which test crashed it.
    assert decision(run("+a", End.CRASHED), "+a +b", must_pass=("b",)).verdict == "proven"


def test_a_crash_on_both_sides_leaves_the_tests_behind_it_unknown():
    result = decision(run("-a -b", End.CRASHED), run("+a -b", End.CRASHED))
    assert result.verdict == "needs-review"


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ("+f[x] +f[y] -f[z]", "no-regression"),
        ("+f[x] +f[y] +f[z]", "needs-review"),
        ("+f[x] -f[y] -f[z]", "failed"),
        ("+f[x] +f[y]", "needs-review"),
    ],
)
def test_a_parameter_whose_id_changed_proves_nothing(after, verdict):
    assert decision("-f[1] +f[2] +f[3]", after).verdict == verdict


def test_a_script_that_now_reaches_its_runner_had_no_baseline():
    stopped = with_status_only(1)
    assert decision(stopped, "+a +b").verdict == "proven"
    assert decision(stopped, "+a -b").verdict == "needs-review"


def test_an_exit_status_alone_fails_a_patch_and_proves_only_as_the_callers_check():
    red, green = (
        Run({"suite": SuiteReport.of([Case("suite", OUTCOMES[s], exit_only=True)])}) for s in "-+"
    )
    assert decision(green, red).verdict == "failed"
    assert decision(red, green).verdict == "no-regression"
    assert decision(red, green, acceptance=check(red, green)).verdict == "proven"
    early = decision(red, green, acceptance=check(red, green), new_exits=("cli.py",))
    assert early.verdict == "needs-review"


def test_exit_status_and_report_must_agree():
    floor = exiting(1, "+a +b", "FAIL Required test coverage of 100% not reached")
    result = decision("+a +b", floor)
    assert result.verdict == "failed" and "coverage of 100%" in result.reason
    assert decision(exiting(1, "-a +b"), floor).verdict == "needs-review"
    assert decision(floor, floor).verdict == "no-regression"
    assert (
        decision("+a", "+a", acceptance=check(exiting(1, "-a"), exiting(0, "-a"))).verdict
        == "failed"
    )


def test_an_expected_failure_counts_when_it_passes_or_is_named():
    known = Case("t.py::a", Outcome.SKIPPED, "t.py", expected_to_fail=True)
    marked = Run({"suite": SuiteReport.of([known, Case("t.py::b", Outcome.PASSED, "t.py")])})
    assert decision(marked, "+a +b").verdict == "proven"
    assert decision(marked, marked, must_pass=("t.py",)).verdict == "no-regression"
    assert decision(marked, marked, must_pass=("t.py::a",)).verdict == "failed"


def test_a_script_that_fails_on_both_sides_and_names_no_test_shows_nothing():
    alone = with_status_only(2, "make test", "cannot load such file -- prism")
    result = decision(alone, alone)
    assert (result.verdict, result.is_hopeless) == ("unverified", False)
    assert "`make test`" in result.reason and "prism" in result.reason
    beside_a_suite = Run({**alone.reports, **run("+a").reports})
    assert decision(beside_a_suite, beside_a_suite).verdict == "no-regression"


@pytest.mark.parametrize("form", ["CAUSE {}", "{} CAUSE"])
def test_a_long_crash_keeps_its_cause_at_either_end(form):
    crashed = run("!t.py", detail=form.format("from somewhere\n" * 200))
    reason = decision(crashed, crashed).reason
    assert "CAUSE" in reason and len(reason) < 600


def test_a_test_that_finishes_on_the_base_and_is_cut_off_with_the_patch_fails_it():
    result = decision("-a +b", run("+a", End.INTERRUPTED))
    assert (result.verdict, list(result.broken)) == ("failed", ["t.py::b"])


def test_tests_left_out_for_time_on_both_sides_need_a_review():
    result = decision(run("-a", End.INTERRUPTED), run("+a", End.INTERRUPTED))
    assert result.verdict == "needs-review"


def test_a_failure_that_an_interrupted_baseline_never_reached_is_not_blamed():
    assert decision(run("+a", End.INTERRUPTED), run("+a -b", End.INTERRUPTED)).broken == {}


def test_a_crash_after_a_working_baseline_is_the_patchs_fault():
    result = decision("+a", run("", End.CRASHED))
    assert (result.verdict, result.is_hopeless) == ("failed", False)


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
    assert (result.verdict, result.is_hopeless) == ("unverified", True)
    assert says in result.reason


def test_new_tests_are_not_blamed_for_a_broken_environment():
    broken = run("!t.py", detail="No module named 'numpy'")
    assert decision(broken, broken, "!t.py !u.py").verdict == "unverified"


@pytest.mark.parametrize("tests", ["", "~a"])
def test_no_test_is_unverified_but_no_fault_of_the_environment(tests):
    result = decision(tests, tests)
    assert (result.verdict, result.is_hopeless) == ("unverified", False)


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


def test_one_suite_does_not_stand_in_for_another_of_a_touched_project():
    before, after = (
        Run({**run(t).reports, "core": SuiteReport(end=End.CRASHED)}) for t in ("-a", "+a")
    )
    assert decision(before, after, parts=(API,)).verdict == "proven"
    both = replace(API, suites=("suite", "core"))
    assert decision(before, after, parts=(both,)).verdict == "needs-review"


@pytest.mark.parametrize("permitted", ["a", "t.py::a", "t.py::[a]*", "*::a"])
def test_a_test_that_may_change_is_the_models_own(permitted):
    more = {"edits": EDITED, "may_change": (permitted,), "own_on_base": run("-a")}
    assert decision("+a +b", "-a +b", "+a +b", **more).verdict == "self-tested"
    assert decision("+a +b", "-a +b", "+a +b", must_pass=("a",), **more).verdict == "self-tested"
    assert decision("+a +b", "-a +b", "-a +b", **more).verdict == "failed"
    assert decision("+a +b", "-a -b", "+a +b", **more).verdict == "needs-review"
    hidden = check("-c", "+c")
    assert decision("+a +b", "-a +b", "+a +b", acceptance=hidden, **more).verdict == "proven"


def test_data_that_may_change_excuses_no_edit_of_a_test():
    data = frozenset({"expected.txt"})
    more = {"may_change": tuple(data), "own_on_base": run("-a")}
    edits = Edits(tests=data, permitted=data)
    assert decision("+a", "-a", "+a", edits=edits, **more).verdict == "self-tested"
    edits = Edits(tests=data | {"t.py"}, permitted=data)
    assert decision("+a", "-a", "+a", edits=edits, **more).verdict == "needs-review"


def test_a_follow_up_is_not_proven_by_what_its_parent_fixed():
    assert decision("-a", "+a", is_follow_up=True, own_on_base=run("+a")).verdict == "no-regression"
    assert decision("-a", "+a", is_follow_up=True, own_on_base=run("-a")).verdict == "proven"
    assert decision("-a", "+a", is_follow_up=True, must_pass=("a",)).verdict == "proven"


WEB = Part(folder="web", changed=("web/a.js",), sources=("web/a.js",))
API = Part(folder="api", changed=("api/a.py",), sources=("api/a.py",), suites=("suite",))


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [
        ({"parts": (API,)}, "proven"),
        ({"parts": (API, WEB)}, "unverified"),
        ({"parts": (replace(WEB, is_installed=False),)}, "unverified"),
        ({"base_install_failure": "an outage"}, "unverified"),
        ({"environment_gaps": ("The project asks for Python 3.7.",)}, "needs-review"),
        ({"not_installed": ("six",)}, "needs-review"),
        ({"left_out": ("ninth",)}, "needs-review"),
        ({"newly_flaky": {"t.py::b"}}, "needs-review"),
    ],
)
def test_a_known_gap_decides_and_excuses_no_regression(gap, verdict):
    assert decision("-a +b", "+a +b", **gap).verdict == verdict
    assert decision("-a +b", "+a -b", **gap).verdict == "failed"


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
        (linted(status=2), "needs-review"),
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


def test_a_linter_whose_settings_the_patch_removed_does_not_fail_it():
    edits, clean = Edits(runner=frozenset({"mypy.ini"})), linted(status=0)
    found = linted("a.py:1: error: x")
    assert decision(clean, clean, found, edits=edits).verdict == "needs-review"
    assert decision(clean, found, found, edits=edits).verdict == "failed"


def test_a_fix_that_wrote_to_the_tests_proves_nothing():
    result = decision("-a +b", "+a +b", tampered=frozenset({"t.py"}))
    assert result.verdict == "needs-review"
    assert "writes to tests: t.py" in result.reason


@pytest.mark.parametrize("end", [End.CRASHED, End.INTERRUPTED])
def test_an_edit_to_a_test_file_does_not_explain_a_run_that_stops(end):
    stopped = run("", end)
    assert decision("+a", stopped, stopped, edits=EDITED, may_change=("t.py",)).verdict == "failed"


def test_a_test_that_may_change_may_not_be_skipped_by_the_code():
    assert decision("+a", "~a", "~a", edits=EDITED, may_change=("a",)).verdict == "needs-review"


def test_a_test_file_that_may_change_unfreezes_no_other():
    edits = replace(EDITED, permitted=EDITED.tests)
    result = decision(
        "+a +u.py::b", "+a -u.py::b", "+a +u.py::b", edits=edits, may_change=("t.py",)
    )
    assert result.verdict == "needs-review"


def test_a_renamed_test_file_needs_a_review_and_does_not_fail():
    before, own = "+a -b", "+u.py::a -u.py::b"
    assert decision(before, "!t.py", own, edits=EDITED).verdict == "needs-review"
    runs = check("+a", "!t.py", "+u.py::a")
    assert (
        decision("+a", "!t.py", "+u.py::a", edits=EDITED, acceptance=runs).verdict == "needs-review"
    )


def test_a_test_that_a_crash_cuts_off_now_and_then_is_not_flaky():
    whole, cut_off = run("+a", End.CRASHED).reports, run("", End.CRASHED).reports
    assert disagreements(whole, cut_off, ["t.py::a"]) == frozenset()
    assert disagreements(run("+a").reports, cut_off, ["t.py::a"]) == {"t.py::a"}


def test_an_expected_failure_that_turns_red_is_broken():
    known = Case("t.py::a", Outcome.SKIPPED, "t.py", expected_to_fail=True)
    marked = Run({"suite": SuiteReport.of([known, Case("t.py::b", Outcome.PASSED, "t.py")])})
    assert decision(marked, "-a +b").verdict == "failed"
    assert decision(marked, marked, "-a +b", edits=EDITED).verdict == "failed"


def test_a_coverage_floor_that_only_the_patchs_settings_meet_needs_a_review():
    runs, settings = ("+a", exiting(1, "+a"), "+a"), frozenset({"pytest.ini"})
    assert decision(*runs, edits=Edits(runner=settings)).verdict == "needs-review"
    permitted = Edits(runner=settings, permitted=settings)
    assert decision(*runs, edits=permitted).verdict == "no-regression"


def test_where_no_test_ran_on_the_base_a_new_red_test_is_not_outweighed_by_a_green_one():
    result = decision("!a", "!a", "!a +ok -bad", own_on_base=run("!a -ok"))
    assert result.verdict == "unverified"


@pytest.mark.parametrize(("lowers", "verdict"), [(False, "no-regression"), (True, "needs-review")])
def test_new_tests_may_meet_a_coverage_floor_that_the_patch_leaves_alone(lowers, verdict):
    edits = Edits(runner=frozenset({"pytest.ini"}), changes_coverage=lowers)
    assert decision("+a", exiting(1, "+a"), "+a +b", edits=edits).verdict == verdict
