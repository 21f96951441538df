"""Finishing a run that time cut off."""

from dataclasses import replace

from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import End
from orchestrator.gate.runs.confirmation import Side, changed_since
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import TestRunner
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.evidence import Reports, Run


async def with_the_rest(runner: TestRunner, side: Side, earlier: Run, notify: Notify) -> Run:
    """Runs by themselves the tests that time cut off, if `earlier` had time for them all."""
    run = side.run
    only = {
        suite: [test for test in before.cases if not report.find(test)]
        for suite, report in run.reports.items()
        if report.end is End.INTERRUPTED
        and (before := earlier.reports[suite]).end is End.COMPLETE
        and not any(
            c.outcome.red for c in compare({suite: before}, {suite: report}).broken.values()
        )
    }
    if not any(only.values()):
        return run
    notify("Running the tests that did not fit the time")

    def again(reports: Reports) -> Selection:
        changed = changed_since(earlier.reports)(reports)
        return {suite: {*tests} & {*only[suite]} for suite, tests in changed.items()}

    rest = await runner.run(replace(side.spec, only=only, linters=()), again)
    reports = dict(run.reports)
    for suite, report in rest.reports.items():
        # It stays cut off: tests that the patch added may be among those left out.
        reports[suite] = replace(reports[suite], cases={**reports[suite].cases, **report.cases})
    return replace(
        run,
        reports=reports,
        inconsistent=run.inconsistent | rest.inconsistent,
        flaky=run.flaky | rest.flaky,
    )
