import hashlib
import os
import shutil

import pytest

from orchestrator.domain.errors import UsageError
from sandbox_tools.secret_files import SecretFiles
from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import (
    LINES,
    apply,
    captured,
    changed,
    in_tree,
    open_store,
    reasons,
)


def test_it_holds_the_files_as_they_are_now(root, store):
    write_files(root, {"app.py": "edited", "new.py": "new", "lib/util.py": None, "run.log": "x"})
    assert in_tree(store, store.snapshot().tree) == {
        ".gitignore": b"*.log\n",
        "app.py": b"edited",
        "new.py": b"new",
    }


def test_a_later_snapshot_sees_an_edit_that_keeps_size_and_mtime(root, store, monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.snapshot._CLOCK_TICK_NS", 0)
    first = store.snapshot().tree
    assert store.snapshot().tree == first
    before = (root / "lib/util.py").stat()
    write_files(root, {"lib/util.py": "UTIL\n", "app.py": None})
    os.utime(root / "lib/util.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed(store, first, store.snapshot().tree) == {
        "lib/util.py": "modified",
        "app.py": "deleted",
    }


def test_tracked_files_count_even_if_ignored(tmp_path, data):
    root = make_repository(tmp_path / "p", {".gitignore": ".*\n", ".flake8": "x"})
    store = open_store(write_files(root, {".private": "y"}), data)
    assert store.view(store.snapshot().tree).paths == (".flake8", ".gitignore")


@pytest.mark.parametrize("place", ["configured", "default", "repository"])
def test_ignore_rules_outside_the_tree_count_in_snapshots_and_captures(root, home, store, place):
    if place == "configured":
        write_files(
            home,
            {".gitconfig": "[core]\nexcludesFile = ~/mine\n", "mine": b"\xef\xbb\xbf*.swp\r\n"},
        )
    elif place == "default":
        write_files(os.environ["XDG_CONFIG_HOME"], {"git/ignore": "*.swp"})
    else:
        write_files(root, {".git/info/exclude": "*.swp\n"})
    write_files(root, {"a.swp": "x"})
    base = store.snapshot().tree
    assert "a.swp" not in store.view(base).paths
    assert reasons(captured(store, base, {"b.swp": "x"})) == {"b.swp": "ignored by git"}


def test_attributes_convert_nothing(root, store):
    files = {".gitattributes": b"* text=auto eol=lf ident\n", "dos.txt": b"$Id: 1 $\r\n"}
    write_files(root, files)
    with store.lease(store.snapshot().tree, purpose="expert") as worktree:
        assert (worktree.path / "dos.txt").read_bytes() == files["dos.txt"]
        assert git(worktree.path, "status", "--short") == ""


@pytest.mark.parametrize("start", ["working", "head"])
def test_secrets_are_left_out_and_reported(tmp_path, data, start):
    files = {".env": "CANARY", "tests/fake.pem": "fixture", ".env.example": "KEY="}
    store = open_store(
        make_repository(tmp_path / "p", files), data, SecretFiles(exemptions=["tests/*.pem"])
    )
    snapshot = store.snapshot(start)
    assert store.view(snapshot.tree).paths == (".env.example", "tests/fake.pem")
    assert reasons(snapshot) == {".env": "secret file"}
    assert b"CANARY" not in store.objects.git.run("cat-file", "--batch-all-objects", "--batch")


@pytest.mark.parametrize("start", ["working", "head"])
def test_carry_brings_ignored_files_but_no_secret(root, store, start):
    write_files(
        root, {".git/info/exclude": "out/\n", "out/de/a.mo": "mo", "out/a.key": "k", "x.log": ""}
    )
    snapshot = store.snapshot(start, carry=["out/"])
    assert store.view(snapshot.tree).paths == (".gitignore", "app.py", "lib/util.py", "out/de/a.mo")
    assert reasons(snapshot) == {"out/a.key": "secret file"}


def test_a_plain_folder_keeps_its_source_and_not_its_dependencies(tmp_path, data):
    source = {"build/make.py": b"1", "env/settings.py": b"2", ".gitignore": b"*.log"}
    rest = {
        "a.log": "",
        "node_modules/x/i.js": "",
        "py/pyvenv.cfg": "",
        "py/lib/a.py": "",
        "__pycache__/a.pyc": "",
    }
    store = open_store(write_files(tmp_path / "plain", source | rest), data)
    snapshot = store.snapshot()
    assert in_tree(store, snapshot.tree) == source
    assert reasons(snapshot).keys() == {"node_modules", "py"}
    assert not (tmp_path / "plain/.git").exists()


def test_a_repository_with_no_commit_works_but_has_no_head(tmp_path, data):
    git(tmp_path, "init", "-q", "new")
    store = open_store(tmp_path / "new", data)
    empty = store.snapshot().tree
    assert changed(store, empty, captured(store, empty, {"a": "1"}).tree) == {"a": "added"}
    with pytest.raises(UsageError, match="no commit"):
        store.snapshot("head")


def test_a_linked_worktree_is_a_project_of_its_own(root, tmp_path, data):
    git(root, "tag", "v1.2")
    git(root, "worktree", "add", "-q", tmp_path / "linked")
    store = open_store(write_files(tmp_path / "linked", {"app.py": "linked"}) / "lib", data)
    snapshot = store.snapshot()
    assert (store.view(snapshot.tree).read("app.py"), snapshot.version) == (b"linked", "v1.2")


def test_submodules_come_with_their_content(root, tmp_path, store):
    library = make_repository(tmp_path / "library", {"lib.c": "committed"})
    for name in ("vendor", "absent"):
        git(root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, name)
    git(root, "commit", "-qm", "Add submodules")
    git(root, "submodule", "deinit", "-q", "absent")
    write_files(root, {"vendor/lib.c": "edited"})
    for start, content in (("working", b"edited"), ("head", b"committed")):
        snapshot = store.snapshot(start)
        assert store.view(snapshot.tree).read("vendor/lib.c") == content
        assert reasons(snapshot) == {"absent": "submodule that is not checked out"}


def test_a_tracked_folder_that_became_a_symlink_is_not_followed(root, home, store):
    shutil.rmtree(root / "lib")
    (root / "lib").symlink_to(write_files(home, {"util.py": "private"}))
    assert store.view(store.snapshot().tree).paths == (".gitignore", "app.py", "lib")
    assert b"private" not in store.objects.git.run("cat-file", "--batch-all-objects", "--batch")


def test_a_data_directory_inside_the_project_stays_out(root):
    store = open_store(root, root / "state")
    assert store.view(store.snapshot().tree).paths == (".gitignore", "app.py", "lib/util.py")


def test_head_leaves_out_uncommitted_work(root, store, base):
    write_files(root, {"app.py": "edited", "new.py": "new", "lib/util.py": None})
    assert store.snapshot("head").tree == base


def test_a_patch_on_head_fits_a_crlf_checkout(root, store):
    dos = LINES.replace("\n", "\r\n")
    git(root, "config", "core.autocrlf", "true")
    write_files(root, {"app.py": dos.replace("line 19", "mine")})
    head = store.snapshot("head").tree
    assert store.view(head).read("app.py") == dos.encode()
    tree = store.edit(head, write={"app.py": dos.replace("line 0", "theirs").encode()})
    assert apply(store, "e", head, tree).status == "applied"
    assert (root / "app.py").read_bytes() == dos.replace("line 19", "mine").replace(
        "line 0", "theirs"
    ).encode()


def test_head_holds_lfs_content_rather_than_pointers(tmp_path, data):
    digests = {
        name: hashlib.sha256(name.encode()).hexdigest() for name in ("clean", "dirty", "lost")
    }
    pointers = {
        name: f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(name)}\n"
        for name, digest in digests.items()
    }
    root = make_repository(tmp_path / "p", pointers)
    stored = ".git/lfs/objects/{0:.2}/{1:.2}/{0}".format(digests["dirty"], digests["dirty"][2:])
    write_files(root, {"clean": "clean", "dirty": "edited", "lost": "edited", stored: "dirty"})
    store = open_store(root, data)
    snapshot = store.snapshot("head")
    assert in_tree(store, snapshot.tree) == {"clean": b"clean", "dirty": b"dirty"}
    assert reasons(snapshot).keys() == {"lost"}


@pytest.mark.parametrize(
    ("limits", "cause"), [({"files": 2}, "more than 2 files"), ({"total_bytes": 100}, "MiB")]
)
def test_too_large_a_project_is_refused_before_anything_is_stored(root, data, limits, cause):
    store = open_store(root, data, **limits)
    with pytest.raises(UsageError, match=cause):
        store.snapshot()
    assert store.objects.git.run("cat-file", "--batch-all-objects", "--batch-check") == b""


def test_files_that_are_too_large_too_deep_or_special_are_reported(root, store):
    deep = "d/" * 64 + "file"
    write_files(root, {deep: "", "lib/util.py": None, "huge": ""})
    os.truncate(root / "huge", 101 * 1024 * 1024)
    os.mkfifo(root / "lib/util.py")
    assert reasons(store.snapshot()) == {
        deep: "nested deeper than 64 levels",
        "huge": "larger than 100 MiB",
        "lib/util.py": "not a regular file or symlink",
    }


def test_an_unreadable_file_is_reported(as_ordinary_user):
    def check(folder):
        root = make_repository(folder / "p", {"a": "1", "b": "2"})
        (root / "b").chmod(0)
        assert reasons(open_store(root, folder / "data").snapshot()) == {"b": "not readable"}

    as_ordinary_user(check)
