"""Which commands of a task runner, such as tox, prepare the tests."""

import pytest

from tests.support.gates import open_gate
from tests.support.projects import make_repository
from tests.support.trees import project_plan
from tests.support.workflows import PROJECT, steps

TOX = """
[tox]
envlist = tests
[testenv]
setenv = SHOP_DB = /tmp/shop.db
commands_pre = python -m shop.init_db --create
commands =
    pip-sync requirements.txt
    lint: python manage.py compilemessages
    tests: sh {toxinidir}/bin/create-test-db shop
    sh bin/setup-sandbox.sh
    mkdir {envlogdir}/a
    coverage run -m pytest {posargs:tests}
    python manage.py migrate
"""
PDM = """
[project]
name = "shop"
[tool.pdm.scripts]
tables = "alembic upgrade head"
test = {composite = ["tables", "pytest"]}
"""


def steps_of(files):
    return project_plan(PROJECT | files).needs.steps


def test_only_what_prepares_and_comes_before_the_tests_is_taken():
    expected = ("python -m shop.init_db --create", "sh bin/create-test-db shop")

    assert steps_of({"tox.ini": TOX}) == expected
    assert steps_of({"pyproject.toml": PDM}) == ("alembic upgrade head",)


def test_they_follow_the_steps_of_the_job_and_none_runs_twice():
    files = steps("createdb shop", "sh bin/create-test-db shop", "tox")

    assert steps_of(files | {"tox.ini": TOX}) == (
        "createdb shop",
        "sh bin/create-test-db shop",
        "python -m shop.init_db --create",
    )


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": TOX, ".expert-council.yaml": "prepare: [make tables]"},
        {"tox.ini": TOX + "changedir = tests"},
        steps("pytest") | {"tox.ini": "[testenv]\ncommands = python manage.py migrate"},
    ],
    ids=["the user's own", "another folder", "no tests"],
)
def test_where_none_is_taken(files):
    assert steps_of(files) == ()


def test_a_patch_has_no_say():
    assert project_plan(PROJECT, {"tox.ini": TOX}).needs.steps == ()


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_step_runs_with_the_variables_of_its_environment(tmp_path):
    database = "import os, sqlite3\ndb = sqlite3.connect(os.environ['SHOP_DB'])\n"
    files = {
        "tox.ini": TOX,
        "bin/create-test-db": "",
        "shop/init_db.py": database + "db.execute('CREATE TABLE items (name)')",
        "tests/test_a.py": database + "def test_a(): db.execute('SELECT * FROM items')",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing, check.problems) == (True, (), ())
