"""What the verdict's runs have shown of each test. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from orchestrator.domain.test_results import Outcome
from orchestrator.gate.lines.outcomes import undefined_names
from orchestrator.gate.verdict.evidence import Evidence, Run


@dataclass(frozen=True, slots=True, kw_only=True)
class KnownTests:
    """Says which tests to try first, and whose they are."""

    passing: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By command: those that pass with the patch."""
    seconds: Mapping[str, float] = field(default_factory=dict)
    """By command, without the time of its build."""
    own: frozenset[str] = frozenset()
    """Those that the patch added or changed."""
    new: frozenset[str] = frozenset()
    fixed: frozenset[str] = frozenset()
    """The others that were red, or did not run, without the patch."""
    checked: frozenset[str] = frozenset()
    """Those of the caller's check."""
    flaky: frozenset[str] = frozenset()
    old_errors: frozenset[str] = frozenset()
    """The undefined names of which tests failed without the patch."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        check, last = evidence.acceptance, evidence.last
        before = [evidence.baseline, *([check.before] if check else [])]
        frozen = [evidence.original, *([check.after] if check else [])]
        patched = [*([check.own or check.after] if check else []), last]
        reports = {name: report for run in patched for name, report in run.reports.items()}
        passing = {name: frozenset(_passed(Run({name: each}))) for name, each in reports.items()}
        every = frozenset().union(*passing.values())
        failures = [case for run in before for case in run.cases.values() if case.fails]
        red = {test for run in frozen for test, case in run.cases.items() if case.fails}
        kept = _passed(*frozen) | (_passed(*before) - red)
        edits = evidence.edits
        own = every - kept if edits.tests or edits.added or edits.inline else frozenset()
        return cls(
            passing=passing,
            seconds={name: report.seconds_without_build for name, report in reports.items()},
            own=own,
            new=own.difference(*(run.cases for run in (*before, *frozen))),
            fixed=every - own - _passed(*before),
            checked=frozenset(_passed(check.own or check.after) if check else ()),
            flaky=evidence.flaky | (check.flaky if check else frozenset()),
            old_errors=frozenset(name for c in failures for name in undefined_names(c.detail)),
        )


def _passed(*runs: Run) -> set[str]:
    return {t for run in runs for t, case in run.cases.items() if case.outcome is Outcome.PASSED}
