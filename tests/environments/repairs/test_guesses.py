"""Which guesses are tried, and in which order."""

import pytest

from orchestrator.environments.repairs.guesses import guesses_in_turn
from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.workspace.withholding.sandbox_files import SandboxFiles
from tests.support.trees import MemoryTree, project_plan
from tests.support.workflows import steps

COMPOSE = {"compose.yaml": "services: {web: {build: ., environment: [PORT=80]}}"}
CI = {".github/workflows/a.yml": "on: push\njobs: {test: {steps: [{run: pytest}]}}"}


def dockerfile(module):
    return {"docker/Dockerfile": f"ENV DJANGO_SETTINGS_MODULE={module}"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            COMPOSE | dockerfile("shop.docker"),
            ["variable DJANGO_SETTINGS_MODULE", "variables of the compose file"],
        ),
        (dockerfile("shop.settings.production"), []),
        (dockerfile("config.docker"), []),
        (dockerfile("shop.docker") | {"shop/settings/test.py": ""}, []),
        (dockerfile("shop.docker") | {"test_settings.py": ""}, []),
        ({"shop/settings/ci.py": ""}, ["variable DJANGO_SETTINGS_MODULE"]),
        (COMPOSE | dockerfile("shop.docker") | CI, []),
    ],
    ids=[
        "no CI",
        "settings for deployment",
        "settings that only the image has",
        "settings for tests",
        "settings for tests in the root",
        "settings for a CI that is not read",
        "a CI that says what the tests get",
    ],
)
def test_what_the_projects_containers_set(files, expected):
    files = {"test_a.py": "", "src/shop/__init__.py": "", **files}
    top, needs = TreeFolder(MemoryTree(files)), project_plan(files).needs
    turns = guesses_in_turn(top, needs, SandboxFiles(), [], lambda _: False)
    assert [str(repair) for turn in turns for repair in turn] == expected


def test_no_variable_of_a_container_removes_assertions_or_chooses_what_is_loaded():
    variables = "[A=1, PYTHONOPTIMIZE=1, PYTHONPATH=/app, DJANGO_SETTINGS_MODULE=live]"
    files = {"compose.yaml": f"services: {{web: {{build: ., environment: {variables}}}}}"}
    guess = Repair(RepairKind.COMPOSE_VARIABLES, "compose file")
    assert project_plan({"test_a.py": "", **files}, repairs=[guess]).needs.env == {"A": "1"}


INSTALLS = """\
FROM python:3.12
RUN --mount=type=cache,target=/var/cache/apt apt-get update && apt-get install -y \\
    libmagic1 \\
    # for previews
    poppler-utils chromium postgresql \\
  && rm -rf /var/lib/apt/lists/*
"""


@pytest.mark.parametrize(("ci", "packages"), [({}, ("libmagic1", "poppler-utils")), (CI, ())])
def test_the_dockerfiles_system_packages_unless_ci_does_without(ci, packages):
    files = {"test_a.py": "", "Dockerfile": INSTALLS, **ci}
    top, needs = TreeFolder(MemoryTree(files)), project_plan(files).needs
    turns = guesses_in_turn(top, needs, SandboxFiles(), [], lambda _: False)
    guesses = [repair for turn in turns for repair in turn]
    assert (needs.packages, project_plan(files, repairs=guesses).needs.packages) == ((), packages)


@pytest.mark.parametrize(("given", "expected"), [("False", ["variable DEBUG"]), ("True", [])])
def test_what_the_tests_already_get_is_no_guess(given, expected):
    dotenv = {".env": b"PORT=80"}
    files = {
        "test_a.py": "",
        "settings.py": 'DEBUG = os.getenv("DEBUG") == "True"',
        "Makefile": f"include .env\nexport\ntest:\n\tDEBUG={given} pytest",
    }
    top, needs = TreeFolder(MemoryTree(files)), project_plan(files).needs
    turns = guesses_in_turn(top, needs, SandboxFiles(contents=dotenv), [], lambda _: False)
    assert [str(repair) for turn in turns for repair in turn] == expected


def test_the_versions_that_only_ci_pins_are_tried():
    install = "pip install PyYAML==5.3 six==1.0 'lxml>=4' rich==13.* && pip install pyyaml==5.4.0"
    files = steps(install, "pytest")
    top, needs = TreeFolder(MemoryTree(files)), project_plan(files).needs

    turns = guesses_in_turn(top, needs, SandboxFiles(), [], lambda _: False, {"six"})

    assert [str(each) for turn in turns for each in turn] == ["Python constraint pyyaml==5.4.0"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('env("DEBUG", False)', "True"),
        ('os.getenv("DEBUG", "0") == "1"', "1"),
        ('os.getenv("DEBUG", "False").lower() in ("true", "t")', "true"),
        ('os.getenv("DEBUG") == "TRUE"', "TRUE"),
        ('bool(int(os.environ.get("DEBUG", 0)))', "1"),
        ('json.loads(os.environ.get("DEBUG", "false"))', "1"),
    ],
)
def test_debug_gets_the_value_that_the_settings_take_for_on(expression, value):
    files = {"test_a.py": "", "settings.py": f"DEBUG = {expression}"}
    top, needs = TreeFolder(MemoryTree(files)), project_plan(files).needs
    turns = guesses_in_turn(top, needs, SandboxFiles(), [], lambda _: False)
    assert [(each.name, each.value) for turn in turns for each in turn] == [("DEBUG", value)]
