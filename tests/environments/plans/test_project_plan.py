"""The operator's settings and a repository's environment files, before anything runs."""

import pytest
from pydantic import ValidationError

from orchestrator.config.security import ProvisioningSettings, SecuritySettings
from orchestrator.environments.repairs.repair import Repair, RepairKind
from tests.support.trees import project_plan
from tests.support.workflows import steps

PYTHON = {"pyproject.toml": "[tool.mypy]\n"}
DEVCONTAINER = {
    ".devcontainer/devcontainer.json": """\ufeff// A comment, with a "quote\r
    {"image": "registry.invalid//dev:1", /* more */ "features": {"node": {},},}"""
}


def test_expert_councils_keys_load_and_the_unsafe_ones_only_warn():
    theirs = {
        "mode": "none",
        "strategy": "auto",
        "runtimeEnv": "isolated",
        "timeoutMs": 600000,
        "maxConcurrent": 1,
        "scrubEnv": True,
        "removalTimeoutMs": 300000,
    }
    assert SecuritySettings(workspace_provisioning=theirs).warnings() == []
    unsafe = {"strategy": "in-place", "runtimeEnv": "host-env", "scrubEnv": False}
    assert len(SecuritySettings(workspace_provisioning=unsafe).warnings()) == 3
    assert (
        project_plan(PYTHON, **unsafe).parts[0].plan.env == project_plan(PYTHON).parts[0].plan.env
    )


def test_modes():
    assert project_plan(PYTHON).installs
    assert not project_plan(PYTHON, mode="none").installs
    custom = project_plan(PYTHON, mode="custom", command=["make", "a; b"])
    assert "make 'a; b'" in custom.setup.command
    with pytest.raises(ValidationError, match="needs `command`"):
        ProvisioningSettings(mode="custom")


def test_verify_command_replaces_tests_and_type_check():
    drawn = project_plan(PYTHON, verifyCommand=["make", "$(all)"])
    assert [job.command for job in (*drawn.suites, *drawn.linters)] == ["make '$(all)'"]


def test_a_devcontainer_image_is_used_unless_the_operator_says_otherwise():
    files = PYTHON | DEVCONTAINER
    drawn = project_plan(files)
    assert (drawn.image.name, drawn.installs) == ("registry.invalid//dev:1", True)
    assert "features" in drawn.risks[0]
    assert not project_plan(files, strategy="as-code").installs
    assert project_plan(files, strategy="drivers").image is None
    assert project_plan(files, image="ours:2").image.name == "ours:2"


def test_a_version_that_the_project_file_names_is_reported_where_an_image_decides():
    files = PYTHON | DEVCONTAINER | {".expert-council.yaml": "python: '3.11'\n"}
    assert "version of python" in project_plan(files).risks[-1]
    assert "version of python" in project_plan(files, image="ours:2").risks[0]


def test_a_dockerfiles_variables_are_kept_for_a_test_that_misses_them():
    lines = (
        "ARG V=3.12.4", "FROM python:${V}-slim AS app", "env OLD two words",
        'ENV MODE="a b" \\', "  HOME_DIR=$UNKNOWN/x", "ENV OPEN='quote",
    )  # fmt: skip
    needs = project_plan(PYTHON | {"Dockerfile": "\r\n".join(lines)}).needs
    expected = {"V": "3.12.4", "PYTHON_VERSION": "3.12.4", "OLD": "two words", "MODE": "a b"}
    assert (needs.spare_values, needs.env) == (expected, {})


STAGES = """\
FROM python:3.12 AS app
ENV MODE=production
FROM app as Unit-Tests
ARG BUILD=1
ENV TEST_KEY=True SKIP_TESTS=1 DISABLE_DB_TESTS=1 MODE=smoke DB_HOST=db PYTHONPATH=tests
ENV TEST_SUITE=smoke RUN_DB_TESTS=0 TESTS_DISABLED=1 IGNORE_DB_TESTS=1 LATEST=1
ENV TEST_DATA=/tests/data TEST_DB=postgres://db/test DJANGO_SETTINGS_MODULE=test_settings
FROM app AS latest
ENV LATER=1
"""


@pytest.mark.parametrize(
    ("more", "env"),
    [
        ({}, {"TEST_KEY": "True"}),
        (steps("docker compose run -e TEST_KEY=ci test pytest", files={}), {"TEST_KEY": "ci"}),
        (
            {"compose.yaml": "services: {a: {build: ., environment: [TEST_KEY=True]}}"},
            {"TEST_KEY": "True"},
        ),
        (steps("pytest", files={}), {}),
        ({".expert-council.yaml": "read_ci: false"}, {}),
        ({"tox.ini": "[testenv]\nsetenv = TEST_KEY=tox\ncommands = pytest"}, {}),
        ({"Dockerfile": "", "web/Dockerfile": STAGES, "web/package.json": "{}"}, {}),
    ],
)
def test_only_the_switches_of_a_dockerfiles_stage_for_tests_are_given(more, env):
    given = project_plan(PYTHON | {"Dockerfile": STAGES} | more).needs.env

    assert {name: value for name, value in given.items() if name != "CI"} == env


def test_the_patch_cannot_choose_the_image():
    assert project_plan(PYTHON, DEVCONTAINER).image is None


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"flake.nix": "{}"}, "flake.nix is not used"),
        ({".devcontainer.json": "{"}, "not valid JSON"),
        ({".devcontainer.json": '{"dockerComposeFile": "c.yml"}'}, "names no image"),
    ],
)
def test_an_environment_that_is_not_used_is_reported(files, says):
    drawn = project_plan(PYTHON | files)
    assert drawn.image is None
    assert says in drawn.risks[0]


@pytest.mark.parametrize(("pin", "version"), [(None, "3.9"), ("3.12", "3.12")])
def test_a_repair_chooses_python_only_where_the_project_does_not(pin, version):
    repairs = [Repair(RepairKind.PYTHON_VERSION, each) for each in ("3.10", "3.9")]
    (part,) = project_plan(PYTHON | {".python-version": pin}, repairs=repairs).parts
    assert part.plan.recipe.args["PYTHON_VERSION"] == version


def test_a_package_that_is_built_from_source_gets_its_headers_at_once():
    binary = {"requirements.txt": "psycopg2-binary", "requirements-prod.txt": "psycopg2"}

    assert project_plan({"requirements.txt": "psycopg2==2.9.9"}).needs.packages == ("libpq-dev",)
    assert project_plan({"requirements.txt": "psycopg"}).needs.packages == ("libpq5",)
    assert project_plan({"requirements.txt": "psycopg[pool,binary]"}).needs.packages == ()
    assert project_plan(binary, {"requirements.txt": "mysqlclient"}).needs.packages == ()


def test_djangos_option_comes_before_the_labels_that_follow_two_dashes():
    tox = "[testenv]\ncommands = python manage.py test -v 2 -- shop"

    (suite,) = project_plan({"tox.ini": tox, "manage.py": "django", "shop/tests.py": ""}).suites

    assert suite.command == "python manage.py test -v 2 --noinput -- shop"
