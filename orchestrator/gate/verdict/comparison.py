"""How the results of two runs differ. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from orchestrator.domain.test_results import NEVER_ENDED, Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.evidence import Reports
from orchestrator.gate.verdict.ids import function_of, is_in

_WHY_MISSING = {
    End.COMPLETE: "It did not run.",
    End.CRASHED: "The run stopped before it.",
    End.INTERRUPTED: "It did not finish in time, and on the base it did.",
}


@dataclass(slots=True)
class ResultDiff:
    """Each holds the later case by its id. A vanished test has the earlier one, with the cause."""

    fixed: dict[str, Case] = field(default_factory=dict)
    broken: dict[str, Case] = field(default_factory=dict)
    vanished: dict[str, Case] = field(default_factory=dict)
    still_failing: dict[str, Case] = field(default_factory=dict)
    new_passing: dict[str, Case] = field(default_factory=dict)
    new_failing: dict[str, Case] = field(default_factory=dict)
    retired: dict[str, Case] = field(default_factory=dict)
    """Parameters that are gone from a test which still runs with others."""
    failing_without_baseline: dict[str, Case] = field(default_factory=dict)
    """Red tests that did not run before, so that nobody knows if the change broke them."""
    status_changed: dict[str, Case] = field(default_factory=dict)
    """By its name, each command whose exit status changed though none of its tests is red."""

    @property
    def changed(self) -> set[str]:
        """What is worth repeating. Code that does not compile or load is no matter of luck."""
        cases = self.fixed | self.broken | self.vanished | self.new_failing | self.status_changed
        return {test for test, case in cases.items() if not (case.group and case.outcome.red)}

    @property
    def status_changed_to_red(self) -> dict[str, Case]:
        return {name: case for name, case in self.status_changed.items() if case.outcome.red}

    def without(self, tests: frozenset[str]) -> "ResultDiff":
        return ResultDiff(
            *(
                {test: case for test, case in getattr(self, name).items() if test not in tests}
                for name in self.__dataclass_fields__
            )
        )


def compare(before: Reports, after: Reports) -> ResultDiff:
    diff = ResultDiff()
    for suite in (suite for suite in before if suite in after):
        _compare_suite(diff, suite, before[suite], align(before[suite], after[suite]))
    return diff


def _compare_suite(diff: ResultDiff, suite: str, earlier: SuiteReport, later: SuiteReport) -> None:
    status = Case(suite, Outcome.FAILED if later.exit_code else Outcome.PASSED, None, later.output)
    if suite in earlier.cases and suite not in later.cases and later.end is End.COMPLETE:
        # The script had stopped before its runner, so none of these tests has a baseline.
        earlier = replace(earlier, cases={}, end=End.CRASHED)
    known = len(diff.vanished) + len(diff.broken)
    functions = {function_of(test) for test in later.cases}
    for test, case in earlier.cases.items():
        now = later.find(test)
        if now is None and later.end is End.COMPLETE and function_of(test) in functions:
            diff.retired[test] = case
        else:
            _follow(diff, case, now, earlier, later)
    for test, case in later.cases.items():
        if test not in earlier.cases:
            _arrive(diff, earlier, later, case)
    crashed = later.end is End.CRASHED and earlier.end is End.COMPLETE
    if crashed and known == len(diff.vanished) + len(diff.broken):
        diff.new_failing[suite] = replace(status, outcome=Outcome.ERROR)
    # Red tests that left the status at 0 do not explain why it has changed.
    harmless = {test for test, case in earlier.cases.items() if case.outcome.red}
    if (fails_unexplained(later, harmless) and not earlier.exit_code) or (
        fails_unexplained(earlier) and not later.exit_code
    ):
        diff.status_changed[suite] = status


def fails_unexplained(report: SuiteReport, but_for: Collection[str] = ()) -> bool:
    """A command may check more than its tests: a coverage floor, or a second step."""
    has_no_red = all(test in but_for for test, case in report.cases.items() if case.outcome.red)
    return bool(report.exit_code and report.cases) and report.end is End.COMPLETE and has_no_red


def _follow(
    diff: ResultDiff, old: Case, new: Case | None, earlier: SuiteReport, later: SuiteReport
) -> None:
    if new is None:
        # A target such as an example has no tests to show that it builds again.
        builds = later.end is End.COMPLETE and old.id != old.file
        # Nor has a package, which unittest loads as it looks for tests.
        imports = f"{old.id}/__init__.py" in (later.loaded or ()) and later.end is End.COMPLETE
        loaded = old.group and (builds or imports or any(is_in(t, old.id) for t in later.cases))
        both_cut_off = later.end is End.INTERRUPTED and earlier.end is End.INTERRUPTED
        if not loaded and old.outcome is not Outcome.SKIPPED and not both_cut_off:
            why = f"{later.output}\n" if later.end is End.CRASHED else ""
            diff.vanished[old.id] = replace(old, detail=why + _WHY_MISSING[later.end])
    elif new.outcome.red:
        is_same = old.outcome.red and (old.group or not new.group)
        target = diff.still_failing if is_same else diff.broken
        if not (new.group and old.outcome is Outcome.SKIPPED and not old.group):
            target[old.id] = replace(new, id=old.id)
    elif new.outcome is Outcome.SKIPPED and old.outcome is not Outcome.SKIPPED:
        if not old.group:
            diff.vanished[old.id] = replace(old, detail=f"It is now skipped: {new.detail}")
    elif new.outcome is Outcome.PASSED and old.fails:
        diff.fixed[old.id] = new


def _arrive(diff: ResultDiff, earlier: SuiteReport, later: SuiteReport, new: Case) -> None:
    group = earlier.find(new.id)
    did_not_run = group.outcome.red if group else earlier.end is not End.COMPLETE
    if did_not_run and new.outcome.red and not (new.group and group):
        diff.failing_without_baseline[new.id] = new
    was_behind_a_crash = not group and earlier.end is End.CRASHED and later.end is End.COMPLETE
    if was_behind_a_crash or (group and group.outcome.red):
        if new.outcome is not Outcome.SKIPPED:
            (diff.still_failing if new.outcome.red else diff.fixed)[new.id] = new
    elif earlier.end is End.COMPLETE:
        if new.outcome is Outcome.PASSED:
            diff.new_passing[new.id] = new
        elif new.outcome.red and not (new.group and any(is_in(t, new.id) for t in earlier.cases)):
            diff.new_failing[new.id] = new


def align(before: SuiteReport, after: SuiteReport) -> SuiteReport:
    """`after`, with the earlier ids for cases whose parameters' names follow the code.

    Within one test function the cases that lost and gained an id are paired, those with the same
    outcome first. One that did not pass is never paired with one that does: that is no fix.
    """
    if after.end is not End.COMPLETE or before.end is not End.COMPLETE:
        return after
    lost = _by_function(case for test, case in before.cases.items() if test not in after.cases)
    gained = _by_function(case for test, case in after.cases.items() if test not in before.cases)
    cases = dict(after.cases)
    for function in lost.keys() & gained.keys():
        old, new = lost[function], gained[function]
        pairs: list[tuple[Case, Case]] = []
        for outcome in Outcome:
            pairs += zip(_with(old, outcome), _with(new, outcome), strict=False)
        paired = {case.id for pair in pairs for case in pair}
        lost_rest = [case for case in old if case.id not in paired]
        gained_rest = [c for c in new if c.id not in paired and c.outcome is not Outcome.PASSED]
        for earlier, later in (*pairs, *zip(lost_rest, gained_rest, strict=False)):
            cases[earlier.id] = replace(cases.pop(later.id), id=earlier.id)
    return replace(after, cases=cases)


def _with(cases: Iterable[Case], outcome: Outcome) -> list[Case]:
    return [case for case in cases if case.outcome is outcome]


def _by_function(cases: Iterable[Case]) -> dict[str, list[Case]]:
    functions = defaultdict(list)
    for case in cases:
        functions[function_of(case.id)].append(case)
    return functions


def disagreements(first: Reports, again: Reports, tests: Iterable[str]) -> frozenset[str]:
    """Those of `tests` that ended otherwise the second time. Ids may be of an earlier run."""
    differing: set[str] = set()
    wanted = set(tests)
    for suite, one in first.items():
        other = again.get(suite)
        if other is None:
            continue
        other = align(one, other)
        if End.INTERRUPTED in (one.end, other.end):  # a test that time cut off has no result
            ended = (test for test in wanted if one.find(test) and has_ended(other, test))
            differing.update(test for test in ended if _state(one, test) != _state(other, test))
            continue
        # Tests that run at once may or may not end before their neighbour crashes.
        both_crashed = one.end is other.end is End.CRASHED
        for test in wanted:
            states = {_state(one, test), _state(other, test)}
            if len(states) > 1 and not (both_crashed and None in states):
                differing.add(test)
        if suite in wanted and (one.end, not one.exit_code) != (other.end, not other.exit_code):
            differing.add(suite)
    return frozenset(differing)


def has_ended(report: SuiteReport, test: str) -> bool:
    case = report.find(test)
    return case is not None and case.detail != NEVER_ENDED


def _state(report: SuiteReport, test: str) -> str | None:
    case = report.find(test)
    return None if case is None else "red" if case.fails else case.outcome.value
