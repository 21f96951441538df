"""Remedies for a baseline in which many tests fail, whatever the cause of each. Pure."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta

from orchestrator.domain.preflight import Problem
from orchestrator.domain.test_results import Outcome
from orchestrator.environments.project_plan import ProjectPlan
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.gate.preflight.skip_lists import SKIP_KEY, skip_list
from orchestrator.gate.runs.errors import Error
from orchestrator.gate.verdict.evidence import Run

_MANY_TESTS, _MANY_AS_A_SHARE = 3, 0.1
_LONG_AGO = timedelta(days=180)


def trying_older_releases(
    errors: Sequence[Error], run: Run, plan: ProjectPlan, day: date | None
) -> Iterator[Problem]:
    """`day` is the last on which the project was changed, if its packages are of a later one."""
    unlocked = (part for part in plan.parts if part.name == "python" and part.plan.manager == "pip")
    suites = {job.name for part in unlocked for job in plan.suites_of(part)}
    unexplained = [
        error
        for error in errors
        if error.source in suites and not error.causes
        if error.case is None or error.case.outcome.red
    ]
    stops_many = any(error.case is None or error.case.group for error in unexplained)
    if day and date.today() - day > _LONG_AGO and (stops_many or _are_many(len(unexplained), run)):
        yield Problem(
            cause=f"Later releases of its packages may have broken the project since {day}.",
            remedy=f"Try those of that day. {in_project_file('python_packages_as_of', str(day))}",
        )


def leaving_all_out(tests: Collection[str], run: Run) -> Iterator[Problem]:
    """One remedy for all, since such tests often fail in as many ways as they are."""
    red = {test for test, case in run.cases.items() if test in tests and case.outcome.red}
    if _are_many(len(red), run) and (entries := skip_list(red, run)):
        yield Problem(
            cause=f"In all, {len(red):,} tests fail for those causes.",
            remedy="If neither a remedy above nor a patch is to make them pass, leave them out. "
            + in_project_file(SKIP_KEY, entries),
        )


def _are_many(failures: int, run: Run) -> bool:
    ran = sum(case.outcome is not Outcome.SKIPPED for case in run.cases.values())
    return failures >= _MANY_TESTS and failures > _MANY_AS_A_SHARE * ran
