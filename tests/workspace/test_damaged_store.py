"""A private store whose files were emptied, garbled or removed."""

import os

import pytest

from orchestrator.domain.errors import WorkspaceError
from orchestrator.workspace import snapshot
from orchestrator.workspace.apply import undo
from tests.support.projects import write_files
from tests.support.workspaces import apply, captured, in_tree, on_disk, open_store, prune

DAMAGE = {
    "emptied": lambda content: b"",
    "garbled": lambda content: content[:12] + bytes(len(content) - 12),
    "cut": lambda content: content[: len(content) // 2],
}


@pytest.fixture(autouse=True)
def trusting_stamps(monkeypatch):
    """As for files older than a moment, which a snapshot does not read again."""
    monkeypatch.setattr(snapshot, "_CLOCK_TICK_NS", 0)


def object_files(store):
    return {path for path in (store.objects.git.directory / "objects").rglob("*") if path.is_file()}


def spoil(paths, damage):
    for path in paths:
        path.chmod(0o644)
        path.write_bytes(DAMAGE[damage](path.read_bytes()))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("count", [1, 150], ids=["loose", "packed"])
def test_the_next_snapshot_heals_it_and_keeps_the_patch(root, data, damage, count):
    write_files(root, {f"many/{n}": f"{n}\n" for n in range(count)})
    store, before = open_store(root, data), on_disk(root)
    base = store.snapshot().tree
    files, of_the_base = in_tree(store, base), object_files(store)
    patched = captured(store, base, {"new.py": "new\n"}).tree
    store.keep("patch", base, patched)
    spoil(of_the_base, damage)

    store = open_store(root, data)
    assert store.snapshot().tree == base and in_tree(store, base) == files
    assert captured(store, base, {"new.py": "new\n"}).tree == patched
    assert apply(store, "patch", base, patched).status == "applied"
    assert undo(store, "patch").status == "undone" and on_disk(root) == before


def test_what_is_lost_for_good_stops_neither_new_work_nor_clean_up(root, data, store, base):
    store.keep("patch", captured(store, base, {"new.py": "new\n"}).tree)
    spoil(object_files(store), "emptied")

    store = open_store(root, data)
    assert captured(store, store.snapshot().tree, {"other.py": "x\n"}).tree != base
    for ref in (store.objects.git.directory / "refs/recent").iterdir():
        os.utime(ref, (0, 0))
    prune(data, 0)
    assert "app.py" in in_tree(store, store.snapshot().tree)


def test_removed_objects_fail_once_with_a_remedy_that_works(root, data, store, base):
    for path in object_files(store):
        path.unlink()
    store = open_store(root, data)
    with pytest.raises(WorkspaceError, match="try again: the store is then rebuilt"):
        in_tree(store, store.snapshot().tree)
    assert "app.py" in in_tree(store, store.snapshot().tree)
