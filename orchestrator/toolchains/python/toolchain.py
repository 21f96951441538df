"""Python: third-party packages in a cached venv, the project itself editable from each tree."""

import json
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.domain.test_results import NEVER_ENDED, Case, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.support.text import listing
from orchestrator.toolchains.base import (
    ProjectContext,
    ReportParser,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, decode, join, relative, within
from orchestrator.toolchains.python.django import SETTINGS, own_runner, settings_module
from orchestrator.toolchains.python.django_labels import outdated_labels
from orchestrator.toolchains.python.implied_packages import system_packages_for
from orchestrator.toolchains.python.install import InstallPlanner
from orchestrator.toolchains.python.layout import (
    TEST_FILES,
    holds_tests,
    pytest_settings,
    pytest_variables,
    python_layout,
)
from orchestrator.toolchains.python.linters import linters_of
from orchestrator.toolchains.python.locust import is_only_for_locust, uncollected_new_tests
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.pytest_arguments import pytest_arguments
from orchestrator.toolchains.python.requirement_lines import name_of
from orchestrator.toolchains.python.requirements import Requirements
from orchestrator.toolchains.python.selection import main_package
from orchestrator.toolchains.python.version import choose_python, series_of
from orchestrator.toolchains.reports import Output

_DECLARATIONS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "Pipfile",
    "tox.ini",
)
_TOOLING = re.compile(r"(^|/)(releases?|scripts?|tools?|bin|ci|deploy\w*|packaging|maint)$")
_END_TO_END = re.compile(
    r"(?<![a-z])(e2e|end.to.end|(e2e|playwright|selenium|browser|ui).?tests?)$"
)
_TAKES_VERSION = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
_HANG_S = 5
_PYTEST = "python -m pytest"


def plan(site: ProjectContext) -> ToolchainPlan:
    folders = ["", *(folder for folder in site.members if _is_package(site, folder))]
    base = [PythonPackage(site.base.into(folder)) for folder in folders]
    patched = [PythonPackage(site.patched.into(folder)) for folder in folders]
    on_patch = cache(lambda python: Requirements(patched, python, site))
    main = main_package(base, site.base.top)
    recipe, version_gap = choose_python(base, main, on_patch)
    before, after = Requirements(base, series_of(recipe), site), on_patch(series_of(recipe))
    planner = InstallPlanner(site, before, after)
    chosen, own = _chosen_env(before), _env(site, before.packages)
    suites = _suites(site, before)
    django = [suite.folder for suite in suites if not suite.command.startswith(_PYTEST)]
    linters = linters_of(base[0])
    on_path = {} if site.installs else {"PYTHONPATH": f"{site.scratch}/helpers:$PYTHONPATH"}
    skipping = {"COUNCIL_SKIP": f"{site.scratch}/skipped.json"} if site.skipped_tests else {}
    reader = ReportParser(
        parse=parse_pytest,
        env={"PYTEST_PLUGINS": "council_pytest", **on_path, **skipping},
        selects_files=True,
    )
    refused = tuple(
        f"Not installed, since it is not from the registry: {r}" for r in planner.refused
    )
    newly_locked = {pin for _, pin in after.unused_locked - before.locked}
    refused += tuple(
        f"Not installed, since other files decide its version: {line}"
        for line in sorted({*(after.overruled - before.overruled), *newly_locked})
    )
    remarks = (
        version_gap,
        _overruled_pins(before),
        _conflicts(after),
        _testcontainers(before),
        _published_siblings(site, after),
    )
    return ToolchainPlan(
        recipe=recipe,
        manager=before.manager,
        install=planner.install(linters),
        env=chosen | own,
        chosen_env=frozenset(chosen.keys() - own.keys()),
        helpers=planner.helpers,
        prepare=planner.prepare if site.installs else None,
        locate=_locate(site, before.packages),
        suites=suites,
        reader=reader,
        linters=tuple(linters.values()),
        layout=python_layout(base[0], site.patched, django),
        dependencies=frozenset(name_of(line) or line for line in after.lines + after.build),
        system_packages=system_packages_for(before.lines, before.pins, series_of(recipe)),
        runner_env=pytest_variables(base[0]) | chosen,
        task_lines=before.task_lines,
        patched_task_lines=after.task_lines,
        declared=before.for_any_purpose(),
        pins=tuple(before.pins),
        scripts={
            f"the build backend of {package.name}": f"{package.backend} {package.hooks}"
            for package in after.packages
            if package.is_built
        },
        version_gap=version_gap,
        install_gaps=(*refused, *_unchecked_changes(before, after), *_relinked(before, after)),
        test_gaps=(
            *uncollected_new_tests(site, suites),
            *outdated_labels(suites, _suites(site, after) if django else suites),
        ),
        risks=(*filter(None, remarks), *refused),
    )


def _testcontainers(requirements: Requirements) -> str | None:
    if "testcontainers" not in map(name_of, requirements.lines):
        return None
    return "Testcontainers gets the sandbox's own PostgreSQL or Redis in place of an image."


def _overruled_pins(requirements: Requirements) -> str | None:
    pins = sorted(requirements.overruled)
    sentence = "These pins give way to another file's, or to `python_packages`"
    return f"{sentence}: {listing(pins, 5)}." if pins else None


def _conflicts(requirements: Requirements) -> str | None:
    lines = requirements.conflicting
    sentence = "These are installed as listed, though other packages ask for other versions"
    return f"{sentence}: {listing(lines, 5)}." if lines else None


def _unchecked_changes(before: Requirements, after: Requirements) -> list[str]:
    """A conflict that a patch adds over such a package would not be noticed."""
    if not after.conflicting or {*after.lines} <= {*before.lines}:
        return []
    return [
        f"Its requirements were not checked for conflicts with {listing(after.conflicting, 5)}."
    ]


def _relinked(before: Requirements, after: Requirements) -> list[str]:
    """With one sibling on the base and its release with the patch, the two runs say little."""
    published = {name_of(line) for line in (*before.lines, *after.lines)}
    names = sorted((before.linked_siblings ^ after.linked_siblings) & published)
    sentence = "It changes whether these come from the index or from this repository"
    return [f"{sentence}: {listing(names, 5)}."] if names else []


def _published_siblings(site: ProjectContext, requirements: Requirements) -> str | None:
    siblings = {PythonPackage(site.base.top.into(folder)).name for folder in site.siblings}
    names = sorted(filter(None, siblings.intersection(map(name_of, requirements.lines))))
    sentence = f"{site.base.root} gets these from the index, and not from this repository"
    return f"{sentence}: {listing(names, 5)}." if names else None


def _is_package(site: ProjectContext, member: str) -> bool:
    """A folder of scripts with a requirements.txt is no part of what the tests need."""
    folder = site.base.into(member)
    if _holds_browser_tests(site, member):
        return False
    if re.search(r"[=>]=\{\{", folder.all_text("/requirements.txt", "/pyproject.toml")):
        return False  # a template for new projects
    is_built = folder.has("pyproject.toml", "setup.py")
    # A contributed plugin changes the program as soon as it is installed.
    if is_built and ("contrib" not in member.split("/") or _is_used(site.base, member)):
        return True
    is_declared = folder.has(*_DECLARATIONS) or folder.find("/requirements/")
    if not is_built and (_TOOLING.search(member) or not is_declared):
        return False
    return any(holds_tests(folder.read(path)) for path in folder.matching(*TEST_FILES))


def _holds_browser_tests(site: ProjectContext, member: str) -> bool:
    """They need a browser and the running application. A package that is built is more."""
    folder = site.base.into(member)
    if not _END_TO_END.search(member) or folder.has("pyproject.toml", "setup.py"):
        return False
    return bool(re.search(r"(?m)^[\w-]*(playwright|selenium)", folder.text("requirements.txt")))


def _is_used(top: TreeFolder, member: str) -> bool:
    """Whether another manifest may name it, so that no namesake may take its place."""
    name = PythonPackage(top.into(member)).name or ""
    paths = top.find(*_DECLARATIONS, "*requirements*.txt", "**/requirements/")
    text = canonicalize_name(" ".join(top.text(p) for p in paths if not within(p, member)))
    return bool(re.search(rf"contrib/|\b{re.escape(name)}\b", text))


def _locate(site: ProjectContext, packages: Sequence[PythonPackage]) -> str | None:
    modules = {name for package in packages for name in package.modules} - sys.stdlib_module_names
    script = f"{site.scratch}/helpers/council_locate.py"
    return shlex.join(["python", script, *sorted(modules)]) if modules else None


def _chosen_env(requirements: Requirements) -> dict[str, str]:
    """What the project's files set. Where two packages disagree, the outer one wins."""
    env: dict[str, str] = {}
    for package in requirements.packages:
        if task := requirements.tasks.get(package.folder.root):
            module = SETTINGS not in pytest_settings(package) and settings_module(package, task)
            env = ({SETTINGS: module} if module else {}) | task.env(package.folder.root) | env
    return env


def _env(site: ProjectContext, base: Sequence[PythonPackage]) -> dict[str, str]:
    env = _version_variables(base[0], site.version)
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


def _suites(site: ProjectContext, requirements: Requirements) -> tuple[Suite, ...]:
    """Each package that has tests gets its own, since test modules of two often share a name."""
    suites: list[Suite] = []
    unwanted = (*site.foreign, *(m for m in site.members if _holds_browser_tests(site, m)))
    for package in reversed(requirements.packages[: len(requirements.tasks)]):
        task = requirements.tasks[package.folder.root]
        folder = relative(package.folder.root, site.base.root)
        inner = [relative(s.folder, folder) for s in suites if within(s.folder, folder)]
        inner += [relative(f, folder) for f in unwanted if within(f, folder) and f != folder]
        tests = [
            t for t in package.folder.find(*TEST_FILES) if not any(within(t, f) for f in inner)
        ]
        if not tests and (folder or suites):
            continue
        if "locust" in map(name_of, requirements.lines):
            inner += [path for path in tests if is_only_for_locust(package.folder, path)]
        ignored = [f"--ignore={relative(f, task.start)}" for f in inner if within(f, task.start)]
        options = [*_discovery(package, tests), *ignored]
        found = [
            Suite(
                command=shlex.join(["python", *words]),
                folder=join(folder, start),
                must_report=site.installs,
            )
            for start, words in own_runner(package, task, inner)
        ] or [
            Suite(
                command=shlex.join([*_PYTEST.split(), *words, *options]),
                folder=join(folder, task.start),
            )
            for words in pytest_arguments(package, task, tests)
        ]
        for suite in reversed(found):
            suites += [suite] if suite not in suites else []
    return tuple(reversed(suites))


def _discovery(package: PythonPackage, tests: Sequence[str]) -> list[str]:
    """unittest also finds files such as `tests.py`, which pytest by itself passes over."""
    if "python_files" in pytest_settings(package):
        return []
    if not tests and _has_only_unittests_names(package.folder):
        return ["-o", "python_files=test*.py *_test.py"]
    usual = set(package.folder.find("test_*.py", "*_test.py"))
    others = [t for t in tests if t not in usual and "def test" in decode(package.folder.read(t))]
    if not tests or (usual and (not others or pytest_settings(package))):
        return []
    return ["-o", f"python_files={' '.join(TEST_FILES)}"]


def _has_only_unittests_names(folder: TreeFolder) -> bool:
    """Such as `testshop.py`. Outside a folder of tests, the gate would take one for source."""
    named = folder.find("test*.py")
    are_placed = all(re.search(r"^test/|(^|/)tests/", path) for path in named)
    return are_placed and any(holds_tests(folder.read(path)) for path in named)


def _version_variables(package: PythonPackage, tag: str | None) -> dict[str, str]:
    """The container's git has no tags, so a build that asks it would get `0.1.dev1`."""
    released = re.search(r"^Version: (\S+)", package.folder.text("PKG-INFO"), re.MULTILINE)
    tagged = re.search(r"\d+(\.\d+)+\S*|(?<=^v)\d+$", tag or "")
    for match in filter(None, (tagged and tagged[0], released and released[1])):
        try:
            return dict.fromkeys(_TAKES_VERSION, str(Version(match)))
        except InvalidVersion:
            continue
    return {}


def parse_pytest(output: Output) -> SuiteReport | None:
    if "pytest.jsonl" not in output.files:
        return None
    cases: list[Case] = []
    counts: Counter[str] = Counter()
    running: dict[str, float] = {}
    loaded: set[str] = set()
    for line in output.files["pytest.jsonl"].splitlines():
        try:
            event = json.loads(line)
            counts[event["event"]] += 1
            if event["event"] == "start":
                running[str(event["id"])] = float(event["at"])
            elif event["event"] == "case":
                test = str(event["id"])
                outcome, detail = Outcome(event["outcome"]), str(event["detail"])
                file = test.partition("::")[0]
                flags = bool(event["group"]), bool(event["expected_to_fail"])
                cases.append(Case(test, outcome, file, detail, *flags))
                running.pop(test, None)
            elif event["event"] == "loaded":
                loaded.update(join(str(file)) for file in event["files"])
        except (ValueError, KeyError, TypeError):  # the last line of a run that was killed
            continue
    for test, started in running.items():
        # At a timeout some test is always running. It is to blame only if it took the time.
        hung = output.duration_ms / 1000 - started > max(started, _HANG_S)
        if hung or not output.timed_out:
            cases.append(Case(test, Outcome.ERROR, test.partition("::")[0], NEVER_ENDED))
    report = SuiteReport.of(cases, finished=counts["open"] == counts["close"] > 0 == counts["cut"])
    return replace(report, loaded=frozenset(loaded))


PYTHON = Toolchain(
    name="python",
    manifests=(*_DECLARATIONS, "manage.py"),
    plan=plan,
    loose_tests=("test_*.py", "*_test.py", "tests.py"),
    sources=("*.py",),
)
