"""The errors of a run on the base, with their causes. Blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from orchestrator.domain.test_results import NEVER_ENDED, Case, End, Outcome, SuiteReport
from orchestrator.domain.trees import TreeView
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.repairs.diagnosis import (
    causes_of_install_error,
    causes_of_test_error,
)
from orchestrator.environments.repairs.later_releases import later_release_causes
from orchestrator.environments.repairs.repair import Cause
from orchestrator.environments.repairs.tracebacks import first_import_errors
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import without_colour
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.python.layout import TEST_FILES

_A_TEST = re.compile(
    r"^\s*(?:(?:async )?def test|(?:it|test)(?:\.\w+)?[( ]\W|func Test|#\[(?:\w+::)?test|@Test)",
    re.MULTILINE,
)
_MOST_TEXTS = 400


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
    broken = {name for name, report in run.reports.items() if most_tests_fail(report, tree)}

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
        firsts = first_import_errors(c.detail for c in cases if c.group and c.outcome.red)
        for case in cases:
            if not case.expected_to_fail:
                yield error(firsts.get(case.detail, case.detail), job.folder, case, job.name)


def most_tests_fail(report: SuiteReport, tree: TreeView | None = None) -> bool:
    """With a `tree`, a file that did not load counts for each test in it."""
    cases = report.cases.values()
    red = sum(tests_behind(case, tree) if tree else 1 for case in cases if case.outcome.red)
    return red >= sum(case.outcome is Outcome.PASSED for case in cases)


def tests_behind(case: Case, tree: TreeView) -> int:
    """A file or a folder that did not load is one result, however many tests it holds."""
    if not case.group or not case.file:
        return 1
    if tree.read(case.file) is not None:
        return max(1, tests_in(case.file, tree))
    below = TreeFolder(tree).into(case.file).find(*TEST_FILES)
    return max(1, sum(tests_in(join(case.file, path), tree) for path in below))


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
    if failed and len(failed) == len(plan.parts):  # a step may belong to any part
        names |= {*plan.needs.steps}
    return names


def install_errors(environment: Environment) -> Iterator[Error]:
    for name, text in (*environment.install_errors.items(), *environment.missing_packages.items()):
        yield Error(text, tuple(causes_of_install_error(text, name)), source=name)
