"""Which folder a request is about."""

import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import UsageError
from orchestrator.domain.trees import Project
from orchestrator.workspace.storage.git import repository_at

# By the file that git keeps meanwhile.
_STOPPED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def locate(path: Path, allowed_roots: Sequence[Path] = (), paths: Paths | None = None) -> Project:
    """The repository around `path`, or the folder itself.

    A repository that reaches past what is allowed, such as dotfiles at the top of the home
    folder, does not widen the project.
    """
    folder = _real(path)
    if not os.path.isdir(folder):
        raise UsageError(f"The workspace {path} is not a folder; name your project's folder.")
    if _is_too_wide(folder):
        raise UsageError(
            f"The workspace {folder} is your home folder or above it; name a project's folder."
        )
    if ".git" in folder.parts:
        raise UsageError(f"The workspace {folder} is inside .git; name your project's folder.")
    if not is_allowed(folder, allowed_roots):
        raise UsageError(
            f"The workspace {folder} is outside security.allowedWorkspaceRoots; "
            "add it there or name another folder."
        )
    project = Project(folder)
    for top in (folder, *folder.parents):
        if _is_too_wide(top) or not is_allowed(top, allowed_roots):
            break
        if is_repository(top):
            project = Project(top, "/".join(folder.relative_to(top).parts), is_repository=True)
            break
    _refuse_dot_folders(project, path, [_real(root) for root in allowed_roots])
    if paths:
        _refuse_own_state(project, paths)
    return project


def stopped_operation(root: Path) -> str | None:
    """The git command that is half done in this repository, such as `merge`."""
    for name, command in _STOPPED.items() if is_repository(root) else ():
        path = repository_at(root).line("rev-parse", "--git-path", name)
        if path and (root / path).exists():
            return command
    return None


def _refuse_dot_folders(project: Project, given: Path, allowed_roots: Sequence[Path]) -> None:
    """They hold other programs' logins. Hosts keep worktrees there, which are repositories."""
    home = Path(os.path.expanduser("~"))
    spelled = Path(os.path.abspath(os.path.expanduser(given)))
    for folder, above in ((project.root, _real(home)), (spelled, home)):
        name = folder.relative_to(above).parts[:1] if folder.is_relative_to(above) else ()
        if name and name[0].startswith("."):
            dot_folder = _real(above / name[0])
            is_named = any(root.is_relative_to(dot_folder) for root in allowed_roots)
            if not is_named and not _is_repository_inside(project, dot_folder):
                raise UsageError(
                    f"The workspace {given} is in {above / name[0]}, where programs keep private "
                    "settings; name a project's folder, or list it in "
                    "security.allowedWorkspaceRoots."
                )


def _refuse_own_state(project: Project, paths: Paths) -> None:
    folder, data = project.root / project.subfolder, _real(paths.data)
    if folder.is_relative_to(data / "executions"):
        raise UsageError(f"{folder} holds an execution's records; pass its id as `basedOn`.")
    is_in_data = folder.is_relative_to(data) and not _is_repository_inside(project, data)
    if is_in_data or folder.is_relative_to(_real(paths.worktrees)):
        raise UsageError(
            f"The workspace {folder} is in the data directory {data}; name a project's folder, "
            "or set EXPERT_COUNCIL_DATA_DIR to a folder that is used for nothing else."
        )


def _is_repository_inside(project: Project, folder: Path) -> bool:
    return project.is_repository and folder in project.root.parents


def is_allowed(real_path: Path, allowed_roots: Sequence[Path]) -> bool:
    return not allowed_roots or any(real_path.is_relative_to(_real(root)) for root in allowed_roots)


def is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def _real(path: Path) -> Path:
    if "\0" in str(path):
        raise UsageError("The workspace's path holds a NUL character; name your project's folder.")
    return Path(os.path.realpath(os.path.expanduser(path)))


def _is_too_wide(folder: Path) -> bool:
    return folder == folder.parent or _real(Path("~")).is_relative_to(folder)
