"""Where a Python project keeps its tests, and what configures their runner."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.manifests import (
    ini_sections,
    read_ini,
    read_toml,
    table,
    toml_sections,
)
from orchestrator.toolchains.python.packages import PythonPackage

TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "test.py", "*_tests.py", "tests_*.py")

_RUNNER = (
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.toml",
    "noxfile.py", ".coveragerc", "mypy.ini", ".mypy.ini", "ruff.toml", ".ruff.toml", ".flake8",
)  # fmt: skip
_RUNNER_MODULES = (
    "pytest", "_pytest", "pluggy", "iniconfig", "py", "unittest", "doctest", "mypy", "ruff",
    "flake8", "sitecustomize", "usercustomize", "council_pytest",
)  # fmt: skip
_SHADOWS = (
    *(f"/{top}{name}.py*" for name in _RUNNER_MODULES for top in ("", "src/")),
    *(f"/{top}{name}/" for name in _RUNNER_MODULES for top in ("", "src/")),
    "*.pth", "*.dist-info/", "*.egg-info/", "__pycache__/",
)  # fmt: skip
_PYPROJECT = toml_sections(
    *(("tool", name) for name in ("pytest", "coverage", "tox", "mypy", "ruff", "flake8")),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
)
_INI = ini_sections(lambda name: bool(re.match(r"(tool:)?pytest|coverage:|mypy|flake8", name)))


def pytest_settings(package: PythonPackage) -> dict[str, Any]:
    folder = package.folder
    pyproject = table(package.pyproject, "tool", "pytest")
    return (
        table(read_toml(folder.text("pytest.toml") or folder.text(".pytest.toml")), "pytest")
        or table(read_ini(folder.text("pytest.ini") or folder.text(".pytest.ini")), "pytest")
        or table(pyproject, "ini_options")
        or pyproject
        or table(read_ini(folder.text("tox.ini")), "pytest")
        or table(package.setup_cfg, "tool:pytest")
    )


def words(setting: Any) -> list[str]:
    return [str(w) for w in setting] if isinstance(setting, list) else str(setting or "").split()


def python_layout(package: PythonPackage) -> Layout:
    settings = pytest_settings(package)
    named = [pattern for pattern in words(settings.get("python_files")) if pattern != "*.py"]
    folders = [f"/{path.strip('./')}/" for path in words(settings.get("testpaths"))]
    # A package may ship a `test` folder or module as part of its product, as Django does.
    lookalikes = package.folder.find("**/*/test.py", "**/*/*_tests.py", "**/*/tests_*.py")
    shipped = [path for path in lookalikes if not _holds_tests(package, path)]
    return Layout(
        tests=(
            *TEST_FILES,
            *named,
            *(folder for folder in folders if re.search("test|spec", folder.split("/")[-2])),
            *("tests/", "/test/", "/testing/", "unit_tests/", "integration_tests/"),
            *("conftest.py", "/testutil*.py", "/testhelper*.py"),
            *(f"/{folder}/" for folder in _nested_test_folders(package)),
            *(f"!/{path}" for path in shipped if not re.search(r"(^|/)tests?/", path)),
        ),
        runner=_RUNNER,
        shadows=_SHADOWS,
        manifests={"pyproject.toml": _PYPROJECT, "setup.cfg": _INI, "tox.ini": _INI},
        inseparable={"*.py": doctests, "*.rst": _examples, "*.md": _examples, "*.txt": _examples},
    )


def _holds_tests(package: PythonPackage, path: str) -> bool:
    return bool(re.search(r"^\s*(async )?def test_", decode(package.folder.read(path)), re.M))


def _nested_test_folders(package: PythonPackage) -> set[str]:
    paths = package.folder.find("**/test/**/test_*.py", "**/test/**/*_test.py")
    return {path[: path.index("/test/") + len("/test")] for path in paths if "/test/" in path}


def doctests(path: str, content: bytes) -> dict[str, str]:
    try:
        module = ast.parse(decode(content))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    file = PurePosixPath(path)
    name = file.parent.name if file.stem == "__init__" else file.stem
    found = ((name, _only_examples(text)) for name, text in _docstrings(module, name))
    return {name: examples for name, examples in found if examples}


def _docstrings(node: ast.AST, name: str) -> Iterator[tuple[str, str]]:
    scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    if isinstance(node, (ast.Module, *scopes)):
        yield name, ast.get_docstring(node) or ""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from _docstrings(
                child, f"{name}.{child.name}" if isinstance(child, scopes) else name
            )


def _examples(path: str, content: bytes) -> dict[str, str]:
    examples = _only_examples(decode(content))
    return {PurePosixPath(path).name: examples} if examples else {}


def _only_examples(text: str) -> str:
    """Each prompt, with what follows it up to a blank line. The prose around is free to change."""
    return "".join(re.findall(r"^[ \t]*>>>.*\n(?:[ \t]*\S.*\n)*", f"{text}\n", re.MULTILINE))
