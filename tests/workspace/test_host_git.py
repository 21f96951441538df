"""Nothing in a repository, a worktree or the environment gets host git to run or write."""

import os
import shutil
import subprocess

import pytest

from orchestrator.domain.errors import WorkspaceError
from orchestrator.workspace.apply import undo
from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import (
    LINES,
    apply,
    captured,
    on_disk,
    prune,
)

HOOKS = ("post-checkout", "post-index-change", "reference-transaction", "pre-auto-gc")


@pytest.fixture
def trap(tmp_path):
    """A program that leaves a file called `ran` beside itself."""
    program = write_files(tmp_path, {"trap": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}) / "trap"
    program.chmod(0o755)
    return program


def settings(trap):
    programs = {
        "core": ("fsmonitor", "pager"),
        'filter "x"': ("clean", "smudge"),
        'merge "x"': ("driver",),
        "diff": ("external",),
        "gpg": ("program",),
    }
    lines = (f"[{section}]\n{key} = {trap}\n" for section, keys in programs.items() for key in keys)
    return "".join(lines) + "[diff]\nnoprefix = true\n"


def plant(repository, trap):
    with (repository / ".git/config").open("a") as config:
        config.write(settings(trap))
    (repository / ".git/hooks").mkdir(exist_ok=True)
    for hook in HOOKS:
        (repository / ".git/hooks" / hook).symlink_to(trap)
    write_files(repository, {".gitattributes": "* filter=x diff=x merge=x\n"})


def whole_way(store, tamper=lambda path: None):
    def change(path):
        write_files(path, {"app.py": "first\n" + LINES, "new.py": "new"})
        tamper(path)

    store.snapshot("head")
    base = store.snapshot().tree
    tree = captured(store, base, change).tree
    assert b"+++ b/app.py\n@@ -1,3 +1,4 @@\n+first" in store.patch(base, tree)
    write_files(store.project.root, {"app.py": LINES + "last\n"})
    assert apply(store, "e", base, tree).status == "applied"
    assert undo(store, "e").status == "undone"
    assert captured(store, base, {}).tree == base
    prune(store.objects.folder.parents[1], 0)


def test_the_trap_catches_ordinary_git(root, trap):
    plant(root, trap)
    git(root, "status")
    assert trap.with_name("ran").exists()


@pytest.mark.parametrize("how", ["in place", "nested", "pointer", "symlink"])
def test_nothing_planted_in_a_worktree_runs(store, trap, tmp_path, how):
    elsewhere = make_repository(tmp_path / "elsewhere", {"a": "1"})
    plant(elsewhere, trap)
    untouched = on_disk(elsewhere, skip=())

    def tamper(path):
        if how == "in place":
            plant(path, trap)
        elif how == "nested":
            plant(make_repository(path / "lib", {}), trap)
        else:
            shutil.rmtree(path / ".git")
            if how == "pointer":
                (path / ".git").write_text(f"gitdir: {elsewhere}/.git\n")
            else:
                (path / ".git").symlink_to(elsewhere / ".git")

    whole_way(store, tamper)
    assert not trap.with_name("ran").exists()
    assert on_disk(elsewhere, skip=()) == untouched


def test_the_users_own_settings_run_nothing(root, home, store, trap):
    plant(root, trap)
    write_files(home, {".gitconfig": settings(trap)})
    whole_way(store)
    assert not trap.with_name("ran").exists()


def test_inherited_variables_have_no_effect(store, trap, tmp_path, monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE", "GIT_TRACE"):
        monkeypatch.setenv(name, str(tmp_path / "stray"))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", str(trap))
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=0")
    whole_way(store)
    assert not trap.with_name("ran").exists()
    assert not (tmp_path / "stray").exists()


def test_the_users_git_folder_is_never_written(root, store):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in (root / ".git", *root.glob(".git/**/*"))}

    os.utime(root / "app.py", (0, 0))  # a stale index, which `git status` would refresh
    before = stamps()
    whole_way(store)
    assert stamps() == before


def test_a_repository_of_another_user_works(as_root, root, store):
    subprocess.run(["chown", "-R", "4321:4321", root], check=True)
    whole_way(store)
    assert {path.lstat().st_uid for path in root.rglob("*")} == {4321}


def test_a_missing_git_is_named(store, monkeypatch, home):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(WorkspaceError, match="git is not on the PATH"):
        store.snapshot()
