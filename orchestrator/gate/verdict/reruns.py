"""What further runs of one tree say about a test whose first result is in doubt. Pure.

A run that did not get to a test says nothing about it: that neither proves nor excuses a patch.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.comparison import (
    ResultDiff,
    disagreements,
    fails_unexplained,
    has_ended,
)
from orchestrator.gate.verdict.evidence import Reports, Run
from orchestrator.gate.verdict.findings import cause_of, without_numbers

Diffs = Mapping[str, ResultDiff]
"""By the suite's name."""


def passing(tests: Collection[str], reports: Reports) -> frozenset[str]:
    cases = ((test, report.find(test)) for report in reports.values() for test in tests)
    return frozenset(test for test, case in cases if case and case.outcome is Outcome.PASSED)


def cut_off(tests: Collection[str], first: Reports, again: Reports) -> frozenset[str]:
    """Those that have a result in `first`, and for which `again` had no time."""
    return frozenset(
        test
        for suite, report in again.items()
        if report.end is End.INTERRUPTED and suite in first
        for test in tests
        if first[suite].find(test) and not report.find(test)
    )


def not_failing_again(tests: Collection[str], first: SuiteReport, again: SuiteReport) -> set[str]:
    """Those that fail in `first`. Run alone, a file may not load, which says nothing of a test."""

    def fails_again(test: str, old: Case) -> bool:
        new = again.find(test)
        if new is None or (new.group and not old.group):
            return False
        return new.fails and _has_result(again, test)

    failing = ((test, old) for test in tests if (old := first.find(test)) and old.fails)
    return {test for test, old in failing if not fails_again(test, old)}


def unconfirmed(tests: Collection[str], baseline: SuiteReport, *whole: SuiteReport) -> set[str]:
    """Those that still fail in `baseline`, and have a result in none of the whole runs."""
    failing = (test for test in tests if (case := baseline.find(test)) and case.fails)
    return {test for test in failing if not any(_has_result(each, test) for each in whole)}


def unloaded_for_another_cause(diff: ResultDiff, baseline: SuiteReport) -> frozenset[str]:
    """Files that do not load on either side. Only the same error confirms a stored one."""
    return frozenset(
        test
        for test, new in diff.still_failing.items()
        if new.group and (old := baseline.cases.get(test))
        if without_numbers(cause_of(old.detail)) != without_numbers(cause_of(new.detail))
    )


def fixes_without_time(diffs: Diffs, on_base: Reports) -> frozenset[str]:
    """The fixed tests for which that run of the base had no time."""
    return frozenset(
        test
        for test, report in _fixes(diffs, on_base)
        if report.end is End.INTERRUPTED and not report.find(test)
    )


def fixes_not_failing(diffs: Diffs, on_base: Reports) -> frozenset[str]:
    """The fixed tests that pass or are skipped in that run of the base."""
    cases = ((test, report.find(test)) for test, report in _fixes(diffs, on_base))
    return frozenset(test for test, case in cases if case and not case.fails)


def unconfirmed_fixes(diffs: Diffs, whole: Reports, suspects: frozenset[str]) -> frozenset[str]:
    """A suspect proves a patch only if that run of the base fails it, or crashes before it."""
    missing = {
        test
        for test, report in _fixes(diffs, whole)
        if report.end is not End.CRASHED and not report.find(test)
    }
    return fixes_not_failing(diffs, whole) | (suspects & missing)


def flaky_on_base(
    second: Reports, third: Reports, with_patch: Reports, suspects: frozenset[str]
) -> frozenset[str]:
    """Being skipped or missing in one run of the base excuses only the same with the patch."""
    differing = disagreements(second, third, suspects)
    passes_and_fails = _decided(differing, second) & _decided(differing, third)
    unlike_second, unlike_third = (disagreements(with_patch, r, differing) for r in (second, third))
    return passes_and_fails | (differing - (unlike_second & unlike_third))


def brought_up_to_date(
    baseline: Run, second: Reports, third: Reports, suspects: frozenset[str]
) -> Run:
    """With what the whole runs found for `suspects`. Any other difference is not confirmed."""
    in_second, in_third = _decided(suspects, second), _decided(suspects, third)
    # A test is skipped or missing from now on only if the other run does not say otherwise.
    agreed = suspects - in_third - disagreements(second, third, suspects)
    for fresh, tests in ((third, in_third - in_second), (second, in_second | agreed)):
        if outdated := disagreements(baseline.reports, fresh, tests):
            baseline = _updated(baseline, fresh, outdated)
    return baseline


def stopping_as_today(baseline: Run, second: Reports, third: Reports, with_patch: Reports) -> Run:
    """Where no whole run of the base ends any more, a patch that stops too is not to blame."""
    reports = dict(baseline.reports)
    for suite, old in baseline.reports.items():
        runs = [each[suite] for each in (second, third, with_patch) if suite in each]
        if old.end is End.COMPLETE and runs and all(r.end is not End.COMPLETE for r in runs):
            reached = {t: case for t, case in old.cases.items() if any(r.find(t) for r in runs)}
            reports[suite] = replace(runs[0], cases=reached)
    return baseline if reports == baseline.reports else replace(baseline, reports=reports)


def _has_result(report: SuiteReport, test: str) -> bool:
    """The test that crashed a run has one. The one that was running when time ran out has none."""
    return has_ended(report, test) if report.end is End.INTERRUPTED else bool(report.find(test))


def _fixes(diffs: Diffs, reports: Reports) -> list[tuple[str, SuiteReport]]:
    """Each with the report of its suite. One that is broken in another suite still counts."""
    broken = {test for diff in diffs.values() for test in (*diff.broken, *diff.vanished)}
    return [
        (test, reports[suite])
        for suite, diff in diffs.items()
        if suite in reports
        for test in diff.fixed.keys() - broken
    ]


def _decided(tests: Collection[str], reports: Reports) -> frozenset[str]:
    """Those that pass or fail. The one that was running when time ran out did neither."""
    return frozenset(
        test
        for report in reports.values()
        for test in tests
        if (case := report.find(test)) and (case.fails or case.outcome is Outcome.PASSED)
        if _has_result(report, test)
    )


def _updated(baseline: Run, fresh: Reports, tests: Collection[str]) -> Run:
    reports = dict(baseline.reports)
    for suite, report in fresh.items():
        if outdated := disagreements({suite: reports[suite]}, {suite: report}, tests):
            reports[suite] = _merged(reports[suite], report, tests, outdated)
    return replace(baseline, reports=reports)


def _merged(
    old: SuiteReport, new: SuiteReport, tests: Collection[str], outdated: Collection[str]
) -> SuiteReport:
    """A complete report stays so, if `new` stopped only after the tests that it corrects."""
    replaced = {case.id for test in tests if (case := old.find(test))}
    kept = {test: case for test, case in old.cases.items() if test not in replaced}
    cases = kept | {t: c for t, c in new.cases.items() if t in tests or t not in kept}
    stopped_later = new.end is not End.COMPLETE and all(map(new.find, outdated))
    loads_now = any(old.cases[test].group for test in replaced)  # with tests yet unknown
    if old.end is not End.COMPLETE or not stopped_later or loads_now:
        return replace(new, cases=cases)
    fails = fails_unexplained(old) or any(case.outcome.red for case in cases.values())
    return replace(old, cases=cases, exit_code=(old.exit_code or 1) if fails else 0)
