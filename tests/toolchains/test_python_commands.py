"""Which test commands and linters a Python project gets."""

import pytest

from orchestrator.toolchains.folders import matcher
from orchestrator.toolchains.python.layout import doctests
from tests.support.trees import plan, python_install_spec


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("py.test --basetemp={envtmpdir} --cov=app {posargs}", ""),
        ("pytest --cov-context test --junit-prefix a --cov-branch tests", " tests"),
        (
            "coverage run -m pytest --cov app -n 4 --doctest-modules {posargs:t}",
            " --doctest-modules t",
        ),
        ("pytest --rootdir {envdir} -m 'not slow'", " -m 'not slow'"),
        ("python -m unittest", ""),
    ],
)
def test_toxs_command_is_followed(command, arguments):
    (suite,) = plan({"tox.ini": f"[testenv]\ncommands = {command}\n"}).suites
    assert suite.command == f"python -m pytest{arguments}"


def test_declared_checkers_are_installed_at_their_declared_version():
    files = {
        "pyproject.toml": "dependency-groups.lint = ['mypy==1.9', 'b']\n[tool.mypy]\n[tool.ruff]",
        "src/app/__init__.py": "",
    }
    assert python_install_spec(files)["checkers"] == ["mypy==1.9", "ruff"]
    files[".pre-commit-config.yaml"] = "repos:\n- repo: a/ruff-pre-commit\n  rev: 'v0.4.3'\n"
    assert python_install_spec(files)["checkers"] == ["mypy==1.9", "ruff==0.4.3"]
    assert plan(files).linters[0].command.endswith(" src")


def test_doctests_are_found_by_their_qualified_names():
    source = b'''""">>> 1\n1"""\nclass A:\n def f(self):\n  """Prose.\n\n  >>> 2\n  2\n  """\n'''
    assert doctests("pkg/__init__.py", source) == {"pkg": ">>> 1\n1\n", "pkg.A.f": ">>> 2\n2\n"}


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({}, ""),
        ({"Makefile": "lint:\n\tuv run ruff check --config ruff.toml app/"}, " app"),
        ({"Makefile": "ruff check app", ".github/workflows/a.yml": "- run: ruff check"}, ""),
        ({"Makefile": "ruff check app $(MORE)"}, ""),
        ({"Makefile": "ruff check app", ".pre-commit-config.yaml": "- id: ruff"}, ""),
    ],
)
def test_a_linter_runs_on_what_the_project_runs_it_on(files, paths):
    (ruff,) = plan({"ruff.toml": "", "app/a.py": "", "benchmarks/b.py": "", **files}).linters

    assert ruff.command.endswith(f"concise{paths}")


@pytest.mark.parametrize(
    ("hooks", "linters"), [("", 1), ("- id: ruff", 0), ("- id: ruff\n- id: flake8", 1)]
)
def test_settings_left_behind_by_a_move_to_ruff_start_no_flake8(hooks, linters):
    files = {"setup.cfg": "[flake8]\n", "a.py": "", ".pre-commit-config.yaml": hooks}

    assert len(plan(files).linters) == linters


@pytest.mark.parametrize(
    ("folder", "package", "has_suite"),
    [("e2e_tests", "playwright", False), ("e2e", "requests", True), ("ui", "selenium", True)],
)
def test_a_folder_of_browser_tests_is_no_package(folder, package, has_suite):
    files = {"requirements.txt": "", "test_a.py": "def test_a(): 1"}
    files |= {f"{folder}/requirements.txt": package, f"{folder}/test_b.py": "def test_b(): 1"}
    root, *others = plan(files).suites
    assert root.command == f"python -m pytest --ignore={folder}"
    assert [suite.folder for suite in others] == [folder] * has_suite


@pytest.mark.parametrize(
    ("more", "command"),
    [
        ({}, "python -m pytest ./test"),
        ({"test_b.py": ""}, "python -m pytest"),
        ({"pytest.ini": "[pytest]\nxfail_strict = true"}, "python -m pytest"),
        ({"tox.ini": "[testenv]\ncommands = pytest test/unit"}, "python -m pytest test/unit"),
    ],
)
def test_settings_of_pytest_beside_every_test_are_used(more, command):
    files = {"requirements.txt": "", "test/pytest.ini": "[pytest]\nenv = A=1"}
    (suite,) = plan({**files, "test/unit/test_a.py": "", **more}).suites
    assert suite.command == command


@pytest.mark.parametrize("settings", ["settings.py", "src/config/common.py"])
def test_pytest_stands_in_for_djangos_runner_where_that_is_nose(settings):
    files = {"manage.py": "# django", "shop/tests.py": "class A:\n  def test_a(self): 1"}
    files["requirements.txt"] = "django-nose==1.4.6"
    (suite,) = plan({**files, settings: "TEST_RUNNER = 'django_nose.NoseTestSuiteRunner'"}).suites
    assert suite.command.startswith("python -m pytest")


@pytest.mark.parametrize(
    ("more", "option"), [("", " --ignore=load_test.py"), ("def test_b(): 1", "")]
)
def test_a_file_of_locust_is_not_imported_unless_it_holds_a_test(more, option):
    files = {"requirements.txt": "locust", "test_a.py": "def test_a(): 1"}
    files["load_test.py"] = f"from locust import HttpUser\n{more}"

    assert plan(files).suites[0].command == f"python -m pytest{option}"


def test_the_name_of_djangos_settings_may_hold_a_hyphen():
    manage = "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'my-shop.settings')"
    files = {"requirements.txt": "django", "manage.py": manage, "test_a.py": "def test_a(): 1"}

    assert (
        plan(files | {"my-shop/settings.py": ""}).env["DJANGO_SETTINGS_MODULE"]
        == "my-shop.settings"
    )


@pytest.mark.parametrize(
    "more", ["def test_b(): 1", "from pytest_bdd import *", "import os, pytest"]
)
def test_tests_that_a_patch_adds_to_a_file_of_locust_need_a_review(more):
    files = {"requirements.txt": "locust", "test_a.py": "", "load_test.py": "import locust\n"}

    (gap,) = plan(files, {"load_test.py": f"import locust\n{more}"}).test_gaps

    assert "load_test.py" in gap
    assert not plan(files, {"load_test.py": "import locust  # not for pytest"}).test_gaps


@pytest.mark.parametrize(
    "name", ["'conf.{}'.format(e)", "'conf.' + e", "'conf_%s' % e", "'conf' + e"]
)
def test_the_start_of_a_name_is_not_taken_for_djangos_settings(name):
    manage = f"import django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', {name})"

    assert "DJANGO_SETTINGS_MODULE" not in plan({"manage.py": manage}).env


def test_the_settings_that_pytest_names_beside_manage_py_are_not_overruled():
    files = {
        "setup.cfg": "",
        "app/manage.py": "import django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'live')",
        "app/setup.cfg": "[tool:pytest]\nDJANGO_SETTINGS_MODULE = quick",
        "app/test_a.py": "def test_a(): 1",
    }

    assert plan(files).env["DJANGO_SETTINGS_MODULE"] == "quick"


@pytest.mark.parametrize(
    ("path", "is_run"),
    [("shop/tests/testa.py", True), ("test/testa.py", True), ("shop/test/testa.py", False)],
)
def test_a_file_with_unittests_name_is_run_only_where_it_counts_as_a_test(path, is_run):
    found = plan({"requirements.txt": "", path: "def test_a(): 1"})

    assert ("test*.py" in found.suites[0].command) == is_run
    assert matcher(*found.layout.tests)(path) == is_run
