"""Which packages a task and its patch concern, and how closely."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from orchestrator.toolchains.dependents import find_dependents
from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import TreeFolder, within


class Concern(IntEnum):
    """Why a package is tested, the strongest reason first."""

    TOUCHED = 0
    PERHAPS_TOUCHED = 1
    """It lies around a touched project, or where the task is set and no changed path is known."""
    DEPENDENT = 2
    NEARBY = 3
    """It is where the task is set, and the patch changes nothing that it is known to use."""


def find_concerns(
    tree: TreeFolder, projects: Sequence[DetectedProject], scope: Sequence[str]
) -> dict[str, Concern]:
    """By the package's folder. `scope` is the task's folder, then the changed paths."""
    task, *paths = scope
    folders = {folder for project in projects for folder in project.folders}
    in_task = {folder for folder in folders if within(folder, task)} | _owners(projects, [task])
    touched = folders.intersection(innermost(folders, path) for path in paths)
    is_task_known = any(within(path, task) for path in paths)
    changed = _owners(projects, paths) | (set() if is_task_known else in_task)
    # A file of a project that lies in none of its members may be shared by them all.
    dependent = {folder for each in projects if each.root in changed for folder in each.folders}
    if folders - changed - dependent:
        known = paths if is_task_known else scope
        dependent |= find_dependents(tree, projects, changed | dependent, known)
    # A project's own tests may cover its members.
    for project in projects:
        inner = (changed | dependent).intersection(project.folders)
        dependent.update(f for f in project.folders if any(within(each, f) for each in inner))
    return (
        dict.fromkeys(in_task, Concern.NEARBY)
        | dict.fromkeys(dependent, Concern.DEPENDENT)
        | dict.fromkeys(changed, Concern.PERHAPS_TOUCHED)
        | dict.fromkeys(touched, Concern.TOUCHED)
    )


def innermost(folders: Iterable[str], path: str) -> str | None:
    return max((folder for folder in folders if within(path, folder)), key=len, default=None)


def _owners(projects: Sequence[DetectedProject], paths: Sequence[str]) -> set[str]:
    """For each project that holds a path, its package that does."""
    by_project = [project.folders for project in projects]
    owners = {innermost(folders, path) for folders in by_project for path in paths}
    return {owner for owner in owners if owner is not None}
