"""The caller's own check, on the base and with the patch."""

import re
from dataclasses import dataclass

from orchestrator.domain.test_results import End, Outcome, SuiteReport
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.flakiness import Runner, changed_since
from orchestrator.gate.runs.test_runner import RunSpec, Selection
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.evidence import Acceptance, Reports, Run

_NOT_FOUND = 127
_PYTEST_MISUSED = 4
# pytest's words. A patch may add a parameter, so an id with one is no sure typo.
_NO_SUCH_TEST = re.compile(r"^ERROR: (file or directory )?not found: [^[\n]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Accepted:
    """The check's outcome, and its run on each side."""

    outcome: Acceptance
    before: Run
    after: Run


async def check_acceptance(
    run: Runner, baselines: Baselines, on_base: RunSpec, patched: RunSpec
) -> Accepted:
    before = await baselines.run(on_base)
    passed_before = passes(on_base, before.reports, before.reports)

    def again(reports: Reports) -> Selection:
        same = passes(patched, before.reports, reports) == passed_before
        return {} if same else changed_since(before.reports)(reports)

    after = await run(patched, again)
    passed = passes(patched, before.reports, after.reports)
    if passed != passed_before:
        # The base's result may be a day old. And a check may not bear being run twice in one
        # container, so only a fresh one can tell if it is flaky.
        is_in_doubt = before.inconsistent or after.inconsistent or not passed
        sides = [(patched, passed)] if is_in_doubt else []
        for run_spec, expected in [*sides, (on_base, passed_before)]:
            fresh = await run(run_spec, None)
            if passes(run_spec, before.reports, fresh.reports) != expected:
                return Accepted(Acceptance.FLAKY, before, after)
    if passed:
        outcome = Acceptance.ALREADY_PASSED if passed_before else Acceptance.FIXED
    else:
        is_lost = all(_finds_nothing(*r) for side in (before, after) for r in side.reports.items())
        outcome = Acceptance.CANNOT_RUN if is_lost else Acceptance.FAILS
    return Accepted(outcome, before, after)


def _finds_nothing(command: str, report: SuiteReport) -> bool:
    # A patch may add doctests, or fix a file that does not load.
    may_appear = "--doctest" in command or any(case.group for case in report.cases.values())
    if report.exit_code == _PYTEST_MISUSED and not may_appear:
        return _NO_SUCH_TEST.search(report.output) is not None
    return report.exit_code == _NOT_FOUND


def passes(run_spec: RunSpec, on_base: Reports, reports: Reports) -> bool:
    """Status 0 is not enough where the runner reports: code can exit early, or skip its tests."""
    outcomes = {case.outcome for report in reports.values() for case in report.cases.values()}
    # With `only`, the suites ran on the caller's files, and may fail a coverage floor for that.
    exits_zero = run_spec.only is not None or not any(r.exit_code for r in reports.values())
    diff = compare(on_base, reports)
    return (
        exits_zero
        and not any(outcome.red for outcome in outcomes)
        and Outcome.PASSED in outcomes
        and all(report.end is End.COMPLETE for report in reports.values())
        and not (diff.vanished or diff.retired)
    )
