"""Poetry's version constraints, as requirements that pip and uv accept."""

import pytest
from packaging.requirements import Requirement
from poetry.core.constraints.version import Version, parse_constraint

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.poetry import from_poetry
from tests.support.trees import MemoryTree, python_install_spec


@pytest.mark.parametrize(
    ("requirement", "line"),
    [
        ("^0.2.3", "a>=0.2.3,<0.3"),
        ("^0.0.3", "a>=0.0.3,<0.0.4"),
        ("~1.2.3", "a>=1.2.3,<1.3"),
        (">= 1, < 3", "a>=1,<3"),
        ("1.*", "a==1.*"),
        ({"version": "1", "extras": ["x"], "python": "<3.10"}, "a[x]==1 ; python_version < '3.10'"),
    ],
)
def test_poetrys_constraints_are_translated(requirement, line):
    assert from_poetry({"a": requirement}) == [line]


@pytest.mark.parametrize(
    "constraint",
    ["^1.2 || ^3.1", "^3 || ^1", "^1||^2", "1.* || 3.*", "<1 || >=3", "!=1.5", ">=1,!=2.1.*"],
)
def test_every_alternative_of_a_poetry_constraint_is_kept(constraint):
    (line,) = from_poetry({"a": constraint})
    ours, poetrys = Requirement(line).specifier, parse_constraint(constraint)
    for version in ("0.9", "1.0", "1.5", "2.0", "2.1", "2.1.4", "3.0", "3.1", "3.9", "4.0"):
        assert (version in ours) == poetrys.allows(Version.parse(version)), (line, version)


def test_a_gap_that_no_requirement_can_express_stays_open():
    assert from_poetry({"a": "1.0 || 2.0"}) == ["a>=1.0,<=2.0"]


def test_a_locked_version_in_an_earlier_alternative_is_kept():
    files = {
        "pyproject.toml": "tool.poetry.dependencies.a = '^1.2 || ^3'",
        "poetry.lock": "[[package]]\nname = 'a'\nversion = '1.4'",
    }
    assert python_install_spec(files)["pins"] == ["a==1.4"]


@pytest.mark.parametrize(
    ("python", "applies"), [("3.8", True), ("3.9", False), ("3.12", True), ("4.0", False)]
)
def test_every_alternative_of_a_poetry_python_is_kept(python, applies):
    (line,) = from_poetry({"a": {"python": "~3.8 || ^3.11", "platform": "linux"}})
    marker = Requirement(line).marker
    assert marker.evaluate({"python_version": python, "sys_platform": "linux"}) == applies
    assert not marker.evaluate({"python_version": python, "sys_platform": "win32"})


@pytest.mark.parametrize("constraint", ["latest", "===1.0", ">2,<1"])
def test_a_constraint_that_poetry_cannot_meet_is_left_to_the_installer(constraint):
    assert from_poetry({"a": constraint}) == [f"a ({constraint})"]


@pytest.mark.parametrize(("folder", "is_absent"), [("my_shop", False), ("my-shop", True)])
def test_poetry_builds_only_a_module_of_exactly_the_projects_name(folder, is_absent):
    manifest = (
        "tool.poetry.name = 'My-Shop'\nbuild-system.build-backend = 'poetry.core.masonry.api'"
    )
    files = {"pyproject.toml": manifest, f"{folder}/__init__.py": ""}
    assert PythonPackage(TreeFolder(MemoryTree(files))).has_nothing_to_build is is_absent
