"""Dependencies that a plain install would fail on."""

import pytest

from tests.support.gates import open_gate
from tests.support.indexes import source_archive, wheel
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

SETUP = """from setuptools import convert_path, setup
import os
assert "SETUPTOOLS_SCM_PRETEND_VERSION" not in os.environ
setup(name="old", version="1.0", py_modules=["old"], use_2to3=True)
"""


async def test_a_package_that_needs_an_older_setuptools_is_built_with_one(tmp_path):
    name, content = source_archive("old", {"setup.py": SETUP, "old.py": ""})
    files = {"requirements.txt": f"./wheels/{name}\n", f"wheels/{name}": content, "test_a.py": ""}
    files["PKG-INFO"] = "Version: 7.0"  # the project's own, which is not the package's
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail
    assert not environment.missing_packages


async def test_a_project_whose_name_no_package_could_have_is_installed(tmp_path):
    files = {"pyproject.toml": '[tool.poetry]\nname = "My App"\npackage-mode = false\n', "a.py": ""}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail


async def test_a_plugin_of_the_project_needs_no_release_of_it(tmp_path):
    name, content = wheel("plugin", "", needs=["six>=900"])
    files = {
        "pyproject.toml": '[project]\nname = "six"\nversion = "900"\n',
        "requirements.txt": f"./wheels/{name}\n",
        f"wheels/{name}": content,
        "six.py": "",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail
    assert not environment.missing_packages
