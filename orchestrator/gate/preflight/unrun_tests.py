"""The Python tests of a project that its inferred command does not run. Blocks."""

from collections.abc import Iterator

from orchestrator.domain.preflight import Problem
from orchestrator.domain.test_results import End
from orchestrator.domain.trees import TreeView
from orchestrator.environments.project_plan import ProjectPlan
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.gate.report import printable_ids
from orchestrator.gate.runs.errors import tests_in
from orchestrator.gate.verdict.evidence import Run
from orchestrator.toolchains.folders import TreeFolder, join, within
from orchestrator.toolchains.python.layout import TEST_FILES
from orchestrator.toolchains.shell import in_folder

MOST_ARE_NOT_RUN = "The test command leaves out most tests"
_MOST_FILES = 50


def unrun_tests(plan: ProjectPlan, run: Run, tree: TreeView) -> Iterator[Problem]:
    """A few such files are usual: examples, benchmarks, or tests for a browser."""
    ran = {case.file for case in run.cases.values()}
    roots = [part.root for part in plan.parts if part.name == "python"]
    for part in plan.parts if plan.file.test is None else ():
        reports = [run.reports.get(job.name) for job in plan.suites_of(part)]
        is_complete = all(report and report.end is End.COMPLETE for report in reports)
        if part.name != "python" or not reports or not is_complete:
            continue
        inner = [root for root in roots if root != part.root and within(root, part.root)]
        paths = (join(part.root, p) for p in TreeFolder(tree).into(part.root).find(*TEST_FILES))
        counts = {p: tests_in(p, tree) for p in paths if not any(within(p, r) for r in inner)}
        unrun = sorted(path for path, count in counts.items() if count and path not in ran)
        missed, total = sum(counts[path] for path in unrun), sum(counts.values())
        if 2 * missed > total:
            command = in_folder(part.root, "python -m pytest")
            yield Problem(
                cause=f"{MOST_ARE_NOT_RUN} of {part.title}: about {missed:,} of {total:,}.",
                tests=printable_ids(unrun[:_MOST_FILES]),
                count=missed,
                remedy="A patch that breaks only those still passes. To run them, give your own "
                f"command. {in_project_file('test', command)}",
            )
