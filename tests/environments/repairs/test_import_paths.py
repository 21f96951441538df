"""A folder of the project is put on Python's path only where that cannot hide a wrong import."""

import pytest

from orchestrator.environments.repairs.diagnosis import causes_of_test_error
from orchestrator.environments.repairs.situation import Situation
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.packages import PythonPackage
from tests.support.trees import MemoryTree

DJANGO = ["server/manage.py", "server/shop/__init__.py"]


def repairs(paths, module, **known):
    package = PythonPackage(TreeFolder(MemoryTree(dict.fromkeys(paths, "import django"))))
    situation = Situation(folder_of_module=package.folder_of_module, **known)
    causes = causes_of_test_error(f"No module named '{module}'", situation)
    return [str(cause.repair) for cause in causes if cause.repair]


@pytest.mark.parametrize(
    ("paths", "module", "expected"),
    [
        (DJANGO, "shop", ["import path server"]),
        (["site/__init__.py", "site/manage.py", "site/config.py"], "config", ["import path site"]),
        (["shop/__init__.py", "shop/prices.py"], "prices", []),
        ([*DJANGO, "tests/stubs/prices.py"], "prices", []),
        (DJANGO, "shop.gone", []),
        (["shop/manage.py", "shop/shop/settings.py"], "shop.settings", ["import path shop"]),
        ([*DJANGO, "server/mock.py"], "mock", ["Python package mock"]),
    ],
)
def test_where_most_tests_miss_a_module(paths, module, expected):
    assert repairs(paths, module, mostly_fails=True) == expected


def test_where_few_do():
    assert repairs(DJANGO, "shop") == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ENV PYTHONPATH=${PYTHONPATH}:/app/shop", "shop"),
        ('ENV A=1 \\\n  PYTHONPATH="/usr/src/app/shop/"', "shop"),
        ("ENV PYTHONPATH /app", None),
        ("# ENV PYTHONPATH=/app/shop", None),
        ("ENV PYTHONPATH=/app/shop\nENV PYTHONPATH=/app", None),
    ],
)
def test_a_folder_on_the_path_of_the_projects_image(line, expected):
    files = {"shop/prices.py": "", "Dockerfile": f"FROM python:3.12\n{line}\n"}

    assert PythonPackage(TreeFolder(MemoryTree(files))).folder_of_module("prices") == expected
