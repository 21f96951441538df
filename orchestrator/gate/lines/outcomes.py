"""What a run with one statement undone has shown. Pure."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport

_UNDEFINED = re.compile(
    r"name '(\w+)' is not defined|(?:local|free) variable '(\w+)'|cannot import name '(\w+)'"
    r"|No module named '([\w.]+)'|(?<!'NoneType' object )has no attribute '(\w+)'"
    r"|ReferenceError: (?:Cannot access ')?([\w$]+)|([\w$]+)\)? is not a (?:function|constructor)"
    r"|provide an export named '([\w$]+)'|Cannot find (?:module|package) '(.+?)'"
    r"|(\w+)\(\) (?:missing \d+ required|takes .{1,30} argument|got (?:an unexpected|multiple))"
)
_NOT_COMPILED = re.compile(
    r"^(?:E\s+)?(?:IndentationError|TabError)|^(?:E\s+)?SyntaxError: (?:invalid syntax|Unexpected "
    r"identifier|Identifier )|could not compile|Couldn't compile the test|\[build failed\]"
    r"|^\s*\S+\.go:\d+:\d+: |error TS\d+",
    re.MULTILINE,
)
_ASSERTION = re.compile(
    r"AssertionError|ERR_ASSERTION|^E\s+(assert |Failed: )|assertion .*failed", re.MULTILINE
)
_CHECKER = re.compile(
    r"\b(\w*lint|ruff|flake8|mypy|pyright|black|isort|tsc|tsd|typecheck|prettier|biome|xo|standard"
    r"|clippy|vet|\w*fmt|staticcheck|format|build|c8|nyc|coverage)\b"
)


class Effect(Enum):
    """Of undoing a statement."""

    NOTICED = auto()
    UNNOTICED = auto()
    INVALID = auto()
    """It does not compile, or a name or call no longer resolves, so any test would have failed."""
    HUNG = auto()
    UNCLEAR = auto()


@dataclass(frozen=True, slots=True)
class Trial:
    """One run's effect, and the tests that it rests on."""

    effect: Effect
    failed: frozenset[str] = frozenset()
    ran: frozenset[str] = frozenset()
    """What must run again without the undoing, since a test may need those before it."""
    asserting: frozenset[str] = frozenset()
    """Those of `failed` that failed at an assertion."""


def undefined_names(text: str) -> set[str]:
    return {name for names in _UNDEFINED.findall(text) for name in names if name}


def passing_tests(report: SuiteReport) -> set[str]:
    """An exit status counts as a test only where there is no other, and never a linter's."""
    passed = [case for case in report.cases.values() if case.outcome is Outcome.PASSED]
    if any(not case.exit_only for case in report.cases.values()):
        return {case.id for case in passed if not case.exit_only}
    return {case.id for case in passed if not _CHECKER.search(case.id)}


def read_trial(report: SuiteReport, tests: Collection[str], old_errors: Collection[str]) -> Trial:
    """`tests` all passed with the patch. `old_errors` are undefined names that the patch mends."""
    if report.end is End.INTERRUPTED:  # the test that was under way is reported as red
        return Trial(Effect.HUNG)
    red = [case for case in report.cases.values() if case.outcome.red]
    failed = [case for case in red if case.id in tests and not case.group]
    if any(_is_invalid(case, old_errors) for case in failed):
        return Trial(Effect.INVALID)
    names = frozenset(case.id for case in failed)
    if failed:
        ran = frozenset(test for test in tests if test in report.cases)
        asserting = frozenset(case.id for case in failed if _ASSERTION.search(case.detail))
        return Trial(Effect.NOTICED, names, ran, asserting)
    found = [report.find(test) for test in tests]
    if any(case and case.group and case.fails for case in found):
        return Trial(Effect.INVALID)
    if all(case is not None for case in found):
        return Trial(Effect.UNNOTICED)
    # A conftest.py that does not load leaves no report at all.
    has_run = any(not case.exit_only for case in report.cases.values())
    return Trial(Effect.UNCLEAR if has_run else Effect.INVALID)


def _is_invalid(case: Case, old_errors: Collection[str]) -> bool:
    names = undefined_names(case.detail)
    return bool(_NOT_COMPILED.search(case.detail)) or any(n not in old_errors for n in names)
