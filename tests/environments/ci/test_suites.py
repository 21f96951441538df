"""Which of a CI job's test commands become suites, and in which folder."""

import pytest

from tests.support.trees import plan, project_plan
from tests.support.workflows import PROJECT, job, steps


@pytest.mark.parametrize(
    ("commands", "arguments"),
    [
        (
            ["coverage run -m pytest tests -m 'not slow' --cov app --html=r | tee log"],
            " tests -m 'not slow'",
        ),
        (["pytest --run-db --mode fast -n 4"], " --run-db --mode fast"),
        (["pytest tests -k a --ds=x.y", "pytest other"], " --ds=x.y"),
        (["pytest $ARGS tests"], ""),
        (["pytest tests", "make test-api"], ""),
        (["pytest tests", "docker compose run web pytest api"], ""),
        (["./scripts/test tests"], ""),
    ],
)
def test_only_a_plain_command_is_taken(commands, arguments):
    hooks = 'addoption("--run-db", action="store_true")\naddoption("--mode")'

    (suite,) = plan(steps(*commands, files={**PROJECT, "conftest.py": hooks})).suites

    assert suite.command == f"python -m pytest{arguments}"


@pytest.mark.parametrize(
    "rest",
    [
        "steps: [{run: 'pytest ${{ matrix.d }}'}]",
        "env: {D: '${{ matrix.d }}'}\nsteps: [{run: pytest $D}]",
        "steps: [{run: pytest tests, if: matrix.d == 'tests'}, "
        "{run: pytest api, if: matrix.d == 'api'}]",
    ],
)
def test_one_combination_of_a_matrix_does_not_narrow_the_suite(rest):
    github = job(f"strategy: {{matrix: {{d: [tests, api]}}}}\n{rest}")
    gitlab = {
        **PROJECT,
        ".gitlab-ci.yml": "t: {parallel: {matrix: [D: [tests, api]]}, script: pytest $D}",
    }

    assert plan(github).suites[0].command == plan(gitlab).suites[0].command == "python -m pytest"


@pytest.mark.parametrize("command", ["make test | tee log", "./run-tests.sh || true"])
def test_a_command_that_cannot_fail_is_no_suite(command):
    assert project_plan(steps(command, files={"package.json": "{}"})).suites == ()


SERVER = {"requirements.txt": "", "server/manage.py": "# django", "server/a/tests.py": "def test_a"}


@pytest.mark.parametrize(
    ("command", "more", "expected"),
    [
        ("pytest a -k quick --ds=ci", {}, "cd server && python -m pytest --ds=ci"),
        ("pytest", {"test_b.py": "def test_b"}, "python -m pytest"),
        ("pytest ..", {}, "python -m pytest"),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = --doctest-modules"}, "python -m pytest"),
        ("python manage.py test", {"server/manage.py": "# flask"}, "python -m pytest"),
        (
            "python manage.py test a --settings=ci",
            {},
            "cd server && python manage.py test --settings=ci --noinput",
        ),
    ],
)
def test_a_suite_starts_in_the_jobs_folder_if_that_holds_every_test(command, more, expected):
    (suite,) = project_plan(steps(f"cd server\n{command}", files=SERVER | more)).suites
    assert suite.name.partition(" -o ")[0] == expected


def test_a_followed_command_keeps_the_options_that_make_no_test_weaker():
    command = "pytest -k quick --no-migrations --import-mode importlib"
    files = steps("make test", files={**PROJECT, "Makefile": f"test:\n\t{command}\n"})

    assert plan(files).suites[0].command == "python -m pytest --import-mode importlib"


@pytest.mark.parametrize(
    ("action", "files", "is_a_test_job"),
    [("snyk/actions/python@v1", PROJECT, False), ("actions-rs/cargo@v1", {"Cargo.toml": ""}, True)],
)
def test_an_actions_command_may_be_an_argument_of_its_program(action, files, is_a_test_job):
    workflow = f"on: push\njobs: {{a: {{steps: [{{uses: {action}, with: {{command: test}}}}]}}}}"

    found = project_plan({**files, ".github/workflows/a.yml": workflow})

    assert found.needs.ci.has_own_job == is_a_test_job
