"""Each scenario runs in a private mount namespace, with a small file system of its own."""

import contextlib
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.domain.errors import WorkspaceError
from tests.support.projects import make_repository, write_files
from tests.support.workspaces import (
    apply,
    in_tree,
    on_disk,
    open_store,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs mount namespaces")
PAGE = 4096
FILES = {"a": "old", "b": "old", "gone": "old"}
NEW = {name: random.Random(name).randbytes(3 * PAGE) for name in ("a", "b", "new/c")}


def with_more_and_more_room(disk, action):
    """Fills the disk, and frees a page after each failure. Yields each failure."""
    filler = disk / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(2 << 20))
    while True:
        try:
            action()
            break
        except WorkspaceError as error:
            yield error
        os.truncate(filler, filler.stat().st_size - PAGE)
    filler.unlink()


def applying(disk, root, data):
    store = open_store(make_repository(root, FILES), data)
    base = store.snapshot().tree
    tree, before = store.edit(base, take=["gone"], write=NEW), on_disk(root)
    failures = 0
    for error in with_more_and_more_room(disk, lambda: apply(store, "e", base, tree)):
        assert "space" in str(error)
        assert on_disk(root) == before
        failures += 1
    assert failures
    assert store.snapshot().tree == tree


def applying_to_a_full_project(disk, roomy):
    applying(disk, disk / "project", roomy / "data")


def applying_with_a_full_store(disk, roomy):
    applying(disk, roomy / "project", disk / "data")


def snapshotting_leasing_and_capturing(disk, roomy):
    store = open_store(make_repository(roomy / "project", NEW), disk / "data")
    assert list(with_more_and_more_room(disk, store.snapshot))
    base = store.snapshot().tree
    assert list(
        with_more_and_more_room(disk, lambda: store.lease(base, purpose="expert").release())
    )
    with store.lease(base, purpose="expert") as worktree:
        write_files(worktree.path, {"a": "paid for"})
        assert list(with_more_and_more_room(disk, worktree.capture))
        assert in_tree(store, worktree.capture().tree) == NEW | {"a": b"paid for"}
    assert len(list(disk.glob("data/worktrees/*/*/tree"))) == 1


@pytest.mark.parametrize(
    "scenario",
    [applying_to_a_full_project, applying_with_a_full_store, snapshotting_leasing_and_capturing],
)
def test_a_full_disk_loses_nothing(tmp_path, scenario):
    (tmp_path / "disk").mkdir()
    privileges = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = [
        "unshare",
        "--mount",
        *privileges,
        sys.executable,
        __file__,
        scenario.__name__,
        tmp_path,
    ]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", folder / "disk"], check=True)
    globals()[sys.argv[1]](folder / "disk", folder)
