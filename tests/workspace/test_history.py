import shutil

import pytest

from orchestrator.domain.trees import Project
from orchestrator.workspace.history.views import ProjectHistory
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import ToolError
from tests.support.projects import git, make_repository, write_files


def settings(password):
    return f"host=db.internal\nuser=shop-admin\nport=5432\nregion=north\npassword={password}\n"


def commit(root, files, message="Change"):
    write_files(root, files)
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", message)


def history_of(root, withheld=None, folder=""):
    project = Project(root, is_repository=True)
    return ProjectHistory(project, SecretFiles(), {} if withheld is None else withheld, folder)


def everything_shown(root, paths, views=("show", "blame")):
    history, shown = history_of(root), []
    for ref in git(root, "rev-list", "HEAD").split():
        for view, path in [("show", ""), *((v, p) for v in views for p in paths)]:
            try:
                shown.append(history.answer(view, path, ref))
            except ToolError as error:
                shown.append(str(error))
    return "\n".join(shown)


def test_the_log_the_blame_and_old_versions(root):
    commit(root, {"shop.py": "one\ntwo\n", "gone.py": "once here\n"}, "Add the shop")
    git(root, "tag", "v1")
    commit(root, {"shop.py": "one\nthree\n", "gone.py": None}, "Count on\n\nTwo was too few.")
    ask = history_of(root).answer

    assert [row.split(": ")[1] for row in ask("log").split("\n")] == [
        "Count on",
        "Add the shop",
        "Start",
    ]
    assert ask("log", "/workspace/lib").endswith("Test: Start") and "\n" not in ask("log", "lib")
    assert ask("show", "shop.py", "v1") == "1\tone\n2\ttwo"
    assert ask("show", "gone.py", "HEAD~1") == "1\tonce here"
    assert "Two was too few." in ask("show") and " one\n-two\n+three" in ask("show")
    assert "deleted gone.py\n-once here" in ask("show")
    blame = ask("blame", "shop.py").split("\n")
    assert blame[1::2] == ["1\tone", "2\tthree"]
    assert blame[0].endswith("Test: Add the shop]") and blame[2].endswith("Test: Count on]")


def test_a_long_answer_comes_in_pages(root):
    commit(root, {"long.txt": "".join(f"row {n}\n" for n in range(1, 251)), "a.bin": b"\0\1"})
    ask = history_of(root).answer
    assert ask("show", "long.txt").endswith("200\trow 200\n[More follows; go on with offset=200]")
    assert ask("show", "long.txt", offset=200).startswith("201\trow 201")
    assert "added a.bin\n[Binary" in ask("show")


LEAK = settings("hunter-one")
LATER = settings("hunter-two")
STORIES = {
    "deleted": [{".env": LEAK}, {".env": None}],
    "renamed to a secret": [
        {"a": LEAK},
        {"a": LATER},
        {"a": None, "b": LATER},
        {"b": None, ".env": LATER + "x=1\n"},
    ],
    "renamed from a secret, then cleaned": [
        {".env": LEAK},
        {".env": None, "a": LATER},
        {"a": settings("")},
    ],
    "copied to a secret, and cleaned": [{"a": LEAK}, {"a": "see .env\n", ".env": LATER}],
    "deleted, and back as a secret": [{"a": LEAK}, {"a": None}, {".env": LEAK}],
    "its old name is used again": [{"a": LEAK}, {"a": None, ".env": LATER}, {"a": "plain\n"}],
    "moved to an ignored secret": [{"a": LEAK}, {".gitignore": ".env\n", "a": None, ".env": LATER}],
    "marked later": [{"a": LEAK}, {"a": None, "b": LATER}, {".cursorignore": "b\n"}],
    "ignored later": [{"a": LEAK}, {"a": None, ".gitignore": "a\n"}],
    "a credential taken out of gradle.properties": [
        {"lib/gradle.properties": "signingPassword=hunter\n"},
        {"lib/gradle.properties": "org.gradle.caching=true\n"},
    ],
    "a file that became a folder": [{"a": "plain\n"}, {"a": None, "a/.env": LEAK}],
}


@pytest.mark.parametrize("story", STORIES)
def test_no_version_of_a_secret_file_is_shown_under_any_name(root, story):
    for files in STORIES[story]:
        commit(root, files)
    commit(root, {"app.py": "ordinary work\n"})
    paths = {path for files in STORIES[story] for path in files} & {".env", "a", "b"}
    shown = everything_shown(root, paths, ["show"])
    assert "hunter" not in shown and "+ordinary work" in shown


def test_a_rename_that_is_not_committed_or_made_in_a_merge_counts(root):
    commit(root, {"a": LEAK, "b": "token=hunter-three\n"})
    git(root, "checkout", "-qb", "side")
    commit(root, {"side": "side\n"})
    git(root, "checkout", "-q", "main")
    git(root, "merge", "-q", "--no-ff", "--no-commit", "side")
    commit(root, {"a": None, "prod.env": LATER})
    commit(root, {"prod.env": None})
    git(root, "mv", "b", ".env")
    assert "hunter" not in everything_shown(root, ["a", "b"])

    withheld = {}
    with pytest.raises(ToolError, match="another name of a secret file"):
        history_of(root, withheld).answer("show", "b")
    assert withheld == {"b": "another name of a secret file"}


def test_a_value_that_was_moved_to_a_secret_file_is_not_shown(root):
    code = 'engine = "postgres"\nhost = "db.internal"\npassword = {}\n'
    commit(root, {"a.py": code.format('"hunter-one"'), "gradle.properties": "caching=true\n"})
    moved = "DB_PASSWORD=hunter-one\nDB_HOST=db.internal\nTEST_PASSWORD=postgres\n"
    files = {".gitignore": ".env\n", ".env": moved, "a.py": code.format("env()")}
    commit(root, files, "Move hunter-one out")

    shown = everything_shown(root, ["a.py"]) + history_of(root).answer("log")

    assert "hunter" not in shown and "+caching=true" in shown
    assert ' engine = "postgres"\n host = "db.internal"\n-password = "[withheld]"' in shown


def test_a_path_is_never_read_as_the_id_of_an_object(root):
    commit(root, {".env": LEAK, "notes-gabcd": "a real file\n"})
    blob = git(root, "rev-parse", "HEAD:.env").strip()
    shown = everything_shown(root, [f"v1-g{blob[:7]}", "notes-gabcd"])
    assert "hunter" not in shown and "1\ta real file" in shown


def test_only_the_commits_of_head_and_only_paths_inside(root, tmp_path):
    commit(root, {".env": LEAK, "lib/new.py": "inside\n", "top.py": "outside\n"})
    blob = git(root, "rev-parse", "HEAD:.env").strip()
    write_files(root, {"app.py": "private\n"})
    git(root, "stash", "-q")
    ask = history_of(root).answer
    for ref in (blob, "HEAD:.env", "stash", f"--output={tmp_path}/out", "nothing"):
        with pytest.raises(ToolError, match="`ref` must name"):
            ask("show", ref=ref)
    for path in ("../x", "/etc/passwd", ".git/config"):
        with pytest.raises(ToolError, match="outside the workspace"):
            ask("show", path)
    assert "hunter" not in ask("show", ":(glob)*") + ask("show", "*")

    shown = history_of(root, folder="lib").answer("show")
    assert "added new.py\n+inside" in shown and "outside" not in shown and "top.py" not in shown


def test_nothing_that_the_repository_configures_is_run_or_read(root, tmp_path):
    commit(root, {".gitattributes": "* diff=own filter=own\n", "app.py": "changed\n"})
    program = write_files(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}) / "program"
    program.chmod(0o755)
    write_files(tmp_path, {"mailmap": "Leaked <test@example.invalid>\n"})
    programs = "diff.own.textconv diff.own.command diff.external filter.own.clean core.pager"
    for name in (*programs.split(), "core.fsmonitor", "gpg.program"):
        git(root, "config", name, str(program))
    git(root, "config", "log.showSignature", "true")
    git(root, "config", "mailmap.file", str(tmp_path / "mailmap"))
    git(root, "config", "blame.ignoreRevsFile", str(tmp_path / "mailmap"))

    shown = everything_shown(root, ["app.py"]) + history_of(root).answer("log", "app.py")

    assert "+changed" in shown and "Test: Change]\n1\tchanged" in shown
    assert "Leaked" not in shown and not (tmp_path / "ran").exists()


def test_shallow_clones_linked_worktrees_and_empty_repositories(root, tmp_path):
    commit(root, {"app.py": "newest\n"}, "Newest")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{root}", "shallow")
    git(root, "worktree", "add", "-q", str(tmp_path / "linked"))
    for name in ("shallow", "linked"):
        assert "+newest" in history_of(tmp_path / name).answer("show")
    empty = make_repository(tmp_path / "empty", {})
    shutil.rmtree(empty / ".git/refs/heads")
    with pytest.raises(ToolError, match="no commit yet"):
        history_of(empty).answer("log")


def test_git_describe_in_a_worktree_names_the_nearest_tag(root, store):
    for tag in ("v1.0", "release/2.0+x"):
        commit(root, {"app.py": tag})
        git(root, "tag", tag)
        commit(root, {})
        with store.lease(store.snapshot().tree, purpose="gate") as worktree:
            assert git(worktree.path, "describe") == f"{tag}\n" == git(worktree.path, "tag")
            assert git(worktree.path, "fsck") == ""
