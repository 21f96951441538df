"""Putting runs and decisions into words: for the caller, the expert and the log."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.verdicts import Failure, GateReport, GateRun, Verdict
from orchestrator.gate.files.flags import patch_flags
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.reading import PatchReading
from orchestrator.gate.verdict.decision import Decision
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.gate.verdict.facts import failing_blindly, has_run
from orchestrator.gate.verdict.findings import Finding, names, without_colour
from orchestrator.support.text import clamp, clamp_tail, one_line, printable

NamedRuns = Mapping[str, Run]

_FEEDBACK_LIMIT = 6_000
_DETAILED = 4
_MOST_ASSERTIONS = 30
_MOST_FAILURES = 10
_HIDDEN = "A check that you cannot see fails. Read the task again for what is missing."


def gate_report(
    decision: Decision, evidence: Evidence, reading: PatchReading, runs: NamedRuns, log_path: Path
) -> GateReport:
    before, after, last = reading.before, reading.after, evidence.last
    assertions = list(reading.changed_assertions())
    flags = [
        *patch_flags(
            reading.changes, evidence, before.project_plan, after.project_plan, assertions
        ),
        *(risk for risk in after.risks if risk not in before.risks),
        *before.project_plan.skip_remarks,
        *gaps_of(evidence.baseline, evidence.original),
    ]
    flaky = evidence.flaky | (evidence.acceptance.flaky if evidence.acceptance else frozenset())
    parts = [
        job.folder or "."
        for job in before.project_plan.suites
        if job.name in last.reports and has_run(last.reports[job.name])
    ]
    return GateReport(
        verdict=decision.verdict,
        reason=decision.reason,
        basis=decision.basis,
        acceptance=decision.check,
        fixed=printable_ids(decision.fixed),
        broken=printable_ids(decision.broken),
        still_failing=printable_ids(decision.still_failing),
        new_failing=printable_ids(decision.new_failing) or None,
        flaky=printable_ids(sorted(flaky)),
        flags=tuple(flags),
        changed_assertions=tuple(assertions[:_MOST_ASSERTIONS]) or None,
        parts=printable_ids(dict.fromkeys(parts)) or None,
        untested=(printable_ids(decision.untested) or None) if "original" in runs else None,
        runs=tuple(summaries(runs)),
        log_path=str(log_path),
        environment_broken=decision.is_hopeless or None,
        earns_one_retry=decision.earns_one_retry,
        failures=_failures(decision, last),
        feedback=feedback(decision, evidence, reading.hidden),
    )


def _failures(decision: Decision, last: Run) -> tuple[Failure, ...]:
    details = {name: said for f in decision.findings for name, said in f.details.items() if said}
    return tuple(
        Failure(
            name=clamp(one_line(name), 300),
            path=printable(case.file) if (case := last.find(name)) and case.file else None,
            output=clamp_tail(printable(without_colour(said)).strip(), 1_200),
        )
        for name, said in list(details.items())[:_MOST_FAILURES]
    )


def printable_ids(tests: Iterable[str]) -> tuple[str, ...]:
    return tuple(clamp(one_line(test), 300) for test in tests)


def gaps_of(baseline: Run, patched: Run) -> list[str]:
    """What the verdict does not cover."""
    reports = [*baseline.reports.items(), *patched.reports.items()]
    before, after = baseline.cases, patched.cases
    gaps = {
        "out of time, so not every test ran": {n for n, r in reports if r.end is End.INTERRUPTED},
        "already crashes on the base": {
            name for name, report in baseline.reports.items() if report.end is End.CRASHED
        },
        "does not load, with or without the patch": {
            test for test, case in after.items() if case.group and case.fails and test in before
        },
        "already fails on the base, naming no test": (
            failing_blindly(baseline).keys() & failing_blindly(patched).keys()
        ),
        "already fails to build on the base": set(baseline.build_failures),
        "passes, and is still marked as expected to fail": {
            test
            for test, case in before.items()
            if case.expected_to_fail and test in after and after[test].outcome is Outcome.PASSED
        },
        "gave no result": {
            name for run in (baseline, patched) for name, lint in run.lints.items() if lint.crashed
        },
    }
    return [f"{gap}: {names(sorted(found))}" for gap, found in gaps.items() if found]


def summaries(runs: NamedRuns) -> Iterator[GateRun]:
    for name, run in runs.items():
        for command, report in run.reports.items():
            cases = report.cases.values()
            counts = Counter(case.outcome for case in cases)
            skips = Counter(one_line(c.detail) for c in cases if c.outcome is Outcome.SKIPPED)
            yield GateRun(
                name=name,
                command=command,
                exit_code=report.exit_code,
                passed=counts[Outcome.PASSED],
                failed=counts[Outcome.FAILED],
                errors=counts[Outcome.ERROR],
                skipped=counts[Outcome.SKIPPED],
                skips=tuple(
                    f"{clamp(why.removeprefix('Skipped: '), 150) or 'no reason given'} ({count})"
                    for why, count in skips.most_common(5)
                ),
                duration_ms=report.duration_ms,
                incomplete=report.end is not End.COMPLETE or None,
            )
        for command, lint in run.lints.items():
            yield GateRun(
                name=f"{name} lint",
                command=command,
                exit_code=lint.exit_code,
                failed=len(lint.findings),
                duration_ms=lint.duration_ms,
            )


def feedback(decision: Decision, evidence: Evidence, hidden: HiddenFiles) -> str:
    """For the expert's next attempt. It tells nothing of hidden files, or of output with them."""
    findings = [_without_hidden(f, evidence, hidden) for f in decision.findings]
    parts = [" ".join(dict.fromkeys(finding.text for finding in findings))]
    if evidence.edits.tests and decision.verdict is Verdict.FAILED:
        parts.append(
            f"You edited {names(sorted(evidence.edits.tests))}. The gate also ran the original "
            "copy of each, so a failure below may show lines that your files no longer have."
        )
    details: dict[str, str] = {}
    for name, detail in (pair for finding in findings for pair in finding.details.items()):
        if detail and len(details) < _DETAILED:
            details.setdefault(clamp_tail(detail.strip(), 1_200), name)
    parts += [f"--- {clamp(name, 200)}\n{detail}" for detail, name in details.items()]
    return clamp(printable("\n\n".join(parts)), _FEEDBACK_LIMIT)


def _without_hidden(finding: Finding, evidence: Evidence, hidden: HiddenFiles) -> Finding:
    if hidden.files and finding.is_about_acceptance:
        return Finding(finding.verdict, _HIDDEN)
    if not any(finding.details.values()) or not hidden.replace_tests:
        return finding
    last, visible = evidence.last, {}
    holds_data = len(hidden.with_tests) < len(hidden.files)  # which any test may print
    for name, detail in finding.details.items():
        quotes_it = any(path.rpartition("/")[2] in detail for path in hidden.files)
        case = evidence.baseline.find(name) or last.find(name)
        if case and case.file and case.file not in hidden.files:
            visible[name] = "" if quotes_it or holds_data else detail
        elif not case and name not in last.reports:  # a linter, a build or an install
            visible[name] = "" if quotes_it else detail
    return replace(finding, details=visible) if visible else Finding(finding.verdict, _HIDDEN)


_LIKE_A_HEADING = re.compile(r"^(?=--- |=== )", re.MULTILINE)


def log_text(decision: Decision, runs: NamedRuns) -> str:
    parts = [f"{decision.verdict}: {decision.reason}"]
    parts += [
        f"--- {name}\n{_LIKE_A_HEADING.sub(' ', detail)}"
        for f in decision.findings
        for name, detail in f.details.items()
        if detail
    ]
    for name, run in runs.items():
        parts += [f"=== {name}: build {step}\n{text}" for step, text in run.build_failures.items()]
        parts += [
            f"=== {name}: {command} (status {report.exit_code}, {report.end})\n{report.output}"
            for command, report in run.reports.items()
        ]
        parts += [
            f"=== {name}: {command} (status {lint.exit_code})\n{lint.output}"
            for command, lint in run.lints.items()
        ]
    return printable("\n\n".join(parts)) + "\n"
