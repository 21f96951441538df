"""The suites and linters of a repository's projects, in the order in which they run. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.environments.plans.project_file import ProjectFile
from orchestrator.environments.plans.project_plan import (
    Job,
    Subproject,
    own_job,
    variables_of_command,
)
from orchestrator.environments.plans.scope import Concern, innermost
from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import join


def suite_jobs(
    parts: Sequence[Subproject],
    file: ProjectFile,
    found: Sequence[DetectedProject],
    concerns: Mapping[str, Concern],
) -> tuple[Job, ...]:
    if file.test is not None:
        return tuple(own_job(parts, command, "") for command in file.test)
    packages = {(each.toolchain.name, each.root): each.folders for each in found}
    jobs: list[tuple[Concern, Job]] = []
    for part in parts:
        plan = part.plan
        suites = (replace(suite, reader=suite.reader or plan.reader) for suite in plan.suites)
        planned = [
            Job(command=s.command, folder=join(part.root, s.folder), env=plan.env, suite=s)
            for s in suites
        ]
        jobs += _concerned(planned, packages.get((part.name, part.root), ()), concerns)
    return tuple(job for _, job in sorted(jobs, key=lambda pair: pair[0]))


def _concerned(
    jobs: Sequence[Job], packages: Sequence[str], concerns: Mapping[str, Concern]
) -> list[tuple[Concern, Job]]:
    """A suite stands for the packages in its folder that have no suite of their own."""
    folders = [job.folder for job in jobs]
    strongest: dict[str | None, Concern] = {}
    for package in sorted(concerns.keys() & packages, key=concerns.__getitem__):
        strongest.setdefault(innermost(folders, package), concerns[package])
    of_project = min(strongest.values(), default=Concern.NEARBY)
    # Nothing is known of what a suite uses if its folder was not detected as a package.
    chosen = [job for job in jobs if job.folder in strongest or job.folder not in packages]
    return [(strongest.get(job.folder, of_project), job) for job in chosen or jobs]


def linter_jobs(parts: Sequence[Subproject], file: ProjectFile) -> tuple[Job, ...]:
    detected = [
        Job(
            command=linter.command,
            folder=part.root,
            env=part.plan.env,
            label=linter.label,
            files_option=linter.files_option,
        )
        for part in parts
        for linter in part.plan.linters
        if (file.typecheck if linter.types else file.lint) is None
    ]
    given = (*(file.typecheck or ()), *(file.lint or ()))
    return (
        *detected,
        *(Job(command=each, env=variables_of_command(parts, each, "")) for each in given),
    )
