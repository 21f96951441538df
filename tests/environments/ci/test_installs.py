"""Which Python packages are taken from a CI job's install commands."""

import pytest

from tests.support.trees import python_install_spec
from tests.support.workflows import PROJECT, steps


def test_what_the_job_installs_is_installed_but_never_from_another_index():
    files = {**PROJECT, "ci/extra.txt": "freezegun", "pyproject.toml": """
        [project]
        name = "a"
        optional-dependencies = {fast = ["orjson"], docs = ["sphinx"]}
    """}  # fmt: skip
    install = "pip install -U pip tox -r ci/extra.txt '.[fast]' mock==1 'attrs<23'"
    private = "pip install --extra-index-url https://corp.invalid corp-tools"

    def wanted(*scripts):
        return set(python_install_spec(steps(*scripts, "pytest", files=files))["requirements"])

    assert wanted(install) == {"pytest", "freezegun", "orjson", "mock", "attrs<23"}
    assert wanted("uv sync --all-extras") == {"pytest", "orjson"}
    assert wanted(private) == {"pytest"}


def test_all_groups_are_installed_but_those_for_other_work():
    groups = "[project]\nname = 'a'\n[dependency-groups]\nfakes = ['moto']\ndocs = ['sphinx']"
    files = steps("uv sync --all-groups", "pytest", files={**PROJECT, "pyproject.toml": groups})

    assert set(python_install_spec(files)["requirements"]) == {"pytest", "moto"}


@pytest.mark.parametrize(
    "arguments",
    [
        "--progress-bar off --no-cache-dir mock",
        "--upgrade-strategy eager -U mock",
        "--root-user-action=ignore mock --cache-dir cache",
        "--an-option-of-next-year value mock",
        "mock --no-binary lxml",
        "mock 2>> errors",
        "-e. --no-clean mock",
    ],
)
def test_the_value_of_an_option_is_never_installed_as_a_package(arguments):
    command = f"pip install {arguments}"
    tox = f"[testenv]\ncommands =\n  {command.partition(' 2>')[0]}\n  pytest"

    for files in (steps(command, "pytest"), {**PROJECT, "tox.ini": tox}):
        assert python_install_spec(files)["requirements"] == ["mock", "pytest"]


@pytest.mark.parametrize(
    "arguments",
    [
        "--index https://corp.invalid corp-tools",
        "--default-index=https://corp.invalid corp-tools",
        "-Ui https://corp.invalid corp-tools",
        "--no-index --no-deps corp-tools",
        "corp-tools @ git+https://corp.invalid/tools.git",
    ],
)
def test_a_name_that_is_meant_for_another_source_is_not_installed(arguments):
    command = f"pip install {arguments}"
    tox = f"[testenv]\ncommands =\n  {command}\n  pytest"

    for files in (steps(command, "pytest"), {**PROJECT, "tox.ini": tox}):
        assert "corp-tools" not in python_install_spec(files)["requirements"]


def test_an_editable_folder_is_never_taken_from_the_registry():
    tox = "[testenv]\ncommands =\n  pip install -e backend\n  pytest"

    assert "backend" not in python_install_spec({**PROJECT, "tox.ini": tox})["requirements"]


@pytest.mark.parametrize(
    "command", ["pip-sync", "uv pip sync --system", "python -m piptools sync --pip-args x.txt"]
)
def test_the_files_that_a_job_syncs_are_installed(command):
    files = {**PROJECT, "ci/one.txt": "mock", "ci/two.txt": "freezegun", "x.txt": "other"}

    spec = python_install_spec(steps(f"{command} ci/one.txt ci/two.txt", "pytest", files=files))

    assert set(spec["requirements"]) == {"pytest", "mock", "freezegun"}
