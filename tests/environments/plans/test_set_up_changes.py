"""What a patch that adds, removes or changes a service or a variable is tested with."""

import pytest

from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY
from tests.environments.services.test_finding import BUILT_DATABASE, PROJECT
from tests.support.trees import project_plan

WITH_A_CACHE = """
jobs:
  test:
    runs-on: ubuntu-latest
    services: {cache: {image: "redis:6"}}
    env: {CACHE_URL: "redis://cache", SKIP_SLOW: "1"}
    steps: [{run: pytest}]
"""


def test_a_patch_gets_the_services_that_it_adds_and_nothing_else_of_its_files():
    patch = {".github/workflows/test.yml": WITH_A_CACHE}

    first = project_plan(PROJECT | BUILT_DATABASE, patch)
    second = project_plan(PROJECT | BUILT_DATABASE, patch, gives_new_set_up=True)

    assert (len(first.needs.services), first.changed_services) == (1, ())
    assert (first.lacks_new_set_up, second.lacks_new_set_up) == (True, False)
    assert [service.kind for service in second.needs.services] == ["redis", "postgresql"]
    assert second.needs.env == {"CACHE_URL": "redis://cache"}
    assert second.changed_services == ("Redis",)


def test_a_patch_that_takes_a_service_out_of_the_test_job_is_known():
    files = PROJECT | {".github/workflows/test.yml": WITH_A_CACHE}

    found = project_plan(files, {".github/workflows/test.yml": None})

    assert found.changed_services == ("Redis",)


def test_a_patchs_address_of_a_service_counts_and_no_variable_that_would_steer_the_sandbox():
    compose = """services:
      db: {{image: postgres, environment: [POSTGRES_DB={0}]}}
      web: {{build: ., environment: ["DB_URL=postgres://db/{0}", PATH=db, PYTHONPATH=db]}}
    """.format

    files, patch = PROJECT | {"compose.yml": compose("shop")}, {"compose.yml": compose("store")}

    env = project_plan(files, patch, gives_new_set_up=True).needs.env
    assert env == {"DB_URL": "postgres://db/store"}


def test_a_patch_gets_its_own_version_and_scripts_and_keeps_the_old_names():
    patch = {
        "compose.yml": BUILT_DATABASE["compose.yml"].replace("{db:", "{pg:"),
        "db/Dockerfile": BUILT_DATABASE["db/Dockerfile"].replace("17", "18"),
        "db/0.sql": "",
    }

    found = project_plan(PROJECT | BUILT_DATABASE, patch, gives_new_set_up=True)

    (service,) = found.needs.services
    assert (service.version, service.hosts) == ("18", ("pg", "db"))
    assert service.init_scripts == ("db/0.sql", "db/a.sql")


@pytest.mark.parametrize(
    ("patch", "changed"),
    [
        ({"db/Dockerfile": "FROM postgres:17"}, ("PostgreSQL",)),
        ({"db/b.sql": ""}, ("PostgreSQL",)),
        ({"compose.yml": "services: ["}, ("PostgreSQL",)),
        ({"compose.yml": BUILT_DATABASE["compose.yml"].replace("{db:", "{pg:")}, ("PostgreSQL",)),
        ({"compose.yml": BUILT_DATABASE["compose.yml"].replace("clerk", "a")}, ("PostgreSQL",)),
        ({"compose.override.yml": "services: {db: {ports: ['5544:5432']}}"}, ()),
        ({"db/a.sql": "SELECT 1"}, ()),
        ({"compose.override.yml": "services: {cache: {image: redis}}"}, ()),
        ({"db/Dockerfile": BUILT_DATABASE["db/Dockerfile"].replace(":17", ":17.2")}, ()),
    ],
)
def test_a_patch_that_sets_up_a_service_otherwise_is_known(patch, changed):
    assert project_plan(PROJECT | BUILT_DATABASE, patch).changed_services == changed


def job(variables):
    text = f"jobs: {{test: {{env: {{{variables}}}, steps: [{{run: pytest}}]}}}}"
    return {".github/workflows/test.yml": text}


def container(variables):
    return {"compose.yml": f"services: {{web: {{build: ., environment: {{{variables}}}}}}}"}


def own_file(variables):
    return {".expert-council.yaml": f"env: {{{variables}}}"}


@pytest.mark.parametrize(
    ("files", "patch", "given"),
    [
        (job("A: a"), job("A: a, UNIT: kg"), {"UNIT": "kg"}),
        (job("UNIT: g"), job("UNIT: kg"), {"UNIT": "kg"}),
        (job(""), job("API_KEY: '${{ secrets.KEY }}'"), {"API_KEY": ANY_SECRET_KEY}),
        (container("A: a"), container("A: a, UNIT: kg"), {"UNIT": "kg"}),
        (job(""), own_file("UNIT: kg"), {"UNIT": "kg"}),
        (container("UNIT: kg"), own_file("UNIT: kg"), {"UNIT": "kg"}),
        (job(""), job("NO_REPLY_EMAIL: a@example.com"), {"NO_REPLY_EMAIL": "a@example.com"}),
        (job(""), container("UNIT: kg"), {}),
        ({}, own_file("only_fast: 'on', UPDATE_SNAPSHOTS: all, SHELLOPTS: noexec"), {}),
        ({}, own_file("UNIT: !!int [1]"), {}),
        (job("A: a, B: b"), job("A: a"), {}),
        (own_file("UNIT: g"), own_file("UNIT: kg"), {}),
        ({}, own_file("PYTEST_ADDOPTS: -x, PYTHONPATH: a, LD_PRELOAD: a, SKIP_DB: a"), {}),
        ({}, own_file("["), {}),
    ],
)
def test_a_patch_that_has_failed_gets_the_variables_that_it_adds(files, patch, given):
    first = project_plan(PROJECT | files, patch)
    second = project_plan(PROJECT | files, patch, gives_new_set_up=True)

    assert first.needs.env == project_plan(PROJECT | files).needs.env
    assert (first.lacks_new_set_up, first.changed_variables) == (bool(given), ())
    assert second.needs.env == first.needs.env | given
    assert (second.changed_variables, second.file.env) == (tuple(given), first.file.env)


@pytest.mark.parametrize(
    ("name", "reader", "is_given"),
    [
        ("GITHUB_CLIENT_ID", "tests/test_b.py", True),
        ("UPDATE_INTERVAL", "shop/settings.py", True),
        ("READ_ONLY", "shop/latest.py", True),
        ("SKIP_SLOW", "tests/helpers.py", False),
        ("SKIP_SLOW", "conftest.py", False),
        ("SKIP_SLOW", "src/shop.spec.js", False),
        ("SKIP_SLOW", "README.md", False),
        ("SKIP_SLOW", "src/ShopTest.java", False),
        ("SKIP_SLOW", "e2e/a.py", False),
        ("UPDATE_INTERVAL", "shop/specials.py", True),
        ("UPDATE", "shop/a.py", False),
        ("DJANGO_SETTINGS_MODULE", "manage.py", False),
        ("GITHUB_WORKER_COUNT", "shop/a.py", True),
        ("GITHUB_BASE_REF", "shop/a.py", False),
        ("GITHUB_ACTIONS", "shop/settings.py", False),
        ("PYTHONOPTIMIZE", "shop/settings.py", False),
    ],
)
def test_a_name_that_suggests_a_switch_for_tests_counts_if_the_code_reads_it(
    name, reader, is_given
):
    patch = job(f"{name}: 1") | {reader: f"{name.lower()}: int"}

    found = project_plan(PROJECT | job(""), patch, scope=("", *patch), gives_new_set_up=True)

    assert found.changed_variables == ((name,) if is_given else ())
