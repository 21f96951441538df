"""Which Python a project is tested on."""

import pytest

from tests.support.trees import plan

TOOL_FROM_3_13 = {"tool/pyproject.toml": "project.requires-python = '>=3.13'"}
FROM_3_9 = {"pyproject.toml": "project.requires-python = '>=3.9'"}


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, None),
        ({".python-version": "\ufeff3.13.1\r\n"}, "3.13"),
        ({".python-version": "3.11"}, None),
        ({".tool-versions": "nodejs 20\npython 3.12.4\n"}, "3.12"),
        ({"pyproject.toml": "project.requires-python = '>=3.8'"}, None),
        ({"pyproject.toml": "project.requires-python = '>=3.12'"}, "3.12"),
        ({"pyproject.toml": "project.requires-python = '~=3.11.4'"}, "3.11"),
        ({"pyproject.toml": "tool.poetry.dependencies.python = '~3.9'"}, "3.9"),
        ({"Pipfile": "[requires]\npython_version = '3.10'"}, "3.10"),
        ({"runtime.txt": "python-3.9.18\r\n"}, "3.9"),
        ({"Dockerfile": "FROM node:20\nfrom --platform=x docker.io/python:3.12-slim"}, "3.12"),
        ({"Dockerfile": "ARG PYTHON_VERSION=3.13.1\nFROM python:${PYTHON_VERSION}"}, "3.13"),
        ({"Dockerfile": "# FROM python:3.9\nFROM python:3.6"}, "3.7"),
        ({"docker/Dockerfile": "FROM python:3.12"}, "3.12"),
        ({"docker/Dockerfile.dev": "FROM python:3.12"}, "3.12"),
        (FROM_3_9 | {"Dockerfile": "FROM python:3.9", "uv.lock": ""}, "3.9"),
        (FROM_3_9 | {"Dockerfile": "FROM python:3.8", "uv.lock": ""}, None),
        (FROM_3_9 | {"Dockerfile": "FROM python:3.9"}, None),
        (FROM_3_9 | {".tool-versions": "python 3.6.12 3.9.2"}, None),
        (FROM_3_9 | {".python-version": "3.8"}, None),
        (FROM_3_9 | {".expert-council.yaml": "python: 3.8"}, "3.8"),
        ({"pyproject.toml": "project.requires-python = '<3.9'", ".python-version": "3.12"}, "3.12"),
        ({"requirements.txt": "psycopg2==2.7.7"}, "3.7"),
        ({"requirements.txt": "pandas==1.3.5\nNumPy == 1.20\n"}, "3.9"),
        ({"requirements.txt": "psycopg2==2.8.6"}, "3.10"),
        ({"requirements.txt": "pytest==6.1.1"}, "3.9"),
        ({"requirements.txt": "pandas==1.5\nflask==0.1\nnumpy>=1.0\n"}, None),
        ({"requirements.txt": "numpy==1.18.0; python_version < '3.9'"}, None),
        ({"Pipfile": "", "Pipfile.lock": '{"default": {"lxml": {"version": "==4.5.0"}}}'}, "3.8"),
        ({"requirements.txt": "pandas==1.3.5", ".python-version": "3.11"}, None),
        ({"setup.py": "setup(install_requires=['lxml==4'], python_requires='>=3.11')"}, None),
        ({"Dockerfile": "FROM python:3.9", ".python-version": "3.13"}, "3.13"),
    ],
)  # fmt: skip
def test_the_version_asked_for_is_used(files, version):
    planned = plan({"test_a.py": "", **files})
    assert (planned.recipe.args.get("PYTHON_VERSION"), planned.risks) == (version, ())


def test_a_patch_that_lifts_an_old_pin_is_tested_on_the_later_python():
    planned = plan({"requirements.txt": "numpy==1.19.0"}, {"requirements.txt": "numpy==1.26.4"})
    assert planned.recipe.args == {}


@pytest.mark.parametrize(("version", "used"), [("2.7", None), ("pypy3.7", None), ("3.6", "3.7")])
def test_a_version_that_is_not_on_offer_is_reported(version, used):
    planned = plan({"test_a.py": "", ".python-version": version})
    assert version in planned.version_gap and planned.risks == (planned.version_gap,)
    assert planned.recipe.args.get("PYTHON_VERSION") == used


@pytest.mark.parametrize(
    ("in_root", "version"),
    [
        ({"setup.cfg": "[flake8]"}, "3.13"),
        ({"pyproject.toml": "project.requires-python = '>=3.12'"}, "3.12"),
        ({"setup.cfg": "[flake8]", "a.py": "", "b.py": ""}, None),
    ],
)
def test_the_folder_with_most_of_the_code_chooses_if_the_root_does_not(in_root, version):
    app = {"app/pyproject.toml": "project.requires-python = '>=3.13'", "app/test_a.py": ""}
    assert plan(app | in_root).recipe.args.get("PYTHON_VERSION") == version


@pytest.mark.parametrize(
    ("others", "version"),
    [
        ({}, "3.9"),
        ({".python-version": "3.12"}, "3.12"),
        ({".tool-versions": "python 3.12.1"}, "3.12"),
        ({"manage.py": ""}, None),
        ({"api/pyproject.toml": "project.requires-python = '>=3.11'"}, None),
    ],
)
def test_a_folder_does_not_choose_against_the_root_or_another_package(others, version):
    app = {"app/pyproject.toml": "", "app/.python-version": "3.9", "app/a.py": "", "app/b.py": ""}
    files = {"setup.cfg": "[flake8]"} | app | others
    assert plan(files).recipe.args.get("PYTHON_VERSION") == version


@pytest.mark.parametrize(
    ("others", "version"),
    [
        (TOOL_FROM_3_13, "3.13"),
        ({"tool/pyproject.toml": "project.requires-python = '<3.12'"}, "3.12"),
        ({".tool-versions": "# python is managed by uv\nnodejs 22"}, "3.12"),
        (TOOL_FROM_3_13 | {".expert-council.yaml": "python: '3.12'"}, "3.12"),
    ],
)
def test_packages_that_disagree_get_a_python_that_suits_all_or_else_most_code(others, version):
    app = {"app/pyproject.toml": "project.requires-python = '>=3.12'"}
    files = {"setup.cfg": "[flake8]", "app/a.py": "", "app/b.py": ""} | app | others
    assert plan(files).recipe.args.get("PYTHON_VERSION") == version


def test_a_pinned_python_that_gives_way_to_another_package_is_reported():
    app = {"app/pyproject.toml": "", "app/.python-version": "3.9", "app/a.py": "", "app/b.py": ""}
    planned = plan({"setup.cfg": "[flake8]"} | app | TOOL_FROM_3_13)
    assert "3.9" in planned.version_gap and "3.13 is used" in planned.version_gap
