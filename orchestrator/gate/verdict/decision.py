"""From the evidence to a verdict. Pure.

Each finding caps the verdict, and the lowest cap decides. With none, what the patch shows does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.verdicts import Basis, CheckOutcome, Verdict
from orchestrator.gate.verdict.acceptance import ACCEPTANCE, judge_acceptance
from orchestrator.gate.verdict.checks import CheckResult
from orchestrator.gate.verdict.comparison import align
from orchestrator.gate.verdict.evidence import Evidence
from orchestrator.gate.verdict.facts import Facts, failing_blindly, guards
from orchestrator.gate.verdict.failing_test import failing_test_findings, red_tests
from orchestrator.gate.verdict.findings import Finding, cause_of, details_of, gist, names, words_of
from orchestrator.gate.verdict.must_pass import judge_must_pass
from orchestrator.gate.verdict.rules import findings_of, untested_in
from orchestrator.support.text import one_line

_ABOUT_THE_CHECK = {
    CheckOutcome.PASSED: "The check passed.",
    CheckOutcome.PASSED_WITH_OWN_TESTS: "The check passed with the patch's own tests.",
    CheckOutcome.ALREADY_PASSED: "The check already passed on the base, or was skipped there.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """A verdict, and what it rests on."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    basis: Basis = Basis.NONE
    check: CheckOutcome | None = None
    fixed: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    new_failing: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        return " ".join(finding.text for finding in self.findings)

    @property
    def broken(self) -> dict[str, str]:
        """What a `failed` verdict blames, each with what is known of why."""
        return {
            ACCEPTANCE if finding.is_about_acceptance else name: detail
            for finding in self.findings
            if finding.verdict is Verdict.FAILED
            for name, detail in finding.details.items()
        }

    @property
    def is_hopeless(self) -> bool:
        return any(finding.is_hopeless for finding in self.findings)

    @property
    def earns_one_retry(self) -> bool:
        """Only if a retry could remove every doubt about tests."""
        return {finding.earns_one_retry for finding in self.findings if finding.details} == {True}


def decide(evidence: Evidence) -> Decision:
    facts = Facts(evidence)
    if evidence.wants_failing_test:
        return _on_a_failing_test(facts)
    checks = [
        *([judge_acceptance(evidence, evidence.acceptance)] if evidence.acceptance else []),
        *([judge_must_pass(facts)] if evidence.must_pass else []),
    ]
    findings = [
        *findings_of(facts, check_turned_green=any(check.proof for check in checks)),
        *(finding for check in checks for finding in check.findings),
    ]
    decision = _lowest(findings) if findings else _shown(facts, checks)
    check = _outcome_of(checks)
    if check in _ABOUT_THE_CHECK and decision.verdict is not Verdict.PROVEN:
        remark = Finding(decision.verdict, _ABOUT_THE_CHECK[check])
        decision = replace(decision, findings=(*decision.findings, remark))
    proof = [test for c in checks if c.outcome is CheckOutcome.PASSED for test in c.proof]
    return replace(
        decision,
        basis=Basis.CHECK if check is CheckOutcome.FAILED else decision.basis,
        check=check,
        fixed=tuple(dict.fromkeys([*decision.fixed, *proof, *facts.fixed])),
        still_failing=tuple(
            test for test in facts.frozen.still_failing if test not in facts.by_test_edits.fixed
        ),
        untested=(
            *(path for part in evidence.parts for path in untested_in(facts, part)),
            *evidence.outside_projects,
        ),
    )


def _on_a_failing_test(facts: Facts) -> Decision:
    evidence, red = facts.evidence, red_tests(facts)
    # The other rules see neither the red tests, nor a type checker that misses the same names.
    own = evidence.own and replace(evidence.own, lints=evidence.original.lints)
    rest = Facts(replace(evidence, own=own, flaky=evidence.flaky | red.keys()))
    findings = [*failing_test_findings(facts, red), *findings_of(rest, check_turned_green=False)]
    old = tuple(facts.frozen.still_failing)
    if findings:
        return replace(_lowest(findings), still_failing=old)
    sentence = "Only tests changed, and these show the task undone: {}."
    return Decision(
        verdict=Verdict.NO_REGRESSION,
        findings=(Finding(Verdict.NO_REGRESSION, sentence, details_of(red.values())),),
        still_failing=(*red, *old),
        new_failing=tuple(red),
    )


def _lowest(findings: Sequence[Finding]) -> Decision:
    verdict = min((finding.verdict for finding in findings), key=lambda verdict: verdict.rank)
    deciding = {f.text: f for f in findings if f.verdict is verdict}
    return Decision(verdict=verdict, findings=tuple(deciding.values()))


def _outcome_of(checks: Sequence[CheckResult]) -> CheckOutcome | None:
    """The worst, or if all pass, the one that shows most."""
    outcomes = sorted((check.outcome for check in checks), key=lambda outcome: outcome.rank)
    if not outcomes:
        return None
    return outcomes[-1] if outcomes[0] in _ABOUT_THE_CHECK else outcomes[0]


def _shown(facts: Facts, checks: Sequence[CheckResult]) -> Decision:
    """The best verdict that the patch has earned, where nothing speaks against it."""

    def earned(verdict: Verdict, basis: Basis, sentence: str, tests: Sequence[str]) -> Decision:
        findings = (Finding(verdict, sentence, dict.fromkeys(tests, "")),)
        return Decision(verdict=verdict, basis=basis, findings=findings, fixed=tuple(tests))

    def proof(outcome: CheckOutcome) -> list[str]:
        return [test for check in checks if check.outcome is outcome for test in check.proof]

    if tests := proof(CheckOutcome.PASSED):
        return earned(Verdict.PROVEN, Basis.CHECK, "From failing to passing: {}.", tests)
    if not checks and (tests := _fixed_by_this_change(facts)):
        sentence = "From failing to passing: {}. No check ties that to the task, so read the diff."
        return earned(Verdict.PROVEN, Basis.EXISTING_TESTS, sentence, tests)
    if tests := _own_tests_that_need_it(facts) or proof(CheckOutcome.PASSED_WITH_OWN_TESTS):
        sentence = "Its own tests fail without the change and pass with it: {}."
        return earned(Verdict.SELF_TESTED, Basis.OWN_TESTS, sentence, tests)
    if not checks and _guards_against_regression(facts) and (why := _too_few_load(facts)):
        return Decision(verdict=Verdict.UNVERIFIED, findings=(why,))
    if checks or _guards_against_regression(facts):
        sentence = "Nothing broke, and nothing shows that the task is done."
        return earned(Verdict.NO_REGRESSION, Basis.NONE, sentence, ())
    why = Finding(Verdict.UNVERIFIED, _why_unverified(facts), is_hopeless=bool(facts.unusable))
    return Decision(verdict=Verdict.UNVERIFIED, findings=(why,))


def _too_few_load(facts: Facts) -> Finding | None:
    """That nothing broke says little of a project most of whose tests did not run."""
    counts, reports = facts.evidence.unloaded_tests, facts.evidence.original.reports
    for part in (each for each in facts.evidence.parts if each.sources):
        own = (reports[suite] for suite in part.suites if suite in reports)
        cases = [case for report in own for case in report.cases.values()]
        # An error that names the changed code may be the task, which another attempt can do.
        modules = {PurePosixPath(path).stem.lower() for path in part.sources} - {"__init__"}
        unloaded = [
            c for c in cases if c.id in counts and not modules & words_of(cause_of(c.detail))
        ]
        lost = sum(counts[case.id] for case in unloaded)
        total = len(cases) - len(unloaded) + lost
        if 2 * lost > total:
            sentence = (
                f"About {lost:,} of {total:,} tests do not load, with or without it: {{}}. "
                "`expert-council check` names a remedy."
            )
            return Finding(Verdict.UNVERIFIED, sentence, details_of(unloaded))
    return None


def _fixed_by_this_change(facts: Facts) -> list[str]:
    if not facts.evidence.is_follow_up:
        return facts.fixed
    on_parent = facts.evidence.own_on_base
    return [t for t in facts.fixed if on_parent and (case := on_parent.find(t)) and case.fails]


def _own_tests_that_need_it(facts: Facts) -> list[str]:
    evidence = facts.evidence
    if evidence.own is None or evidence.own_on_base is None or facts.wrong_copy:
        return []
    shown = []
    for suite, report in evidence.own_on_base.reports.items():
        baseline, own = evidence.baseline.reports[suite], evidence.own.reports[suite]
        on_base = align(own, report)
        lacks_code = on_base.end is End.CRASHED or (
            evidence.edits.new_sources_hold_tests and not evidence.is_follow_up
        )
        for test, case in own.cases.items():
            before, without = baseline.find(test), on_base.find(test)
            is_steady = test not in evidence.flaky and test not in evidence.own_on_base.inconsistent
            if before is None:
                needs_it = without.fails if without else lacks_code
            else:  # it must have been made stricter, not just share a file with a new import
                is_stricter = not before.fails or test in facts.permitted
                needs_it = (
                    is_stricter and without is not None and without.fails and not without.group
                )
            if case.outcome is Outcome.PASSED and is_steady and needs_it and not case.exit_only:
                shown.append(test)
    return shown


def _guards_against_regression(facts: Facts) -> bool:
    runs = (facts.evidence.baseline, facts.evidence.original)
    return not facts.unusable and any(guards(r) for run in runs for r in run.reports.values())


def _why_unverified(facts: Facts) -> str:
    baseline = facts.evidence.baseline
    if facts.unusable:
        return facts.unusable
    if not baseline.reports:
        return "No tests were found; set `test` in .expert-council.yaml or give acceptanceCommand."
    if blind := next(iter(failing_blindly(baseline).values()), None):
        return (
            f"`{one_line(blind.id)}` already fails on the base and names no test, so it cannot "
            f"show a regression: {gist(blind.detail) or 'no output'}"
        )
    if facts.base_cases:
        return f"Every test is skipped on the base: {names(facts.base_cases)}."
    return "No test was collected on the base."
