import itertools
import os
import signal
import sys

import pytest

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import WorkspaceError
from orchestrator.workspace import apply as user_files
from orchestrator.workspace.apply import NamedPatch, undo
from orchestrator.workspace.journal import roll_back_interrupted
from tests.support.projects import make_repository, write_files
from tests.support.workspaces import (
    apply,
    exit_code_of,
    on_disk,
    open_store,
)

STEPS = {"os.rename", "os.mkdir", "os.rmdir", "os.remove"}
WRITES = {"app.py": b"new", "lib": b"now a file", ".gitignore/now/a/folder": b"x"}


def killed_at(step, action):
    """Whether the process came as far as that change to the project's files, and died there."""

    def child():
        count = itertools.count()

        def watch(event, details):
            in_project = event in STEPS and not os.path.isabs(details[0])
            is_commit = event == "os.rename" and "swap-" in str(details[0])
            if (in_project or is_commit) and next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        action()

    code = exit_code_of(child)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def test_a_kill_at_any_step_leaves_all_files_old_or_all_new(root, store, base, data):
    tree, old = store.edit(base, write=WRITES), on_disk(root)
    apply(store, "e", base, tree)
    new = on_disk(root)
    undo(store, "e")
    outcomes = []
    while killed_at(len(outcomes), lambda: apply(store, "e", base, tree)):
        killed_at(1, lambda: roll_back_interrupted(Paths.under(data)))
        roll_back_interrupted(Paths.under(data))
        assert on_disk(root) in (old, new)
        outcomes.append("undone" if on_disk(root) == new else "not-found")
        assert undo(store, "e").status == outcomes[-1]
        assert on_disk(root) == old
    assert outcomes.count("not-found") > 8
    assert "undone" in outcomes


def test_a_kill_at_any_step_leaves_all_patches_applied_or_none(root, store, base, data):
    old = on_disk(root)
    patches = [NamedPatch(n, base, store.edit(base, write={n: b"new"})) for n in ("a", "app.py")]
    outcomes = []
    while killed_at(len(outcomes), lambda: user_files.apply(store, patches)):
        roll_back_interrupted(Paths.under(data))
        outcomes.append({undo(store, patch.name).status for patch in patches})
        assert on_disk(root) == old
    assert {frozenset(each) for each in outcomes} == {
        frozenset({"not-found"}),
        frozenset({"undone"}),
    }


def test_a_snapshot_never_sees_half_an_apply(root, store, base):
    tree = store.edit(base, write=WRITES)
    assert killed_at(4, lambda: apply(store, "e", base, tree))
    assert not (root / "app.py").exists()
    assert store.snapshot().tree == base


def test_rolling_back_keeps_what_the_user_wrote_since(root, store, base, data):
    tree = store.edit(base, write={"app.py": b"new", "lib/util.py": b"new"})
    assert killed_at(4, lambda: apply(store, "e", base, tree))
    assert (root / "app.py").read_text() == "new"
    write_files(root, {"app.py": "mine"})
    roll_back_interrupted(Paths.under(data))
    assert ((root / "app.py").read_text(), (root / "lib/util.py").read_text()) == ("mine", "util\n")


def test_a_file_saved_during_the_apply_is_not_lost(root, store, base):
    def save_once_staging_begins(event, details):
        if event == "os.mkdir" and str(details[0]).startswith(".expert-council"):
            (root / "app.py").write_text("saved")

    def child():
        sys.addaudithook(save_once_staging_begins)
        with pytest.raises(WorkspaceError, match="changed during the apply"):
            apply(store, "e", base, store.edit(base, write={"app.py": b"new"}))

    assert exit_code_of(child) == 0
    assert (root / "app.py").read_text() == "saved"


def test_a_folder_that_cannot_be_written_changes_nothing(as_ordinary_user):
    def check(folder):
        root = make_repository(folder / "p", {"a": "1", "locked/b": "2"})
        store = open_store(root, folder / "data")
        base = store.snapshot().tree
        (root / "locked").chmod(0o555)
        before = on_disk(root)
        with pytest.raises(WorkspaceError, match="Permission denied"):
            apply(store, "e", base, store.edit(base, write={"a": b"3", "locked/b": b"4"}))
        assert on_disk(root) == before

    as_ordinary_user(check)
