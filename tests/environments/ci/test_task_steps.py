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
        {"tox.ini": TOX, ".expert-council.yaml": "read_ci: false"},
    ],
    ids=["the user's own", "another folder", "no tests", "turned off"],
)
def test_where_none_is_taken(files):
    assert steps_of(files) == ()


def in_shell(text):
    return {"pyproject.toml": f"[tool.pdm.scripts]\ntest = {{shell = '''{text}'''}}"}


@pytest.mark.parametrize(
    "script",
    [
        "psql shop < schema.sql",
        "cat a.sql | psql shop",
        "createdb shop 2>/dev/null || true",
        "python manage.py migrate > ./migrate.log",
        "cd backend && alembic upgrade head",
        "export DB=x\nalembic upgrade head",
        'if [ -n "$CI" ]; then\n alembic upgrade head\nfi',
    ],
)
def test_a_script_for_the_shell_gives_the_same_steps_as_in_a_ci_job(script):
    found = steps_of(in_shell(f"{script}\npytest\ncreatedb later"))

    assert found == steps_of(steps(script, "pytest"))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tox.ini": "[testenv]\ncommands =\n -createdb a\n pytest"}, ("createdb a || true",)),
        ({"tox.toml": 'env_run_base.commands = [[], ["-"], ["{posargs}"], ["pytest"]]'}, ()),
        ({"pyproject.toml": PDM.replace('"alembic upgrade head"', '{cmd="psql a", env={}}')}, ()),
        (steps('psql -c "do"', "tox") | in_shell("psql -c 'do' && pytest"), ('psql -c "do"',)),
        (in_shell("python -m migration_linter; python -m a.test_migrations; pytest"), ()),
        (steps("./scripts/createlocaldb.sh", "pytest"), ("./scripts/createlocaldb.sh",)),
    ],
    ids=["may fail", "empty", "own variables", "other quotes", "prepares nothing", "one word"],
)  # fmt: skip
def test_each_step_means_what_it_does_to_its_task_runner(files, expected):
    assert steps_of(files) == expected


@pytest.mark.parametrize("patch", [{"tox.ini": TOX}, steps("createdb shop", "pytest")])
def test_a_patch_gets_its_own_steps_only_once_it_has_failed(patch):
    first = project_plan(PROJECT, patch)
    second = project_plan(PROJECT, patch, gives_new_set_up=True)

    assert (first.needs.steps, first.lacks_new_set_up, first.has_own_steps) == ((), True, False)
    assert (second.needs.steps, second.has_own_steps) == (steps_of(patch), True)
    assert not project_plan(PROJECT | patch, {"a.py": ""}).lacks_new_set_up


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_step_runs_with_its_variables_and_a_patch_may_rename_it(tmp_path):
    database = "import os, sqlite3\ndb = sqlite3.connect(os.environ['SHOP_DB'])\n"
    files = {
        "tox.ini": TOX,
        "bin/create-test-db": "",
        "shop/init_db.py": database + "db.execute('CREATE TABLE items (name)')",
        "tests/test_a.py": database + "def test_a(): db.execute('SELECT * FROM items')",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        renamed = {"shop/init_db.py": None, "shop/create_db.py": files["shop/init_db.py"]}
        report = await judge.judge(renamed | {"tox.ini": TOX.replace("init_db", "create_db")})
        forgotten = await judge.judge(renamed)

    assert (check.ok, check.failing, check.problems) == (True, (), ())
    assert (report.verdict, forgotten.verdict) == ("needs-review", "failed")
    assert "its own steps" in report.reason
