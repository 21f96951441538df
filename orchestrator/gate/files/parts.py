"""Which project of the repository each changed file belongs to. Pure."""

from collections.abc import Sequence
from itertools import filterfalse

from orchestrator.domain.trees import Change
from orchestrator.environments.environment import Environment
from orchestrator.environments.plans.project_plan import ProjectPlan, Subproject
from orchestrator.gate.files.split import PatchSplit
from orchestrator.gate.verdict.evidence import Part
from orchestrator.toolchains.folders import matcher, relative, within
from orchestrator.toolchains.source_files import is_code

# No runner reports these as loaded, though building the project runs or compiles them.
_USED_BY_THE_BUILD = (
    "setup.py", "hatch_build.py", "pdm_build.py", "*.pyi", "*.pyx", "*.c", "*.h", "*.cc", "*.?pp",
)  # fmt: skip


def touched_parts(
    environment: Environment, changes: Sequence[Change], split: PatchSplit
) -> list[tuple[Subproject, Part]]:
    project_plan, touched = environment.project_plan, []
    for project in project_plan.parts:
        own = [change for change in changes if project in _owners(project_plan.parts, change.path)]
        if own:
            part = Part(
                folder=project.root,
                changed=tuple(change.path for change in own),
                sources=_sources(own, split),
                suites=tuple(job.name for job in project_plan.suites_of(project)),
                is_installed=project.deps not in environment.install_errors,
            )
            touched.append((project, part))
    return touched


def outside_projects(
    project_plan: ProjectPlan, changes: Sequence[Change], split: PatchSplit
) -> tuple[str, ...]:
    """None where the user's own test command runs, since that may test anything."""
    alone = [change for change in changes if not _owners(project_plan.parts, change.path)]
    return () if project_plan.file.test else _code(alone, split)


def built_sources(parts: Sequence[tuple[Subproject, Part]]) -> dict[str, tuple[str, ...]]:
    is_built = matcher(*_USED_BY_THE_BUILD, "!*.pyi")
    return {project.title: tuple(filter(is_built, part.changed)) for project, part in parts}


def _sources(changes: Sequence[Change], split: PatchSplit) -> tuple[str, ...]:
    return tuple(filterfalse(matcher(*_USED_BY_THE_BUILD), _code(changes, split)))


def _code(changes: Sequence[Change], split: PatchSplit) -> tuple[str, ...]:
    kept = (change.path for change in changes if change.kind != "deleted")
    return tuple(path for path in kept if is_code(path) and path not in split.whole)


def _owners(projects: Sequence[Subproject], path: str) -> list[Subproject]:
    """The innermost of its language, or for another file, the innermost of any."""
    around = [project for project in projects if within(path, project.root)]
    around = [project for project in around if _is_source_of(project, path)] or around
    depth = max((len(project.root) for project in around), default=0)
    return [project for project in around if len(project.root) == depth]


def _is_source_of(project: Subproject, path: str) -> bool:
    patterns = project.plan.layout.sources
    return matcher(*patterns)(relative(path, project.root)) if patterns else is_code(path)
