"""From the evidence to a verdict. Pure. The first rule that matches decides."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.domain.test_results import Case, End, Outcome
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.verdict.comparison import align, new_findings
from orchestrator.gate.verdict.evidence import Acceptance, Evidence
from orchestrator.gate.verdict.facts import Facts, gist
from orchestrator.support.text import clamp, nearest, one_line

ACCEPTANCE = "acceptance check"

_Cause = tuple[str, Mapping[str, str]]
"""A sentence, and what it blames: each name with what is known of why."""


@dataclass(frozen=True, slots=True)
class Decision:
    """A verdict, and the tests that it rests on."""

    verdict: Verdict
    reason: str
    fixed: tuple[str, ...] = ()
    broken: Mapping[str, str] = field(default_factory=dict)
    still_failing: tuple[str, ...] = ()
    environment_broken: bool = False


def decide(evidence: Evidence) -> Decision:
    facts = Facts(evidence)
    decision = (
        _failed(facts)
        or _needs_review(facts)
        or _known_gap(facts)
        or _proven(facts)
        or _self_tested(facts)
        or _no_regression(facts)
        or _unverified(facts)
    )
    return replace(
        decision,
        fixed=tuple(dict.fromkeys([*decision.fixed, *facts.fixed])),
        still_failing=tuple(facts.shift.still_failing),
    )


def _failed(facts: Facts) -> Decision | None:
    evidence = facts.evidence
    unknown = list(_unknown_must_pass(facts))
    causes = [
        *_scope_and_build(facts),
        *_regressions(facts),
        *_exit_statuses(facts),
        *_acceptance(facts),
        *_must_pass(facts),
        *unknown,
        *_findings(facts),
    ]
    if not causes:
        return None
    # A mistake in the caller's check, or a broken environment: no other model would do better.
    fault = facts.environment_fault if causes == list(_acceptance(facts)) else None
    hopeless = bool(unknown or fault) or evidence.acceptance is Acceptance.CANNOT_RUN
    return Decision(
        Verdict.FAILED,
        " ".join(filter(None, (*(reason for reason, _ in causes), fault))),
        broken={name: detail for _, details in causes for name, detail in details.items()},
        environment_broken=hopeless,
    )


def _scope_and_build(facts: Facts) -> Iterator[_Cause]:
    evidence = facts.evidence
    if evidence.disallowed_paths:
        yield f"It changes files outside allowedPaths: {listing(evidence.disallowed_paths)}.", {}
    if evidence.patched_install_failure is not None and evidence.base_install_failure is None:
        yield "Its dependencies cannot be installed.", {"install": evidence.patched_install_failure}
    new = {
        f"build of {step}": output
        for step, output in facts.last.build_failures.items()
        if step not in evidence.baseline.build_failures
    }
    if new:
        yield "It breaks the build.", new


def _regressions(facts: Facts) -> Iterator[_Cause]:
    def unexplained(cases: Iterable[Case]) -> dict[str, str]:
        return {case.id: case.detail for case in cases if not facts.is_explained(case)}

    if broken := unexplained(facts.shift.broken.values()):
        yield f"It breaks {listing(broken)}.", broken
    if gone := unexplained(facts.shift.vanished.values()):
        yield f"With it, these no longer run: {listing(gone)}.", gone
    own = {**facts.final.new_failing, **facts.final.broken, **facts.own_shift.broken}
    red = {test: case.detail for test, case in own.items() if test not in broken}
    # Where no test could run on the base, a new one is no better off.
    if red and not facts.unusable:
        yield f"Its own tests fail: {listing(red)}.", red


def _exit_statuses(facts: Facts) -> Iterator[_Cause]:
    """A command may check more than its tests: a coverage floor, or a second step."""
    for suite, report in facts.last.reports.items():
        before = facts.evidence.baseline.reports.get(suite)
        turned_red = before is not None and report.exit_code and not before.exit_code
        is_explained = any(case.outcome.red for case in report.cases.values())
        is_unreported = (
            report.cases and report.end is End.COMPLETE and suite not in facts.last.lints
        )
        if turned_red and is_unreported and not (is_explained or facts.wrong_copy):
            yield f"`{one_line(suite)}` now fails, though no test does.", {suite: report.output}


def _acceptance(facts: Facts) -> Iterator[_Cause]:
    evidence = facts.evidence
    if facts.wrong_copy or (evidence.base_install_failure and evidence.patched_install_failure):
        return
    if evidence.acceptance is Acceptance.FAILS:
        yield "The acceptance check fails.", {ACCEPTANCE: ""}
    elif evidence.acceptance is Acceptance.CANNOT_RUN:
        cause = "a command, file or test that it names is not found; check its spelling"
        yield f"The acceptance check cannot run: {cause}.", {ACCEPTANCE: ""}


def _must_pass(facts: Facts) -> Iterator[_Cause]:
    baseline, red = facts.evidence.baseline, {}
    undecided = facts.evidence.flaky | facts.final.retired.keys()
    for tests in facts.wanted.values():
        outcomes = {
            test: facts.outcome(test, facts.last) for test in tests if test not in undecided
        }
        some_pass = Outcome.PASSED in outcomes.values()
        for test, outcome in outcomes.items():
            on_base = facts.outcome(test, baseline) if outcome is Outcome.SKIPPED else None
            # A whole file may be named, with tests in it that have always been skipped.
            always_skipped = on_base is Outcome.SKIPPED and some_pass
            if stays_red := facts.shift.still_failing.get(test):
                red[test] = stays_red.detail
            elif outcome is not Outcome.PASSED and not always_skipped:
                red[test] = ""
    if red and not facts.environment_fault:
        yield f"These mustPass tests do not pass: {listing(red)}.", red


def _unknown_must_pass(facts: Facts) -> Iterator[_Cause]:
    reports = facts.evidence.baseline.reports.values()
    # Only a runner that names its tests, and that named them all, can tell.
    named = [test for test in facts.tests if test not in facts.evidence.baseline.reports]
    if facts.unusable or not named or any(report.end is not End.COMPLETE for report in reports):
        return
    for given in (given for given, tests in facts.wanted.items() if not tests):
        closest = nearest(given, named[:5_000])
        yield f"mustPass names no test: {one_line(given)}; the nearest is {closest}.", {}


def _findings(facts: Facts) -> Iterator[_Cause]:
    for name, findings in new_findings(facts.evidence.baseline.lints, facts.last.lints).items():
        detail = "\n".join(findings[:20]) if any(findings) else facts.last.lints[name].output
        yield f"`{name}` has new findings.", {name: detail}


def _needs_review(facts: Facts) -> Decision | None:
    edits = facts.evidence.edits
    if lost := listing(facts.evidence.lost):
        reason = f"A person should look, since the patch lacks some of the expert's work: {lost}."
        return Decision(Verdict.NEEDS_REVIEW, reason)
    if cut := listing(facts.evidence.placeholders):
        reason = f'A person should look, since it swaps code for a "rest unchanged" comment: {cut}.'
        return Decision(Verdict.NEEDS_REVIEW, reason)
    if tampered := listing(sorted(facts.evidence.tampered), 10):
        reason = f"A person should look, since building or running it writes to tests: {tampered}."
        return Decision(Verdict.NEEDS_REVIEW, reason)
    made_green = [
        test for test in facts.own_shift.fixed if facts.outcome(test, facts.evidence.baseline)
    ]
    groups = {
        "it changed tests that lie in source files": [*facts.rewritten],
        "it removed, renamed or skipped": [*facts.final.vanished],
        "these pass only as it changed them, their data or their runner": [
            *facts.shift.broken,
            *facts.shift.vanished,
            *made_green,
        ],
        "only its own configuration satisfies": _quieted(facts.evidence),
    }
    said: set[str] = set()
    reasons = []
    for words, tests in groups.items():
        if fresh := [test for test in dict.fromkeys(tests) if test not in said]:
            reasons.append(f"{words}: {listing(fresh, 10)}")
            said.update(fresh)
    if not reasons:
        return None
    files = listing(sorted({*edits.tests, *edits.runner, *edits.inline, *edits.added}), 10)
    reason = f"A person should look, since {'; '.join(reasons)}. See {files}."
    return Decision(Verdict.NEEDS_REVIEW, reason)


def _known_gap(facts: Facts) -> Decision | None:
    """A verdict covers only what ran."""
    evidence = facts.evidence
    if facts.unusable and not evidence.acceptance:
        return None
    if evidence.uninstalled:
        cause = gist(evidence.base_install_failure or "")
        reason = (
            f"Nothing could test {listing(evidence.uninstalled)}. "
            f"The dependencies could not be installed: {cause}"
        )
        return Decision(Verdict.UNVERIFIED, reason, environment_broken=True)
    runs = (evidence.baseline, evidence.original, facts.last)
    late = {n for run in runs for n, report in run.reports.items() if report.end is End.INTERRUPTED}
    gaps = {
        "these fail with it, and could not run without it": facts.final.failing_without_baseline,
        "these tests no longer run with these parameters": facts.shift.retired
        | facts.final.retired,
        "not every test of these ran within gate.timeout_ms": sorted(late),
    }
    if said := [f"{gap}: {listing(names, 10)}" for gap, names in gaps.items() if names]:
        return Decision(Verdict.NEEDS_REVIEW, f"A person should look, since {'; '.join(said)}.")
    if evidence.acceptance is Acceptance.NOT_RUN:
        reason = "No suite can run acceptanceFiles by themselves; give acceptanceCommand."
        return Decision(Verdict.UNVERIFIED, reason, environment_broken=True)
    return None


def _quieted(evidence: Evidence) -> list[str]:
    """Linters that have new findings in source files under the base's configuration."""
    tests = [path.rpartition("/")[2] for path in evidence.edits.tests | evidence.edits.added]
    return [
        name
        for name, findings in new_findings(evidence.baseline.lints, evidence.original.lints).items()
        if evidence.edits.runner
        and any(not any(test in finding for test in tests) for finding in findings)
    ]


def _proven(facts: Facts) -> Decision | None:
    evidence, fixed = facts.evidence, facts.fixed
    if evidence.acceptance or evidence.must_pass:
        wanted = {test for tests in facts.wanted.values() for test in tests}
        accepted = [ACCEPTANCE] if evidence.acceptance is Acceptance.FIXED else []
        fixed = [*accepted, *(test for test in fixed if test in wanted)]
    if not fixed or facts.wrong_copy:
        return None
    return Decision(Verdict.PROVEN, f"From failing to passing: {listing(fixed)}.", tuple(fixed))


def _self_tested(facts: Facts) -> Decision | None:
    evidence = facts.evidence
    if evidence.own is None or evidence.own_on_base is None or facts.wrong_copy:
        return None
    shown = []
    for suite, report in evidence.own_on_base.reports.items():
        baseline, own = evidence.baseline.reports[suite], evidence.own.reports[suite]
        on_base = align(own, report)
        lacks_code = on_base.end is End.CRASHED or evidence.edits.new_sources_hold_tests
        shown += [
            test
            for test, case in own.cases.items()
            if case.outcome is Outcome.PASSED
            and test not in evidence.flaky
            and test not in evidence.own_on_base.inconsistent
            and _needs_the_change(baseline.find(test), on_base.find(test), lacks_code)
        ]
    if not shown:
        return None
    reason = f"Its own tests fail without the change and pass with it: {listing(shown)}."
    return Decision(Verdict.SELF_TESTED, reason + _about_checks(facts), tuple(shown))


def _needs_the_change(before: Case | None, without: Case | None, lacks_code: bool) -> bool:
    if before is None:
        return without.outcome.red if without else lacks_code
    # An existing test must have been made stricter, not just share a file with a new import.
    return (
        not before.outcome.red and without is not None and without.outcome.red and not without.group
    )


def _no_regression(facts: Facts) -> Decision | None:
    ran = any(
        case.outcome is not Outcome.SKIPPED and test not in facts.blind
        for test, case in facts.base_cases.items()
    )
    accepted = facts.evidence.acceptance is Acceptance.ALREADY_PASSED and not facts.wrong_copy
    if not accepted and (not ran or facts.unusable):
        return None
    reason = "Nothing broke, and nothing shows that the task is done."
    return Decision(Verdict.NO_REGRESSION, reason + _about_checks(facts))


def _unverified(facts: Facts) -> Decision:
    if facts.unusable:
        return Decision(Verdict.UNVERIFIED, facts.unusable, environment_broken=True)
    if not facts.evidence.baseline.reports:
        reason = (
            "No tests were found; set `test` in .expert-council.yaml or give acceptanceCommand."
        )
    elif blind := next(iter(facts.blind.values()), None):
        reason = (
            f"`{one_line(blind.id)}` already fails on the base and names no test, so it cannot "
            f"show a regression: {gist(blind.detail) or 'no output'}"
        )
    elif facts.base_cases:
        reason = "Every test is skipped on the base."
    else:
        reason = "No test was collected on the base."
    return Decision(Verdict.UNVERIFIED, reason + _about_checks(facts))


def _about_checks(facts: Facts) -> str:
    acceptance = facts.evidence.acceptance
    remarks = {
        " The acceptance check already passed on the base, so it shows nothing.": (
            acceptance is Acceptance.ALREADY_PASSED
        ),
        " The acceptance check is flaky, so it shows nothing.": acceptance is Acceptance.FLAKY,
        " No mustPass test was seen to go from failing to passing.": bool(facts.wanted),
    }
    return "".join(text for text, applies in remarks.items() if applies)


def listing(names: Collection[str], shown: int = 5) -> str:
    first = [clamp(one_line(name), 200) for name in islice(names, shown)]
    return ", ".join(first) + (f" and {len(names) - shown} more" if len(names) > shown else "")
