"""Test commands that a CI job reaches through make, just, a script or a container."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support.trees import plan, project_plan, python_install_spec
from tests.support.workflows import PROJECT, job, steps

COMPOSE = """
services:
  db: {image: "postgres:16"}
  web: {build: ., environment: {MODE: development, DB_HOST: db}}
  tests:
    build: .
    container_name: shop-tests
    profiles: [ci]
    command: [sh, -c, "alembic upgrade head && pytest"]
    environment: {MODE: testing, PATH: /app/bin}
"""
MAKEFILE = """\
RUN ?= uv run
WHERE := tests
export LEVEL = 3

.PHONY: test tables
tables: ## Makes them
\t@$(RUN) manage.py migrate

test: export MODE = testing
test: tables
\tPRICE='$$5' $(RUN) pytest \\
\t    $(WHERE) $(ARGS)
"""
JUSTFILE = """\
export LEVEL := "3"
where := "tests"

tables:
    @uv run manage.py migrate

@test *args: tables
    MODE=testing uv run pytest {{ where }} {{args}}
"""
SCRIPT = """\
#!/usr/bin/env bash
set -eu
clean() {
  touch never
}
export MODE=testing LEVEL=3
python manage.py migrate
exec pytest tests "$@"
"""


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make test", {"Makefile": MAKEFILE}),
        ("make test", {"Makefile": MAKEFILE.replace("\n", "\r\n")}),
        ("just test", {"justfile": JUSTFILE}),
        ("./bin/ci", {"bin/ci": SCRIPT}),
        ("make all", {"Makefile": "all:\n\tbash -e run.sh\n", "run.sh": SCRIPT}),
    ],
)
def test_a_target_or_a_script_gives_its_variables_and_steps(command, files):
    found = project_plan(steps(command, files=PROJECT | files))

    assert {"MODE": "testing", "LEVEL": "3"}.items() <= found.needs.env.items()
    assert found.needs.steps == ("python manage.py migrate",)
    assert [suite.command for suite in found.suites] == ["python -m pytest"]


@pytest.mark.parametrize(
    "recipe",
    [
        "pytest tests -k quick -o testpaths=tests -c unit.ini",
        "python manage.py test\n\tpytest",
        "pytest tests\n\tpytest api",
    ],
)
def test_a_target_does_not_narrow_the_suite(recipe):
    files = steps(
        "make test", files={**PROJECT, "manage.py": "django", "Makefile": f"test:\n\t{recipe}\n"}
    )

    assert plan(files).suites[0].command == "python -m pytest"


def test_what_a_target_installs_is_installed():
    files = {**PROJECT, "Makefile": "deps:\n\tpip install freezegun\n"}

    spec = python_install_spec(steps("make deps", "pytest", files=files))

    assert spec["requirements"] == ["freezegun", "pytest"]


def test_without_a_ci_the_test_target_gives_its_variables_but_leaves_out_no_test():
    quick = "export SKIP_SLOW = 1\nARGS = -c quick.ini\n"

    found = project_plan({**PROJECT, "Makefile": quick + MAKEFILE})

    assert "SKIP_SLOW" not in found.needs.env
    assert (found.needs.ci.jobs, found.needs.env["MODE"]) == (("Makefile: test",), "testing")
    assert [suite.command for suite in found.suites] == ["python -m pytest"]


@pytest.mark.parametrize(
    "command",
    [
        "docker compose run --rm -v .:/app tests pytest",
        "docker-compose -f compose.yml run --entrypoint=pytest tests",
        "docker exec shop-tests python -m pytest",
        "docker compose up --build --exit-code-from tests",
        "docker compose exec -T -e MODE=testing web pytest",
        "docker compose run tests sh -c 'wait-for-it db:5432 -- pytest --cov'",
        "docker compose run tests ./bin/wait-for-it.sh -t 60 db:5432 -- pytest",
        "docker compose run tests dockerize -wait tcp://db:5432 -timeout 60s pytest",
    ],
)
def test_tests_get_the_variables_of_the_container_that_they_run_in(command):
    needs = project_plan(steps(command, files={**PROJECT, "compose.yml": COMPOSE})).needs

    assert needs.env == {"MODE": "testing", "DB_HOST": "db"}
    assert "DB_HOST" not in needs.ci.env  # `check --write` saves those


STAGES = """\
FROM --platform=$BUILDPLATFORM python:3.12 AS app
HEALTHCHECK --interval=5s \\
    CMD pytest --version
CMD ["gunicorn", "shop"]
FROM app as Tests
CMD ["pytest", \\
     "-q"]
FROM tests AS coverage
FROM app AS shell
cmd python -m pytest
FROM python:3.12
"""


@pytest.mark.parametrize(
    ("container", "is_tested"),
    [
        ("build: {target: tests}", True),
        ("build: {target: coverage}", True),
        ("build: {target: shell}", True),
        ("build: {target: app}", False),
        ("build: .", False),
        ("build: {target: tests}, command: ruff check", False),
        ("build: {target: tests}, entrypoint: [sleep, '9']", False),
    ],
)
def test_a_container_without_a_command_runs_that_of_its_dockerfile(container, is_tested):
    compose = f"services: {{one: {{{container}, environment: [MODE=testing]}}}}"
    files = {**PROJECT, "compose.yml": compose, "Dockerfile": STAGES}

    needs = project_plan(steps("docker compose run --rm one", files=files)).needs

    assert needs.env == ({"MODE": "testing"} if is_tested else {})


@pytest.mark.parametrize(
    ("scripts", "more"),
    [
        (["set -a; source .env.ci; pytest"], {}),
        (["export $(grep -v '^#' .env.ci | xargs) && pytest"], {}),
        (["cat .env.ci >> $GITHUB_ENV", "pytest"], {}),
        (['dotenv -f .env.ci list >> "$GITHUB_ENV"', "pytest"], {}),
        (["uv run --env-file .env.ci pytest"], {}),
        (["cp .env.ci .env", "pipenv run pytest"], {}),
        (["cp -f ./.env.ci .env && dotenv run -- pytest"], {}),
        (["mv .env.ci local.env", "source local.env; pytest"], {}),
        (["make test"], {"Makefile": "-include .env.ci\nexport\ntest:\n\tpytest\n"}),
    ],
)
def test_a_file_of_variables_that_the_job_loads(scripts, more):
    dotenv = {".env.ci": "MODE=testing\nLD_PRELOAD=x\nNOW=$(date)\n"}

    needs = project_plan(steps(*scripts, files=PROJECT | more), dotenv=dotenv).needs

    assert (needs.env, needs.ci.env) == ({"MODE": "testing"}, {})


@pytest.mark.parametrize("script", ["pipenv run pytest", "cp .env.ci .env && poetry run pytest"])
def test_a_file_of_variables_that_the_job_does_not_load(script):
    dotenv = dict.fromkeys((".env", ".env.ci"), "MODE=testing\n")

    assert project_plan(steps(script, files=PROJECT), dotenv=dotenv).needs.env == {}


@pytest.mark.parametrize(
    "command",
    [
        "pytest -n auto",
        "make test",
        "coverage run --rcfile x.toml -m pytest; coverage xml",
        "make docker-test",
    ],
)
def test_the_tests_of_one_language_are_no_suite_of_another(command):
    files = {**PROJECT, "package.json": "{}", "Makefile": "test:\n\tpytest\n"}

    found = project_plan(steps(command, files=files))

    assert [suite.command for suite in found.suites] == ["python -m pytest"]


def test_another_language_runs_the_target_and_not_only_its_last_line():
    files = {"package.json": "{}", "Makefile": "test:\n\t./build\n\tnode --test out\n"}

    found = project_plan(steps("make test", files=files))

    assert [suite.command for suite in found.suites] == ["make test"]


_PIECES = """test : = := $(A) $(A)$(A) A export \n \n\t \\\n make just ./run.sh sh -c docker \
compose run up -e ( ) { } ' " $@ {{ }} pytest source cd include $(MAKE) #! <<"""


@seed(16)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*_PIECES.split(" "), "test:\n\t"]), max_size=40).map(" ".join))
def test_no_text_makes_following_fail_or_go_on_for_ever(text):
    files = PROJECT | dict.fromkeys(("Makefile", "justfile", "run.sh"), f"test:\n\t{text}")

    assert project_plan(steps("make test; just test; ./run.sh", files=files)).suites


@pytest.mark.parametrize(
    ("command", "mode"), [("make test", "a"), ("make test FAST=1", "b"), ("make test KIND=c", "c")]
)
def test_the_conditions_of_a_makefile(command, mode):
    makefile = (
        "ifeq ($(KIND), c)\nMODE = c\nelse ifndef FAST\nMODE = a\nelse\nMODE = b\nendif\n"
        "test:\n\tMODE=$(MODE) .venv/bin/python -Wd -m coverage run --module pytest\n"
    )

    assert (
        project_plan(steps(command, files={**PROJECT, "Makefile": makefile})).needs.env["MODE"]
        == mode
    )


def test_a_step_keeps_the_variables_in_which_it_differs_from_the_tests():
    files = steps("export A=1 B=1; C=1 python manage.py compile_themes; B=2 pytest")

    assert project_plan(files).needs.steps == ("B=1 C=1 python manage.py compile_themes",)


def test_a_container_starts_if_the_example_settings_turn_on_its_profile():
    files = {**PROJECT, "compose.yml": "services: {a: {image: redis, profiles: [cache]}}"}

    on = project_plan(files, dotenv={".env": "export COMPOSE_PROFILES=web,cache"}).needs

    assert ([each.kind for each in on.services], project_plan(files).needs.services) == (
        ["redis"],
        (),
    )


def test_values_that_name_the_run_are_made_up():
    files = job("""
        env: {NAME: "${{ true && format('db-{0}', github.run_id) || 'other' }}"}
        steps: [{run: pytest}]
    """)

    assert project_plan(files).needs.env == {"NAME": "db-1"}


@pytest.mark.parametrize(
    "script",
    [
        '[ -n "$RESET" ] && export SKIP=1 && psql -c "drop schema public"',
        'if [ -n "$QUICK" ]; then\nsource quick.sh\nfi',
        "source sometimes.sh",
        "psql -c 'select 1' > schema.sql",
        "chmod -R 777 /home/runner/work/data",
    ],
)
def test_what_may_not_run_or_would_overwrite_is_not_taken(script):
    files = {
        "quick.sh": "SKIP=1",
        "sometimes.sh": 'if [ -n "$A" ]; then\nSKIP=1\nfi',
        "schema.sql": "",
    }

    needs = project_plan(steps(script, "pytest", files=PROJECT | files)).needs

    assert (needs.env, needs.steps) == ({}, ())


def test_a_script_that_prepares_runs_whole_unless_it_needs_a_container():
    files = {
        "setup_db.sh": "createdb shop\npython load.py",
        "Makefile": "migrate:\n\tdocker compose run web alembic upgrade head\n",
    }

    found = project_plan(steps("./setup_db.sh", "make migrate", "pytest", files=PROJECT | files))

    assert found.needs.steps == ("./setup_db.sh", "alembic upgrade head")


def test_a_command_for_a_container_is_no_suite_of_another_language():
    files = {"package.json": "{}", "Makefile": "test:\n\tdocker compose run web node --test a\n"}

    assert project_plan(steps("make test", files=files)).suites == ()


@pytest.mark.parametrize(
    "files",
    [
        {"justfile": "test:\n  echo {{" + " " * 3000 + "x"},
        {"Makefile": "test:\n" + "\tmake test\n" * 300},
        {"run.sh": "./run.sh\n" * 2000},
        {"justfile": ("a" * 3990 + "\n") * 14},
        {"tasks.py": "def test(c):\n  c" + ".a()" * 400 + ".run('pytest')"},
        {"tasks.py": "x=" + "-" * 20_000 + "1"},
        {"Makefile": "A=" + "a;" * 1900 + "\ntest:\n" + "\t$(A)\n" * 2000},
        {"run.sh": '"$@"' * 100_000},
    ],
)
def test_files_that_expand_without_end_are_followed_only_so_far(files):
    script = "inv test; make test; just test; ./run.sh" + " a" * 1900

    assert project_plan(steps(script, files=PROJECT | files)).suites


def test_a_task_of_invoke_gives_its_variables_and_no_step():
    tasks = (
        "@task\ndef tests(c, k=''):\n    if k:\n        c.run('createdb x')\n"
        "    c.run(f'SETTINGS=tests.toml pytest tests{k}')\n"
    )

    needs = project_plan({**PROJECT, "tasks.py": tasks}).needs

    assert (needs.env, needs.steps) == ({"SETTINGS": "tests.toml"}, ())


@pytest.mark.parametrize(
    "script",
    [
        "pytest tests || { echo failed; exit 1; }\npytest api",
        "pytest tests\ngit diff --quiet && exit 0\npytest api",
        "pytest tests\ncoverage run setup.py test\ncoverage report",
    ],
)
def test_no_later_command_of_a_step_is_overlooked(script):
    assert plan(steps(script)).suites[0].command == "python -m pytest"


def test_a_variable_of_only_one_of_a_tasks_commands_is_not_taken():
    files = {**PROJECT, "Makefile": "test:\n\tA=1 B=1 RUN_SLOW=0 pytest\n\tA=1 RUN_SLOW=0 pytest\n"}

    assert project_plan(steps("make test", files=files)).needs.env == {"A": "1"}


@pytest.mark.parametrize(
    ("script", "makefile"),
    [("make test", "a:\n\techo \\\n\ntest:\n\tA=1 pytest"), ("echo \\\n\nA=1 pytest", "")],
)
def test_a_continued_line_ends_at_an_empty_one(script, makefile):
    assert project_plan({**steps(script), "Makefile": makefile}).needs.env == {"A": "1"}


def test_an_example_stands_in_for_an_absent_file_that_a_script_loads():
    files = {
        "run.sh": "set -a\nsource docker/db.env\npytest",
        "docker/db.env.sample": "MODE=testing",
    }
    assert project_plan(steps("sh run.sh", files=PROJECT | files)).needs.env == {"MODE": "testing"}


def test_a_script_gives_the_mode_of_async_tests():
    files = steps("sh run.sh", files=PROJECT | {"run.sh": "pytest --asyncio-mode=auto -k quick"})
    assert plan(files).suites[0].command == "python -m pytest --asyncio-mode=auto"


def test_a_step_in_a_container_runs_beside_the_only_manage_script():
    files = {**PROJECT, "app/manage.py": "import django"}
    scripts = ("docker exec web python manage.py migrate", "docker exec web pytest")

    (step,) = project_plan(steps(*scripts, files=files)).needs.steps

    assert step == "(cd ./app && python manage.py migrate)"


def test_a_step_in_another_projects_container_is_not_run_in_this_projects_folder():
    files = {"mail/package.json": "{}", "api/manage.py": ""}
    commands = ("docker compose run api python manage.py migrate", "npm test")

    assert project_plan(steps(*commands, files=files), scope=("mail",)).needs.steps == ()
