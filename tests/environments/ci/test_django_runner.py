"""A CI job that tests with `manage.py test`."""

import shlex

import pytest

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.django_labels import with_labels_for
from tests.support.trees import MemoryTree, plan, project_plan
from tests.support.workflows import PROJECT, steps


def test_a_manage_script_that_is_not_djangos_gets_none_of_its_options():
    files = steps("python manage.py test", files={**PROJECT, "manage.py": "import flask"})

    assert plan(files).suites[0].command == "python -m pytest"


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        (["a", "b"], "cd src && python manage.py test --noinput"),
        (["a"], "python src/manage.py test a --noinput"),
    ],
)
def test_djangos_runner_starts_where_it_finds_the_tests_if_it_gets_no_label(labels, name):
    files = {"requirements.txt": "", "src/manage.py": "django", "src/a/tests.py": ""}

    found = project_plan(steps(*(f"python src/manage.py test {x}" for x in labels), files=files))

    assert [suite.name for suite in found.suites] == [name]


def test_a_manage_script_is_found_where_a_container_starts_in_another_folder():
    files = {"requirements.txt": "", "site/manage.py": "django", "site/a/tests.py": ""}

    found = project_plan(steps("docker compose exec web ./manage.py test", files=files))

    assert [suite.name for suite in found.suites] == ["cd site && python manage.py test --noinput"]


def test_djangos_runner_stays_in_the_root_for_tests_outside_its_folder():
    paths = ("src/a/tests.py", "src/b/tests.py", "api/__init__.py", "api/tests_api.py")
    files = dict.fromkeys(("requirements.txt", *paths), "")

    found = project_plan(
        steps("python src/manage.py test", files={**files, "src/manage.py": "django"})
    )

    assert [suite.name for suite in found.suites] == ["python src/manage.py test --noinput"]


CASE = "class A(TestCase):\n    def test_it(self): ..."
RELATIVE_IMPORT = {"apps/shop/tests.py": f"from .models import A\n{CASE}"}
WITH_FULL_NAMES = RELATIVE_IMPORT | {"settings.py": "APPS = ['apps.shop']"}
APPS = {
    "requirements.txt": "",
    "manage.py": "django",
    "test_helpers.py": "def make_user(): ...",
    "apps/cart/__init__.py": "",
    "apps/cart/tests/__init__.py": "",
    "apps/cart/tests/tests_api.py": CASE,
    "apps/shop/__init__.py": "",
    "apps/shop/tests.py": CASE,
}


@pytest.mark.parametrize(
    ("more", "arguments"),
    [
        ({}, "--noinput apps"),
        ({"vendor/lib/__init__.py": "", "vendor/lib/tests.py": CASE}, "--noinput apps"),
        (RELATIVE_IMPORT, "--noinput apps"),
        (WITH_FULL_NAMES, "--noinput -t . apps/cart apps/shop"),
        ({"apps/__init__.py": ""}, "--noinput"),
        ({"core/__init__.py": "", "core/testviews.py": CASE}, "--noinput"),
        ({"core/__init__.py": "", "core/tests/__init__.py": CASE}, "--noinput"),
        ({"p/__init__.py": "", "p/test_settings.py": "from .base import *"}, "--noinput apps"),
        ({"scripts/test_mail.py": CASE}, "--noinput apps"),
        ({"settings.py": "TEST_RUNNER = 'django.test.runner.DiscoverRunner'"}, "--noinput apps"),
        ({"tests.py": "from apps.shop.tests import A"}, "--noinput"),
        ({"settings.py": "TEST_RUNNER = 'own.Runner'"}, "--noinput"),
        ({"more/blog/__init__.py": "", "more/blog/tests.py": CASE}, "--noinput"),
        ({"tox.ini": "[testenv]\ncommands = manage.py test -pa*.py"}, "-pa*.py --noinput"),
        (steps("python manage.py test apps.shop", files={}), "apps.shop --noinput"),
        (steps("docker exec web python manage.py test /app/apps", files={}), "--noinput apps"),
    ],
)
def test_a_folder_of_apps_that_is_no_package_is_named_to_the_runner(more, arguments):
    (suite,) = plan(APPS | more).suites

    assert shlex.split(suite.command) == ["python", "manage.py", "test", *arguments.split()]


@pytest.mark.parametrize(
    ("more", "app", "gaps"),
    [({}, "apps/blog", 0), ({}, "core", 1), (WITH_FULL_NAMES, "apps/blog", 1)],
)
def test_tests_that_a_patch_adds_outside_the_labels_need_a_review(more, app, gaps):
    patch = {f"{app}/__init__.py": "", f"{app}/tests.py": CASE}

    assert len(plan(APPS | more, patch).test_gaps) == gaps


@pytest.mark.parametrize(
    ("places", "labels"),
    [
        (["core/tests"], "core.tests"),
        (["apps/shop/tests.py"], "apps.shop.tests"),
        (["apps/shop", "apps/cart/tests"], "-t . apps/shop apps/cart/tests"),
        (["apps"], "apps"),
        (["."], "."),
    ],
)
def test_the_labels_that_a_remedy_gives_for_tests_that_do_not_run(places, labels):
    start = TreeFolder(MemoryTree(APPS | {"core/__init__.py": ""}))

    command = with_labels_for("python manage.py test --noinput blog", places, start)

    assert command == f"python manage.py test --noinput {labels}"


def test_a_containers_command_is_not_given_to_a_project_without_that_script():
    files = {"site/requirements.txt": "", "site/manage.py": "django", "site/a/tests.py": ""}
    files |= {"tools/requirements.txt": "", "tools/test_it.py": ""}

    found = project_plan(steps("docker compose exec web python manage.py test", files=files))

    assert [suite.name for suite in found.suites] == [
        "cd site && python manage.py test --noinput",
        "cd tools && python -m pytest",
    ]
