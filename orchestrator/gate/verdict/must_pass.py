"""What the tests did that the caller named in `mustPass`. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome
from orchestrator.domain.verdicts import CheckOutcome, Verdict
from orchestrator.gate.verdict import checks
from orchestrator.gate.verdict.checks import CheckResult
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.gate.verdict.facts import Facts
from orchestrator.gate.verdict.findings import Finding, details_of, is_error_in_code, named, names
from orchestrator.gate.verdict.ids import function_of
from orchestrator.support.text import nearest

_CHECK = "mustPass"


def judge_must_pass(facts: Facts) -> CheckResult:
    wanted = {given: facts.meant_by(given) for given in facts.evidence.must_pass}
    if facts.wrong_copy or not all(wanted.values()):
        return _names_no_test(facts, [given for given, tests in wanted.items() if not tests])
    tests = dict.fromkeys(test for meant in wanted.values() for test in meant)
    # A whole file may be named, with tests in it that have always failed or been skipped.
    by_id = {t for meant in wanted.values() if len({*map(function_of, meant)}) == 1 for t in meant}
    fixed = [test for test in facts.fixed if test in tests]
    failures = {t: case for t in tests if (case := _failure(facts, t, is_named=t in by_id))}
    if failures:
        return checks.not_passed(
            facts, _CHECK, failures, fixed=fixed, is_named=lambda case: case.id in by_id
        )
    for meant in wanted.values():
        if skipped := _all_skipped(facts, meant):
            return checks.not_run(f"{_CHECK} names only tests that are skipped: {{}}.", skipped)
    if flaky := [t for t in tests if t in facts.evidence.flaky and (t in by_id or not fixed)]:
        return checks.flaky(_CHECK, flaky)
    outcome = CheckOutcome.PASSED if fixed else _outcome_without_a_fix(facts, tests)
    doubts = checks.unknown_among(facts, _CHECK, tests)
    with_parameter = [test for given in wanted if given.endswith("]") for test in wanted[given]]
    if lost := [test for test in with_parameter if not facts.last.find(test)]:
        doubts += (Finding(Verdict.NEEDS_REVIEW, f"{_CHECK} no longer runs {{}}.", named(lost)),)
    return CheckResult(outcome, doubts, tuple(fixed))


def must_pass_is_red(baseline: Run, must_pass: Sequence[str]) -> bool:
    facts = Facts(Evidence(baseline=baseline, original=baseline))
    tests = {test for given in must_pass for test in facts.meant_by(given)} - baseline.flaky
    return any(facts.base_cases[test].fails for test in tests)


def _failure(facts: Facts, test: str, *, is_named: bool) -> Case | None:
    """None also where another rule asks for a review: the test was edited, removed or retired."""
    last, frozen = facts.case(test, facts.last), facts.case(test, facts.evidence.original)
    if test in facts.final.retired:
        return None
    if gone := facts.final.vanished.get(test):
        is_reviewed = facts.is_explained(gone) and not (is_named and test in facts.permitted)
        return None if is_reviewed else gone
    if last is None:
        return Case(test, Outcome.ERROR, None, "It did not run.")
    is_unknown = last.expected_to_fail or checks.is_skipped_without_baseline(facts, test)
    if last.outcome.red or (is_named and is_unknown):
        return replace(last, id=test)
    if frozen and frozen.outcome.red and not facts.is_explained(replace(frozen, id=test)):
        return replace(frozen, id=test)
    return None


def _all_skipped(facts: Facts, tests: Sequence[str]) -> dict[str, str]:
    """With the reason of each, if none is left, and not by the patch's doing."""
    cases = [facts.case(test, facts.last) for test in tests if test not in facts.final.vanished]
    skipped = [case for case in cases if case and case.outcome is Outcome.SKIPPED]
    return details_of(skipped) if len(skipped) == len(tests) else {}


def _outcome_without_a_fix(facts: Facts, tests: Collection[str]) -> CheckOutcome:
    gone = facts.final.vanished.keys() | facts.final.retired.keys()
    if gone.intersection(tests) - facts.permitted:
        return CheckOutcome.NOT_RUN
    if any(test in facts.by_test_edits.fixed or test not in facts.base_cases for test in tests):
        return CheckOutcome.PASSED_WITH_OWN_TESTS
    return CheckOutcome.ALREADY_PASSED


def _names_no_test(facts: Facts, unknown: Sequence[str]) -> CheckResult:
    reports = facts.last.reports
    crashes = [
        Case(suite, Outcome.ERROR, None, report.output)
        for suite, report in reports.items()
        if report.end is End.CRASHED and is_error_in_code(report.output)
    ]
    in_own_code = [crash for crash in crashes if not facts.is_environment_error(crash)]
    if in_own_code and not (facts.wrong_copy or facts.is_uninstalled):
        sentence = f"{_CHECK} cannot pass, since `{{}}` stops."
        return checks.failed(Finding(Verdict.FAILED, sentence, details_of(in_own_code)))
    # Only a runner that names its tests, and that named them all, can tell a typo.
    is_whole = all(report.end is End.COMPLETE for report in reports.values())
    if facts.unusable or not facts.tests or not is_whole:
        return checks.not_run(facts.unusable or f"No report names the test {names(unknown)}.")
    closest = nearest(unknown[0], facts.tests[:5_000])
    sentence = f"{_CHECK} names no test: {names(unknown)}; the nearest is {closest}."
    return checks.failed(Finding(Verdict.FAILED, sentence, is_hopeless=True))
