"""Undo after any sequence of applies, edits, clean-ups and restarts, and how long it lasts."""

import random
import time

import pytest

from orchestrator.config.paths import Paths
from orchestrator.workspace.apply import reverse_patch, undo
from orchestrator.workspace.journal import expire_undo_records
from tests.support.projects import git, make_repository, write_files
from tests.support.workspaces import apply, open_store, prune

# Each of these owns one line of every text file, far enough apart for git to merge them.
OWNERS = ("first", "second", "user")
TEXTS = ("a.txt", "deep/b.txt")
DRAFT = "never committed\n"


def render(state):
    """The model: the value of each owner's line, and whether each patch's other changes are in."""
    files = {
        name: "".join(f"{state[owner, name]}\n" + f"{owner} 1\n{owner} 2\n" for owner in OWNERS)
        for name in TEXTS
    }
    for patch in OWNERS[:2]:
        files[f"{patch}-draft.txt"] = None if state[patch, "deleted"] else DRAFT + patch
        files[f"{patch}/new.txt"] = patch if state[patch, "added"] else None
    return {name: content for name, content in files.items() if content is not None}


def part_of(patch, value):
    return {(patch, part): value for part in (*TEXTS, "deleted", "added")}


def read(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): path.read_text() for path in files}


def lay(root, state):
    write_files(root, dict.fromkeys(read(root).keys() - render(state).keys()) | render(state))


@pytest.mark.parametrize("seed", range(8))
def test_the_files_follow_a_model_through_a_random_sequence(tmp_path, data, monkeypatch, seed):
    chance = random.Random(seed)
    state = {key: 0 for owner in OWNERS for key in part_of(owner, 0)}
    root = make_repository(tmp_path / "p", {name: render(state)[name] for name in TEXTS})
    lay(root, state)
    store = open_store(root, data)
    base, trees = store.snapshot().tree, {}
    for patch in OWNERS[:2]:
        with store.lease(base, purpose="expert") as worktree:
            lay(worktree.path, state | part_of(patch, 1))
            trees[patch] = worktree.capture().tree
        store.keep(patch, base, trees[patch])
    applied, clock = set(), time.time()

    for step in range(25):
        patch = chance.choice(OWNERS[:2])
        action = chance.choices(["apply", "undo", "revert", "edit", "clean"], [5, 3, 4, 2, 1])[0]
        if action == "apply" and patch in trees:
            assert apply(store, patch, base, trees[patch]).status == "applied"
            state |= part_of(patch, 1)
            applied.add(patch)
        elif action == "undo":
            assert undo(store, patch).status == ("undone" if patch in applied else "not-found")
            state |= part_of(patch, 0)
            applied.discard(patch)
        elif action == "revert":  # as `git checkout FILE` does
            state[chance.choice(list(part_of(patch, 0)))] = 0
            lay(root, state)
        elif action == "edit":
            state["user", chance.choice(TEXTS)] = step
            lay(root, state)
        elif action == "clean":  # and restart, once every tree that nobody keeps has expired
            store.forget(patch)
            trees.pop(patch, None)
            clock += 7_200
            with monkeypatch.context() as later:
                later.setattr(time, "time", lambda clock=clock: clock)
                prune(data, 0)
            store = open_store(root, data)
        assert read(root) == render(state), (step, action, patch)

    for patch in applied:
        assert undo(store, patch).status == "undone"
    assert read(root) == render(state | part_of("first", 0) | part_of("second", 0))


def test_an_old_record_expires_unless_it_holds_the_last_copy_of_a_file(root, data, store):
    write_files(root, {"draft.txt": DRAFT})
    base = store.snapshot().tree
    apply(store, "committed", base, store.edit(base, take=["app.py"]))
    apply(store, "draft", base, store.edit(base, take=["draft.txt"]))

    expire_undo_records(Paths.under(data), 3_600)
    assert store.journal.applied("committed")
    expire_undo_records(Paths.under(data), -1)

    assert [undo(store, name).status for name in ("committed", "draft")] == ["not-found", "undone"]
    assert (root / "draft.txt").read_text() == DRAFT


def test_what_an_undo_in_conflict_would_restore_can_still_be_had(root, store, tmp_path):
    write_files(root, {"draft.txt": DRAFT})
    base = store.snapshot().tree
    apply(store, "e", base, store.edit(base, take=["draft.txt"], write={"app.py": b"theirs"}))
    write_files(root, {"app.py": "mine"})

    assert undo(store, "e").status == "conflict"
    (tmp_path / "undo.patch").write_bytes(reverse_patch(store, "e"))
    git(root, "apply", "--include=draft.txt", tmp_path / "undo.patch")

    assert (root / "draft.txt").read_text() == DRAFT


def test_a_file_that_was_marked_secret_after_the_apply_is_restored(root, store, base):
    before = (root / "app.py").read_text()
    apply(store, "e", base, store.edit(base, write={"app.py": b"theirs"}))
    write_files(root, {".cursorignore": "app.py\n"})

    assert undo(store, "e").status == "undone"
    assert (root / "app.py").read_text() == before
