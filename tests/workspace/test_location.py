import subprocess
from pathlib import Path

import pytest

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import UsageError
from orchestrator.domain.trees import Project
from orchestrator.workspace.location import locate, stopped_operation
from tests.support.projects import git, make_repository, write_files


def test_a_subfolder_belongs_to_its_repository(root):
    assert locate(root / "lib") == Project(root, "lib", is_repository=True)
    assert locate(root) == Project(root, "", is_repository=True)


def test_a_dotfiles_repository_does_not_make_home_the_project(home):
    make_repository(home, {"notes/todo.txt": "x"})
    assert locate(home / "notes") == Project(home / "notes")


def test_a_repository_above_the_allowed_root_does_not_widen_it(root):
    assert locate(root / "lib", [root / "lib"]) == Project(root / "lib")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/", "home folder"),
        ("~", "home folder"),
        ("~/..", "home folder"),
        ("~/missing", "not a folder"),
        ("~/../project/app.py", "not a folder"),
        ("~/../project/.git", "inside .git"),
        ("a\0b", "NUL"),
    ],
)
def test_a_wrong_workspace_is_refused_with_the_cause(root, path, cause):
    with pytest.raises(UsageError, match=cause):
        locate(Path(path))


def test_a_symlink_does_not_lead_out_of_the_allowed_roots(root, home):
    (home / "link").symlink_to(root)
    with pytest.raises(UsageError, match="allowedWorkspaceRoots"):
        locate(home / "link", [home])


def test_a_dot_folder_of_home_is_no_workspace_but_a_repository_inside_one_is(home, tmp_path):
    write_files(home, {".config/gh/hosts.yml": "token"})
    make_repository(home / ".password-store", {"bank.gpg": "x"})
    (home / ".aws").symlink_to(write_files(tmp_path / "elsewhere", {"config": "x"}))
    worktree = make_repository(home / ".codex/worktrees/1a2b/app", {"src/a.py": "x"})

    for name in (".config", ".config/gh", ".password-store", ".aws", ".codex/worktrees"):
        with pytest.raises(UsageError, match="private settings"):
            locate(home / name)
    assert locate(worktree / "src").root == worktree
    assert locate(home / ".config/gh", [home / ".config/gh"]).root == home / ".config/gh"


def test_the_data_directory_is_no_workspace(data):
    paths = Paths.under(data)
    write_files(data, {"projects/a/HEAD": "x", "executions/e/changes.patch": "x"})
    pooled = make_repository(paths.worktrees / "a/expert-1/tree", {})

    for folder in (data, data / "projects/a", data / "executions/e", pooled):
        with pytest.raises(UsageError, match=r"data directory|records"):
            locate(folder, paths=paths)


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
def test_a_stopped_git_command_is_named(root, command):
    git(root, "checkout", "-qb", "other")
    git(write_files(root, {"app.py": "theirs"}), "commit", "-qam", "Theirs")
    git(root, "checkout", "-q", "main")
    git(write_files(root, {"app.py": "ours"}), "commit", "-qam", "Ours")
    assert stopped_operation(root) is None

    with pytest.raises(subprocess.CalledProcessError):
        git(root, command, "other")

    assert stopped_operation(root) == command
