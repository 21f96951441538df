"""The worktree of an owner that died holds the only copy of its work."""

import os
import shutil
import signal
import threading

import pytest

from orchestrator.domain.errors import WorkspaceError
from orchestrator.support.files import try_lock
from tests.support.projects import make_repository, write_files
from tests.support.workspaces import changed, exit_code_of, open_store, prune


@pytest.fixture
def path(store, base, data):
    def owner():
        worktree = store.lease(base, purpose="expert")
        write_files(worktree.path, {"_version.py": "1"})
        worktree.settle()
        write_files(worktree.path, {"app.py": "paid for"})
        os.kill(os.getpid(), signal.SIGKILL)

    assert exit_code_of(owner) == -signal.SIGKILL
    (abandoned,) = data.glob("worktrees/*/*/tree")
    return abandoned


def test_it_is_adopted_once_and_never_reused(store, base, data, path):
    with store.lease(base, purpose="expert") as other:
        assert other.path != path
        assert store.adopt(other.path) is None
    with store.adopt(path) as adopted:
        assert changed(store, base, adopted.capture().tree) == {"app.py": "modified"}
    assert not path.exists()
    assert store.adopt(path) is None
    assert store.adopt(data) is None


def test_another_server_looking_at_it_is_not_taken_for_its_owner(store, path):
    passer_by = try_lock(path.parent.with_suffix(".lock"))
    threading.Timer(0.1, passer_by.release).start()
    with store.adopt(path) as adopted:
        assert adopted.path == path


def test_its_retention_starts_when_it_is_found(data, path):
    os.utime(path.parent, (0, 0))
    for _ in range(2):
        prune(data, 3600)
        assert (path / "app.py").read_text() == "paid for"
    os.utime(path.parent, (0, 0))
    prune(data, 3600)
    assert not path.exists()


@pytest.mark.parametrize("record", ["lease.json", "ledger.json"])
def test_a_record_lost_in_a_power_failure_is_explained(store, path, record):
    (path.parent / record).write_bytes(b"")
    with pytest.raises(WorkspaceError, match="damaged; copy what you need"):
        store.adopt(path)
    assert (path / "app.py").read_text() == "paid for"


def test_a_damaged_store_does_not_keep_other_projects_worktrees(tmp_path, data):
    for name in "ab":
        store = open_store(make_repository(tmp_path / name, {"a": "1"}), data)
        store.lease(store.snapshot().tree, purpose="gate").release()
        shutil.rmtree(store.objects.git.directory / "scratch")
    with pytest.raises(WorkspaceError, match="prune"):
        prune(data, 0)
    assert not list(data.glob("worktrees/*/*"))
