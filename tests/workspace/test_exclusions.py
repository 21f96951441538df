"""Files that the user marked, and those that a sparse checkout hides."""

import json

import pytest

from orchestrator.domain.errors import WorkspaceError
from sandbox_tools.secret_files import DEFAULT_PATTERNS, SecretFiles
from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import apply, captured, in_tree, on_disk, open_store, reasons

MARKS = [
    {".gitattributes": "vars/prod.yml filter=git-crypt diff=git-crypt\n"},
    {".gitattributes": "vars/** filter=git-crypt-team\nopen.yml !filter !diff\n"},
    {".gitattributes": '[attr]locked filter=crypt\n"vars/prod.yml" locked\n'},
    {"vars/.gitattributes": "# keys\nprod.* filter=crypt merge=crypt\n*.yml text\n"},
    {".git/info/attributes": "prod.yml filter=git-crypt\n"},
    {".cursorignore": "\ufeffvars/*\r\n!vars/open.yml\r\n\\\r\n"},
    {"vars/.aiexclude": "/prod.yml\n"},
    {".geminiignore": "prod.yml\n", ".cursorignore": "!prod.yml\n"},
    {".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./vars/prod.*)"]}})},
]
VARS = {"vars/prod.yml": "canary\n", "vars/open.yml": "open\n"}


@pytest.mark.parametrize("mark", MARKS)
def test_a_marked_file_is_in_no_snapshot_and_no_patch(tmp_path, data, mark):
    root = make_repository(tmp_path / "marked", VARS)
    store = open_store(root, data)
    before = store.snapshot().tree
    earlier = captured(store, before, {"vars/prod.yml": "changed\n"}).tree
    write_files(root, mark)

    for base in ("head", "working"):
        snapshot = store.snapshot(base)
        assert VARS.keys() & in_tree(store, snapshot.tree) == {"vars/open.yml"}
        assert reasons(snapshot)["vars/prod.yml"].startswith("marked secret in")
    assert captured(store, snapshot.tree, {"vars/prod.yml": "new\n"}).tree == snapshot.tree
    with pytest.raises(WorkspaceError, match="marked secret"):
        apply(store, "earlier", before, earlier)


def test_an_ignore_file_in_utf_16_hides_its_whole_folder_and_says_why(root, store):
    write_files(root, {"lib/.cursorignore": "util.py\r\n".encode("utf-16")})
    assert "lib/.cursorignore cannot be read as UTF-8" in reasons(store.snapshot())["lib/util.py"]


def test_an_exemption_lifts_a_mark(root, data):
    write_files(root, {".cursorignore": "*.py\n"})
    store = open_store(root, data, SecretFiles(exemptions=["app.py"]))
    assert list(reasons(store.snapshot())) == ["lib/util.py"]


def test_gradle_properties_is_secret_only_with_a_credential(root, store):
    files = {"gradle.properties": "a.useX=true\n", "lib/gradle.properties": "signing.password=x\n"}
    write_files(root, files)
    assert list(reasons(store.snapshot())) == ["lib/gradle.properties"]


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
@pytest.mark.parametrize("path", ["docs/7.md", "docs", "docs/7.md/inner"])
def test_a_patch_on_a_file_that_a_sparse_checkout_hides_is_a_conflict(tmp_path, data, index, path):
    files = {"app/a.txt": "a\n", **{f"docs/{n}.md": "entry\n" for n in range(300)}}
    root = make_repository(tmp_path / "sparse", files)
    git(root, "sparse-checkout", "set", index, "app")
    store, before = open_store(root, data), on_disk(root)
    snapshot = store.snapshot()
    assert reasons(snapshot) == {"docs": "hidden by the sparse checkout"}

    patched = captured(store, snapshot.tree, {path: "new\n", "app/a.txt": "b\n"}).tree
    applied = apply(store, "patch", snapshot.tree, patched)
    assert (applied.status, applied.files, on_disk(root)) == ("conflict", (path,), before)

    beside = captured(store, snapshot.tree, {"docs/new.md": "new\n"}).tree
    assert apply(store, "beside", snapshot.tree, beside).status == "applied"


@pytest.mark.parametrize(
    "form", ["{root}/private/*", "{parent}/*/private/*", "{parent}/**/private/", "{name}/private/*"]
)
def test_a_secret_pattern_may_begin_above_the_root(root, data, form):
    pattern = form.format(root=str(root).upper(), parent=root.parent, name=root.name)
    write_files(root, {"private/pay.csv": "ann\n"})
    inside = [f"{root.name}/", f"{root.parent.name}/", f"{root.parent.name}/*.py"]
    store = open_store(root, data, SecretFiles([*DEFAULT_PATTERNS, pattern, *inside]))

    paths = store.view(store.snapshot().tree).paths
    assert "app.py" in paths and "private/pay.csv" not in paths
