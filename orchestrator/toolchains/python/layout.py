"""Where a Python project keeps its tests, and what configures their runner."""

import ast
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher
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
    "flake8", "sitecustomize", "usercustomize", "council_pytest", "council_report",
    "council_runners", "council_unittest", "council_imports", "council_servers",
    "council_testcontainers",
)  # fmt: skip
_SHADOWS = (
    *(f"/{top}{name}.py*" for name in _RUNNER_MODULES for top in ("", "src/")),
    *(f"/{top}{name}/" for name in _RUNNER_MODULES for top in ("", "src/")),
    "*.pth", "*.dist-info/", "*.egg-info/", "__pycache__/",
)  # fmt: skip
_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) )?import (\([^)]*|.*)", re.MULTILINE)
_PYPROJECT = toml_sections(
    *(("tool", name) for name in ("pytest", "coverage", "tox", "mypy", "ruff", "flake8")),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
)
_INI = ini_sections(lambda name: bool(re.match(r"(tool:)?pytest|coverage:|mypy|flake8", name)))


def pytest_settings(package: PythonPackage) -> dict[str, Any]:
    if not (inner := folder_of_pytest_settings(package)):
        return _own_pytest_settings(package)
    settings = _own_pytest_settings(PythonPackage(package.folder.into(inner)))
    return settings | {"testpaths": []}  # they start elsewhere


def folder_of_pytest_settings(package: PythonPackage) -> str | None:
    """The subfolder with a pytest.ini and every test. pytest reads that only if it is named."""
    folders = (path.partition("/")[0] for path in package.folder.find("/*/pytest.ini"))
    for folder in () if _own_pytest_settings(package) else folders:
        if {path.partition("/")[0] for path in package.folder.find(*TEST_FILES)} == {folder}:
            return folder
    return None


def _own_pytest_settings(package: PythonPackage) -> dict[str, Any]:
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


def pytest_variables(package: PythonPackage) -> dict[str, str]:
    """Those that the plugin pytest-env sets."""
    given = pytest_settings(package).get("env", "")
    lines = given if isinstance(given, list) else str(given).splitlines()
    pairs = (re.sub("^([DR]:)+", "", str(line).strip()).partition("=") for line in lines)
    listed = table(package.pyproject, "tool", "pytest_env") | {n.strip(): v for n, _, v in pairs}
    return {name: str(value).strip() for name, value in listed.items() if value}


def words(setting: Any) -> list[str]:
    return [str(w) for w in setting] if isinstance(setting, list) else str(setting or "").split()


def python_layout(package: PythonPackage, patched: TreeFolder, django: Sequence[str]) -> Layout:
    """`django` holds the folders from which Django's own runner is started."""
    settings = pytest_settings(package)
    named = [pattern for pattern in words(settings.get("python_files")) if pattern != "*.py"]
    folders = [f"/{path.strip('./')}/" for path in words(settings.get("testpaths"))]
    tests = (
        *TEST_FILES,
        *named,
        *["test*.py"] * bool(django),
        *(folder for folder in folders if re.search("test|spec", folder.split("/")[-2])),
        *("tests/", "/test/", "/testing/", "unit_tests/", "integration_tests/"),
        *("conftest.py", "/testutil*.py", "/testhelper*.py"),
        *(f"/{folder}/" for folder in _nested_test_folders(package)),
    )
    return Layout(
        tests=tests,
        not_tests=tuple(
            f"/{glob.escape(path)}" for path in _misnamed(package.folder, patched, tests)
        ),
        sources=("*.py",),
        runner=(*_RUNNER, *(f"/{join(folder, 'manage.py')}" for folder in django)),
        shadows=(
            *_SHADOWS,
            *(
                f"/{join(folder, name)}{end}"
                for folder in django
                for name in (*_RUNNER_MODULES, "django")
                for end in (".py*", "/")
            ),
        ),
        manifests={"pyproject.toml": _PYPROJECT, "setup.cfg": _INI, "tox.ini": _INI},
        inseparable={"*.py": doctests, "*.rst": _examples, "*.md": _examples, "*.txt": _examples},
    )


def _misnamed(base: TreeFolder, patched: TreeFolder, tests: Sequence[str]) -> list[str]:
    """Source that is only named like a test, such as `shop/ab_test.py`."""
    by_name = {*tests, "/fixtures/", "/expected/", "/golden/", "test_data/", "testdata/"} - {
        "tests/"
    }
    candidates = [
        path
        for tree in (base, patched)
        for path, content in tree.read_each(
            path
            for path in tree.matching(*sorted(by_name))
            if path.endswith(".py") and not path.endswith("conftest.py")
            if not re.search("(^|/)tests/", path) and (tree is base or not base.has(path))
        )
        if not holds_tests(content)
    ]
    in_a_package = {
        path
        for path in candidates
        if base.has(join(path, "..", "__init__.py")) or path.startswith("src/")
        if not matcher(*by_name)(join(path, "..", "__init__.py"))
    }
    others = [path for path in candidates if path not in in_a_package]
    imported = _imported_by_product(base, (*tests, *by_name)) if others else set()
    return sorted({*in_a_package, *(path for path in others if _module_of(path) in imported)})


def holds_tests(content: bytes | None) -> bool:
    return bool(re.search(r"^\s*(async )?def test|^class Test|TestCase\b", decode(content), re.M))


def _module_of(path: str) -> str:
    return path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _imported_by_product(base: TreeFolder, tests: Sequence[str]) -> set[str]:
    imported: set[str] = set()
    for path, content in base.read_each(base.find("*.py", *(f"!{each}" for each in tests))):
        for module, listed in _IMPORT.findall(decode(content)):
            if module.startswith("."):
                dots = len(module) - len(module.lstrip("."))
                package = path.removeprefix("src/").split("/")[:-dots]
                module = ".".join(filter(None, (*package, module[dots:])))
            imported |= {
                module,
                *(f"{module}.{n}".lstrip(".") for n in re.findall(r"[\w.]+", listed)),
            }
    return imported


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
