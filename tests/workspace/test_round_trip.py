import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.workspace.apply import undo
from tests.support.projects import git
from tests.support.workspaces import (
    LINES,
    apply,
    captured,
    on_disk,
    open_store,
)

NAMES = ["a", "b", "s p", 'q"\\', "new\nline", "é", "-rf", ":(top)*", "tab\t"]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"\xff"))
CONTENTS = st.binary(max_size=20) | st.sampled_from(
    [b"", b"a\r\nb", b"\xef\xbb\xbfa\n", LINES.encode()]
)
NODES = st.tuples(st.sampled_from([0o644, 0o755]), CONTENTS) | st.sampled_from(
    ["a", "../b", "/missing"]
)


def folders(nodes):
    return st.dictionaries(st.sampled_from(NAMES), nodes, min_size=1, max_size=4)


TREES = folders(NODES | folders(NODES | folders(NODES)))


def lay_out(path, node):
    if isinstance(node, dict):
        path.mkdir(exist_ok=True)
        for name, inner in node.items():
            lay_out(path / name, inner)
    elif isinstance(node, str):
        path.symlink_to(node)
    else:
        path.write_bytes(node[1])
        path.chmod(node[0])
    return path


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(old=TREES, new=TREES)
@example(old={"a": {"b": {"a": "a"}}, "b": "a"}, new={"a": (0o755, b""), "b": {"a": "../b"}})
def test_any_change_survives_patch_apply_and_undo(old, new):
    def replace_everything(path):
        subprocess.run(["rm", "-rf", *(path / name for name in old)], check=True)
        lay_out(path, new)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root, by_git = lay_out(folder / "project", old), lay_out(folder / "by-git", old)
        before, wanted = on_disk(root), on_disk(lay_out(folder / "wanted", new))
        store = open_store(root, folder / "data")
        base = store.snapshot().tree
        tree = captured(store, base, replace_everything).tree

        assert apply(store, "e", base, tree).status == "applied"
        assert on_disk(root) == wanted
        undo(store, "e")
        assert on_disk(root) == before

        (folder / "patch").write_bytes(store.patch(base, tree))
        git(by_git, "apply", "--allow-empty", folder / "patch")
        assert on_disk(by_git) == wanted
