"""The ways in which a patch fails before all of its runs are made."""

from dataclasses import replace

from orchestrator.domain.events import Notify
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.runs.confirmation import Side
from orchestrator.gate.runs.head_start import duration_ms
from orchestrator.gate.runs.many_broken import confirmed_among
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.gate.verdict.ids import matching
from orchestrator.support.threads import off_loop

_LONG_SUITE_MS = 20_000
"""From here on, running the `mustPass` tests first is worth a container."""


async def has_failed(evidence: Evidence) -> bool:
    return (await off_loop(decide, evidence)).verdict is Verdict.FAILED


async def failed_by_sample(
    sample: Selection, runner: TestRunner, evidence: Evidence, base: Side, original: Side
) -> Evidence | None:
    """None unless the tests that the sample confirms fail the patch by themselves."""
    confirmed = await confirmed_among(sample, runner, base, original)
    seen = replace(evidence, baseline=base.run, original=original.run, flaky=base.run.flaky)
    unconfirmed = {*base.run.cases, *original.run.cases, *original.run.reports} - confirmed
    alone = replace(seen, flaky=seen.flaky | unconfirmed, must_pass=())
    is_failed = confirmed - seen.flaky and await has_failed(alone) and await has_failed(seen)
    return seen if is_failed else None


async def failed_by_must_pass(
    runner: TestRunner, evidence: Evidence, baseline: Run, spec: RunSpec, notify: Notify
) -> Evidence | None:
    """Runs the files of the `mustPass` tests alone, and says so if a red one stays red."""
    if duration_ms(baseline) < _LONG_SUITE_MS:
        return None
    cases = baseline.cases
    wanted = await off_loop(lambda: [matching(given, cases) for given in evidence.must_pass])
    files = {cases[test].file for tests in wanted for test in tests}
    if not wanted or not all(wanted) or None in files:
        return None
    kept = {
        suite: replace(report, cases=chosen)
        for suite, report in baseline.reports.items()
        if (chosen := {t: case for t, case in report.cases.items() if case.file in files})
    }
    notify("Running the mustPass tests")
    only = {suite: list(report.cases) for suite, report in kept.items()}
    run = await runner.run(replace(spec, only=only, linters=()))
    before = replace(baseline, reports=kept, lints={})
    diff = await off_loop(compare, kept, run.reports)
    stays_red = any(test in diff.still_failing for tests in wanted for test in tests)
    early = replace(evidence, baseline=before, original=run, flaky=baseline.flaky)
    # Anything else that changed has not been confirmed, so it must not be blamed.
    if not stays_red or diff.changed - diff.fixed.keys() or not await has_failed(early):
        return None
    return early


async def breaks_a_frozen_test(evidence: Evidence) -> bool:
    """Whether the verdict is `failed`, whatever the patch's new tests would show."""
    if edits_existing_tests(evidence):
        return False
    diff = await off_loop(compare, evidence.baseline.reports, evidence.original.reports)
    tests = {test for test, case in diff.broken.items() if not case.exit_only}
    return bool(tests - evidence.flaky) and not evidence.original.foreign


def edits_existing_tests(evidence: Evidence) -> bool:
    """Or what they run with, so that the patch's own tests may account for a broken one."""
    edits = evidence.edits
    return bool(edits.tests or edits.runner or edits.inline or edits.adds_helpers)


async def without_unknown_must_pass(evidence: Evidence) -> Evidence:
    """They may be among the patch's new tests, which no longer matter once it has failed."""
    known = evidence.original.cases
    found = await off_loop(lambda: [g for g in evidence.must_pass if matching(g, known)])
    return replace(evidence, must_pass=tuple(found))
