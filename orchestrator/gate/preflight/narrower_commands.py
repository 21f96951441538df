"""Test commands that leave out tests which cannot run in the sandbox. Pure."""

import posixpath
import shlex
from collections.abc import Collection, Sequence

from orchestrator.domain.test_results import Outcome
from orchestrator.environments.project_plan import Job
from orchestrator.gate.verdict.evidence import Run

_MOST_PLACES = 20


def commands_without(tests: Collection[str], suites: Sequence[Job], run: Run) -> list[str] | None:
    """None if nothing can be left out that way. A file in which some test passes is kept."""
    commands = []
    for job in suites:
        report = run.reports.get(job.name)
        cases = report.cases.values() if report and _is_pytest(job) else ()
        passing = {case.file for case in cases if case.file and case.outcome is Outcome.PASSED}
        files = {case.file for case in cases if case.file and case.id in tests} - passing
        if len(files) > _MOST_PLACES or (files and not passing):
            return None
        paths = sorted(posixpath.relpath(f"/{file}", f"/{job.folder}") for file in files)
        commands.append(" ".join([job.name, *(shlex.quote(f"--ignore={p}") for p in paths)]))
    return commands if commands != [job.name for job in suites] else None


def commands_without_test(test: str, suite: str, suites: Sequence[Job]) -> list[str] | None:
    job = next((each for each in suites if each.name == suite and _is_pytest(each)), None)
    if job is None:
        return None
    option = shlex.quote(f"--deselect={test.removeprefix(f'{job.folder}/')}")
    return [f"{each.name} {option}" if each is job else each.name for each in suites]


def _is_pytest(job: Job) -> bool:
    """Our own command, to which options can be added. The user's may be several in one line."""
    is_own = bool(job.suite and not job.suite.label)
    return is_own and job.command.startswith("python -m pytest") and " -- " not in job.command
