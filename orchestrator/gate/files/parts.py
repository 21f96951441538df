"""Which project of the repository each changed file belongs to. Pure."""

from collections.abc import Sequence

from orchestrator.domain.trees import Change
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_plan import Subproject
from orchestrator.gate.files.kinds import is_code
from orchestrator.gate.files.split import PatchSplit
from orchestrator.gate.verdict.evidence import Part
from orchestrator.toolchains.folders import matcher, relative, within

# They run when the project is built or checked, which no runner reports as loading them.
_BUILD_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py", "noxfile.py", "*.pyi")


def touched_parts(
    environment: Environment, changes: Sequence[Change], split: PatchSplit
) -> list[tuple[Subproject, Part]]:
    project_plan, touched = environment.project_plan, []
    for project in project_plan.parts:
        own = [change for change in changes if project in _owners(project_plan.parts, change.path)]
        sources = [
            change.path
            for change in own
            if change.kind != "deleted" and change.path not in split.whole
            if _is_source_of(project, change.path) and not matcher(*_BUILD_SCRIPTS)(change.path)
        ]
        suites = [
            job.name
            for job in project_plan.suites
            if project_plan.file.test
            or (within(job.folder, project.root) and job.env == project.plan.env)
        ]
        if own:
            part = Part(
                folder=project.root,
                changed=tuple(change.path for change in own),
                sources=tuple(sources),
                suites=tuple(suites),
                is_installed=project.deps not in environment.failed_installs,
            )
            touched.append((project, part))
    return touched


def _owners(projects: Sequence[Subproject], path: str) -> list[Subproject]:
    """The innermost of its language, or for another file, the innermost of any."""
    around = [project for project in projects if within(path, project.root)]
    around = [project for project in around if _is_source_of(project, path)] or around
    depth = max((len(project.root) for project in around), default=0)
    return [project for project in around if len(project.root) == depth]


def _is_source_of(project: Subproject, path: str) -> bool:
    patterns = project.plan.layout.sources
    return matcher(*patterns)(relative(path, project.root)) if patterns else is_code(path)
