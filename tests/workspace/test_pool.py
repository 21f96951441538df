import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import (
    LINES,
    apply,
    captured,
    changed,
    in_tree,
    on_disk,
    open_store,
    prune,
    reasons,
    start_process,
)


def objects_in(path):
    return set(git(path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def test_git_works_in_a_worktree_on_its_own(store, base, tmp_path):
    patched = store.edit(base, write={"app.py": b"patched\n"})
    with store.lease(patched, purpose="expert", head=base) as worktree:
        copy = shutil.copytree(worktree.path, tmp_path / "elsewhere")
    shutil.rmtree(store.objects.folder)
    assert git(copy, "status", "--short") == " M app.py\n"
    assert "-line 0" in git(copy, "diff")
    assert git(copy, "log", "--format=%s") == "Snapshot\n"
    assert git(copy, "fsck", "--strict") == ""


@pytest.mark.parametrize("files", [1, 1100])
def test_a_reused_worktree_holds_no_object_of_another_tree(store, base, files):
    base = store.edit(base, write={f"many/{n}": b"%d" % n for n in range(files)})
    with store.lease(store.edit(base, write={"other": b"other"}), purpose="expert") as first:
        write_files(first.path, {"mine": "mine"})
        git(first.path, "add", "mine")
    with store.lease(base, purpose="expert") as second:
        assert second.path == first.path
        reachable = git(second.path, "rev-list", "--objects", "--no-object-names", "HEAD").split()
        assert objects_in(second.path) == set(reachable)
        assert git(second.path, "status", "--short") == ""


def test_a_gate_worktree_never_goes_to_an_expert_nor_the_reverse(store, base):
    used = {}
    for purpose in ("gate", "expert", "gate", "expert"):
        with store.lease(base, purpose=purpose) as worktree:
            assert used.setdefault(purpose, worktree.path) == worktree.path
    assert used["gate"] != used["expert"]


def test_a_reused_worktree_is_as_good_as_new(store, base, home):
    write_files(home, {"util.py": "outside"})
    with store.lease(base, purpose="gate") as first:
        path, fresh = first.path, on_disk(first.path, skip=())
        before = (path / "app.py").stat()
        write_files(path, {"app.py": LINES.upper(), "x.log": "", ".git/hooks/pre-commit": "x"})
        os.utime(path / "app.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        make_repository(path / "nested", {"a": "1"})
        (path / "empty").mkdir()
        (path / ".gitignore").chmod(0o755)
        (path / ".git/refs").chmod(0o700)
        shutil.rmtree(path / "lib")
        (path / "lib").symlink_to(home)
        next(path.glob(".git/objects/pack/*.pack")).write_bytes(b"damaged")
    with store.lease(base, purpose="gate") as second:
        assert second.path == path
        assert on_disk(path, skip=()) == fresh
    assert (home / "util.py").read_text() == "outside"


def test_reuse_leaves_unchanged_files_alone(store, base):
    with store.lease(base, purpose="expert") as first:
        before = (first.path / "lib/util.py").stat().st_ctime_ns
    with store.lease(store.edit(base, write={"app.py": b"next"}), purpose="expert") as second:
        assert (second.path / "lib/util.py").stat().st_ctime_ns == before
        assert (second.path / "app.py").read_text() == "next"


def test_ownership_is_handed_over_once(as_root, store, base):
    with store.lease(base, purpose="expert") as first:
        first.hand_to(4321, 4322)
        before = (first.path / "app.py").stat().st_ctime_ns
        assert first.capture().tree == base
    with store.lease(store.edit(base, write={"new/file": b""}), purpose="expert") as second:
        second.hand_to(4321, 4322)
        everything = [path.lstat() for path in (second.path, *second.path.rglob("*"))]
        assert {(status.st_uid, status.st_gid) for status in everything} == {(4321, 4322)}
        assert (second.path / "app.py").stat().st_ctime_ns == before


def test_unreadable_and_endless_folders_are_captured_and_cleaned(as_ordinary_user):
    def wreck(path):
        write_files(path, {"lib/a": "work", "locked/in/b": "work"})
        subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=path, check=True)
        for name in ("lib/a", "lib", "locked/in", "locked", ".git", "."):
            (path / name).chmod(0)

    def check(folder):
        store = open_store(make_repository(folder / "p", {"lib/a": "1"}), folder / "data")
        base = store.snapshot().tree
        capture = captured(store, base, wreck)
        assert in_tree(store, capture.tree) == {"lib/a": b"work", "locked/in/b": b"work"}
        assert list(reasons(capture).values()) == ["nested deeper than 64 levels"]
        for _ in range(2):
            with store.lease(base, purpose="expert") as worktree:
                assert on_disk(worktree.path).keys() == {"lib", "lib/a"}
                wreck(worktree.path)
        prune(folder / "data", 0)
        assert not list(folder.glob("data/worktrees/*/*"))

    as_ordinary_user(check)


def test_pruning_spares_worktrees_that_are_held_or_young(store, base, data):
    with store.lease(base, purpose="expert") as held:
        with store.lease(base, purpose="expert") as idle:
            pass
        prune(data, 3600)
        assert idle.path.exists()
        prune(data, 0)
        assert (held.path.exists(), idle.path.exists()) == (True, False)


def test_two_processes_share_one_repository_without_crossing(root, data):
    def delegate(name):
        store = open_store(root, data)
        base = store.snapshot().tree
        tree = captured(store, base, {f"new/{name}": name}).tree
        assert changed(store, base, tree) == {f"new/{name}": "added"}
        assert apply(store, name, base, tree).status == "applied"
        prune(data, 0)

    def server(prefix):
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(delegate, [f"{prefix}{number}" for number in range(6)]))

    processes = [start_process(server, prefix) for prefix in "ab"]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert sorted(path.read_text() for path in (root / "new").iterdir()) == [
        f"{prefix}{number}" for prefix in "ab" for number in range(6)
    ]
