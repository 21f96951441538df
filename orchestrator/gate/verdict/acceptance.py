"""What the caller's acceptance command or files did. Pure."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.verdicts import CheckOutcome, Verdict
from orchestrator.gate.verdict import checks
from orchestrator.gate.verdict.checks import CheckResult
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.evidence import AcceptanceRuns, Evidence, Run
from orchestrator.gate.verdict.facts import Facts
from orchestrator.gate.verdict.findings import (
    Finding,
    details_of,
    gist,
    named,
    names,
    names_a_missing_package,
)
from orchestrator.gate.verdict.ids import function_of, is_in, name_of, pieces_of
from orchestrator.gate.verdict.reruns import passing

ACCEPTANCE = "acceptance check"
NOT_FOUND = 127

_CHECK = f"The {ACCEPTANCE}"
_ONLY_STATUS = f"{_CHECK} gives only an exit status"
_PYTEST_MISUSED = 4
# pytest's words. A patch may add a parameter, so an id with one is no sure typo.
_NO_SUCH_TEST = re.compile(r"^ERROR: (file or directory )?not found: [^[\n]*$", re.MULTILINE)


def judge_acceptance(evidence: Evidence, runs: AcceptanceRuns) -> CheckResult:
    on_its_runs = replace(
        evidence, baseline=runs.before, original=runs.after, own=runs.own, flaky=runs.flaky
    )
    result = _judge(Facts(on_its_runs), runs)
    findings = tuple(replace(finding, is_about_acceptance=True) for finding in result.findings)
    return replace(result, findings=findings)


def failures_of(
    runs: AcceptanceRuns, run: Run, may_vanish: Collection[str] = ()
) -> dict[str, Case]:
    """Status 0 is not enough where the runner reports: code can exit early, or skip its tests."""
    failures = {
        test: case
        for test, case in run.cases.items()
        if case.outcome.red or (case.expected_to_fail and _is_in_command(runs, case))
    }
    gone = compare(runs.before.reports, run.reports).vanished
    failures |= {test: case for test, case in gone.items() if test not in may_vanish}
    if failures:
        return failures
    tests = [case for case in run.cases.values() if not case.exit_only] or run.cases.values()
    some_pass = any(case.outcome is Outcome.PASSED for case in tests)
    for suite, report in run.reports.items():
        # Without a command, the suites ran on a few files, and may fail a coverage floor for that.
        if report.end is not End.COMPLETE or (report.exit_code and runs.command):
            failures[suite] = Case(suite, Outcome.ERROR, None, report.output, exit_only=True)
        elif not some_pass:
            failures[suite] = Case(suite, Outcome.ERROR, None, "It ran no test.", exit_only=True)
    return failures


def is_red_on_base(runs: AcceptanceRuns) -> bool:
    """A check that names a test which the base lacks is not: the model would write that test."""
    shows_nothing = _finds_no_test(runs.before) or _is_skipped(runs.before)
    return bool(failures_of(runs, runs.before)) and not shows_nothing


def finds_nothing(run: Run) -> bool:
    return _finds_no_test(run) or all(r.exit_code == NOT_FOUND for r in run.reports.values())


def _judge(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    if why := _why_not_run(facts, runs):
        return checks.not_run(why)
    if not failures_of(runs, runs.after):
        return _passed_with_frozen_tests(facts, runs)
    removed = [test for test, case in facts.final.vanished.items() if facts.is_explained(case)]
    failures = failures_of(runs, facts.last, set(removed) if runs.own else ())
    if not failures:
        return _passed_with_own_tests(facts, runs)
    if finds_nothing(runs.before) and finds_nothing(facts.last):
        sentence = f"{_CHECK} finds no such test or program; check its spelling: {{}}."
        details = details_of(failures.values())
        # It is no sure typo if the expert misnamed its new test, or is to write that module.
        may_be_new = facts.evidence.edits.added or "--doctest" in (runs.command or "")
        retry = bool(may_be_new) and not runs.files
        finding = Finding(
            Verdict.FAILED, sentence, details, is_hopeless=not retry, earns_one_retry=retry
        )
        return checks.failed(finding)
    is_named = partial(_is_named, runs)
    return checks.not_passed(facts, _CHECK, failures, fixed=facts.fixed, is_named=is_named)


def _why_not_run(facts: Facts, runs: AcceptanceRuns) -> str | None:
    evidence = facts.evidence
    if runs.unrun_files:
        return f"No suite runs {names(runs.unrun_files)} by itself; give acceptanceCommand."
    if evidence.overwritten:
        return (
            f"acceptanceFiles replace {names(evidence.overwritten)}, which the patch changes, so "
            "the check cannot test that change; put the tests in a file of their own."
        )
    names_no_test = all(case.exit_only for case in facts.last.cases.values())
    if facts.is_uninstalled and names_no_test and failures_of(runs, facts.last):
        cause = gist(evidence.base_install_failure or "")
        return f"The dependencies could not be installed: {cause}"
    if (skipped := _named_and_skipped(runs, facts.last)) and not failures_of(runs, facts.last):
        return f"{_CHECK} names tests that are skipped here: {names(skipped)}."
    if skipped := _skipped_on_both_sides(facts, runs):
        return f"{_CHECK} is skipped here, with or without the patch: {names(skipped)}."
    return facts.wrong_copy


def _skipped_on_both_sides(facts: Facts, runs: AcceptanceRuns) -> list[str]:
    """Nothing if they wait for a module of the project's own: to write it is the task."""
    skipped = {test: case for test, case in facts.last.cases.items() if not case.exit_only}
    lacks_own_code = any(
        names_a_missing_package(case.detail) and not facts.is_environment_error(case)
        for case in skipped.values()
    )
    is_broken = any(case.outcome.red for case in facts.last.cases.values()) or any(
        report.end is not End.COMPLETE for report in facts.last.reports.values()
    )
    on_both = _is_skipped(runs.before) and _is_skipped(facts.last)
    return list(skipped) if on_both and not (lacks_own_code or is_broken) else []


def _named_and_skipped(runs: AcceptanceRuns, run: Run) -> list[str]:
    """The tests in the command, and the caller's files, of which nothing ran."""
    ran = [case for case in run.cases.values() if case.outcome is not Outcome.SKIPPED or case.fails]
    functions, files = {function_of(case.id) for case in ran}, {case.file for case in ran}
    words = re.findall(r"""[^\s'"]+::[^\s'"]+""", runs.command or "")
    ids = tuple(function_of(word.removeprefix("./")) for word in words)

    def is_singled_out(case: Case) -> bool:
        """A filter by name may be meant for another test, whose name holds this one's."""
        name = name_of(case.id)
        is_ambiguous = any(
            name == name_of(other.id) or not _is_in_command(runs, other)
            for other in ran
            if name in name_of(other.id)
        )
        return not is_ambiguous or function_of(case.id).endswith(ids)

    return [
        test
        for test, case in run.cases.items()
        if (case.file in runs.files and case.file not in files)
        or (
            function_of(test) not in functions
            and _is_in_command(runs, case)
            and is_singled_out(case)
        )
    ]


def _passed_with_frozen_tests(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    before = failures_of(runs, runs.before)
    doubts = _unknown_tests(facts, runs)
    if not before or _is_skipped(runs.before):
        return CheckResult(CheckOutcome.ALREADY_PASSED, doubts)
    if all(_is_flaky(runs, test, case) for test, case in before.items()):
        return checks.flaky(_CHECK, before)
    # A doctest stays with the patch's code, so the check can find tests that are the model's own.
    if before.keys() <= facts.rewritten.keys() or _finds_no_test(runs.before):
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, doubts, (ACCEPTANCE,))
    if before.keys() <= facts.evidence.decided_by_new_scripts:
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, doubts)
    edits = facts.evidence.edits
    suspects = {
        "now exit early": facts.evidence.new_exits,
        "hold tests that the patch changed": sorted(edits.inline.keys() - edits.permitted),
    }
    doubts += tuple(
        Finding(Verdict.NEEDS_REVIEW, f"{_ONLY_STATUS}, and these {what}: {{}}.", named(files))
        for what, files in suspects.items()
        if files and not facts.fixed
    )
    return CheckResult(CheckOutcome.PASSED, doubts, (ACCEPTANCE,))


def _is_flaky(runs: AcceptanceRuns, test: str, on_base: Case) -> bool:
    """A file that did not load stands for those of its tests that pass with the patch."""
    if test in runs.flaky or not on_base.group:
        return test in runs.flaky
    inside = passing([each for each in runs.after.cases if is_in(each, test)], runs.after.reports)
    return bool(inside) and inside <= runs.flaky


def _passed_with_own_tests(facts: Facts, runs: AcceptanceRuns) -> CheckResult:
    edits = facts.evidence.edits
    unpermitted = (edits.tests | edits.runner) - edits.permitted
    frozen = failures_of(runs, runs.after).keys() - facts.permitted
    if frozen and unpermitted and not finds_nothing(runs.after):
        sentence = f"{_CHECK} passes, but only as the patch changed these: {{}}."
        finding = Finding(Verdict.NEEDS_REVIEW, sentence, named(sorted(unpermitted)))
        return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, (finding,))
    if facts.fixed:
        return CheckResult(CheckOutcome.PASSED, _unknown_tests(facts, runs), (ACCEPTANCE,))
    without = failures_of(runs, runs.own_on_base, facts.permitted) if runs.own_on_base else {}
    # An existing file that fails to import a new name shows no more than that name.
    known_files = {case.file for case in facts.base_cases.values()}
    shown = [t for t, case in without.items() if not (case.group and case.file in known_files)]
    return CheckResult(CheckOutcome.PASSED_WITH_OWN_TESTS, proof=tuple(shown))


def _unknown_tests(facts: Facts, runs: AcceptanceRuns) -> tuple[Finding, ...]:
    tests = {*runs.after.cases, *facts.last.cases, *facts.base_cases}
    return checks.unknown_among(facts, _CHECK, tests)


def _is_named(runs: AcceptanceRuns, case: Case) -> bool:
    """Where the runner names no file, any test may be one of the caller's files."""
    is_given = case.file in runs.files if case.file else bool(runs.files)
    return is_given or _is_in_command(runs, case)


def _is_in_command(runs: AcceptanceRuns, case: Case) -> bool:
    """Also as the end of a dotted name, which is how unittest and Django take one."""
    name = re.escape(name_of(case.id))
    around = "".join(re.escape(piece) for piece in pieces_of(case.id)[1:-1][-1:])
    before = rf"(?<![\w/.])|\b{around}\." if around else r"(?<![\w/.])"
    return re.search(rf"(?:{before}){name}(?![\w/.])", runs.command or "") is not None


def _is_skipped(run: Run) -> bool:
    tests = [case for case in run.cases.values() if not case.exit_only]
    return bool(tests) and all(c.outcome is Outcome.SKIPPED and not c.fails for c in tests)


def _finds_no_test(run: Run) -> bool:
    def is_empty(report: SuiteReport) -> bool:
        if _NO_SUCH_TEST.search(report.output) and report.exit_code == _PYTEST_MISUSED:
            return not any(case.group for case in report.cases.values())  # it may yet load
        return report.end is End.COMPLETE and not report.cases

    return all(map(is_empty, run.reports.values()))
