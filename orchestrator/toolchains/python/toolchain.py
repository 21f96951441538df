"""Python: third-party packages in a cached venv, the project itself editable from each tree."""

import shlex
import sys
from collections.abc import Sequence

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.base import (
    Linter,
    ProjectContext,
    ReportParser,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, join, relative, within
from orchestrator.toolchains.python.installing import Installing
from orchestrator.toolchains.python.layout import TEST_FILES, pytest_settings, python_layout, words
from orchestrator.toolchains.python.packages import Package
from orchestrator.toolchains.python.pytest_report import parse_pytest
from orchestrator.toolchains.python.requirements import LOCKFILES, Needs, name_of
from orchestrator.toolchains.python.tox import read_tox
from orchestrator.toolchains.python.versions import python_recipe, version_variables
from orchestrator.toolchains.sections import dig, read_ini

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini")


def plan(site: ProjectContext) -> ToolchainPlan:
    # A folder of scripts with a requirements.txt is no part of what the tests need.
    parts = ("/pyproject.toml", "/setup.py", *TEST_FILES)
    folders = ["", *(folder for folder in site.members if site.base.into(folder).find(*parts))]
    base = _packages(site.base, folders)
    before, after = Needs(base), Needs(_packages(site.patched, folders))
    installing = Installing(site, before, after)
    recipe, risks = python_recipe(base[0])
    linters = _linters(base[0])
    on_path = {} if site.installs else {"PYTHONPATH": f"{site.scratch}/helpers:$PYTHONPATH"}
    reader = ReportParser(
        parse_pytest, {"PYTEST_PLUGINS": "council_pytest", **on_path}, selects_files=True
    )
    return ToolchainPlan(
        recipe=recipe,
        manager=next((name for file, name in LOCKFILES.items() if site.base.has(file)), "pip"),
        install=installing.install(linters),
        env=_env(site, before.packages),
        chosen_env=frozenset(read_tox(base[0]).env.keys() & _env(site, before.packages).keys()),
        helpers=installing.helpers,
        prepare=installing.prepare if site.installs else None,
        locate=_locate(site, before.packages),
        suites=_suites(site, base, reader),
        reader=reader,
        linters=tuple(linters.values()),
        layout=python_layout(base[0]),
        dependencies=frozenset(name_of(line) or line for line in after.lines + after.build),
        scripts={
            f"the build backend of {package.name}": f"{package.backend} {package.hooks}"
            for package in after.packages
            if package.is_built
        },
        risks=(
            *risks,
            *(f"Not installed, since it is not from the registry: {r}" for r in installing.refused),
        ),
    )


def _packages(root: TreeFolder, folders: Sequence[str]) -> list[Package]:
    return [Package(root.into(folder)) for folder in folders]


def _locate(site: ProjectContext, packages: Sequence[Package]) -> str | None:
    modules = {name for package in packages for name in package.modules} - sys.stdlib_module_names
    script = f"{site.scratch}/helpers/council_locate.py"
    return shlex.join(["python", script, *sorted(modules)]) if modules else None


def _env(site: ProjectContext, base: Sequence[Package]) -> dict[str, str]:
    env = {name: value for name, value in read_tox(base[0]).env.items() if name != "PYTHONPATH"}
    env |= version_variables(base[0], site.version)
    if "DJANGO_SETTINGS_MODULE" not in pytest_settings(base[0]):
        env |= base[0].django
    if not site.installs:
        sources = (join(WORKSPACE, p.folder.root, folder) for p in base for folder in p.sources)
        return {**env, "PYTHONPATH": ":".join(sources)}
    return {
        **env,
        "PATH": f"{site.scratch}/site/bin:{site.deps}/venv/bin:$PATH",
        "VIRTUAL_ENV": f"{site.deps}/venv",
        # So that `uv run pytest` uses what is installed.
        "UV_PROJECT_ENVIRONMENT": f"{site.deps}/venv",
        "UV_NO_SYNC": "1",
    }


def _suites(
    site: ProjectContext, packages: Sequence[Package], reader: ReportParser
) -> tuple[Suite, ...]:
    """One for each package that has tests, since test modules of two often share a name."""
    suites: list[Suite] = []
    for package in reversed(packages):
        folder = relative(package.folder.root, site.base.root)
        inner = [relative(s.folder, folder) for s in suites if within(s.folder, folder)]
        tests = [
            t for t in package.folder.find(*TEST_FILES) if not any(within(t, f) for f in inner)
        ]
        if tests or (not folder and not suites):
            arguments = read_tox(package).pytest_arguments + _discovery(package, tests)
            command = ["python", "-m", "pytest", *arguments, *(f"--ignore={f}" for f in inner)]
            suites.append(Suite(shlex.join(command), folder, reader))
    return tuple(reversed(suites))


def _discovery(package: Package, tests: Sequence[str]) -> list[str]:
    """unittest also finds files such as `tests.py`, which pytest by itself passes over."""
    if "python_files" in pytest_settings(package):
        return []
    usual = set(package.folder.find("test_*.py", "*_test.py"))
    others = [t for t in tests if t not in usual and "def test" in package.folder.text(t)]
    if not tests or (usual and (not others or pytest_settings(package))):
        return []
    return ["-o", f"python_files={' '.join(TEST_FILES)}"]


def _linters(package: Package) -> dict[str, Linter]:
    folder, tool = package.folder, package.pyproject.get("tool")
    ini = read_ini(folder.text("tox.ini")) | package.setup_cfg
    ini |= read_ini(folder.text("mypy.ini") or folder.text(".mypy.ini"))
    linters = {}
    mypy = ini.get("mypy", dig(tool, "mypy"))
    if mypy is not None:
        knows = any(words(dig(mypy, key)) for key in ("files", "packages", "modules"))
        paths = ["src"] if "src" in package.sources else []
        paths = paths or [m for m in package.modules if folder.has(f"{m}/__init__.py")] or ["."]
        command = ["mypy", "--no-pretty", "--no-color-output", *([] if knows else paths)]
        linters["mypy"] = Linter(shlex.join(command), types=True)
    if dig(tool, "ruff") is not None or folder.has("ruff.toml", ".ruff.toml"):
        linters["ruff"] = Linter("ruff check --no-fix --no-cache --output-format concise")
    elif "flake8" in ini or folder.has(".flake8"):
        linters["flake8"] = Linter("flake8")
    return linters


PYTHON = Toolchain(
    name="python",
    manifests=_MANIFESTS,
    plan=plan,
    loose_tests=("test_*.py", "*_test.py", "tests.py"),
    sources=("*.py",),
    aliases=("uv", "poetry", "pip", "pytest"),
)
