"""What tests and builds write stays out of a patch, and the expert's work never does."""

import pytest

from orchestrator.workspace.worktrees.command_lines import read_command_line
from orchestrator.workspace.worktrees.run_output import REASON, Written, is_output
from tests.support.projects import write_files
from tests.support.workspaces import changed, reasons


def is_left_out(command, path, *, is_new=True, **more):
    line = read_command_line(command, ["cd api && ./check.sh --fast"])
    folders = tuple(path.split("/")[:-1]) if is_new else ()
    file = Written(path=path, is_new=is_new, new_folders=folders, **more)
    return line.runs_tests_or_builds and not line.leaves_a_process and is_output(file, line)


@pytest.mark.parametrize(
    "command",
    [
        "python -m pytest -q",
        "cd api && PYTHONPATH=. timeout 60 .venv/bin/pytest -x --tb=short 2>&1 | tail -20",
        "npm test -- --runInBand",
        "cargo test --workspace -- --nocapture",
        "go test -run TestA ./...",
        "./gradlew test --offline",
        "./check.sh --fast",
        "sed -i 's/a - b$/a + b/' calc.py && pytest; echo $?",
        "cat > test_a.py <<'EOF'\nx = `a` & $(b) it's\nEOF\n# Don't stop\npytest",
        "rm -f shop.db; pytest > /dev/null",
    ],
)
def test_a_database_that_tests_write_is_left_out(command):
    assert is_left_out(command, "shop.db")


@pytest.mark.parametrize(
    "command",
    [
        "printf x > data/a.txt && pytest",
        "pytest; echo x >>'data/a.txt'",
        "pytest | tee data/a.txt",
        "sed -i s/a/b/ data/*.txt && pytest",
        "cp -r ../seed/. . && pytest",
        "mv old data && pytest",
        'pytest && echo x > "$NAME"',
        "touch data/{a,b}.txt; pytest",
        "python generate.py && pytest",
        "pytest && ./generate",
        "echo $(./generate) && pytest",
        "cat <(./generate); pytest",
        "cat <<EOF\n$(./generate)\nEOF\npytest",
        "python - <<'EOF'\nwrite()\nEOF\npytest",
        "pytest &",
        "pytest --snapshot-update",
        "pytest --rebaseline",
        "npx jest -u",
        "go test ./... -update",
        "BLESS=1 cargo test",
        "export REFRESH=1; pytest",
        "npm run test:update",
        "make test fixtures",
        "make",
        "npm run build && npm test",
        "echo pytest",
        "pytest 'unclosed",
    ],
)
def test_a_file_that_the_expert_may_have_asked_for_stays(command):
    assert not is_left_out(command, "data/a.txt")


@pytest.mark.parametrize("path", ["Cargo.lock", "go.sum", "__snapshots__/a.snap", "src/schema.rs"])
def test_what_a_runner_records_or_generates_stays(path):
    assert not is_left_out("make test", path)


def test_a_test_script_may_regenerate_a_file_of_the_project():
    assert not is_left_out("npm test", "schema.json", is_new=False)
    assert is_left_out("npm test", "dev.sqlite3", is_new=False)


def test_a_name_with_spaces_is_one_name():
    assert not is_left_out("sed -i s/a/b/ 'my notes.txt' && pytest", "my notes.txt", is_new=False)


def test_a_build_keeps_only_its_own_products_out():
    assert is_left_out("npm run build", "dist/index.js")
    assert is_left_out("make -j4", "main.o")
    assert is_left_out("go build ./...", "shop", is_program=True)
    assert not is_left_out("npm run build", "dist/index.js", is_new=False)


def test_beside_a_generator_only_known_output_is_left_out():
    assert is_left_out("./generate && pytest", "shop.db", was_output=True)
    assert not is_left_out("pytest && ./generate", "shop.db", was_output=True)


def run(worktree, command, files):
    before = worktree.stamps()
    write_files(worktree.path, files)
    return worktree.record_output(before, read_command_line(command))


def test_output_is_reported_and_what_the_expert_touched_before_or_after_stays(root, store):
    write_files(root, {"state.json": "{}", "rows.csv": "a", "old.db": "a"})
    base = store.snapshot().tree
    with store.lease(base, purpose="expert") as worktree:
        write_files(worktree.path, {"rows.csv": "mine", "seed.db": "mine"})
        paths = ["state.json", "rows.csv", "seed.db", "old.db", "shop.db", "report.txt"]

        told = run(worktree, "rm old.db; pytest", dict.fromkeys([*paths, "ignored.log"], "first"))
        write_files(worktree.path, {"report.txt": "mine"})
        told_again = run(worktree, "pytest", dict.fromkeys(paths, "the second run"))
        capture = worktree.capture()

    assert (told, told_again) == (["report.txt", "shop.db", "state.json"], [])
    assert set(changed(store, base, capture.tree)) == {
        "rows.csv",
        "seed.db",
        "old.db",
        "report.txt",
    }
    assert reasons(capture) == {
        "shop.db": REASON,
        "state.json": REASON,
        "ignored.log": "ignored by git",
    }
    assert capture.lost == ()
