"""The evidence, compared and sorted, as the rules of the decision ask about it. Pure."""

import re

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.verdict.comparison import ResultDiff, align, compare
from orchestrator.gate.verdict.evidence import Evidence, Run, deciding_case
from orchestrator.gate.verdict.findings import (
    cause_of,
    gist,
    is_environment_error,
    is_harmless,
    words_of,
)
from orchestrator.gate.verdict.ids import function_of, matching, permitted_by

_PYTHON_FRAME = re.compile(r'\.py(:\d+: in |", line \d+)')


class Facts:
    """Flaky tests count neither for a patch nor against it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._aligned: dict[int, list[SuiteReport]] = {}
        baseline, original, own = evidence.baseline, evidence.original, evidence.own
        self.last = evidence.last
        self.wrong_copy = _wrong_copy(baseline) or _wrong_copy(original)
        self.frozen = self._between(baseline, original)
        """What the patch's code did to the base's tests."""
        self.final = self._between(baseline, own) if own else self.frozen
        """What the whole patch did."""
        self.by_test_edits = self._between(original, own) if own else ResultDiff()
        self.is_uninstalled = bool(
            evidence.base_install_failure and evidence.patched_install_failure
        )
        now_load = any(map(has_run, original.reports.values()))
        self.unusable = self.wrong_copy or (None if now_load else _unusable(evidence))
        """Why the tests cannot be relied on. None if they can, or if there are none."""
        self.base_cases = baseline.cases
        self.rewritten = {t: c for t, c in self.base_cases.items() if self._is_rewritten(c)}
        """Tests inside source files, such as doctests, whose text the patch changed."""
        fixed = self.frozen.fixed.values()
        self.fixed = [case.id for case in fixed if not (case.exit_only or self._is_rewritten(case))]
        """An exit status is not among them, since an early exit would give the same."""
        known = {**self.base_cases, **original.cases, **self.last.cases}
        self.tests = [
            test for test, case in known.items() if not (case.exit_only or self._has_loaded(case))
        ]
        self._by_function: dict[str, list[str]] = {}
        for test in self.tests:
            self._by_function.setdefault(function_of(test), []).append(test)
        self._cut_short = {
            test
            for suite, report in self.last.reports.items()
            if report.end is not End.COMPLETE and suite in baseline.reports
            for test in baseline.reports[suite].cases.keys() & self.final.vanished.keys()
        }
        # What the patch's code makes vanish is no change to a test.
        by_code = self.frozen.vanished.keys() & self.final.vanished.keys() - self.rewritten.keys()
        self.permitted = self._permitted(known) - by_code
        """Tests that the caller allowed to change."""

    def is_explained(self, case: Case) -> bool:
        """Whether the patch's own edits to tests account for an existing test that it broke."""
        edits = self.evidence.edits
        if case.id in self.final.broken or case.id in self._cut_short:
            return False
        if case.id in self.final.vanished and case.file:
            return case.id in self.rewritten or case.file in edits.tests
        if case.id in self.rewritten or edits.tests or edits.permitted or edits.adds_helpers:
            return True
        # Code that moves takes the runner's search path along, and new tests hold up coverage.
        return bool((case.group and edits.runner) or (case.exit_only and edits.added))

    def case(self, test: str, run: Run) -> Case | None:
        """Also by the id that the test had on the base."""
        if id(run) not in self._aligned:  # once for a run: it takes time in the number of tests
            before = self.evidence.baseline.reports
            aligned = (align(before.get(suite, each), each) for suite, each in run.reports.items())
            self._aligned[id(run)] = list(aligned)
        suites = zip(run.reports.values(), self._aligned[id(run)], strict=True)
        return deciding_case(report.find(test) or aligned.find(test) for report, aligned in suites)

    def meant_by(self, given: str) -> list[str]:
        """Tests in a file that does not load have no id yet, so the file stands for them."""
        of_function = self._by_function.get(function_of(given), ())
        if tests := matching(given, of_function) or matching(given, self.tests):
            return tests
        unloaded = [test for test, case in self.last.cases.items() if case.group]
        in_named_file = matching(given.partition("::")[0], unloaded) if "::" in given else []
        return in_named_file or ([] if "/" in given or ".py" in given else unloaded)

    def is_environment_error(self, case: Case) -> bool:
        modules = {name.lower() for name in self.evidence.baseline.modules}
        own_words = self.evidence.task_words | modules | words_of(case.id)
        return is_environment_error(case.detail, own_words)

    def _between(self, before: Run, after: Run) -> ResultDiff:
        if self.wrong_copy:
            return ResultDiff()
        return compare(before.reports, after.reports).without(self.evidence.flaky)

    def _permitted(self, known: dict[str, Case]) -> frozenset[str]:
        """Those named, and those that only a named helper or data file can have changed."""
        evidence, edits = self.evidence, self.evidence.edits
        tests = {test for given in evidence.may_change for test in permitted_by(given, known)}
        tests |= {test for test, case in known.items() if case.file in edits.permitted}
        test_files = {case.file for case in known.values()}
        others = (edits.tests | edits.runner) - edits.permitted
        if edits.permitted - test_files and others <= test_files:
            tests |= {
                test
                for test, case in known.items()
                if (case.file not in others and test in self.by_test_edits.fixed and case.file)
                or not (case.file or others)
            }
        return frozenset(tests)

    def _is_rewritten(self, case: Case) -> bool:
        test = re.sub(r"\[\d+\]$", "", case.id)  # one of several examples on the same item
        return any(
            name in (case.id, test) or test.endswith((f"::{name}", f".{name}"))
            for file, names in self.evidence.edits.inline.items()
            if case.file in (None, file)
            for name in names
        )

    def _has_loaded(self, case: Case) -> bool:
        """A file that did not load in one run, and whose tests stand for themselves in the last."""
        return case.group and all(case.id not in r.cases for r in self.last.reports.values())


def failing_blindly(run: Run) -> dict[str, Case]:
    """Commands that fail and name no test. A second failure would look just like the first."""
    return {name: case for name, case in run.cases.items() if case.exit_only and case.outcome.red}


def has_run(report: SuiteReport) -> bool:
    """Whether a test passed or failed. An exit status counts only where there is nothing else."""
    cases = report.cases.values()
    if tests := [case for case in cases if not case.exit_only]:
        return any(c.outcome in (Outcome.PASSED, Outcome.FAILED) and not c.group for c in tests)
    return bool(cases) and all(case.outcome is not Outcome.ERROR for case in cases)


def guards(report: SuiteReport | None) -> bool:
    """Whether it could show a regression. A command that fails and names no test cannot."""
    if report is None or not has_run(report):
        return False
    return not report.exit_code or not all(case.exit_only for case in report.cases.values())


def _wrong_copy(run: Run) -> str | None:
    if not run.foreign:
        return None
    name = run.foreign[0]
    return f"The tests would load {name} from {run.modules[name]}, not from the project."


def _unusable(evidence: Evidence) -> str | None:
    baseline = evidence.baseline
    reports, cases = baseline.reports.values(), baseline.cases.values()
    if any(map(has_run, reports)):
        return None
    if evidence.base_install_failure is not None:
        return f"The dependencies could not be installed: {gist(evidence.base_install_failure)}"
    if baseline.is_cut_off:
        return "No test ended in time on the base; raise gate.timeout_ms."
    problems = [
        *(case.detail for case in cases if case.outcome.red),
        *(report.output for report in reports if report.end is End.CRASHED),
    ]
    if not problems:
        return None
    steps = (output for output in baseline.build_failures.values() if not is_harmless(output))
    first = next(steps, problems[0])
    cause = cause_of(first) if _PYTHON_FRAME.search(first) else gist(first)
    return f"No test could run on the base: {cause}"
