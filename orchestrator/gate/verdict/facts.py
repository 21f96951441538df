"""The evidence, compared and sorted, as the rules of the decision ask about it. Pure."""

import re
from collections.abc import Iterable

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.comparison import ResultDiff, align, compare, matching
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.support.text import clamp_tail, one_line

_GIST_HEAD, _GIST_TAIL = 200, 300
_MISSING_PACKAGE = re.compile("No module named|Cannot find (module|package)|cannot (load|open)")


class Facts:
    """Flaky tests count neither for a patch nor against it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._aligned: dict[int, list[SuiteReport]] = {}
        baseline, original, own = evidence.baseline, evidence.original, evidence.own
        self.last = own or original
        """The run of the patch as it would be applied."""
        self.wrong_copy = _wrong_copy(baseline) or _wrong_copy(original)
        self.shift = self._between(baseline, original)
        self.final = self._between(baseline, own) if own else self.shift
        self.own_shift = self._between(original, own) if own else ResultDiff()
        now_load = self.shift.fixed or _any_ran(self.shift.still_failing.values())
        self.unusable = self.wrong_copy or (None if now_load else _unusable(evidence))
        """Why the tests cannot be relied on. None if they can, or if there are none."""
        self.environment_fault = None if _awaits_code(evidence) else self.unusable
        """`unusable`, unless the tests only wait for code that is not written yet."""
        self.base_cases = cases_of(baseline)
        self.blind = {
            suite: case
            for suite, case in failing_blindly(baseline).items()
            if suite not in self.shift.fixed
        }
        self.rewritten = {
            t: case for t, case in self.base_cases.items() if self._is_rewritten(case)
        }
        self.fixed = [t for t, case in self.shift.fixed.items() if not self._is_rewritten(case)]
        known = {**self.base_cases, **cases_of(original), **cases_of(self.last)}
        self.tests = [test for test, case in known.items() if not self._has_loaded(case)]
        self.wanted = {given: self._meant_by(given) for given in evidence.must_pass}

    def is_explained(self, case: Case) -> bool:
        """Whether the patch's own edits to tests account for an existing test that it broke."""
        if case.id in self.final.broken:
            return False
        edited = self.evidence.edits.tests
        if case.id in self.final.vanished and case.file:
            return case.id in self.rewritten or case.file in edited
        return case.id in self.rewritten or bool(edited)

    def outcome(self, test: str, run: Run) -> Outcome | None:
        if id(run) not in self._aligned:  # once for a run: it takes time in the number of tests
            before = self.evidence.baseline.reports
            aligned = (align(before.get(suite, each), each) for suite, each in run.reports.items())
            self._aligned[id(run)] = [*run.reports.values(), *aligned]
        cases = (report.find(test) for report in self._aligned[id(run)])
        return next((case.outcome for case in cases if case), None)

    def _between(self, before: Run, after: Run) -> ResultDiff:
        if self.wrong_copy:
            return ResultDiff()
        return compare(before.reports, after.reports).without(self.evidence.flaky)

    def _is_rewritten(self, case: Case) -> bool:
        test = re.sub(r"\[\d+\]$", "", case.id)  # one of several examples on the same item
        return any(
            name in (case.id, test) or test.endswith((f"::{name}", f".{name}"))
            for file, names in self.evidence.edits.inline.items()
            if case.file in (None, file)
            for name in names
        )

    def _meant_by(self, given: str) -> list[str]:
        """Tests in a file that does not load have no id yet, so the file stands for them."""
        if tests := matching(given, self.tests):
            return tests
        unloaded = [test for test, case in cases_of(self.last).items() if case.group]
        return matching(given.partition("::")[0], unloaded) if "::" in given else unloaded

    def _has_loaded(self, case: Case) -> bool:
        """A file that did not load in one run, and whose tests stand for themselves in the last."""
        return case.group and all(case.id not in r.cases for r in self.last.reports.values())


def cases_of(run: Run) -> dict[str, Case]:
    return {test: case for report in run.reports.values() for test, case in report.cases.items()}


def failing_blindly(run: Run) -> dict[str, Case]:
    """Commands that fail and name no test. A second failure would look just like the first."""
    return {
        suite: case
        for suite, report in run.reports.items()
        if (case := report.cases.get(suite)) and case.outcome.red
    }


def _wrong_copy(run: Run) -> str | None:
    if not run.foreign:
        return None
    name = run.foreign[0]
    return f"The tests would load {name} from {run.modules[name]}, not from the project."


def _unusable(evidence: Evidence) -> str | None:
    baseline = evidence.baseline
    reports, cases = baseline.reports.values(), cases_of(baseline).values()
    if _any_ran(cases):
        return None
    if evidence.base_install_failure is not None:
        return f"The dependencies could not be installed: {gist(evidence.base_install_failure)}"
    if any(report.end is End.INTERRUPTED for report in reports):
        return "No test ended in time on the base; raise gate.timeout_ms."
    problems = [
        *(case.detail for case in cases if case.outcome is Outcome.ERROR),
        *(report.output for report in reports if report.end is End.CRASHED),
    ]
    if not problems:
        return None
    return (
        f"No test could run on the base: {gist([*baseline.build_failures.values(), *problems][0])}"
    )


def _any_ran(cases: Iterable[Case]) -> bool:
    return any(case.outcome in (Outcome.PASSED, Outcome.FAILED) for case in cases)


def _awaits_code(evidence: Evidence) -> bool:
    errors = [case.detail for case in cases_of(evidence.original).values() if case.group]
    sound = evidence.base_install_failure is None and not evidence.baseline.foreign
    return sound and bool(errors) and not any(map(_MISSING_PACKAGE.search, errors))


def gist(output: str) -> str:
    """Both ends, since Python names the cause last, and Ruby, Node and Java name it first."""
    line = one_line(output)
    return line[:_GIST_HEAD] + clamp_tail(line[_GIST_HEAD:], _GIST_TAIL)
