"""Which two trees a change becomes, and that nothing of it goes unseen."""

import codecs
import shutil

import pytest

from orchestrator.council.changes.reading import read_change, read_patch_change
from orchestrator.domain.errors import UsageError
from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import open_store

FILES = {
    "app.py": "one\n",
    "tests/test_app.py": "test\n",
    "deploy/secrets.yaml": "token: old\n",
    ".gitignore": "*.local\n",
}
SECRET = "deploy/secrets.yaml"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    return make_repository(tmp_path / "project", FILES)


class Read:
    def __init__(self, root, against=None, head=None, patch=None):
        self.store = store = open_store(root, root.parent / "data")
        if patch is None:
            self.change = read_change(store, store.project, against, head)
        else:
            self.change = read_patch_change(store, store.project, patch, against)
        difference = self.change.difference
        self.before, self.after = store.view(difference.base.tree), store.view(difference.tree)
        self.changed = {c.path: c.kind for c in store.changes(self.before.id, self.after.id)}
        self.untested = [each.path for each in difference.untested]
        self.untracked = [each.path for each in difference.untracked]


def commit(root, files, message="Change"):
    git(write_files(root, files), "add", "-A")
    git(root, "commit", "-q", "-m", message)


def everything_in(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_staged_unstaged_and_new_files_count_and_nothing_is_written(root):
    git(write_files(root, {"staged.py": "s\n"}), "add", "staged.py")
    write_files(root, {"app.py": "two\n", "new.py": "n\n", "tests/test_app.py": None})
    write_files(root, {"notes.local": "ignored\n"})
    before = everything_in(root)

    read = Read(root)

    assert read.changed == {
        "app.py": "modified",
        "new.py": "added",
        "staged.py": "added",
        "tests/test_app.py": "deleted",
    }
    assert (read.untested, read.untracked) == ([], [])
    assert everything_in(root) == before


@pytest.mark.parametrize("refs", [("main", "topic"), ("main..topic",), ("main...topic",)])
def test_a_branch_is_compared_with_where_it_began(root, refs):
    git(root, "checkout", "-q", "-b", "topic")
    commit(root, {"app.py": "two\n"}, "Count on")
    git(root, "checkout", "-q", "main")
    commit(root, {"later.py": "l\n"})
    write_files(root, {"app.py": "unsaved\n"})

    read = Read(root, *refs)

    assert (read.changed, read.after.read("app.py")) == ({"app.py": "modified"}, b"two\n")
    assert [line.partition(" ")[2] for line in read.change.commits] == ["Count on"]


def test_each_mistake_has_its_cause_and_remedy(root, tmp_path):
    commit(root, {"app.py": "two\n"})
    git(root, "checkout", "-q", "--orphan", "apart")
    commit(root, {"app.py": "other\n"})
    git(root, "checkout", "-q", "main")
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", root.as_uri(), "shallow")
    git(write_files(tmp_path / "new", {"a.py": ""}), "init", "-q")
    write_files(tmp_path / "plain", {"a.py": ""})

    for folder, against, said in [
        ("project", "mian", "no branch, tag or commit 'mian'.*branches are: .*main"),
        ("project", "--output=x", "no branch, tag or commit"),
        ("project", "HEAD:app.py", "no branch, tag or commit"),
        ("project", "apart", "share no commit; name the branch"),
        ("shallow", "HEAD~1", "shallow; run `git fetch --unshallow`"),
        ("shallow", "origin/apart", "share no commit here.*shallow"),
        ("shallow", "apart", "give origin/apart"),
        ("new", None, "no commit yet.*commit the files"),
        ("plain", None, "not in a git repository.*--patch"),
    ]:
        with pytest.raises(UsageError, match=said):
            Read(tmp_path / folder, against)


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_is_named_and_its_remedy_works(root, tmp_path, kind):
    commit(root, {"app.py": "two\n"})
    git(root, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", f"--filter={kind}", root.as_uri(), "partial")

    with pytest.raises(UsageError, match="partial clone") as refusal:
        Read(tmp_path / "partial", "HEAD~1")
    git(tmp_path / "partial", *str(refusal.value).split("`")[1].split()[1:])

    assert Read(tmp_path / "partial", "HEAD~1").changed == {"app.py": "modified"}


@pytest.mark.parametrize("content", ["token: new\n", None])
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_changed_secret_file_is_named_and_never_stored(root, content, is_committed):
    (commit if is_committed else write_files)(root, {SECRET: content})

    read = Read(root, "HEAD~1", "HEAD") if is_committed else Read(root)

    assert (read.changed, read.untested, read.change.is_empty) == ({}, [SECRET], False)
    stored = read.store.objects.git.run("cat-file", "--batch-all-objects", "--batch")
    assert b"token:" not in stored


def test_a_secret_file_that_is_as_it_was_or_untracked_needs_no_review(root):
    write_files(root, {SECRET: FILES[SECRET], "id_rsa": "key\n"})

    read = Read(root)

    assert (read.untested, read.untracked, read.change.is_empty) == ([], ["id_rsa"], True)


@pytest.mark.parametrize(
    "marks",
    [
        {".cursorignore": "tests/\n"},
        {".cursorignore": "tests/\n.cursorignore\n"},
        {".claude/settings.local.json": '{"permissions": {"deny": ["Read(./tests/**)"]}}'},
        {".gitattributes": "tests/** filter=git-crypt\n"},
    ],
)
def test_marking_a_test_as_secret_does_not_hide_it(root, marks):
    assert Read(write_files(root, marks)).untested == ["tests/test_app.py"]


def test_a_mark_that_the_base_has_too_is_no_change(root):
    commit(root, {".cursorignore": "tests/\n"})

    assert Read(write_files(root, {"app.py": "two\n"})).untested == []
    assert Read(write_files(root, {"tests/test_app.py": "x\n"})).untested == ["tests/test_app.py"]


def test_the_base_says_which_ignored_files_come_along(root):
    commit(root, {".expert-council.yaml": "carry: [data.local, '*.py']\n"})
    write_files(root, {".expert-council.yaml": "carry: ['*.local']\n", "new.py": ""})
    write_files(root, {"data.local": "", "conftest.local": ""})

    read = Read(root)

    assert read.changed == {".expert-council.yaml": "modified", "new.py": "added"}
    assert [path for path in read.after.paths if path.endswith(".local")] == ["data.local"]


def test_files_that_git_is_told_to_overlook_are_neither_missed_nor_deleted(root):
    git(root, "update-index", "--assume-unchanged", "app.py")
    git(root, "update-index", "--skip-worktree", "tests/test_app.py")
    write_files(root, {"app.py": "two\n", "tests/test_app.py": None})

    read = Read(root)

    assert (read.changed, read.untested) == ({"app.py": "modified"}, [])
    assert read.after.read("tests/test_app.py") == b"test\n"


def test_a_submodule_counts_by_its_files_or_else_by_its_commit(root, tmp_path):
    library = make_repository(tmp_path / "library", {"lib.py": "one\n"})
    git(root, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "lib")
    commit(root, {})
    commit(root / "lib", {"lib.py": "two\n"})
    assert (Read(root).changed, Read(root).untested) == ({"lib/lib.py": "modified"}, [])

    commit(root, {})
    shutil.rmtree(root / "lib")
    (root / "lib").mkdir()

    assert Read(root).change.is_empty
    assert Read(root, "HEAD~1").untested == Read(root, "HEAD~1", "HEAD").untested == ["lib"]


def test_line_endings_are_a_change_unless_git_converts_them(root):
    write_files(root, {"app.py": "one\r\n", SECRET: "token: old\r\n"})
    assert (Read(root).changed, Read(root).untested) == ({"app.py": "modified"}, [SECRET])

    git(root, "config", "core.autocrlf", "true")

    assert Read(root).change.is_empty


def test_an_attribute_excuses_the_line_endings_only_of_its_own_files(root):
    commit(root, {".gitattributes": "*.bat text eol=crlf\n", "run.bat": "one\n"})

    write_files(root, {"app.py": "one\r\n", "run.bat": "one\r\n"})

    assert (Read(root).changed, Read(root).untested) == ({"app.py": "modified"}, [])


def patch_of(root, files):
    git(write_files(root, files), "add", "-A")
    patch = git(root, "diff", "--cached", "--binary", "-M").encode()
    git(root, "reset", "-q", "--hard")
    return patch


@pytest.mark.parametrize(
    "saved",
    [
        lambda patch: patch,
        lambda patch: patch.removesuffix(b"\n"),
        lambda patch: codecs.BOM_UTF8 + patch.replace(b"\n", b"\r\n"),
        lambda patch: patch.decode().replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "no last newline", "BOM and CRLF", "PowerShell"],
)
def test_a_patch_is_read_as_people_save_it(root, saved):
    files = {"app.py": "two\n", "a.bin": b"\0\1", "tests/test_app.py": None, "z.py": "test\n"}
    patch = patch_of(root, {**files, SECRET: "token: new\n", "k[1].pem": "key\n"})

    read = Read(root, patch=saved(patch))

    assert {path: read.after.read(path) for path in read.changed} == {
        "app.py": b"two\n",
        "a.bin": b"\0\1",
        "tests/test_app.py": None,
        "z.py": b"test\n",
    }
    assert read.untested == [SECRET, "k[1].pem"]


def test_a_patch_goes_on_the_working_files_or_else_on_head(root):
    patch = patch_of(root, {"app.py": "two\n"})

    assert "new.py" in Read(write_files(root, {"new.py": ""}), patch=patch).before.paths
    read = Read(write_files(root, {"app.py": "two\n"}), patch=patch)
    assert (read.change.description, read.changed) == ("the patch on HEAD", {"app.py": "modified"})

    commit(root, {"app.py": "three\n"})
    with pytest.raises(UsageError, match=r"does not apply.*app\.py:1.*--against"):
        Read(root, patch=patch)
    assert Read(root, "HEAD~1", patch=patch).changed == {"app.py": "modified"}


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        (b"", "empty, damaged or no unified diff"),
        (b"hello\n", "empty, damaged or no unified diff"),
        (b"--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
        (b"--- /dev/null\n+++ b/.git/hooks/x\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
    ],
)
def test_what_is_no_patch_for_the_project_is_refused(root, patch, said):
    with pytest.raises(UsageError, match=said):
        Read(root, patch=patch)


@pytest.mark.parametrize(
    ("path", "more", "change"),
    [
        ("gradle.properties", {}, {"gradle.properties": "parallel=true\n"}),
        ("pay.ini", {".cursorignore": "pay.ini\n"}, {".cursorignore": "", "pay.ini": None}),
        ("pay.ini", {}, {"pay.ini": None, ".env": "signing.password=swordfish\n"}),
    ],
    ids=["credential removed", "deleted with its mark", "moved into a secret file"],
)
def test_no_diff_shows_the_secret_that_a_change_removes(root, path, more, change):
    commit(root, {path: "signing.password=swordfish\n", **more})
    write_files(root, change)

    read = Read(root)

    assert b"swordfish" not in read.store.patch(read.before.id, read.after.id)
    assert read.untested == [path]


def test_deleting_a_template_or_what_a_hidden_build_has_copied_is_an_ordinary_change(root):
    text = "password=example\n"
    commit(root, {".env.example": text, "a.py": "answer = 42\n", ".cursorignore": "*.local\n"})
    write_files(
        root, {".env": text, "a.local": "answer = 42\n", ".env.example": None, "a.py": None}
    )

    assert Read(root).changed == {".env.example": "deleted", "a.py": "deleted"}
