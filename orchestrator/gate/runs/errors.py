"""The errors of a run on the base, with their causes. Blocks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from orchestrator.domain.test_results import NEVER_ENDED, Case, End, Outcome, SuiteReport
from orchestrator.domain.trees import TreeView
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.project_plan import Job
from orchestrator.environments.repairs.diagnosis import (
    causes_of_install_error,
    causes_of_test_error,
)
from orchestrator.environments.repairs.later_releases import later_release_causes
from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import without_colour
from orchestrator.toolchains.folders import decode

_OF_THE_CODE = re.compile(
    r"Assertion(Failed)?Error|^E +assert |NotImplementedError|SyntaxError", re.MULTILINE
)
_A_TEST = re.compile(
    r"^\s*(?:(?:async )?def test|(?:it|test)(?:\.\w+)?[( ]\W|func Test|#\[(?:\w+::)?test|@Test)",
    re.MULTILINE,
)
_MANY_TESTS = 5
_MOST_TEXTS = 400
_SKIPS_WORTH_A_PACKAGE = 0.1
_MOST_PASSING = {RepairKind.PYTHON_VERSION: 0, RepairKind.PYTHON_DATE: 0.1}
"""As a share of the tests. Those that pass may need today's version."""


@dataclass(frozen=True, slots=True)
class Error:
    """A test that failed or was skipped, or a suite or a step that gave no result."""

    text: str
    causes: tuple[Cause, ...]
    case: Case | None = None
    source: str = ""
    """The name of the suite or the step."""
    last_test: str | None = None
    """The test that was running when the suite crashed."""


def errors_of(spec: RunSpec, run: Run, environments: ProjectEnvironments) -> Iterator[Error]:
    known: dict[tuple[str, str], tuple[Cause, ...]] = {}
    situation_in = cache(partial(environments.situation, spec.environment))

    tree = environments.store.view(environments.snapshot.tree)
    broken = {name for name, report in run.reports.items() if _mostly_fails(report, tree)}

    def causes(text: str, folder: str, mostly_fails: bool) -> list[Cause]:
        situation = replace(situation_in(folder), mostly_fails=mostly_fails)
        found = causes_of_test_error(text, situation)
        if not found and mostly_fails and (day := environments.earlier_day(spec.environment)):
            return later_release_causes(text, day, situation)
        return found

    def error(text: str, folder: str, case: Case | None, source: str) -> Error:
        end = (source, text[-500:])  # a thousand tests often end in one error
        if end not in known and len(known) < _MOST_TEXTS:
            known[end] = tuple(causes(without_colour(text), folder, source in broken))
        return Error(text, known.get(end, ()), case, source)

    for step, output in run.build_failures.items():
        yield error(output, "", None, step)
    for job in spec.suites:
        if (report := run.reports.get(job.name)) is None:
            continue
        cases = [case for case in report.cases.values() if case.outcome is not Outcome.PASSED]
        if report.end is End.CRASHED:
            crash = error(report.output, job.folder, None, job.name)
            last = next((case.id for case in cases if case.detail == NEVER_ENDED), None)
            yield replace(crash, last_test=last)
            cases = [case for case in cases if case.detail != NEVER_ENDED]
        for case in cases:
            if not case.expected_to_fail:
                yield error(case.detail, job.folder, case, job.name)


def older_releases_did_not_help(spec: RunSpec, run: Run, environments: ProjectEnvironments) -> bool:
    """They did if the tests now get as far as to miss what no sandbox has."""
    are_in_use = any(each.hides_a_fault for each in spec.environment.repairs)
    if spec.is_check or not (are_in_use and run.reports):
        return False
    causes = (cause for error in errors_of(spec, run, environments) for cause in error.causes)
    return not any(cause.is_out_of_reach for cause in causes)


def mostly_passes(spec: RunSpec, run: Run) -> bool:
    """A project that could not be installed has no say, unless a guess may have caused that."""
    environment = spec.environment
    failed = (p for p in environment.project_plan.parts if p.deps in environment.install_errors)
    has_guessed = any(each.is_guess and each.kind in _MOST_PASSING for each in environment.repairs)
    if has_guessed and any(part.name == "python" for part in failed):
        return False
    lost = lost_to_installs(spec)
    reports = [report for name, report in run.reports.items() if name not in lost]
    return bool(reports) and not any(map(_mostly_fails, reports))


def _mostly_fails(report: SuiteReport, tree: TreeView | None = None) -> bool:
    """With a `tree`, a file that did not load counts for each test in it."""
    cases = report.cases.values()
    red = sum(tests_behind(case, tree) if tree else 1 for case in cases if case.outcome.red)
    return red >= sum(case.outcome is Outcome.PASSED for case in cases)


def tests_behind(case: Case, tree: TreeView) -> int:
    """A file that did not load is one result, however many tests it holds."""
    if not case.group or not case.file:
        return 1
    return max(1, tests_in(case.file, tree))


def tests_in(path: str, tree: TreeView) -> int:
    """About how many the file defines."""
    return len(_A_TEST.findall(decode(tree.read(path))))


def is_explained_by_an_install(error: Error, spec: RunSpec) -> bool:
    return error.source in lost_to_installs(spec)


def lost_to_installs(spec: RunSpec) -> set[str]:
    """The names of the steps and suites of each project whose install failed."""
    plan = spec.environment.project_plan
    failed = [part for part in plan.parts if part.deps in spec.environment.install_errors]
    names = {part.title for part in failed}
    if not plan.file.test or len(failed) == len(plan.parts):  # own commands may test any part
        names |= {job.name for part in failed for job in plan.suites_of(part)}
    return names


def _cannot_run(job: Job, run: Run, errors: Sequence[Error]) -> bool:
    """Whether it crashed or most tests never got to an assertion."""
    lost = [
        error
        for error in errors
        if error.source == job.name
        if error.case is None or (error.case.outcome.red and not _OF_THE_CODE.search(error.text))
    ]
    cases = [error.case for error in lost if error.case]
    if len(cases) < len(lost):
        return True
    # A few tests that fail in their own body may well be the task.
    are_many = len(cases) >= _MANY_TESTS or any(case.outcome is Outcome.ERROR for case in cases)
    return are_many and 2 * len(cases) > len(run.reports[job.name].cases)


def _mostly_fails_for_no_known_cause(
    spec: RunSpec, run: Run, errors: Sequence[Error], tree: TreeView
) -> bool:
    """Of a Python project without a lockfile, so that later releases may be the cause."""
    suites = spec.environment.project_plan.unlocked_python_suites
    unexplained = [each for each in errors if each.source in suites and not each.causes]
    stops_at_once = any(not (each.case or each.last_test) for each in unexplained)
    red = sum(tests_behind(e.case, tree) for e in unexplained if e.case and e.case.outcome.red)
    passed = sum(case.outcome is Outcome.PASSED for case in run.cases.values())
    # Beside such a test, older releases would be kept whether or not they help.
    needs_too_much = any(cause.is_out_of_reach for each in errors for cause in each.causes)
    mostly_fails = red >= max(_MANY_TESTS, passed) or (stops_at_once and not passed)
    return mostly_fails and not needs_too_much


def _cannot_start(error: Error) -> bool:
    """Whether it arose before a test's own body ran."""
    return error.case is None or error.case.outcome is Outcome.ERROR


def install_errors(environment: Environment) -> Iterator[Error]:
    for name, text in (*environment.install_errors.items(), *environment.missing_packages.items()):
        yield Error(text, tuple(causes_of_install_error(text, name)), source=name)


def repairs_for(spec: RunSpec, run: Run, environments: ProjectEnvironments) -> set[Repair]:
    """A package that only a few skipped tests ask for is optional, and stays so."""
    repairs, skips = set(), dict[Repair, int]()
    cases = run.cases
    passed = sum(case.outcome is Outcome.PASSED for case in cases.values())
    found = errors_of(spec, run, environments)
    errors = [each for each in found if not is_explained_by_an_install(each, spec)]
    for error in errors:
        for repair in filter(None, (cause.repair for cause in error.causes)):
            if spec.is_check and repair.may_be_the_task:
                continue
            if passed > _MOST_PASSING.get(repair.kind, 1) * len(cases):
                continue
            if repair.hides_a_fault and not _cannot_start(error):
                continue
            if repair.hides_a_fault or (repair.kind in _MOST_PASSING and passed):
                repairs.add(replace(repair, is_guess=True))
            elif error.case and error.case.outcome is Outcome.SKIPPED:
                skips[repair] = skips.get(repair, 0) + (10 if error.case.group else 1)
            else:
                repairs.add(repair)
    dated = {repair for repair in repairs if repair.kind is RepairKind.PYTHON_DATE}
    made_up = {each for each in repairs if each.kind is RepairKind.VARIABLE and each.is_guess}
    repairs -= dated | made_up
    stuck = [] if spec.is_check else [job for job in spec.suites if _cannot_run(job, run, errors)]
    for job in [] if environments.new_among(repairs) else stuck:
        repairs.update(environments.guesses(spec.environment, job.folder))
    tree = environments.store.view(environments.snapshot.tree)
    if not (dated or spec.is_check) and _mostly_fails_for_no_known_cause(spec, run, errors, tree):
        dated = set(environments.releases_of_its_time(spec.environment))
    # A file of the project may have the right value, and going back changes every package.
    for last_resort in (made_up if stuck else set(), dated):
        repairs |= set() if environments.new_among(repairs) else last_resort
    enough = _SKIPS_WORTH_A_PACKAGE * len(cases)
    return repairs | {
        repair
        for repair, count in skips.items()
        if count >= enough or repair.kind is RepairKind.SERVICE
        if repair.kind is not RepairKind.VARIABLE
    }
