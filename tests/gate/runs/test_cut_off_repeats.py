"""What a comparison relies on when time cuts off the runs that are to confirm it."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.domain.test_results import NEVER_ENDED, End, Outcome
from orchestrator.gate.runs.confirmation import Side, confirm
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from tests.support.evidence import EDITED, check, decision, run

T = frozenset({"t.py::t"})


def cut(tests, **more):
    return run(tests, End.INTERRUPTED, **more)


def crash(tests):
    return run(tests, End.CRASHED)


def stopped_in(name, tests="", end=End.CRASHED):
    last, earlier = run(f"!{name}", end, NEVER_ENDED).reports["suite"], run(tests)
    return Run({"suite": replace(last, cases=earlier.cases | last.cases)})


def both(one, other):
    return Run({"one": one.reports["suite"], "other": other.reports["suite"]})


class Runs:
    """Gives each side's further runs in turn: on the base the chosen tests, and then whole runs."""

    def __init__(self, **by_tree):
        self.by_tree = by_tree

    async def run(self, spec, again=None):
        return self.by_tree[spec.tree].pop(0)

    async def forget(self, spec):
        pass


def confirmed(on_base, with_patch, is_stored=False):
    runs = Runs(base=on_base[1:], patched=with_patch[1:])
    base = Side(RunSpec(None, "base", ()), on_base[0])
    patched = Side(RunSpec(None, "patched", ()), with_patch[0])
    return asyncio.run(confirm(runs, runs, base, patched, is_stored=is_stored))


def verdict_after(on_base, with_patch, is_stored=False, **more):
    seen = confirmed(on_base, with_patch, is_stored)
    doubts = {name: getattr(seen, name) for name in ("flaky", "newly_flaky", "unconfirmed")}
    return decision(seen.baseline, with_patch[0], **doubts, **more).verdict


@pytest.mark.parametrize(
    ("on_base", "with_patch", "verdict"),
    [
        pytest.param(
            [run("+a -t"), run("-t")], [run("+a +t")], "proven", id="a fix that is confirmed"
        ),
        pytest.param(
            [run("+a -t"), cut("")], [run("+a +t")], "no-regression", id="a fix that is not run"
        ),
        pytest.param(
            [run("+a -t"), run("+t"), cut("+a"), cut("+a")],
            [run("+a +t")] * 3,
            "no-regression",
            id="a fix whose test passes alone, and is in no whole run",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a"), run("+a +t")],
            [run("+a -t")] * 3,
            "failed",
            id="a broken test that one whole run of the base does not get to",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a"), run("+a -t")],
            [run("+a -t")] * 3,
            "no-regression",
            id="one that fails in the other",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), run("+a +t"), run("+a +t")],
            [run("+a -t", inconsistent=T), cut("+a"), cut("+a")],
            "needs-review",
            id="a broken test that is skipped alone",
        ),
        pytest.param(
            [run("+a +t"), run("+t"), run("+a +t"), run("+a +t")],
            [cut("+a -t", inconsistent=T), cut("+a -t"), cut("+a")],
            "failed",
            id="a broken test that one whole run confirms",
        ),
        pytest.param(
            [cut("+a +t"), run("+t"), cut("+a +t"), cut("+a +t")],
            [cut("+a -t", inconsistent=T), cut("+a +t")],
            "needs-review",
            id="a test that fails once in a suite that is too long",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a -t"), cut("+a -t")],
            [run("+a -t")],
            "no-regression",
            id="a baseline that is out of date, and no whole run to replace it",
        ),
        pytest.param(
            [crash("+a !c"), run("+c +t"), cut("+a"), run("+a +c +t")],
            [run("+a +c +t")] * 3,
            "no-regression",
            id="a test behind a crash that does not come again",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), cut("+a"), crash("+a")],
            [run("+a -t")] * 3,
            "failed",
            id="a broken test that no whole run of the base gets to",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), run("+a +t"), run("+a +t")],
            [run("+a -t"), run("+a ~t"), crash("+a")],
            "failed",
            id="a broken test that is then skipped or missing, and never passes",
        ),
        pytest.param(
            [run("+a -t"), run("-t"), run("+a -t"), run("+a -t")],
            [run("+a +t", inconsistent=T), cut("+a"), cut("+a")],
            "no-regression",
            id="a fix whose test passes only once",
        ),
        pytest.param(
            [run("+a +t"), run("+t"), run("+a +t"), run("+a +t")],
            [run("+a -t", inconsistent=T), cut("+a"), cut("+a")],
            "needs-review",
            id="a test that fails only once",
        ),
        pytest.param(
            [run("+a +t"), run("!t"), cut("+a"), run("+a !t")],
            [run("+a !t")] * 3,
            "no-regression",
            id="a test whose fixture now fails on the base too",
        ),
        pytest.param(
            [crash("+a"), run("+t"), cut("+a +t"), run("+a +t")],
            [run("+a +t")] * 3,
            "no-regression",
            id="a test behind a crash that passes in a run that is cut off",
        ),
        pytest.param(
            [run("+a +t -u"), run("~t -u"), run("+a +t -u"), crash("+a -u")],
            [run("+a -t +u")] * 3,
            "failed",
            id="a broken test that one run of the base crashes before",
        ),
        pytest.param(
            [run("+a -t"), run("+t"), run("+a -t"), run("+a -t")],
            [run("+a +t")] * 3,
            "proven",
            id="a fix whose test fails in each whole run of the base",
        ),
        pytest.param(
            [crash("+a !c"), run("+c +t"), crash("+a !c"), crash("+a !c")],
            [run("+a +c +t")] * 3,
            "proven",
            id="a fix for a crash that comes in each whole run",
        ),
        pytest.param(
            [run("+a ~t -u"), run("+t -u"), run("+a +t -u"), run("+a +t -u")],
            [run("+a -t +u"), run("+a +t +u"), run("+a -t +u")],
            "needs-review",
            id="a test that runs on the base by now, and is flaky only with the patch",
        ),
        pytest.param(
            [run("+a -t -u"), run("-t -u"), run("+a -t -u"), run("+a -t -u")],
            [run("+a ~t +u", inconsistent=T), cut("+a"), cut("+a")],
            "needs-review",
            id="a red test that the patch skips, and no whole run gets to",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a"), crash("+a -t")],
            [run("+a -t +n")] * 3,
            "no-regression",
            id="a new test is not behind a crash that came only later",
        ),
        pytest.param(
            [run("+a +t -u"), run("~t -u"), run("+a ~t -u"), cut("+a -u")],
            [run("+a ~t +u")] * 3,
            "proven",
            id="a test that the base skips by now too",
        ),
        pytest.param(
            [run("+a !u.py"), run("+u.py::t"), cut("+a +u.py::t"), cut("+a +u.py::t")],
            [run("+a +u.py::t -u.py::z")] * 3,
            "needs-review",
            id="a red test in a file that loads by now, and that no run of the base gets to",
        ),
    ],
)
def test_a_test_without_a_result_neither_proves_nor_excuses(on_base, with_patch, verdict):
    assert verdict_after(on_base, with_patch) == verdict


def test_a_test_that_fails_on_the_base_by_now_is_told_from_one_that_the_patch_broke():
    earlier, today = run("+t +u"), run("-t +u")
    seen = confirmed([earlier, today, today, today], [run("-t -u")] * 3)

    assert seen.now_failing(["t.py::t", "t.py::u"], earlier) == T


def test_a_stored_failure_that_only_the_last_whole_run_corrects_excuses_no_broken_test():
    on_base = [run("+a -t -u"), run("+t -u"), cut("+a -u"), run("+a +t -u")]

    assert verdict_after(on_base, [run("+a -t +u")] * 3, is_stored=True) == "failed"


@pytest.mark.parametrize(
    ("again", "verdict"),
    [
        ([run("-t -u")], "proven"),
        ([cut("-u")], "needs-review"),
        ([stopped_in("t", "-u", End.INTERRUPTED)], "needs-review"),
        ([run("-u +t"), cut("+a -u"), cut("+a -u")], "needs-review"),
        ([crash("-u"), cut("+a -u"), cut("+a -u")], "needs-review"),
        ([crash("-u"), cut("+a -u"), run("+a -u -t")], "proven"),
    ],
)
def test_a_stored_failure_excuses_a_red_test_only_if_it_is_seen_again(again, verdict):
    on_base = [run("+a -u -t"), *again]

    assert verdict_after(on_base, [run("+a +u -t")] * 3, is_stored=True) == verdict


@pytest.mark.parametrize(("whole", "verdict"), [("+v.py::x", "failed"), ("-v.py::x", "proven")])
def test_a_file_that_does_not_load_alone_confirms_no_stored_failure(whole, verdict):
    on_base = [run("-u -v.py::x"), run("-u !v.py"), *[run(f"-u {whole}")] * 2]

    assert verdict_after(on_base, [run("+u -v.py::x")] * 3, is_stored=True) == verdict


@pytest.mark.parametrize(
    ("error", "whole", "verdict"),
    [
        ("ValueError: /tmp/tmpb_c:8 has expired", [], "proven"),
        ("ImportError: no total", ["-u +v.py::x"] * 2, "failed"),
        ("ImportError: no total", ["-u !v.py"] * 2, "proven"),
    ],
)
def test_a_stored_failure_to_load_excuses_another_error_only_if_seen_again(error, whole, verdict):
    on_base = [
        run("-u !v.py", detail="ValueError: /tmp/tmpa:7 has expired"),
        run("-u"),
        *map(run, whole),
    ]

    assert verdict_after(on_base, [run("+u !v.py", detail=error)], is_stored=True) == verdict


def test_a_stored_failure_to_load_that_no_whole_run_gets_to_excuses_no_other_error():
    on_base = [run("-u !v.py", detail="ValueError: expired"), run("-u"), cut("-u"), cut("-u")]
    with_patch = run("+u !v.py", detail="ImportError: no total")

    assert verdict_after(on_base, [with_patch], is_stored=True) == "needs-review"


def test_a_test_that_is_known_to_be_flaky_need_not_fail_again():
    on_base = [run("-u -t", flaky=T), run("-u +t")]

    assert verdict_after(on_base, [run("+u +t")], own=run("+u -t +n.py::new")) == "proven"


def test_a_stored_failure_that_one_suite_confirms_is_not_confirmed_in_another():
    on_base = [both(run("-u -t"), run("+a -t")), both(run("-u -t"), cut(""))]
    with_patch = both(run("+u -t"), run("+a -t"))

    assert verdict_after(on_base, [with_patch], is_stored=True) == "needs-review"


@pytest.mark.parametrize(
    ("on_base", "with_patch"),
    [
        ([stopped_in("c", "+a"), stopped_in("c")], "+a -c +z"),
        ([stopped_in("c", "-t"), stopped_in("c"), *[stopped_in("c", "-t")] * 2], "-t +c +z"),
    ],
)
def test_a_crash_that_comes_again_confirms_what_the_baseline_says(on_base, with_patch):
    assert verdict_after(on_base, [run(with_patch)] * 3, is_stored=True) == "proven"


@pytest.mark.parametrize(
    ("stored", "alone", "today"),
    [
        ("+a +t", stopped_in("t"), stopped_in("t", "+a")),
        ("+a +t +z", stopped_in("t"), stopped_in("t", "+a")),
        ("+a +t +z", run("-t +z"), cut("+a -t")),
    ],
)
def test_a_patch_that_stops_just_as_the_base_does_by_now_has_not_failed(stored, alone, today):
    on_base = [run(stored), alone, today, today]

    assert verdict_after(on_base, [today] * 3, is_stored=True) == "needs-review"


def test_a_stored_failure_is_seen_again_under_a_parameter_that_differs_in_each_run():
    on_base = [run("+a -u -t[1]"), run("+a -u -t[3]")]

    assert verdict_after(on_base, [run("+a +u -t[2]")], is_stored=True) == "proven"


@pytest.mark.parametrize(("own", "verdict"), [("+u +t", "proven"), ("+u -t", "needs-review")])
def test_a_fix_that_time_cut_off_is_not_excused_if_the_patchs_own_tests_fail_it(own, verdict):
    on_base = [run("-u -t"), cut("-u")]

    assert verdict_after(on_base, [run("+u +t")], own=run(own), edits=EDITED) == verdict


@pytest.mark.parametrize(
    ("again", "verdict"),
    [
        ([run("!u.py")], "proven"),
        ([cut("")], "needs-review"),
        ([run("+u.py::t"), cut(""), run("+u.py::t")], "no-regression"),
    ],
)
def test_a_check_whose_file_did_not_load_proves_only_if_that_is_confirmed(again, verdict):
    after = run("+u.py::t")
    seen = confirmed([run("!u.py"), *again], [after] * 3)

    acceptance = check(seen.baseline, after, flaky=seen.flaky)
    assert decision("+a", "+a", acceptance=acceptance).verdict == verdict


def further_runs(signs, beside):
    """The test `t` with one of `signs`, or not reached, in a run that ends in any way."""
    reached = st.builds(
        run, st.sampled_from([f"{beside} {sign}t" for sign in signs]), st.sampled_from(End)
    )
    return reached | st.sampled_from([cut(beside), crash(beside)])


def ends(runs):
    return [case.outcome for each in runs if (case := each.find("t.py::t"))]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    baseline=st.sampled_from([run("+a -t"), crash("+a")]),
    alone=further_runs("+-~", ""),
    whole=st.lists(further_runs("+-~", "+a"), min_size=2, max_size=2),
    inconsistent=st.sampled_from([T, frozenset()]),
    again=st.lists(further_runs("+-~", "+a"), min_size=2, max_size=2),
)
def test_a_proof_is_seen_twice_on_each_side(baseline, alone, whole, inconsistent, again):
    on_base = [baseline, alone, *whole]
    verdict = verdict_after(on_base, [run("+a +t", inconsistent=inconsistent), *again])

    def is_failing(each):
        return ends([each]) == [Outcome.FAILED] or (
            not ends([each]) and each.reports["suite"].end is End.CRASHED
        )

    fails_again = is_failing(alone) or all(map(is_failing, whole))
    passes_again = not inconsistent or Outcome.PASSED in ends(again)
    assert verdict != "proven" or (fails_again and passes_again)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    alone=further_runs("+~", "-u"),
    whole=st.lists(further_runs("+~", "+a -u"), min_size=2, max_size=2),
    inconsistent=st.sampled_from([T, frozenset()]),
    again=st.lists(further_runs("-~", "+a +u"), min_size=2, max_size=2),
)
def test_a_test_that_fails_only_with_the_patch_is_never_excused(alone, whole, inconsistent, again):
    on_base = [run("+a +t -u"), alone, *whole]
    verdict = verdict_after(on_base, [run("+a -t +u", inconsistent=inconsistent), *again])

    assert verdict in ("failed", "needs-review")


def test_a_fix_that_is_not_confirmed_excuses_no_test_of_that_id_in_another_suite():
    baseline, original = both(run("+a -t"), run("+a +t")), both(run("+a +t"), run("+a -t"))

    assert verdict_after([baseline, both(cut(""), run("+t"))], [original]) == "failed"
