"""The Python tests of a project that its inferred command does not run. Blocks."""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Sequence

from orchestrator.domain.preflight import Problem
from orchestrator.domain.test_results import End
from orchestrator.domain.trees import TreeView
from orchestrator.environments.plans.project_plan import Job, ProjectPlan
from orchestrator.environments.plans.skipped_tests import path_of
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.gate.report import printable_ids
from orchestrator.gate.runs.errors import tests_in
from orchestrator.gate.verdict.evidence import Run
from orchestrator.support.text import listing, one_line
from orchestrator.toolchains.detection import foreign_folders
from orchestrator.toolchains.folders import TreeFolder, join, within
from orchestrator.toolchains.python.django_labels import with_labels_for
from orchestrator.toolchains.python.layout import TEST_FILES
from orchestrator.toolchains.shell import ignored_paths, in_folder

MOST_ARE_NOT_RUN = "The test command leaves out most tests"
_MOST_FILES = 50
_MOST_FOLDERS = 5


def tests_of_other_projects(plan: ProjectPlan, tree: TreeView) -> Iterator[Problem]:
    """For a repository in which no test was found. Those that the user excludes are known."""
    folders = () if plan.file.exclude else foreign_folders(TreeFolder(tree), (), "")[:_MOST_FOLDERS]
    if folders:
        names = listing(folders, _MOST_FOLDERS)
        taking_in = in_project_file("exclude", [f"!/{folder}/" for folder in folders])
        yield Problem(
            cause=one_line(f"The only tests are in what looks like a sample or a copy: {names}."),
            remedy=f"If that is your project, take it in. {taking_in}",
        )


def unrun_tests(plan: ProjectPlan, run: Run, tree: TreeView) -> Iterator[Problem]:
    """A few such files are usual: examples, benchmarks, or tests for a browser."""
    ran = {case.file for case in run.cases.values()}
    unloaded = [join(case.id) for case in run.cases.values() if case.group and case.outcome.red]

    def was_tried(path: str) -> bool:
        return path in ran or any(within(path, folder) for folder in unloaded)

    roots = [part.root for part in plan.parts if part.name == "python"]
    for part in plan.parts if plan.file.test is None else ():
        jobs = plan.suites_of(part)
        reports = [run.reports.get(job.name) for job in jobs]
        is_complete = all(report and report.end is End.COMPLETE for report in reports)
        if part.name != "python" or not reports or not is_complete:
            continue
        inner = [root for root in roots if root != part.root and within(root, part.root)]
        inner += [path for job in jobs for path in ignored_paths(job.command, job.folder)]
        inner += map(path_of, plan.file.python_skip_tests)
        paths = (join(part.root, p) for p in TreeFolder(tree).into(part.root).find(*TEST_FILES))
        counts = {p: tests_in(p, tree) for p in paths if not any(within(p, r) for r in inner)}
        unrun = sorted(path for path, count in counts.items() if count and not was_tried(path))
        missed, total = sum(counts[path] for path in unrun), sum(counts.values())
        if 2 * missed > total:
            more = _command_for(unrun, counts, jobs[0], TreeFolder(tree))
            commands = [*(job.name for job in plan.suites if _may_find_tests(job, run)), more]
            yield Problem(
                cause=f"{MOST_ARE_NOT_RUN} of {part.title}: about {missed:,} of {total:,}.",
                tests=printable_ids(unrun[:_MOST_FILES]),
                count=missed,
                remedy="A patch that breaks only those still passes. To run them, give your own "
                f"commands. {in_project_file('test', commands)}",
            )


def _may_find_tests(job: Job, run: Run) -> bool:
    report = run.reports.get(job.name)
    return report is None or report.end is not End.COMPLETE or bool(report.cases)


def _command_for(unrun: Sequence[str], every: Collection[str], like: Job, top: TreeFolder) -> str:
    """It names their places, since the runner's settings may be what passes over them."""
    others = {*every} - {*unrun}
    places = {
        path if any(within(other, folder) for other in others) else folder
        for path, folder in zip(unrun, map(posixpath.dirname, unrun), strict=True)
    }
    words = sorted(posixpath.relpath(f"/{place}", f"/{like.folder}") for place in places)
    if "pytest" in like.command:
        return in_folder(like.folder, shlex.join(["python", "-m", "pytest", *words]))
    return in_folder(like.folder, with_labels_for(like.command, words, top.into(like.folder)))
