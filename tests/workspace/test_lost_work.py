"""What a capture does when the expert's work lands where no patch can hold it."""

import gzip
import shutil

import pytest

from tests.support.projects import write_files
from tests.support.workspaces import LINES, captured, changed, open_store


def lost(capture):
    return {omission.path for omission in capture.lost}


def move(source, destination, appended=""):
    def change(path):
        (path / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path / source, path / destination)
        if appended:
            write_files(path, {destination: (path / destination).read_text() + appended})

    return change


@pytest.mark.parametrize(
    "destination",
    ["old.log", ".env", "node_modules/x/other.py", "a/__pycache__/a", ".git/saved", "a.pyc"],
)
def test_a_file_moved_to_a_path_that_is_left_out_is_not_deleted(store, base, destination):
    capture = captured(store, base, move("app.py", destination))

    assert (capture.tree, lost(capture)) == (base, {"app.py"})


def test_nor_is_one_that_was_edited_on_its_way_or_packed(store, base):
    edited = captured(store, base, move("app.py", "new.log", appended="more\n" * 99))
    packed = captured(store, base, {"app.py": None, "a.log/old.tgz": b"\x1f\x8b"})

    assert (edited.tree, packed.tree) == (base, base)


def test_a_folder_moved_past_the_limit_stays_where_it_was(root, data):
    write_files(root, {f"scans/{n}": f"scan {n}" for n in range(9)} | {"scans/empty": ""})
    store = open_store(root, data, patch_files=5)
    base = store.snapshot().tree

    capture = captured(store, base, move("scans", "archive"))

    assert capture.tree == base
    assert "archive" in lost(capture)


def test_honest_deletions_and_renames_are_kept_beside_ignored_output(store, base):
    files = {"lib/util.py": None, "app.py": None, "main.py": LINES, "copy.log": LINES, "x.log": ""}

    capture = captured(
        store, base, files, ("run", {"command": "pytest | tee x.log; cp a copy.log"})
    )

    assert changed(store, base, capture.tree).keys() == {"lib/util.py", "app.py", "main.py"}
    assert capture.lost == ()


@pytest.mark.parametrize(
    ("path", "tool_call"),
    [
        ("out/cart.js", ("write_file", {"path": "out/cart.js"})),
        ("out/cart.js", ("edit_file", {"path": "/workspace/./out/cart.js"})),
        ("out/cart.js", ("run", {"command": "cd out && cat > 'cart.js' <<EOF\nx\nEOF"})),
        ("out/cart.js", ("run", {"command": "mv /tmp/cart.js out/"})),
        ("node_modules/a/index.js", ("edit_file", {"path": "node_modules/a/index.js"})),
        ("node_modules/a/index.js", ("run", {"command": "cp a.js node_modules/a/index.js"})),
    ],
)
def test_a_file_that_the_expert_wrote_and_the_patch_lacks_is_lost(store, base, path, tool_call):
    files = {".gitignore": "out/\n", path: "work", "out/built.js": "output"}

    assert lost(captured(store, base, files, tool_call)) == {path}


def test_a_scratch_file_that_the_expert_removed_is_not_lost(store, base):
    assert captured(store, base, {}, ("write_file", {"path": "try.log"})).lost == ()


def test_a_file_past_the_size_limit_is_lost_unless_git_ignores_it(root, data, base):
    store = open_store(root, data, file_bytes=500)

    capture = captured(store, base, dict.fromkeys(["big.py", "big.log"], "x" * 501))

    assert lost(capture) == {"big.py"}


def test_a_capture_after_a_crash_knows_what_the_expert_wrote(store, base):
    worktree = store.lease(base, purpose="expert")
    write_files(worktree.path, {"work.log": "x"})
    worktree.record_authorship(worktree.authorship.after("write_file", {"path": "work.log"}))
    worktree.abandon()

    with store.adopt(worktree.path) as adopted:
        assert lost(adopted.capture()) == {"work.log"}


IGNORED = {".gitignore": "build/\ndist/\ntarget/\n"}
THIRDS = ["".join(LINES.splitlines(keepends=True)[start : start + 7]) for start in (0, 7, 14)]


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": None, "build/a.py": THIRDS[0], "build/b.py": THIRDS[1], "build/c.py": THIRDS[2]},
        {"app.py": None, "a.py": THIRDS[0], "b.py": THIRDS[1], "build/c.py": THIRDS[2]},
        {"app.py": None, "dist/saved.gz": gzip.compress(LINES.encode(), mtime=0)},
        {"app.py": None, "build/.hidden": LINES},
        {"app.py": "", "build/a.txt": LINES},
        {"app.py": "line 0\n", "build/a.txt": LINES},
    ],
)
def test_a_file_whose_content_left_the_patch_stays_whole(store, base, files):
    capture = captured(store, base, IGNORED | files)

    assert lost(capture) == {"app.py"}
    assert "app.py" not in changed(store, base, capture.tree)


def test_a_stub_for_content_that_left_the_patch_is_kept_and_reported(store, base):
    capture = captured(store, base, IGNORED | {"app.py": "import build.a\n", "build/a.py": LINES})

    assert lost(capture) == {"app.py"}
    assert "app.py" in changed(store, base, capture.tree)


@pytest.mark.parametrize(
    "output",
    [
        {"dist/p-1.0.tar.gz": gzip.compress(LINES.encode(), mtime=0)},
        {"build/other.gz": gzip.compress(b"other", mtime=0)},
        {"target/classes/old.py": LINES},
        {"dist/old.py": LINES, "dist/util.py": "util"},
    ],
)
def test_a_builds_output_does_not_cancel_a_deletion(root, store, output):
    write_files(root, IGNORED | {"lib/old.py": LINES})
    base = store.snapshot().tree

    capture = captured(store, base, {"lib/old.py": None} | output)

    assert (changed(store, base, capture.tree), capture.lost) == ({"lib/old.py": "deleted"}, ())


def test_a_file_that_the_expert_put_among_a_builds_output_is_not_deleted(root, store):
    write_files(root, IGNORED)
    base = store.snapshot().tree
    copy = ("run", {"command": "cp app.py target/classes/ && rm app.py"})

    moved = captured(store, base, move("app.py", "target/classes/app.py"))
    copied = captured(store, base, {"app.py": None, "target/classes/app.py": LINES}, copy)

    assert (moved.tree, copied.tree) == (base, base)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat > src/index.js <<EOF\nx\nEOF\nnpm run build", set()),
        ("cd src && echo x | tee index.js", set()),
        ("cp /tmp/index.js src", set()),
        ("echo x > /workspace/dist/index.js", {"dist/index.js"}),
        ("cp -t dist src/index.js 2>/dev/null", {"dist/index.js"}),
        ('echo x > "$OUT/index.js"', {"dist/index.js"}),
    ],
)
def test_a_command_writes_a_path_and_not_every_file_of_that_name(store, base, command, expected):
    files = IGNORED | {"src/index.js": "x", "dist/index.js": "x;"}

    assert lost(captured(store, base, files, ("run", {"command": command}))) == expected
