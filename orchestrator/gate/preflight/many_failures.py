"""Remedies that cover many failures at once, whatever the cause of each. Pure."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date

from orchestrator.domain.preflight import Problem
from orchestrator.domain.test_results import Outcome
from orchestrator.environments.plans.project_plan import ProjectPlan, Subproject
from orchestrator.environments.repairs.later_releases import is_long_ago
from orchestrator.environments.repairs.old_pins import unloadable_pin
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.gate.preflight.skip_lists import skip_list
from orchestrator.gate.runs.errors import Error
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import without_colour
from orchestrator.support.text import counted
from orchestrator.toolchains.folders import within
from orchestrator.toolchains.rust.ids import FEATURES

_MANY_TESTS, _MANY_AS_A_SHARE = 3, 0.1


def trying_older_releases(
    errors: Sequence[Error], run: Run, plan: ProjectPlan, day: date | None
) -> Iterator[Problem]:
    """`day` is the last on which the project was changed, if its packages are of a later one."""
    suites = plan.unlocked_python_suites
    unexplained = [
        error
        for error in errors
        if error.source in suites and not error.causes
        if error.case is None or error.case.outcome.red
    ]
    stops_many = any(error.case is None or error.case.group for error in unexplained)
    if day and is_long_ago(day) and (stops_many or _are_many(len(unexplained), run)):
        yield Problem(
            cause=f"Later releases of its packages may have broken the project since {day}.",
            remedy=f"Try those of that day. {in_project_file('python_packages_as_of', str(day))}",
        )


def trying_later_releases(errors: Sequence[Error], plan: ProjectPlan) -> Iterator[Problem]:
    """For pinned packages that keep a suite or a file of tests from loading."""
    for part in plan.parts:
        suites = {job.name for job in plan.suites_of(part)}
        requirements = [*part.plan.declared.values(), *part.plan.pins]
        causes = (
            unloadable_pin(without_colour(error.text), requirements)
            for error in errors
            if error.source in suites and not error.causes
            if error.case is None or error.case.group
        )
        for cause in dict.fromkeys(filter(None, causes)):
            yield Problem(cause=cause.text, remedy=cause.remedy)


def leaving_out(
    lost: Collection[str], others: Collection[str], run: Run, skipped: Sequence[str]
) -> Iterator[Problem]:
    """One list for all causes and for what is `skipped` already, since a file has each key once.

    `lost` are the tests that no sandbox can run. The `others` count only if many of them fail.
    """
    red = {test for test, case in run.cases.items() if case.outcome.red}
    failing = red.intersection(others)
    tests = red.intersection(lost) | (failing if _are_many(len(failing), run) else set())
    if entries := skip_list(tests, run):
        remedy = "If neither a remedy above nor a patch is to make them pass, leave them out."
        yield Problem(
            cause=f"For the causes above, {counted(len(tests), 'test')} did not pass here.",
            remedy=f"{remedy} {in_project_file('python_skip_tests', [*skipped, *entries])}",
        )


def keeping_other_suites(
    errors: Sequence[Error], run: Run, plan: ProjectPlan, uninstalled: Collection[str]
) -> Iterator[Problem]:
    """For a suite that stops before any test, where another one is installed and works."""
    suites = [name for name in run.reports if name not in uninstalled]
    stopped = {e.source for e in errors if e.case is None and not e.last_test}.intersection(suites)
    others = [name for name in suites if name not in stopped]
    cases = (case for name in others for case in run.reports[name].cases.values())
    if stopped and any(case.outcome is Outcome.PASSED for case in cases):
        folders = _folders_with_only(stopped, plan)
        key = in_project_file("exclude", folders) if folders else in_project_file("test", others)
        yield Problem(
            cause=f"Only {len(others)} of {len(run.reports)} test commands reach their end.",
            remedy=f"If no remedy above helps, run only those. {key}",
        )


def keeping_default_features(run: Run) -> Iterator[Problem]:
    """For Cargo's optional features that do not build, such as one that needs nightly."""
    cases = run.cases.values()
    unbuilt = any(c.group and c.outcome.red and c.id.startswith(f"{FEATURES}::") for c in cases)
    commands = [*dict.fromkeys(name.replace(" --all-features", "") for name in run.reports)]
    if unbuilt and commands != [*run.reports] and any(c.outcome is Outcome.PASSED for c in cases):
        key = in_project_file("test", commands)
        yield Problem(
            cause="The code does not build with some of its optional features.",
            remedy=f"If no remedy above helps, test only the default ones. {key}",
        )


def going_without(part: Subproject, parts: Sequence[Subproject]) -> str | None:
    """The key that leaves it out, and keeps the projects in its folder."""
    others = [each for each in parts if each is not part]
    if others and not any(within(each.root, part.root) for each in others):
        return in_project_file("exclude", [f"/{part.root}"])
    languages = sorted({each.name for each in others} - {part.name})
    return in_project_file("toolchain", languages) if languages else None


def _folders_with_only(suites: set[str], plan: ProjectPlan) -> list[str]:
    """Empty unless excluding them leaves out just those suites, and nothing of another project."""
    names = {part.root: {job.name for job in plan.suites_of(part)} for part in plan.parts}
    roots = [root for root, own in names.items() if root and own and own <= suites]
    inside = {job.name for job in plan.suites if any(within(job.folder, root) for root in roots)}
    return [f"/{root}" for root in roots] if inside == suites else []


def _are_many(failures: int, run: Run) -> bool:
    ran = sum(case.outcome is not Outcome.SKIPPED for case in run.cases.values())
    return failures >= _MANY_TESTS and failures > _MANY_AS_A_SHARE * ran
