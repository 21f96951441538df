"""What the gate concluded, and the evidence for it."""

from collections.abc import Callable
from enum import StrEnum

from pydantic import Field

from orchestrator.domain.lines import (
    Advice,
    LeftoverName,
    LineCounts,
    MarkedLines,
    ToRead,
    WeakTest,
)
from orchestrator.domain.wire import Wire


class Verdict(StrEnum):
    """From worst to best."""

    FAILED = "failed"
    NEEDS_REVIEW = "needs-review"
    UNVERIFIED = "unverified"
    NO_REGRESSION = "no-regression"
    SELF_TESTED = "self-tested"
    PROVEN = "proven"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


class Basis(StrEnum):
    """What a verdict rests on."""

    CHECK = "check"
    """A check that the caller named."""
    EXISTING_TESTS = "existing-tests"
    OWN_TESTS = "own-tests"
    NONE = "none"


class CheckOutcome(StrEnum):
    """What the caller's check did with the patch, from worst to best."""

    FAILED = "failed"
    NOT_RUN = "not-run"
    FLAKY = "flaky"
    ALREADY_PASSED = "already-passed"
    PASSED_WITH_OWN_TESTS = "passed-with-own-tests"
    """It passes only with tests that the patch added or changed."""
    PASSED = "passed"

    @property
    def rank(self) -> int:
        return list(CheckOutcome).index(self)


class ChangedAssertion(Wire):
    """Lines of an existing test that the patch replaced or removed."""

    path: str
    line: int
    """In the patched file."""
    before: str
    after: str


class Failure(Wire):
    """A test or a command that decided a verdict, and the end of what it printed."""

    name: str
    path: str | None = None
    output: str


RUN_NAMES = {
    "baseline": "without the patch",
    "original": "patch, existing tests",
    "own": "patch, its own tests",
    "own on base": "its own tests, without its code",
    "mustPass": "patch, the tests that must pass",
    "acceptance on base": "check, without the patch",
    "acceptance": "check, with the patch but not its tests",
    "acceptance with own tests": "check, with the patch and its own tests",
    "acceptance with own tests on base": "check, with its own tests and without its code",
}
"""The gate's runs, as a person reads them."""


class GateRun(Wire):
    """One command that the gate ran on one tree, with its counts."""

    name: str
    command: str
    exit_code: int | None = None
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    skips: tuple[str, ...] = ()
    """The reasons for skipping, each with its count."""
    duration_ms: int = 0
    incomplete: bool | None = None


_ADVICE = {
    Advice.SKIM: "Your check passes, and tests hold every changed line.",
    Advice.READ_LISTED: "Read the lines that are listed. Tests hold the rest.",
    Advice.READ_ALL: "Read the whole change. No test was seen to hold any of it.",
    Advice.REJECT: "Do not take the change as it is.",
}


class GateReport(Wire):
    """A verdict, with its reason and the evidence for it."""

    verdict: Verdict
    reason: str
    basis: Basis | None = None
    """None only in results that were stored before it existed."""
    acceptance: CheckOutcome | None = None
    """What the caller's check did, whatever the verdict."""
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    new_failing: tuple[str, ...] | None = None
    """For the goal `failing-test`, once it is met: those of `still_failing` that meet it."""
    flaky: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    changed_assertions: tuple[ChangedAssertion, ...] | None = None
    parts: tuple[str, ...] | None = None
    """The folders whose tests ran."""
    untested: tuple[str, ...] | None = None
    """Changed source files that nothing compiled or tested."""
    advice: Advice | None = None
    """It and the line evidence below are None until measured, and where that is turned off."""
    lines: LineCounts | None = None
    to_read: tuple[ToRead, ...] | None = None
    marked_lines: tuple[MarkedLines, ...] | None = None
    weak_tests: tuple[WeakTest, ...] | None = None
    newly_held: tuple[MarkedLines, ...] | None = None
    """For a patch that only adds tests: existing lines that only those tests hold."""
    leftover_names: tuple[LeftoverName, ...] | None = None
    runs: tuple[GateRun, ...] = ()
    log_path: str | None = None
    environment_broken: bool | None = None
    """The base could not be checked, so no other model would do better."""
    earns_one_retry: bool = Field(False, exclude=True)
    """The same model may yet put it right, and a dearer one would be no likelier to."""
    failures: tuple[Failure, ...] = Field((), exclude=True)
    """For the caller alone, since they may quote hidden acceptance files."""
    feedback: str = Field("", exclude=True)
    """What the expert may be told. It holds nothing from the hidden acceptance files."""

    @property
    def proves_the_task(self) -> bool:
        """A test that turned green says little of the task, unless the caller named it."""
        return self.verdict is Verdict.PROVEN and self.basis is Basis.CHECK

    @property
    def advice_in_words(self) -> str:
        if self.advice is Advice.READ_LISTED and not self.to_read:
            return "Tests hold every changed line, but no check of yours proves the task done."
        return _ADVICE[self.advice] if self.advice else ""

    @property
    def has_measured_lines(self) -> bool:
        """Not a failed patch: a line that broke a test would seem never to have run."""
        return bool(self.lines and self.lines.changed) and self.verdict is not Verdict.FAILED

    def line_findings(
        self, worded: Callable[[str, str], str] = "{}  {}".format
    ) -> dict[str, list[str]]:
        """The lists of the line evidence that are not empty, by heading.

        `worded` joins a place or a test to what is said of it, which may be nothing.
        """
        lists = {
            "To read": [worded(each.place, each.why) for each in self.to_read or ()],
            "Weak tests": [worded(each.name, each.why) for each in self.weak_tests or ()],
            "Newly held": [worded(each.place, "").rstrip() for each in self.newly_held or ()],
            "Old names": [worded(f"{n.path}:{n.line}", n.name) for n in self.leftover_names or ()],
        }
        return {heading: items for heading, items in lists.items() if items}

    def is_acceptable(self, min_verdict: Verdict) -> bool:
        """However low the minimum is, a check that the caller named must have been seen to pass."""
        if self.new_failing:  # a failing test can earn no better verdict
            return True
        return self.verdict.rank >= min_verdict.rank and self.acceptance is not CheckOutcome.NOT_RUN
