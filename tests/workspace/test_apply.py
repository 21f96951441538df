import os
import sys

import pytest

from orchestrator.domain.errors import WorkspaceError
from orchestrator.workspace.apply import Applied, NamedPatch, preview, undo
from tests.support.projects import git, write_files
from tests.support.workspaces import (
    LINES,
    apply,
    captured,
    exit_code_of,
    on_disk,
)


def test_the_users_other_edits_survive_apply_and_undo(root, store, base):
    tree = captured(store, base, {"app.py": "theirs\n" + LINES, "new/a.py": "a"}).tree
    write_files(root, {"app.py": LINES + "mine\n"})
    both = ("app.py", "new/a.py")
    assert apply(store, "e", base, tree) == Applied("applied", both, True, wrote=True)
    assert (root / "app.py").read_text() == f"theirs\n{LINES}mine\n"
    assert git(root, "diff", "--cached") == ""
    write_files(root, {"app.py": f"theirs\n{LINES}mine\nlater\n"})
    assert undo(store, "e") == Applied("undone", both, True, wrote=True)
    assert (root / "app.py").read_text() == f"{LINES}mine\nlater\n"
    assert not (root / "new").exists()
    assert undo(store, "e").status == "not-found"


def test_carried_files_do_not_count_as_a_moved_tree(root, store):
    write_files(root, {"data.log": "x"})
    base = store.snapshot(carry=["*.log"]).tree
    assert not apply(store, "e", base, store.edit(base, write={"a": b""})).tree_moved


def test_one_conflict_changes_nothing(root, store, base):
    tree = captured(store, base, {"app.py": "theirs", "a.py": "new", "lib/util.py": None}).tree
    before = on_disk(write_files(root, {"app.py": "mine"}))
    assert apply(store, "e", base, tree) == Applied("conflict", ("app.py",), True)
    assert on_disk(root) == before


def test_undo_does_not_discard_later_edits(root, store, base):
    apply(store, "e", base, store.edit(base, write={"new.py": b"theirs", "app.py": b"x"}))
    before = on_disk(write_files(root, {"new.py": "mine"}))
    assert undo(store, "e") == Applied("conflict", ("new.py",), True)
    assert on_disk(root) == before


def test_applying_twice_is_harmless_and_can_still_be_undone(root, store, base):
    before, tree = on_disk(root), store.edit(base, write={"app.py": b"new"})
    assert [apply(store, "e", base, tree).status for _ in range(2)] == ["applied", "applied"]
    undo(store, "e")
    assert on_disk(root) == before


def test_modes_are_kept_and_come_back(root, store, base):
    def change(path):
        write_files(path, {"app.py": "new", "lib/util.py": None, "empty/file": ""})
        (path / ".gitignore").chmod(0o755)

    (root / "empty").mkdir()
    for name, mode in {
        "app.py": 0o600,
        ".gitignore": 0o640,
        "lib/util.py": 0o400,
        "lib": 0o700,
    }.items():
        (root / name).chmod(mode)
    before = on_disk(root)
    apply(store, "e", base, captured(store, base, change).tree)
    after = on_disk(root)
    assert (after["app.py"][0], after[".gitignore"][0]) == ("-rw-------", "-rwxr-x---")
    assert "lib" not in after
    undo(store, "e")
    assert on_disk(root) == before


def test_root_keeps_owners_and_gives_new_files_their_folders(as_root, root, store, base):
    os.chown(root / "app.py", 11, 12)
    os.chown(root / "lib", 21, 22)
    apply(store, "e", base, store.edit(base, write={"app.py": b"", "lib/sub/new.py": b""}))
    statuses = [(root / name).stat() for name in ("app.py", "lib/sub", "lib/sub/new.py")]
    assert [(s.st_uid, s.st_gid) for s in statuses] == [(11, 12), (21, 22), (21, 22)]


def test_untouched_files_are_neither_read_nor_written(root, store, monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.snapshot._CLOCK_TICK_NS", 0)
    base = store.snapshot().tree
    tree = store.edit(base, write={"app.py": b"new"})

    def check():
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
        assert apply(store, "e", base, tree).status == "applied"
        assert "app.py" in opened
        assert "util.py" not in opened

    assert exit_code_of(check) == 0


@pytest.mark.parametrize("name", ["out", "ignored.log"])
def test_nothing_is_written_through_a_symlink(root, home, store, base, name):
    tree = store.edit(base, write={f"{name}/planted": b"x"})
    (root / name).symlink_to(home)
    assert apply(store, "e", base, tree).status == "conflict"
    assert on_disk(home) == {}


def test_a_symlink_that_the_patch_replaces_is_not_followed(root, home, store):
    write_files(home, {"file": "outside"})
    (root / "folder").symlink_to(home)
    (root / "file").symlink_to(home / "file")
    base, outside = store.snapshot().tree, on_disk(home)
    apply(store, "e", base, store.edit(base, write={"folder/file": b"in", "file": b"in"}))
    assert (root / "folder/file").read_text() == (root / "file").read_text() == "in"
    assert on_disk(home) == outside


@pytest.mark.parametrize("folder", ["..", ".git", ".GIT", "git~1", ".ssh"])
def test_a_forged_tree_cannot_reach_above_the_root_or_into_git(root, store, base, folder):
    inner = store.edit(base, take=store.view(base).paths, write={"planted": b"x"})
    forged = store.objects.git.run("mktree", feed=[f"040000 tree {inner}\t{folder}\n".encode()])
    before = on_disk(root, skip=())
    with pytest.raises(WorkspaceError, match="which no patch may"):
        apply(store, "e", base, forged.decode().strip())
    assert on_disk(root, skip=()) == before
    assert not (root.parent / "planted").exists()


def test_a_patch_can_neither_create_nor_overwrite_a_secret(root, store, base):
    write_files(root, {".env": "KEY=mine"})
    before = on_disk(root)
    for name in (".env", "new.pem"):
        with pytest.raises(WorkspaceError, match="secret file"):
            apply(store, "e", base, store.edit(base, write={name: b"theirs"}))
    assert on_disk(root) == before


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [("a.log", "a.log"), ("lib/.env", "lib"), ("lib/a.log", "lib"), (".env", ".env/a")],
)
def test_files_that_no_snapshot_holds_are_not_overwritten(root, store, base, mine, theirs):
    before = on_disk(write_files(root, {mine: "mine"}))
    result = apply(store, "e", base, store.edit(base, write={theirs: b"theirs"}))
    assert (result.status, result.files) == ("conflict", (theirs,))
    assert on_disk(root) == before


def test_extended_attributes_survive_apply_and_come_back_with_undo(root, store, base):
    for name in ("app.py", "lib/util.py", "lib"):
        os.setxattr(root / name, "user.label", name.encode() + b"\xff")
    (root / "app.py").chmod(0o444)

    apply(store, "e", base, captured(store, base, {"app.py": "new", "lib/util.py": None}).tree)
    assert os.getxattr(root / "app.py", "user.label") == b"app.py\xff"

    undo(store, "e")
    for name in ("app.py", "lib/util.py", "lib"):
        assert os.getxattr(root / name, "user.label") == name.encode() + b"\xff"


def test_files_that_moved_after_they_were_tested_are_not_written(root, store, base):
    tree = store.edit(base, write={"app.py": b"new"})
    tested = preview(store, [NamedPatch("e", base, tree)]).current
    before = on_disk(write_files(root, {"lib/util.py": "edited meanwhile"}))

    assert apply(store, "e", base, tree, expected=tested).status == "moved"
    assert on_disk(root) == before
