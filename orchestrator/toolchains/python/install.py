"""What the install and the preparation scripts are asked to do."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.base import ANSWERS, Install, InstallStep, ProjectContext, StepKind
from orchestrator.toolchains.folders import join, within
from orchestrator.toolchains.manifests import dig, strings
from orchestrator.toolchains.python.django import SETTINGS
from orchestrator.toolchains.python.implied_packages import pytest_plugins
from orchestrator.toolchains.python.indexes import OPTION, indexes_of, moves_default
from orchestrator.toolchains.python.layout import pytest_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.requirement_lines import is_from_registry, name_of
from orchestrator.toolchains.python.requirements import Requirements
from orchestrator.toolchains.python.selection import DEV_NAMES
from orchestrator.toolchains.python.tasks.task import TEST_NAMES, Task

_SCRIPTS = (
    "build", "dated", "errors", "imports", "index", "install", "locate", "metadata", "partial",
    "prepare", "pytest", "report", "runners", "servers", "testcontainers", "unittest", "venv",
)  # fmt: skip
_SPEC = ".expert-council-install.json"
_TOP_MODULE = re.compile(r"(src/)?[^/]+(/__init__)?\.py")
_AROUND_A_PATH = re.compile(
    r"^(-f|--find-links|[\w.\[\], -]+@)?[\s=]*(file:(//)?)?(\$\{PROJECT_ROOT\}/)?|[;#\[].*"
)
_ARCHIVES = ("*.whl", "*.tar.gz", "*.tgz", "*.tar.bz2", "*.tar.xz", "*.zip")
_RUFF_HOOK = re.compile(  # before 0.2 it lacks the format that we read
    r"""/ruff-pre-commit.*\n\s*(?:#.*\n\s*)*rev: *["']?v?(?!0\.[01]\.)(\d+\.\d+\.\d+)"""
)


@dataclass(frozen=True, slots=True)
class InstallPlanner:
    """Plans the install from the requirements before and after the patch."""

    site: ProjectContext
    before: Requirements
    after: Requirements

    @property
    def refused(self) -> list[str]:
        """The patch may ask for other packages, but not choose where they come from."""
        known = {*self.before.lines, *self.before.build}
        asked = (*self.after.lines, *self.after.build)
        new = [line for line in asked if line not in known]
        # What is meant to come from another index must not come from the usual one instead.
        moved = moves_default(self.before, self.after)
        return [line for line in new if moved or not is_from_registry(line)]

    @property
    def replaced(self) -> list[str]:
        """Packages that the patch asks for anew, while the base's backend gives the old version."""
        gone = {name_of(line) for line in {*self.before.lines} - {*self.after.lines}}
        new = {name_of(line) for line in {*self.after.lines} - {*self.before.lines, *self.refused}}
        return sorted(filter(None, gone & new))

    @property
    def _of_any_day(self) -> set[str]:
        """What the patch adds, and what the user has chosen in place of a pin."""
        overruled = {*map(name_of, self.after.overruled)}
        chosen = {line for line in self.site.chosen_packages if name_of(line) in overruled}
        return chosen | {*self.after.lines} - {*self.before.lines}

    def install(self, checkers: Iterable[str]) -> Install:
        site, base, refused = self.site, self.before.packages, self.refused
        # Only the base's backend is ever asked, so no script of the patch's runs with the network.
        asked = [package for package in base if package.is_built and not package.is_predictable]
        linked = [package for package in base if _only_links(package)]
        configuration = [
            *map(pytest_settings, base),
            *(SETTINGS for package in base if package.manage_script),
            *((task.pytest_commands, *task.variables) for task in self.before.tasks.values()),
        ]
        plugins = pytest_plugins(str(configuration))
        wanted = sorted({"pytest", *plugins, *self.after.lines} - {*refused})
        indexes = indexes_of(self.before, self.after)
        spec: dict[str, Any] = {
            "requirements": [line for line in wanted if not OPTION.fullmatch(line)],
            "indexes": asdict(indexes),
            "checkers": [
                _as_declared(base[0], name, [*wanted, *self.after.pins]) for name in checkers
            ],
            "pins": self.after.pins,
            "as_of": site.packages_as_of
            and {
                "day": str(site.packages_as_of),
                "but_for": sorted(self._of_any_day),
            },
            "overrides": self.after.overrides,
            "build": [line for line in self.after.build if line not in refused],
            "own": self.after.own,
            "replaced": self.replaced,
            "pip": site.has_setup,
            "dynamic": [
                {
                    **self._described(package),
                    "extras": [TEST_NAMES, DEV_NAMES] if package.has_dynamic_dependencies else None,
                }
                for package in asked
            ],
            "linked": [{**self._described(p), "modules": _shape(p)} for p in linked],
        }
        places = [*wanted, *self.after.build, *indexes.places.values()]
        inputs = [*(self.place(p, "pyproject.toml") for p in linked), *self._named_files(places)]
        if asked:  # its answer may name one
            inputs += site.base.find("*.whl")

        def step(kind: StepKind, action: str) -> InstallStep:
            # With `exec`, no shell is left whose variables a package's build could read.
            script = f"exec python3 -I {site.scratch}/helpers/council_install.py"
            places = f"{site.deps} {site.scratch}/site {_SPEC} {site.scratch}/{ANSWERS}"
            return InstallStep(kind, f"{script} {action} {places}")

        steps = []
        if asked:
            steps += [step(StepKind.FETCH, "tools"), step(StepKind.QUESTION, "ask-tools")]
        if any(package.has_dynamic_dependencies for package in asked):
            steps += [step(StepKind.FETCH, "tools"), step(StepKind.QUESTION, "ask-dependencies")]
        steps += [step(StepKind.FETCH, "install"), *[step(StepKind.LINK, "link")] * bool(linked)]
        return Install(
            steps=tuple(steps),
            files={**site.base.contents(inputs), _SPEC: json.dumps(spec).encode()},
            may_fall_back=True,
            label=shlex.join(["uv", "pip", "install", *spec["requirements"]]),
            wanted=frozenset([*wanted, *self.after.pins, *self.after.overrides, *spec["build"]]),
        )

    def _named_files(self, lines: Sequence[str]) -> list[str]:
        """The packages kept in the repository that these lines name, by file or by folder."""
        root, top = self.site.base.root, self.site.base.top
        local = (line for line in lines if not is_from_registry(line))
        places = {join(WORKSPACE, root, _AROUND_A_PATH.sub("", line).strip()) for line in local}
        return [
            self.site.base.path_to(path)
            for path in top.find(*_ARCHIVES, "index.html")
            if any(within(join(WORKSPACE, path), place) for place in places)
        ]

    @property
    def prepare(self) -> str:
        deps, scratch = self.site.deps, self.site.scratch
        script = f"{scratch}/helpers/council_prepare.py"
        return f"{deps}/venv/bin/python -I {script} {deps} {scratch}/site {scratch}/prepare.json"

    @property
    def helpers(self) -> dict[str, str]:
        scripts = resources.files("orchestrator.toolchains.python") / "scripts"
        names = (f"council_{name}.py" for name in _SCRIPTS)
        return {
            **{f"helpers/{name}": scripts.joinpath(name).read_text("utf-8") for name in names},
            "prepare.json": json.dumps([self._to_prepare(p) for p in self.after.packages]),
            "skipped.json": json.dumps(self.site.skipped_tests),
        }

    def place(self, package: PythonPackage, *path: str) -> str:
        """From the site's root."""
        return join(self.site.base.path_to(package.folder.root), *path)

    def _described(self, package: PythonPackage) -> dict[str, Any]:
        return {
            "name": package.name,
            "folder": self.place(package) or ".",
            "backend": package.backend,
            "backend_path": strings(package.pyproject, "build-system", "backend-path"),
        }

    def _to_prepare(self, package: PythonPackage) -> dict[str, Any]:
        base = PythonPackage(self.site.base.top.into(package.folder.root))
        task = self.before.tasks.get(package.folder.root, Task())
        unchanged = base.pyproject == package.pyproject and _shape(base) == _shape(package)
        repaired = self.site.import_paths if package.folder.root == self.site.base.root else ()
        import_paths = (*task.import_paths, *repaired)
        # Where only the patch leaves nothing to build, it has broken the build.
        is_never_built = all(each.has_nothing_to_build for each in (base, package))
        return {
            **self._described(package),
            "is_built": package.is_built and not is_never_built,
            "reuse_links": unchanged and _only_links(package),
            "version": str(dig(package.pyproject, "project", "version") or ""),
            "sources": [self.place(package, folder) or "." for folder in package.sources],
            "import_paths": [self.place(package, folder) or "." for folder in import_paths],
            "may_add_plugins": _may_add_plugins(base, package),
        }


def _only_links(package: PythonPackage) -> bool:
    """Whether its editable install follows from the manifest and the names of its modules."""
    return (
        package.is_built
        and package.is_predictable
        and len(package.build_requirements) - ("wheel" in package.build_requirements) == 1
        and not strings(package.pyproject, "project", "dynamic")
        and not package.folder.has("setup.cfg")
        and not strings(package.pyproject, "build-system", "backend-path")
    )


def _shape(package: PythonPackage) -> list[str]:
    """What a backend that finds packages by itself would find."""
    paths = sorted(filter(_TOP_MODULE.fullmatch, package.folder.paths))
    return [path for path in paths if not path.startswith(("test", "conftest"))]


def _may_add_plugins(before: PythonPackage, after: PythonPackage) -> bool:
    """Where a plugin is declared in code, the gate could not take it out again."""
    in_code = ("setup.py", "setup.cfg")
    had = any("pytest11" in before.folder.text(file) for file in (*in_code, "pyproject.toml"))
    return had or not any("pytest11" in after.folder.text(file) for file in in_code)


def _as_declared(package: PythonPackage, name: str, installed: Iterable[str]) -> str:
    groups: Sequence[list[str]] = [*package.groups.values(), *package.extras.values()]
    lines = (line for group in groups for line in group)
    declared = (line for line in lines if name_of(line) == name and is_from_registry(line))
    # Ruff's default rules grow, so a newer release reports what the project never asked for.
    hook = _RUFF_HOOK.search(package.folder.text(".pre-commit-config.yaml"))
    is_free = name == "ruff" and name not in map(name_of, installed)
    return next(declared, f"ruff=={hook[1]}" if hook and is_free else name)
