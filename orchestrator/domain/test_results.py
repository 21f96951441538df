"""What a test runner said, in one form for every language."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

NEVER_ENDED = "The test never ended."
"""The detail of the test that was running when its suite crashed or hung."""


class Outcome(StrEnum):
    """From best to worst."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    ERROR = "error"

    @property
    def red(self) -> bool:
        return self in (Outcome.FAILED, Outcome.ERROR)


@dataclass(frozen=True, slots=True)
class Case:
    """The result of one test."""

    id: str
    """Unique in the repository and free of line numbers, as in `file-or-package::name[params]`."""
    outcome: Outcome
    file: str | None = None
    """From the repository's root, if the runner says."""
    detail: str = ""
    """Why it failed or was skipped."""
    group: bool = False
    """A file or package that did not load. It stands for each id that goes on with `::` or `/`."""
    expected_to_fail: bool = False
    """It is marked as a known failure, and failed. Its outcome is `SKIPPED`."""
    exit_only: bool = False
    """No test, but the exit status of a command, or of one part of `a && b`."""

    @property
    def fails(self) -> bool:
        return self.outcome.red or self.expected_to_fail


class End(StrEnum):
    """How a run of a suite ended."""

    COMPLETE = "complete"
    INTERRUPTED = "interrupted"
    """Out of time. The missing tests neither passed nor vanished."""
    CRASHED = "crashed"
    """The runner did not start, or did not reach its end, whatever its exit code."""


@dataclass(frozen=True, slots=True)
class SuiteReport:
    """The results of one test command."""

    cases: Mapping[str, Case] = field(default_factory=dict)
    end: End = End.COMPLETE
    exit_code: int = 0
    output: str = ""
    duration_ms: int = 0
    loaded: frozenset[str] | None = None
    """The project's source files that the tests loaded, if the runner says."""
    compiled_tests_ms: int | None = None
    """Where the command compiles first: how long the compiled tests then took."""

    @property
    def seconds_without_build(self) -> float:
        compiled_ms = self.duration_ms if self.compiled_tests_ms is None else self.compiled_tests_ms
        return min(compiled_ms, self.duration_ms) / 1000

    @classmethod
    def of(cls, cases: Iterable[Case], *, finished: bool = True) -> "SuiteReport":
        """All that a parser need give. Of two cases with one id, the worse is kept."""
        order = list(Outcome)
        kept: dict[str, Case] = {}
        for case in cases:
            if case.id not in kept or order.index(case.outcome) > order.index(
                kept[case.id].outcome
            ):
                kept[case.id] = case
        return cls(kept, End.COMPLETE if finished else End.CRASHED)

    def find(self, test: str) -> Case | None:
        """The test's own case, or that of the group that stands for it."""
        if test in self.cases:
            return self.cases[test]
        cuts = (at for at in range(len(test), 0, -1) if test.startswith(("::", "/"), at))
        groups = (self.cases.get(test[:at]) for at in cuts)
        return next((case for case in groups if case and case.group), None)
