"""Which of the repairs that the errors of a run ask for are tried, and which are kept. Blocks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.domain.test_results import Outcome
from orchestrator.domain.trees import TreeView
from orchestrator.environments.plans.project_plan import Job
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.gate.runs.errors import (
    Error,
    errors_of,
    is_explained_by_an_install,
    lost_to_installs,
    most_tests_fail,
    tests_behind,
)
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run

_OF_THE_CODE = re.compile(
    r"Assertion(Failed)?Error|^E +assert |NotImplementedError|SyntaxError", re.MULTILINE
)
_MANY_TESTS = 5
_SKIPS_WORTH_A_PACKAGE = 0.1
_MOST_PASSING = {
    RepairKind.PYTHON_VERSION: 0,
    RepairKind.PYTHON_DATE: 0.1,
    RepairKind.NO_ADDRESS: 0.1,
}
"""As a share of the tests. Those that pass may need what such a repair takes away."""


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


def mostly_passes(spec: RunSpec, run: Run) -> bool:
    """A project that could not be installed has no say, unless a guess may have caused that."""
    environment = spec.environment
    failed = (p for p in environment.project_plan.parts if p.deps in environment.install_errors)
    has_guessed = any(each.is_guess and each.kind in _MOST_PASSING for each in environment.repairs)
    if has_guessed and any(part.name == "python" for part in failed):
        return False
    lost = lost_to_installs(spec)
    reports = [report for name, report in run.reports.items() if name not in lost]
    return bool(reports) and not any(map(most_tests_fail, reports))


def older_releases_did_not_help(spec: RunSpec, run: Run, environments: ProjectEnvironments) -> bool:
    """They did if the tests now get as far as to miss what no sandbox has."""
    are_in_use = any(each.hides_a_fault for each in spec.environment.repairs)
    if spec.is_check or not (are_in_use and run.reports):
        return False
    causes = (cause for error in errors_of(spec, run, environments) for cause in error.causes)
    return not any(cause.is_out_of_reach for cause in causes)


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
