"""Line evidence on one patch that has its verdict. It never changes that verdict."""

import logging
from collections.abc import Iterator

import anyio

from orchestrator.config.settings import LineEvidenceSettings
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.lines import LineState, ToRead, WeakTest
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.gate.lines import rules
from orchestrator.gate.lines.assertions import tests_without_assertion
from orchestrator.gate.lines.budget import Budget
from orchestrator.gate.lines.experiment import Experiment
from orchestrator.gate.lines.judged import Judged
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.patch_lines import PatchLines
from orchestrator.gate.lines.renames import leftover_names
from orchestrator.gate.lines.session import NotWritten
from orchestrator.gate.lines.targets import Finding
from orchestrator.gate.verdict.evidence import Evidence
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop

_log = logging.getLogger(__name__)
_LEAST_BUDGET_S = 10
_MOST_WEAK_TESTS = 30


def budget_s(settings: LineEvidenceSettings, evidence: Evidence) -> float:
    if settings.budget_ms is not None:
        return settings.budget_ms / 1000
    suites = evidence.last.reports.values()
    return max(_LEAST_BUDGET_S, sum(report.duration_ms for report in suites) / 2000)


async def with_line_evidence(
    report: GateReport, judged: Judged, settings: LineEvidenceSettings
) -> GateReport:
    """A fault in measuring leaves lines `unknown`, or at worst the report as it was."""
    try:
        return await _measure(report, judged, budget_s(settings, judged.evidence))
    except Exception:
        _log.exception("Line evidence failed")
        return report


async def _measure(report: GateReport, judged: Judged, budget_s: float) -> GateReport:
    budget = Budget(budget_s)
    patch = await off_loop(PatchLines.of, judged.reading)
    known = await off_loop(KnownTests.of, judged.evidence)
    experiment = Experiment(judged, patch, known)
    if report.verdict is Verdict.FAILED:
        experiment.cut_short = Finding(LineState.UNKNOWN, "not measured: the patch failed")
    else:
        try:
            with anyio.move_on_after(budget.left_s):
                await experiment.run(budget)
        except (CouncilError, OSError, NotWritten) as error:
            _log.warning("Line evidence was cut short: %s", error)
            experiment.cut_short = Finding(LineState.UNKNOWN, "not measured: the container failed")
    return await off_loop(_with_findings, report, judged, experiment)


def _with_findings(report: GateReport, judged: Judged, experiment: Experiment) -> GateReport:
    patch, split = experiment.patch, judged.reading.split
    lines = rules.weakest(experiment.changed_lines())
    deletions = list(experiment.deletions())
    newly_held = dict(experiment.newly_held())
    held = [
        finding
        for finding in (*lines.values(), *(finding for _, finding in deletions))
        if finding.state is LineState.HELD
    ]
    leftovers = leftover_names(split.store, split.base, split.patched, judged.reading.changes)
    others = [
        *patch.to_read,
        *patch.own_tests({t for each in (*held, *newly_held.values()) for t in each.own_tests}),
        *(
            ToRead(path=path, start=line, end=line, why=_why_deleted(finding))
            for (path, line), finding in deletions
            if finding.state is not LineState.HELD
        ),
        *(
            ToRead(path=each.path, start=each.line, end=each.line, why="uses a name that is gone")
            for each in leftovers
        ),
        *(
            ToRead(path=path, start=1, end=1, why='flagged: a "rest unchanged" comment')
            for path in judged.evidence.placeholders
        ),
    ]
    listed = rules.to_read(lines, others)
    return report.with_changes(
        advice=rules.advise(report, len(held), listed),
        lines=rules.count(lines),
        to_read=listed,
        marked_lines=rules.marks(lines),
        weak_tests=tuple(_weak_tests(judged, experiment))[:_MOST_WEAK_TESTS] or None,
        newly_held=rules.marks(newly_held) if experiment.only_adds_tests else None,
        leftover_names=leftovers or None,
    )


def _why_deleted(finding: Finding) -> str:
    if finding.state is LineState.UNKNOWN and finding.why.startswith("not measured"):
        return "a deletion above it, which was not measured"
    return "a deletion above it, which no test was seen to notice"


def _weak_tests(judged: Judged, experiment: Experiment) -> Iterator[WeakTest]:
    patch, named = experiment.patch, set[str]()
    for path in patch.tests:
        old, new = patch.before.read(path) or b"", patch.after.read(path) or b""
        for name in tests_without_assertion(path, old, new):
            named.add(name.rpartition("::")[2])
            yield WeakTest(name=_shown(f"{path}::{name}"), why="asserts nothing")
    for test in sorted(experiment.passing_without_the_change):
        if not any(test.endswith((f"::{name}", f" > {name}")) for name in named):
            yield WeakTest(name=_shown(test), why="passes without the change")


def _shown(name: str) -> str:
    return clamp(one_line(name), 300)
