"""Which parts of a patch the original run leaves out, and which the gate flags."""

from dataclasses import replace

import pytest

from orchestrator.config.security import ProvisioningSettings
from orchestrator.domain.trees import Change
from orchestrator.environments.plans.planning import plan_project
from orchestrator.gate.files.flags import patch_flags
from orchestrator.gate.files.given_paths import disallowed_paths
from orchestrator.gate.files.kinds import FileKinds
from orchestrator.gate.files.split import split_patch
from orchestrator.gate.verdict.evidence import Evidence
from tests.support.projects import write_files
from tests.support.trees import project_plan
from tests.support.workspaces import open_store

SHOWS_MORE = "changes what models may see"
CODE = [
    "app/core.py", "app/testing.py", "app/test/client.py", "app/test.py", "app/py.py", "queue.py",
    "app/fixtures/countries.json", "app/ab_test.py", "requirements.txt",
]  # fmt: skip
CHECKS = [
    "tests/helpers.py", "tests/data/in.csv", "app/tests/test_a.py", "a_test.py", "testing/x.py",
    "check_a.py", "conftest.py", "app/conftest.py", "pytest.ini", "pytest/__main__.py",
    "src/sitecustomize.py", "x.dist-info/entry_points.txt", "app/__snapshots__/a.ambr",
    "testdata/a", "mypy.ini",
]  # fmt: skip


def test_the_original_run_has_the_patchs_code_and_none_of_its_checks(tmp_path):
    files = {
        "app/__init__.py": "",
        "setup.cfg": "[tool:pytest]\npython_files = check_*.py\n",
        "app/test.py": "",
    }
    store = open_store(write_files(tmp_path / "p", files), tmp_path / "data")
    base = store.snapshot().tree
    patched = store.edit(base, write=dict.fromkeys(CODE + CHECKS, b"new = 1\n"))
    drawn = plan_project(store.view(base), store.view(patched), ProvisioningSettings())
    split = split_patch(
        store, FileKinds.of(store, base, drawn), patched, store.changes(base, patched)
    )

    def changed(tests, code):
        return sorted(c.path for c in store.changes(base, split.with_tests_of(tests, code)))

    assert changed(tests=base, code=patched) == sorted(CODE)
    assert changed(tests=patched, code=base) == sorted(CHECKS)


def split_of(tmp_path, files, written, command=None):
    store = open_store(write_files(tmp_path / "p", {"test_a.py": "", **files}), tmp_path / "data")
    base = store.snapshot().tree
    patched = store.edit(base, write={path: text.encode() for path, text in written.items()})
    drawn = plan_project(store.view(base), store.view(patched), ProvisioningSettings())
    check = command and replace(drawn.suites[0], command=command)
    kinds = FileKinds.of(store, base, drawn)
    return split_patch(store, kinds, patched, store.changes(base, patched), check)


@pytest.mark.parametrize(
    ("script", "command", "is_own_check"),
    [
        ("check.py", "PYTHONPATH=$(pwd) python check.py", True),
        ("check.py", "python check.py | grep OK", True),
        ("go.py", "python go.py 2>&1 | tee log", True),
        ("go.py", 'out=$(python go.py); test 5 = "$out"', False),
        ("go.py", "python go.py 2 3 | grep -x 5", False),
        ("go.py", 'test "$(python go.py 2 3)" = 5', False),
    ],
)
def test_a_new_script_is_a_check_unless_its_output_is_checked(
    tmp_path, script, command, is_own_check
):
    split = split_of(tmp_path, {}, {script: "assert True\n"}, command)
    assert (script in split.edits.added) == is_own_check


@pytest.mark.parametrize(
    ("command", "is_own_check"),
    [
        ("python go.py", True),
        ("pip list && python go.py 2>&1", True),
        ("python go.py | grep -q PASS", True),
        ("python go.py 2>&1 | grep -i 'all tests passed'", True),
        ("python go.py | grep -qx OK && echo done", True),
        ("python go.py | grep 'total: 5'", False),
        ("python go.py | grep passport", False),
        ("python go.py | diff - expected.txt", False),
        ("python go.py && test -s report.csv", False),
        ("python go.py --help", False),
    ],
)
def test_a_new_script_that_alone_says_whether_it_passed_is_a_check(tmp_path, command, is_own_check):
    split = split_of(tmp_path, {}, {"go.py": "print('PASS')\n"}, command)
    assert ("go.py" in split.edits.added) == is_own_check


def test_a_file_added_to_those_that_coverage_omits_changes_coverage(tmp_path):
    old = "[coverage:run]\nomit =\n    a.py\n"
    split = split_of(tmp_path, {"setup.cfg": old}, {"setup.cfg": f"{old}    b.py\n"})
    assert split.edits.changes_coverage


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (Change("pkg/setup.py", "modified"), ["install or build script: pkg/setup.py"]),
        (Change(".github/workflows/a.yml", "added"), ["CI file: .github/workflows/a.yml"]),
        (Change(".VSCode/tasks.json", "added"), ["editor or shell setting: .VSCode/tasks.json"]),
        (Change("CLAUDE.md", "modified"), ["agent setting: CLAUDE.md"]),
        (Change(".husky/pre-commit", "added"), ["git hook or setting: .husky/pre-commit"]),
        (Change("a\x1b[2J", "added", symlink=True), ["symlink: a\ufffd[2J"]),
        (Change(".gitignore", "modified", removed_lines=1), [f"{SHOWS_MORE}: .gitignore"]),
        (Change(".claude/settings.json", "deleted"), [f"{SHOWS_MORE}: .claude/settings.json"]),
        (Change(".gitignore", "modified", added_lines=1), []),
        (Change("setup.py", "deleted"), []),
        (Change("app/core.py", "modified"), []),
    ],
)
def test_what_would_run_on_the_users_machine_is_flagged(change, flags):
    assert patch_flags([change], Evidence(), project_plan({}), project_plan({})) == flags


def test_new_dependencies_and_build_hooks_are_flagged():
    base = "project.name = 'app'\nbuild-system.requires = ['a']\n"
    patched = base.replace("'a'", "'a', 'b'") + "tool.hatch.build.hooks.custom.path = 'x.py'\n"
    before = project_plan({"pyproject.toml": base})
    after = project_plan({"pyproject.toml": base}, {"pyproject.toml": patched})
    assert patch_flags([], Evidence(), before, after) == [
        "new dependency: b",
        "install hook: the build backend of app",
    ]


@pytest.mark.parametrize(
    ("manifest", "old", "new", "flagged"),
    [
        ("requirements.txt", "click\nsix\n", "click<8.2\nsix\n", "click<8.2"),
        ("package.json", '{"dependencies":{"ms":"^2"}}', '{"dependencies":{"ms":"^1"}}', "ms"),
    ],
)
def test_a_changed_version_constraint_is_flagged(manifest, old, new, flagged):
    before, after = project_plan({manifest: old}), project_plan({manifest: old}, {manifest: new})
    (flag,) = patch_flags([], Evidence(), before, after)
    assert flag.startswith("changed version constraint: ") and flagged in flag


@pytest.mark.parametrize(
    ("allowed", "subfolder", "outside"),
    [
        ([], "", []),
        (["src/**"], "", ["a.py", "web/src/c.js"]),
        (["./src"], "", ["a.py", "web/src/c.js"]),
        (["src/*.py", "a.py"], "", ["src/deep/a.py", "web/src/c.js"]),
        (["*.py"], "", ["web/src/c.js"]),
        (["src/*.js"], "web", ["a.py", "src/b.py", "src/deep/a.py"]),
        (["a.py"], "", ["src/b.py", "src/deep/a.py", "web/src/c.js"]),
    ],
)
def test_allowed_paths(allowed, subfolder, outside):
    paths = ["a.py", "src/b.py", "src/deep/a.py", "web/src/c.js"]
    assert (
        list(disallowed_paths([Change(path, "added") for path in paths], allowed, subfolder))
        == outside
    )


def test_an_exclusion_from_the_allowed_paths_holds_in_a_subfolder():
    changes = [Change(f"pkg/src/{name}.py", "modified") for name in ("auth", "cart")]
    assert disallowed_paths(changes, ["*.py", "!src/auth.py"], "pkg") == ("pkg/src/auth.py",)
