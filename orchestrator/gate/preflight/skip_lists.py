"""The entries of `python_skip_tests` that leave out some tests and no others. Pure."""

import re
from collections.abc import Collection

from orchestrator.domain.test_results import NEVER_ENDED, End, Outcome
from orchestrator.gate.verdict.evidence import Run

_MOST_ENTRIES = 100
_LEAST_LEFT = 0.05
"""Passing tests for each that is left out. With fewer, a verdict would rest on next to nothing."""


def skip_list(tests: Collection[str], run: Run) -> list[str]:
    """Empty if they are not Python's, if the list is too long, or if hardly a test is left."""
    cases = run.cases
    is_complete = all(report.end is End.COMPLETE for report in run.reports.values())
    others = (t for t, case in cases.items() if case.outcome is not Outcome.SKIPPED)
    kept = {group for test in others if test not in tests for group in _groups_of(test)}
    entries = set()
    for test in filter(is_python_test, tests):
        if cases[test].detail == NEVER_ENDED:  # those after it in its file may well pass
            entries.add(test)
            continue
        # A folder may hold tests that did not get their turn.
        groups = (each for each in _groups_of(test) if is_complete or is_python_test(each))
        entries.add(next((group for group in groups if group not in kept), test))
    outermost = sorted(each for each in entries if entries.isdisjoint(_groups_of(each)[:-1]))
    passed = sum(case.outcome is Outcome.PASSED for case in cases.values())
    may_pass = not is_complete or (passed and passed >= _LEAST_LEFT * len(tests))
    return outermost if may_pass and len(outermost) <= _MOST_ENTRIES else []


def is_python_test(test: str) -> bool:
    return test.partition("::")[0].endswith(".py")


def _groups_of(test: str) -> list[str]:
    """Its folders from the outermost, its file, its class, its function, and itself."""
    function = test.partition("[")[0] if "::" in test else test
    groups = [function[: found.start()] for found in re.finditer("/|::", function)]
    return list(dict.fromkeys([*groups, function, test]))
