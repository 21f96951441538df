"""What the caller's checks did: the acceptance command or files, and `mustPass`. Pure."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.verdicts import CheckOutcome, Verdict
from orchestrator.gate.verdict.comparison import compare, function_of, name_of
from orchestrator.gate.verdict.evidence import AcceptanceRuns, Evidence, Run
from orchestrator.gate.verdict.facts import Facts
from orchestrator.gate.verdict.findings import (
    Finding,
    cause_of,
    details_of,
    gist,
    is_error_in_code,
    named,
    names,
)
from orchestrator.support.text import nearest, one_line

ACCEPTANCE = "acceptance check"
NOT_FOUND = 127

_PYTEST_MISUSED = 4
# pytest's words. A patch may add a parameter, so an id with one is no sure typo.
_NO_SUCH_TEST = re.compile(r"^ERROR: (file or directory )?not found: [^[\n]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What one check did, and what that means for the verdict."""

    outcome: CheckOutcome
    findings: tuple[Finding, ...] = ()
    proof: tuple[str, ...] = ()
    """What went from failing to passing."""


def judge_acceptance(evidence: Evidence, runs: AcceptanceRuns) -> CheckResult:
    on_its_runs = replace(
        evidence, baseline=runs.before, original=runs.after, own=runs.own, flaky=runs.flaky
    )
    result = _judge_acceptance(Facts(on_its_runs), runs)
    findings = tuple(replace(finding, is_about_acceptance=True) for finding in result.findings)
    return replace(result, findings=findings)


def _judge_acceptance(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    if why := _why_not_run(facts, runs):
        return _not_run(why)
    if not failures_of(runs, runs.after):
        return _passed_frozen(facts, runs)
    failures = failures_of(runs, facts.last, but=facts.permitted)
    if not failures:
        return _passed_as_it_stands(facts, runs)
    if finds_nothing(runs.before) and finds_nothing(facts.last):
        sentence = "The acceptance check finds no such test or program; check its spelling: {}."
        finding = Finding(Verdict.FAILED, sentence, details_of(failures.values()), is_hopeless=True)
        return CheckResult(CheckOutcome.FAILED, (finding,))
    return _not_passed(
        facts,
        "The acceptance check",
        failures,
        before=failures_of(runs, runs.before),
        fixed=facts.fixed,
        is_named=lambda case: _is_named(runs, case),
    )


def failures_of(runs: AcceptanceRuns, run: Run, but: Collection[str] = ()) -> dict[str, Case]:
    """Status 0 is not enough where the runner reports: code can exit early, or skip its tests."""
    failures = {
        test: case
        for test, case in run.cases.items()
        if case.outcome.red or (case.expected_to_fail and _is_in_command(runs, case))
    }
    gone = compare(runs.before.reports, run.reports).vanished
    failures |= {test: case for test, case in gone.items() if test not in but}
    if failures:
        return failures
    some_pass = any(case.outcome is Outcome.PASSED for case in run.cases.values())
    for suite, report in run.reports.items():
        # Without a command, the suites ran on a few files, and may fail a coverage floor for that.
        if report.end is not End.COMPLETE or (report.exit_code and runs.command):
            failures[suite] = Case(suite, Outcome.ERROR, None, report.output, exit_only=True)
        elif not some_pass:
            failures[suite] = Case(suite, Outcome.ERROR, None, "It ran no test.", exit_only=True)
    return failures


def is_red_on_base(runs: AcceptanceRuns) -> bool:
    """A check that names a test which the base lacks is not: the model would write that test."""
    return bool(failures_of(runs, runs.before)) and not _finds_no_test(runs.before)


def must_pass_is_red(baseline: Run, must_pass: Sequence[str]) -> bool:
    facts = Facts(Evidence(baseline=baseline, original=baseline))
    tests = {test for given in must_pass for test in facts.meant_by(given)} - baseline.flaky
    return any(facts.base_cases[test].fails for test in tests)


def _why_not_run(facts: Facts, runs: AcceptanceRuns) -> str | None:
    evidence = facts.evidence
    if runs.unrun_files:
        return f"No suite runs {names(runs.unrun_files)} by itself; give acceptanceCommand."
    if evidence.overwritten:
        return (
            f"acceptanceFiles replace {names(evidence.overwritten)}, which the patch changes, so "
            "the check cannot test that change; put the tests in a file of their own."
        )
    is_uninstalled = evidence.base_install_failure and evidence.patched_install_failure
    if (
        is_uninstalled
        and failures_of(runs, facts.last)
        and not facts.last.cases.keys() - {*facts.last.reports}
    ):
        return (
            f"The dependencies could not be installed: {gist(evidence.base_install_failure or '')}"
        )
    return facts.wrong_copy


def _passed_frozen(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    before = failures_of(runs, runs.before)
    doubts = _doubts(facts, "The acceptance check", runs.after.cases.keys() | facts.base_cases)
    if not before:
        return CheckResult(CheckOutcome.ALREADY_PASSED, doubts)
    if before.keys() <= runs.flaky:
        return _flaky("The acceptance check", before)
    # A doctest stays with the patch's code, so the check can find tests that are the model's own.
    if before.keys() <= facts.rewritten.keys() or _finds_no_test(runs.before):
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, doubts, (ACCEPTANCE,))
    if facts.evidence.new_exits and not facts.fixed:
        sentence = "The acceptance check gives only an exit status, and these now exit early: {}."
        doubts += (Finding(Verdict.NEEDS_REVIEW, sentence, named(facts.evidence.new_exits)),)
    return CheckResult(CheckOutcome.PASSED, doubts, (ACCEPTANCE,))


def _passed_as_it_stands(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    edits = facts.evidence.edits
    unpermitted = (edits.tests | edits.runner) - edits.permitted
    frozen = [
        test
        for test in failures_of(runs, runs.after)
        if test not in facts.permitted and (unpermitted and not finds_nothing(runs.after))
    ]
    if frozen:
        sentence = "The acceptance check passes, but only as the patch changed these: {}."
        finding = Finding(Verdict.NEEDS_REVIEW, sentence, named(sorted(unpermitted)))
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, (finding,))
    if facts.fixed:
        return CheckResult(CheckOutcome.PASSED, proof=(ACCEPTANCE,))
    needs_the_change = runs.own_on_base is not None and failures_of(
        runs, runs.own_on_base, but=facts.permitted
    )
    return CheckResult(
        CheckOutcome.PASSED_WITH_OWN_TESTS, proof=(ACCEPTANCE,) if needs_the_change else ()
    )


def _is_named(runs: AcceptanceRuns, case: Case) -> bool:
    return _is_in_command(runs, case) or (
        case.file in runs.files if case.file else bool(runs.files)
    )


def _is_in_command(runs: AcceptanceRuns, case: Case) -> bool:
    name = re.escape(name_of(case.id))
    return re.search(rf"(?<![\w/.]){name}(?![\w/.])", runs.command or "") is not None


def finds_nothing(run: Run) -> bool:
    return _finds_no_test(run) or all(r.exit_code == NOT_FOUND for r in run.reports.values())


def _finds_no_test(run: Run) -> bool:
    def is_empty(report: SuiteReport) -> bool:
        if report.exit_code == _PYTEST_MISUSED and _NO_SUCH_TEST.search(report.output):
            return not any(case.group for case in report.cases.values())  # it may yet load
        return report.end is End.COMPLETE and not report.cases

    return all(map(is_empty, run.reports.values()))


def judge_must_pass(facts: Facts) -> CheckResult:
    evidence = facts.evidence
    wanted = {given: facts.meant_by(given) for given in evidence.must_pass}
    if facts.wrong_copy or not all(wanted.values()):
        return _names_no_test(facts, [given for given, tests in wanted.items() if not tests])
    tests = dict.fromkeys(test for meant in wanted.values() for test in meant)
    by_id = {t for meant in wanted.values() if len({*map(function_of, meant)}) == 1 for t in meant}
    fixed = [test for test in facts.fixed if test in tests]
    failures = {
        test: case
        for test in tests
        if (case := _must_pass_failure(facts, test, is_named=test in by_id))
    }
    if failures:
        before = {t: c for t in failures if (c := facts.case(t, evidence.baseline)) and c.fails}
        return _not_passed(
            facts,
            "mustPass",
            failures,
            before=before,
            fixed=fixed,
            is_named=lambda c: c.id in by_id,
        )
    doubts = _doubts(facts, "mustPass", tests)
    for meant in wanted.values():
        cases = [facts.case(test, facts.last) for test in meant]
        if all(case and case.outcome is Outcome.SKIPPED for case in cases) and not any(
            test in facts.final.vanished for test in meant
        ):
            return _not_run(
                f"{names(meant)} is skipped here: {cause_of(cases[0].detail if cases[0] else '')}"
            )
    if flaky := [test for test in tests if test in evidence.flaky and (test in by_id or not fixed)]:
        return _flaky("mustPass", flaky)
    if fixed:
        return CheckResult(CheckOutcome.PASSED, doubts, tuple(fixed))
    if any(test in facts.final.vanished or test in facts.final.retired for test in tests):
        return CheckResult(CheckOutcome.NOT_RUN, doubts)
    if any(test in facts.by_test_edits.fixed or test not in facts.base_cases for test in tests):
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, doubts)
    return CheckResult(CheckOutcome.ALREADY_PASSED, doubts)


def _must_pass_failure(facts: Facts, test: str, *, is_named: bool) -> Case | None:
    """None also where another rule asks for a review: the test was edited, removed or retired."""
    evidence, last = facts.evidence, facts.case(test, facts.last)
    frozen = facts.case(test, evidence.original)
    if test in facts.final.retired:
        return None
    if gone := facts.final.vanished.get(test):
        is_open = facts.is_explained(gone) and not (is_named and test in facts.permitted)
        return None if is_open else gone
    if last is None:
        is_counted = test in facts.base_cases or frozen
        return Case(test, Outcome.ERROR, None, "It did not run.") if is_counted else None
    had_no_baseline = (
        last.outcome is Outcome.SKIPPED
        and (old := facts.case(test, evidence.baseline))
        and old.outcome.red
    )
    if last.outcome.red or (is_named and (last.expected_to_fail or had_no_baseline)):
        return replace(last, id=test)
    if frozen and frozen.outcome.red and not facts.is_explained(replace(frozen, id=test)):
        return replace(frozen, id=test)
    return None


def _names_no_test(facts: Facts, unknown: Sequence[str]) -> CheckResult:
    evidence = facts.evidence
    crashes = {
        suite: report.output
        for suite, report in facts.last.reports.items()
        if report.end is End.CRASHED
    }
    awaits_code = evidence.base_install_failure is None and any(
        is_error_in_code(output)
        and not facts.is_environment_error(Case("", Outcome.ERROR, None, output))
        for output in crashes.values()
    )
    if awaits_code and not facts.wrong_copy:
        finding = Finding(Verdict.FAILED, "mustPass cannot pass, since {} stops.", crashes)
        return CheckResult(CheckOutcome.FAILED, (finding,))
    # Only a runner that names its tests, and that named them all, can tell a typo.
    known = [test for test, case in facts.last.cases.items() if not case.exit_only]
    is_whole = all(report.end is End.COMPLETE for report in facts.last.reports.values())
    if facts.unusable or not known or not is_whole:
        return _not_run(facts.unusable or f"No report names the mustPass test {names(unknown)}.")
    return CheckResult(
        CheckOutcome.FAILED,
        tuple(
            Finding(
                Verdict.FAILED,
                f"mustPass names no test: {one_line(given)}; "
                f"the nearest is {nearest(given, known[:5_000])}.",
                is_hopeless=True,
            )
            for given in unknown
        ),
    )


def _not_passed(
    facts: Facts,
    check: str,
    failures: Mapping[str, Case],
    *,
    before: Mapping[str, Case],
    fixed: Sequence[str],
    is_named: Callable[[Case], bool],
) -> CheckResult:
    steady = [case for test, case in failures.items() if test not in facts.evidence.flaky]
    if not steady:
        return _flaky(check, failures)
    details = details_of(steady)
    earlier = [before.get(case.id) or _failure_on_base(facts, case) for case in steady]
    is_environment = all(
        old and _is_unmendable(facts, old, new) for old, new in zip(earlier, steady, strict=True)
    )
    is_tests = not all(case.exit_only for case in steady)
    if fixed and all(earlier) and not any(is_named(c) for c in steady if not c.exit_only):
        sentence = f"{check} turned some tests green, and fails as it did without the patch: {{}}."
        retry = is_tests and not is_environment
        finding = Finding(Verdict.NEEDS_REVIEW, sentence, details, earns_one_retry=retry)
        return CheckResult(CheckOutcome.FAILED, (finding,))
    if is_environment:
        sentence = f"{check} cannot run here, with or without the patch: {{}}."
        finding = Finding(Verdict.UNVERIFIED, sentence, details, is_hopeless=True)
        return CheckResult(CheckOutcome.NOT_RUN, (finding,))
    return CheckResult(
        CheckOutcome.FAILED, (Finding(Verdict.FAILED, f"{check} fails: {{}}.", details),)
    )


def _failure_on_base(facts: Facts, case: Case) -> Case | None:
    """That of its file, a stop before it, or for a command, the same line in its output."""
    baseline = facts.evidence.baseline
    if report := baseline.reports.get(case.id):
        cause, output = (
            re.sub(r"[\d.]+", "", one_line(t)) for t in (cause_of(case.detail), report.output)
        )
        return replace(case, detail=report.output) if report.exit_code and cause in output else None
    if old := baseline.find(case.id):
        return old if old.outcome.red else None
    return replace(case, detail="") if case.id in facts.final.failing_without_baseline else None


def _is_unmendable(facts: Facts, old: Case, new: Case) -> bool:
    if (
        facts.evidence.base_install_failure
        and facts.evidence.patched_install_failure
        and facts.unusable
    ):
        return True
    return facts.is_environment_error(old) and facts.is_environment_error(new)


def _doubts(facts: Facts, check: str, tests: Collection[str]) -> tuple[Finding, ...]:
    """Tests of a check whose result with the patch is unknown."""
    baseline = facts.evidence.baseline
    unknown = [
        test
        for test in tests
        if test in facts.frozen.retired
        or (
            (new := facts.last.find(test))
            and new.outcome is Outcome.SKIPPED
            and not new.expected_to_fail
            and (old := baseline.find(test))
            and old.group
            and old.outcome.red
        )
        if test not in facts.permitted
    ]
    sentence = f"{check} has tests that were skipped or lost their parameter: {{}}."
    return (Finding(Verdict.NEEDS_REVIEW, sentence, named(sorted(unknown))),) if unknown else ()


def _flaky(check: str, tests: Collection[str]) -> CheckResult:
    sentence = f"{check} shows nothing, since these pass and fail on the same code: {{}}."
    return CheckResult(CheckOutcome.FLAKY, (Finding(Verdict.NEEDS_REVIEW, sentence, named(tests)),))


def _not_run(why: str) -> CheckResult:
    return CheckResult(CheckOutcome.NOT_RUN, (Finding(Verdict.UNVERIFIED, why, is_hopeless=True),))
