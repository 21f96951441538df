"""Putting runs and decisions into words: for the caller, the expert and the log."""

from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.verdicts import GateRun, Verdict
from orchestrator.gate.verdict.decision import ACCEPTANCE, Decision
from orchestrator.gate.verdict.evidence import Run
from orchestrator.support.text import clamp, clamp_tail, one_line, printable

NamedRuns = Sequence[tuple[str, Run]]

_FEEDBACK_LIMIT = 6_000
_DETAILED = 4


def summaries(runs: NamedRuns) -> Iterator[GateRun]:
    for name, run in runs:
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
            if command not in run.reports:
                yield GateRun(
                    name=f"{name} lint",
                    command=command,
                    exit_code=lint.exit_code,
                    failed=len(lint.findings),
                    duration_ms=lint.duration_ms,
                )


def feedback(decision: Decision, patched: Run, acceptance: Run | None) -> str:
    """`acceptance` is None if that check has hidden files, and then nothing of it is told."""
    if decision.verdict is not Verdict.FAILED:
        return decision.reason
    parts = [decision.reason]
    if ACCEPTANCE in decision.broken and acceptance:
        for command, report in acceptance.reports.items():
            parts.append(f"--- {command}\n{clamp_tail(report.output, 1_500)}")
    elif ACCEPTANCE in decision.broken:
        parts.append("The acceptance check is hidden. Read the task again for what is missing.")
    crashes = {n: r.output for n, r in patched.reports.items() if r.end is End.CRASHED}
    details: dict[str, str] = {}
    for name, detail in (crashes | dict(decision.broken)).items():
        if detail and len(details) < _DETAILED:
            details.setdefault(clamp_tail(detail.strip(), 1_200), name)
    parts += [f"--- {clamp(name, 200)}\n{detail}" for detail, name in details.items()]
    return clamp(printable("\n\n".join(parts)), _FEEDBACK_LIMIT)


def log_text(decision: Decision, runs: NamedRuns) -> str:
    parts = [f"{decision.verdict}: {decision.reason}"]
    parts += [f"--- {name}\n{detail}" for name, detail in decision.broken.items()]
    for name, run in runs:
        parts += [f"=== {name}: build {step}\n{text}" for step, text in run.build_failures.items()]
        parts += [
            f"=== {name}: {command} (status {report.exit_code}, {report.end})\n{report.output}"
            for command, report in run.reports.items()
        ]
        parts += [
            f"=== {name}: {command} (status {lint.exit_code})\n{lint.output}"
            for command, lint in run.lints.items()
            if command not in run.reports
        ]
    return printable("\n\n".join(parts)) + "\n"
