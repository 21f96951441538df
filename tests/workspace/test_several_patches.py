"""Several patches in one apply, and carrying a patch onto files that have moved."""

from orchestrator.workspace.apply import NamedPatch, apply, preview, undo
from orchestrator.workspace.storage.diffs import OURS_MARKER
from tests.support.workspaces import LINES, in_tree, on_disk


def edited(store, tree, old, new):
    return store.edit(tree, write={"app.py": store.view(tree).read("app.py").replace(old, new)})


def test_patches_are_applied_together_and_undone_singly_or_together(root, store, base):
    before = on_disk(root)
    one = NamedPatch("one", base, edited(store, base, b"line 2\n", b"two\n"))
    nine = edited(store, base, b"line 9\n", b"nine\n")
    other = NamedPatch("other", base, store.edit(nine, write={"new/file": b"x"}))

    assert apply(store, [one, other]).files == ("app.py", "new/file")
    assert undo(store, "one").files == ("app.py",)
    assert (root / "app.py").read_text() == LINES.replace("line 9\n", "nine\n")
    assert undo(store, "other").status == "undone"
    assert on_disk(root) == before

    apply(store, [one, other])
    assert undo(store, "one", "other").status == "undone"
    assert on_disk(root) == before
    assert [undo(store, name).status for name in ("one", "other")] == ["not-found"] * 2


def test_one_conflict_keeps_every_patch_out_and_is_named(root, store, base):
    before = on_disk(root)
    patches = [NamedPatch(n, base, edited(store, base, b"line 2", n.encode())) for n in "ab"]

    assert preview(store, patches).in_conflict == "b"
    assert apply(store, patches).status == "conflict"
    assert on_disk(root) == before


def test_a_follow_up_may_rewrite_its_parents_lines_but_not_the_users(root, store, base):
    parent = NamedPatch("parent", base, edited(store, base, b"line 2\n", b"first\n"))
    second = edited(store, parent.tree, b"first", b"second")
    child = NamedPatch("child", base, second, (parent.tree,))

    apply(store, [parent])
    assert apply(store, [child]).status == "applied"
    assert store.snapshot().tree == child.tree

    (root / "app.py").write_text(LINES.replace("line 2\n", "mine\n"))
    assert apply(store, [child]).status == "conflict"


def test_a_merge_marks_the_conflicts_that_it_can_and_names_the_rest(store, base):
    def side(name):
        text = LINES.replace("line 2\n", f"{name}\n").encode()
        return store.edit(base, write={"app.py": text, "both": name.encode(), "bin": b"\0" + text})

    ours = store.edit(side("mine"), write={"lib/util.py": b"mine"})
    theirs = store.edit(side("theirs"), write={"lib": b"now a file", "clean": b"new"})

    merge = store.merge_with_markers(base, ours, theirs)

    files = in_tree(store, merge.tree)
    assert (merge.marked, merge.unmerged) == (("app.py", "both"), ("bin", "lib", "lib/util.py"))
    assert f"line 1\n{OURS_MARKER}\nmine\n" in files["app.py"].decode()
    assert b"=======\ntheirs\n" in files["app.py"]
    assert (files["lib/util.py"], files["clean"]) == (b"mine", b"new")
    assert store.unresolved(ours, merge.tree) == ["app.py", "both"]
    assert store.unresolved(merge.tree, ours) == []


def test_what_a_follow_up_took_back_leaves_files_that_hold_an_earlier_patch(root, store, base):
    fixed = edited(store, base, b"line 2\n", b"two\n")
    first = store.edit(edited(store, fixed, b"line 9\n", b"oops\n"), write={"debug.py": b"x"})
    second = store.edit(fixed, write={"debug.py": b"y"})
    last = NamedPatch("last", base, fixed, (first, second))

    for held in (first, second):
        apply(store, [NamedPatch("held", base, held)])
        assert apply(store, [last]).files == ("app.py", "debug.py")
        assert store.snapshot().tree == fixed
        assert undo(store, "last").status == "undone"
        assert store.snapshot().tree == held
        undo(store, "held")

    # An edit to one of the parent's files does not keep another in the project.
    apply(store, [NamedPatch("held", base, first)])
    (root / "app.py").write_text((root / "app.py").read_text().replace("oops", "mine"))
    assert apply(store, [last]).status == "applied"
    assert "mine" in (root / "app.py").read_text() and not (root / "debug.py").exists()


def test_a_file_that_became_a_folder_is_left_to_the_expert(store, base):
    ours = edited(store, base, b"line 2\n", b"mine\n")
    theirs = store.edit(base, write={"app.py/main.py": b"x"})

    merge = store.merge_with_markers(base, ours, theirs)

    assert (merge.tree, merge.unmerged) == (ours, ("app.py", "app.py/main.py"))


def test_the_middle_of_a_conflict_is_a_marker_too(store, base):
    ours, theirs = (edited(store, base, b"line 2\n", side) for side in (b"mine\n", b"theirs\n"))
    marked = store.view(store.merge_with_markers(base, ours, theirs).tree).read("app.py")
    lines = [line for line in marked.splitlines(True) if line[:1] not in b"<>"]

    assert store.unresolved(ours, store.edit(ours, write={"app.py": b"".join(lines)})) == ["app.py"]
