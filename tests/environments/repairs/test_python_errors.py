"""Errors that ask for another Python or another package."""

import pytest

from orchestrator.environments.repairs.diagnosis import (
    causes_of_test_error,
)
from orchestrator.environments.repairs.repair import OR_LATER, Repair, RepairKind
from orchestrator.environments.repairs.situation import Situation
from orchestrator.toolchains.python.requirement_lines import name_of
from tests.support.situations import SITUATION
from tests.support.trees import plan


@pytest.mark.parametrize(
    ("place", "is_repaired"),
    [("/deps/lib/site-packages/old/maps.py", True), ("shop/maps.py", False)],
)
def test_only_a_dependency_that_needs_an_older_python_gets_one(place, is_repaired):
    error = (
        f"/deps/lib/site-packages/_pytest/python.py:5: in load\n{place}:16: in <module>\n"
        "E   ImportError: cannot import name 'Mapping' from 'collections' (/usr/lib/__init__.py)"
    )
    (cause,) = causes_of_test_error(error, SITUATION)
    assert cause.remedy.endswith('python: "3.9"')
    assert bool(cause.repair) is is_repaired


def test_coreapi_that_is_installed_and_said_to_be_missing_gets_pkg_resources():
    error = "AssertionError: `coreapi` must be installed for schema support."
    (cause,) = causes_of_test_error(error, Situation(declared={"coreapi": "coreapi==2.3.3"}))
    assert str(cause.repair) == "Python package setuptools<81"
    assert causes_of_test_error(error, Situation()) == []


@pytest.mark.parametrize(
    "package", ["django-allauth", "django-allauth-py3", "https://a.invalid/allauth.zip"]
)
def test_a_module_of_a_package_that_was_left_out_points_to_that_package(package):
    situation = Situation(left_out=frozenset({package}))
    (cause,) = causes_of_test_error("No module named 'allauth'", situation)
    assert cause.repair is None and f"remedy for {package}," in cause.remedy


@pytest.mark.parametrize(
    ("error", "version"),
    [
        ("SyntaxError: f-string: unmatched '('", "3.12"),
        ("E       def first[T](items):\nE                ^\nE   SyntaxError: expected '('", "3.12"),
        ("ImportError: cannot import name 'TypeIs' from 'typing' (/usr/lib/typing.py)", "3.13"),
    ],
)
def test_code_for_a_later_python_gets_it_unless_the_project_names_its_own(error, version):
    (cause,) = causes_of_test_error(error, Situation(mostly_fails=True))
    earlier = (Repair(RepairKind.PYTHON_VERSION, each, OR_LATER) for each in ("3.9", "3.12"))
    repairs = [*earlier, cause.repair]
    files = {"requirements.txt": ""}

    assert plan(files, repairs=repairs).recipe.args == {"PYTHON_VERSION": version}
    assert plan({**files, ".python-version": "3.11"}, repairs=repairs).recipe.args == {}
    assert causes_of_test_error(error, Situation()) == []


@pytest.mark.parametrize(("python", "causes"), [("3.8", 1), ("3.11", 0)])
def test_no_python_is_asked_for_that_is_not_later(python, causes):
    error = "TypeError: 'type' object is not subscriptable"
    assert len(causes_of_test_error(error, Situation(python=python, mostly_fails=True))) == causes


@pytest.mark.parametrize(("tested", "used"), [("3.7", "3.12"), ("3.10", "3.10")])
def test_a_later_python_overrules_only_a_ci_that_is_out_of_date(tested, used):
    files = {
        "requirements.txt": "",
        ".travis.yml": f"language: python\npython: {tested}\nscript: tox",
    }
    repairs = [Repair(RepairKind.PYTHON_VERSION, "3.12", OR_LATER)]
    assert plan(files, repairs=repairs).recipe.args == {"PYTHON_VERSION": used}


NO_PSYCOPG = (
    "/deps/site-packages/sqlalchemy/dialects/postgresql/psycopg.py:497: in import_dbapi\n"
    "    import psycopg\nE   ModuleNotFoundError: No module named 'psycopg'"
)


@pytest.mark.parametrize(
    ("lines", "repair"),
    [
        (["psycopg2"], "Python constraint sqlalchemy<2.1"),
        (["psycopg2-binary", "sqlalchemy>=2.0.3"], "Python constraint sqlalchemy<2.1"),
        (["psycopg2", "sqlalchemy~=2.0"], "Python constraint sqlalchemy<2.1"),
        (["psycopg2", "sqlalchemy>=2.1"], "None"),
        (["psycopg2", "sqlalchemy==2.1.*"], "None"),
        (["psycopg2", "psycopg>=3"], "Python package psycopg>=3"),
        ([], "Python package psycopg[binary]"),
    ],
)
def test_sqlalchemy_keeps_the_driver_that_the_project_lists(lines, repair):
    situation = Situation(declared={name_of(line): line for line in lines})
    (cause,) = causes_of_test_error(NO_PSYCOPG, situation)
    assert str(cause.repair) == repair


@pytest.mark.parametrize(("locked", "is_repaired"), [("2.1.0", False), ("2.0.9", True)])
def test_no_repair_goes_against_a_locked_version(locked, is_repaired):
    lock = f'[[package]]\nname = "SQLAlchemy"\nversion = "{locked}"\n'
    planned = plan({"requirements.txt": "sqlalchemy>=2\npsycopg2\n", "uv.lock": lock})
    situation = Situation(declared=planned.declared, pins=planned.pins)
    (cause,) = causes_of_test_error(NO_PSYCOPG, situation)
    assert (cause.repair is not None) == is_repaired


@pytest.mark.parametrize(
    ("declared", "added"),
    [
        (["shop-kinto-client"], "Python package shop-kinto-client"),
        (["types-kinto"], "None"),
        (["kinto-http", "kinto-wizard"], "None"),
    ],
)
def test_a_module_gets_the_one_declared_package_whose_name_holds_it(declared, added):
    situation = Situation(declared={name: name for name in declared})
    (cause,) = causes_of_test_error("No module named 'kinto'", situation)
    assert str(cause.repair) == added
    assert "check that package's name" in cause.remedy
    assert cause.repair is None or cause.repair.is_guess


def test_a_part_of_a_name_with_a_hyphen_is_no_module():
    assert causes_of_test_error("No module named 'mock-shop'", Situation()) == []


@pytest.mark.parametrize("driver", ["psycopg2", "psycopg2-binary"])
def test_django_before_3_1_gets_a_driver_whose_time_zones_it_understands(driver):
    error = (
        'File "/deps/site-packages/django/db/backends/postgresql/utils.py", line 6, in utc\n'
        "AssertionError: database connection isn't set to UTC"
    )
    (cause,) = causes_of_test_error(error, Situation(installed=frozenset({"django", driver})))
    assert str(cause.repair) == f"Python constraint {driver}<2.9"


def test_a_package_that_a_library_asks_for_in_its_own_words_is_proposed_and_not_installed():
    (cause,) = causes_of_test_error('OSError: The "libsass" package is not installed.', SITUATION)

    assert cause.remedy.endswith('python_packages: ["libsass"]') and cause.repair is None


@pytest.mark.parametrize("project", ["node in static", None])
def test_a_missing_file_of_node_modules_is_put_down_to_the_install_that_failed(project):
    error = "UncompressableFileError: 'node_modules/icons/all.scss' could not be found"

    causes = causes_of_test_error(error, Situation(uninstalled_node_project=project))

    assert ["node in static" in cause.text for cause in causes] == [True] * bool(project)


def test_no_package_is_proposed_for_the_name_of_a_folder_of_the_project():
    error = "ModuleNotFoundError: No module named 'src.shop'"

    assert causes_of_test_error(error, Situation())
    assert causes_of_test_error(error, Situation(has_path={"src"}.__contains__)) == []


def test_no_public_package_is_advised_in_place_of_a_module_inside_the_projects_package():
    situation = Situation(files_named={"shared.py": ["shop/shared.py"]}.get)

    (cause,) = causes_of_test_error("ModuleNotFoundError: No module named 'shared'", situation)

    assert "the project's own shop/shared.py" in cause.remedy
    assert (cause.repair, '["shared"]' in cause.remedy) == (None, False)


def test_no_public_package_is_advised_while_one_that_may_hold_the_module_is_left_out():
    situation = Situation(left_out=frozenset({"django-logins"}))

    (cause,) = causes_of_test_error("ModuleNotFoundError: No module named 'signers'", situation)

    assert cause.remedy == "It may come from django-logins, so follow the remedy for that first."


def test_celery_hides_the_import_that_a_later_release_breaks():
    text = (
        'File "/workspace/shop/tasks.py", line 3, in <module>\n'
        "ImportError: cannot import name 'Celery' from 'celery' (/deps/python/celery/__init__.py)"
    )

    (cause,) = causes_of_test_error(text, Situation())

    assert str(cause.repair) == "Python constraint importlib-metadata<5"
