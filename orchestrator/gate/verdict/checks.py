"""What the acceptance check and `mustPass` share: their result, and its excuses. Pure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.domain.test_results import Case, Outcome
from orchestrator.domain.verdicts import CheckOutcome, Verdict
from orchestrator.gate.verdict.facts import Facts
from orchestrator.gate.verdict.findings import Finding, cause_of, details_of, named, without_numbers


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What one check did, and what that means for the verdict."""

    outcome: CheckOutcome
    findings: tuple[Finding, ...] = ()
    proof: tuple[str, ...] = ()
    """What went from failing to passing."""


def failed(finding: Finding) -> CheckResult:
    return CheckResult(CheckOutcome.FAILED, (finding,))


def not_run(why: str, details: Mapping[str, str] | None = None) -> CheckResult:
    finding = Finding(Verdict.UNVERIFIED, why, details or {}, is_hopeless=True)
    return CheckResult(CheckOutcome.NOT_RUN, (finding,))


def flaky(check: str, tests: Collection[str]) -> CheckResult:
    sentence = f"{check} shows nothing, since these pass and fail on the same code: {{}}."
    return CheckResult(CheckOutcome.FLAKY, (Finding(Verdict.NEEDS_REVIEW, sentence, named(tests)),))


def not_passed(
    facts: Facts,
    check: str,
    failures: Mapping[str, Case],
    *,
    fixed: Sequence[str],
    is_named: Callable[[Case], bool],
) -> CheckResult:
    """`failed`, unless chance, the environment or an old failure explains all of `failures`."""
    steady = [case for test, case in failures.items() if test not in facts.evidence.flaky]
    if not steady:
        return flaky(check, failures)
    details, tests = details_of(steady), [case for case in steady if not case.exit_only]
    pairs = [(_failure_on_base(facts, case), case) for case in steady]
    is_environment = all(old and _is_environment_error(facts, old, new) for old, new in pairs)
    if fixed and all(old for old, _ in pairs) and not any(map(is_named, tests)):
        sentence = f"{check} turned some tests green, and fails as it did without the patch: {{}}."
        retry = bool(tests) and not is_environment
        return failed(Finding(Verdict.NEEDS_REVIEW, sentence, details, earns_one_retry=retry))
    if is_environment:
        return not_run(f"{check} cannot run here, with or without the patch: {{}}.", details)
    return failed(Finding(Verdict.FAILED, f"{check} fails: {{}}.", details))


def unknown_among(facts: Facts, check: str, tests: Collection[str]) -> tuple[Finding, ...]:
    """Tests of a check that neither pass nor fail with the patch, and may have without it."""
    unknown = [
        test
        for test in sorted(tests)
        if test not in facts.permitted
        if test in facts.frozen.retired or is_skipped_without_baseline(facts, test)
    ]
    sentence = f"{check} has tests that were skipped or lost their parameter: {{}}."
    return (Finding(Verdict.NEEDS_REVIEW, sentence, named(unknown)),) if unknown else ()


def is_skipped_without_baseline(facts: Facts, test: str) -> bool:
    new, old = facts.last.find(test), facts.evidence.baseline.find(test)
    is_skipped = new is not None and new.outcome is Outcome.SKIPPED and not new.expected_to_fail
    return is_skipped and old is not None and old.group and old.outcome.red


def _failure_on_base(facts: Facts, case: Case) -> Case | None:
    """Its own, that of its file, a stop before it, or for a command, the same line of output."""
    baseline = facts.evidence.baseline
    if (old := facts.case(case.id, baseline)) and old.fails:
        return old
    if report := baseline.reports.get(case.id):
        said = without_numbers(f"{report.output} {cause_of(report.output)}")
        is_same = without_numbers(cause_of(case.detail)) in said
        return replace(case, detail=report.output) if report.exit_code and is_same else None
    return replace(case, detail="") if case.id in facts.final.failing_without_baseline else None


def _is_environment_error(facts: Facts, old: Case, new: Case) -> bool:
    if facts.is_uninstalled and facts.unusable:
        return True
    return facts.is_environment_error(old) and facts.is_environment_error(new)
