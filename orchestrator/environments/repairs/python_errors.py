"""Reading the errors of Python code that needs another package or another Python. Pure."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.repairs import tables
from orchestrator.environments.repairs.repair import (
    OR_LATER,
    Cause,
    Repair,
    RepairKind,
    in_project_file,
)
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.tracebacks import frames
from orchestrator.support.text import listing
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.python.requirement_lines import name_of
from orchestrator.toolchains.versions import numbers

_MODULE = re.compile(
    r"(?:No module named|could not import|Error loading \w+ module: No module named)"
    r""" ['"]?(\w+)(?![\w-])"""
)
_ASKS_FOR = re.compile(
    r"requires (?:the )?\"?([\w-]+)\"? (?:package )?to be installed|(email-validator) is not"
    r"|The [\"'`]([\w-]+)[\"'`] package is not installed"
)
_NEEDS_OLDER_PYTEST = re.compile(
    r"can not be found in the hookspec|Marks cannot be applied to fixtures"
    r"|^(E +)?pytest\.PytestRemovedIn9Warning|cannot import name '\w+' from '_pytest",
    re.MULTILINE,
)
_SETTINGS_MODULE = re.compile(r"((local|my|dev)_)?(settings|config|credentials|secrets)(_local)?")
_UNREADABLE_SETTINGS = re.compile(
    rf"^ERROR: {WORKSPACE}/(\S{{1,200}}\.(?:ini|cfg):\d+: .{{1,200}})", re.MULTILINE
)
_FIXTURE = re.compile(r"fixture '(\w+)' not found")
_ASYNC_TEST = re.compile(r"async def functions? (are not natively supported|and no async plugin)")
_ASYNC_MARK = "'asyncio' not found in `markers`"
_NEEDS_A_LATER_PYTHON = re.compile(
    r"Python version \([\d.]+\) does not satisfy Python ?>= ?(3\.\d+)"
)
_DEPENDED_ON = re.compile(r"depends? on (?:one of: )?([\w.-]+)")
_LISTED = re.compile(r"(?:and|ecause) you require ([\w.-]+)(?:\[[\w,-]+\])?(?:\{.*?\})?[<>=~]")
_OR_OWN_INSTALL = "Or give your own install under `setup` in .expert-council.yaml."
_DEFAULT_DRIVER = re.compile(r"sqlalchemy/dialects/(?s:.*)No module named 'psycopg'")
_LOWEST_VERSION = re.compile(r"(?:==|~=|>=?) ?(\d[\d.]*)")
_OF_PYTHON_2 = re.compile(
    r"Missing parentheses in call to '(print|exec)'|NameError: name '(unicode|basestring|xrange)'"
    r"|No module named '(c?StringIO|urlparse|urllib2|ConfigParser|cPickle|httplib|__builtin__)'"
)
_MODULE_IN_FULL = re.compile(r"No module named '([\w.]+)'")


def arose_in_a_dependency(text: str) -> bool:
    """Whether a Python traceback ends outside the project's own code."""
    return any(frame.package for frame in frames(text)[-1:])


def other_python_to_install(text: str) -> list[Cause]:
    if needed := _NEEDS_A_LATER_PYTHON.search(" ".join(text.split())):
        return [_later_python(needed[1])]
    if version := next((v for s, v in tables.LAST_PYTHON_TO_BUILD.items() if s in text), None):
        cause = f"It can be built only for Python {version} or older."
        # No repair: the project's own code may need today's version.
        return [Cause(cause, in_project_file("python", version))]
    return []


def conflicting_pins(text: str) -> list[Cause]:
    """Such a project is installed with `--no-deps`, or by a pip that did not check."""
    said = " ".join(text.split())
    asked, listed = ({*map(canonicalize_name, x.findall(said))} for x in (_DEPENDED_ON, _LISTED))
    return [
        Cause(
            f"A package asks for another version of {name} than the project lists.",
            f"Make the two agree in the project's manifest. {_OR_OWN_INSTALL}",
            Repair(RepairKind.PYTHON_OVERRIDE, name),
        )
        for name in sorted(asked & listed)
    ]


def _later_python(version: str) -> Cause:
    repair = Repair(RepairKind.PYTHON_VERSION, version, OR_LATER)
    return Cause(f"It needs Python {version} or later.", in_project_file("python", version), repair)


def python_too_old(text: str, situation: Situation) -> list[Cause]:
    found = (version for sign, version in tables.FIRST_PYTHON.items() if re.search(sign, text))
    later = (version for version in found if numbers(version) > numbers(situation.python))
    return [_later_python(version) for version in later if situation.mostly_fails][:1]


def python_2(text: str, situation: Situation) -> list[Cause]:
    """A package with the name of one of its modules would be a stranger's."""
    if not _OF_PYTHON_2.search(text.rpartition("During handling of the above")[2]):
        return []
    remedy = (
        "To test on Python 2, give an image that has it under `image` in .expert-council.yaml, "
        "your install under `setup`, and your command under `test`."
    )
    is_environment = situation.mostly_fails
    return [Cause("Some code is written for Python 2.", remedy, is_environment=is_environment)]


def python_too_new(text: str, _: Situation) -> list[Cause]:
    errors = "\n".join(re.findall(r"(?:Import|ModuleNotFound|Attribute)Error: .*", text))
    version = next((v for sign, v in tables.LAST_PYTHON.items() if re.search(sign, errors)), None)
    if version is None:
        return []
    # In the project's own code, putting that right may well be the task.
    is_in_dependency = arose_in_a_dependency(text)
    return [
        Cause(
            f"Some code needs what Python had only up to {version}.",
            in_project_file("python", version),
            Repair(RepairKind.PYTHON_VERSION, version) if is_in_dependency else None,
            is_environment=is_in_dependency,
        )
    ]


def newer_package(text: str, situation: Situation) -> list[Cause]:
    line = next((v for sign, v in tables.LAST_RELEASES.items() if re.search(sign, text)), None)
    drivers = {name.removesuffix("-binary") for name in situation.declared}
    if _DEFAULT_DRIVER.search(text) and "psycopg2" in drivers and "psycopg" not in drivers:
        line = "sqlalchemy<2.1"  # until then, `postgresql://` meant psycopg2
    if "database connection isn't set to UTC" in text:  # Django before 3.1
        line = "psycopg2-binary<2.9" if "psycopg2-binary" in situation.installed else "psycopg2<2.9"
    # Celery hides the error of its own import, so that only the project's line is left.
    if line is None or not (arose_in_a_dependency(text) or "'Celery' from 'celery' (/deps" in text):
        return []
    name, _, first_bad = line.partition("<")
    own = [situation.declared.get(name, ""), *(p for p in situation.pins if name_of(p) == name)]
    lowest = _LOWEST_VERSION.findall(" ".join(each.partition(";")[0] for each in own))
    is_chosen = any(numbers(version) >= numbers(first_bad) for version in lowest)
    repair = None if is_chosen else Repair(RepairKind.PYTHON_CONSTRAINT, line, root=situation.root)
    cause = f"A dependency does not work with this release of {name}."
    return [Cause(cause, in_project_file("python_packages", [line]), repair)]


def module_off_the_path(text: str, situation: Situation) -> list[Cause]:
    """Where only a few tests miss it, the import is more likely wrong than the path."""
    missing = _MODULE_IN_FULL.findall(text)[-1:] if situation.mostly_fails else []
    if not missing or _package_for(missing[0], situation):
        return []
    if not (folder := situation.folder_of_module(missing[0])):
        return []
    repair = Repair(RepairKind.IMPORT_PATH, folder, root=situation.root)
    remedy = in_project_file("env", {"PYTHONPATH": join(WORKSPACE, situation.root, folder)})
    return [Cause(f"Python does not look for the module {missing[0]} in {folder}.", remedy, repair)]


def unmarked_async_test(text: str, situation: Situation) -> list[Cause]:
    """No repair: a test that passes only in another mode would prove nothing of the project."""
    if not (_ASYNC_TEST.search(text) and "pytest-asyncio" in situation.installed):
        return []
    remedy = "Mark them with `@pytest.mark.asyncio`, or set `asyncio_mode = auto` for pytest."
    return [Cause("pytest-asyncio runs only the async tests that have its mark.", remedy)]


def _adding(cause: str, package: str, situation: Situation, module: str = "") -> list[Cause]:
    line = situation.declared.get(canonicalize_name(package), package)
    repair = Repair(RepairKind.PYTHON_PACKAGE, line, module, situation.root)
    is_small = not line.lower().startswith(tables.TOO_LARGE)
    return [Cause(cause, in_project_file("python_packages", [line]), repair if is_small else None)]


def pytest_package(text: str, situation: Situation) -> list[Cause]:
    """A plugin of pytest, or an older release of either."""
    adding = partial(_adding, situation=situation)
    if _NEEDS_OLDER_PYTEST.search(text) and not re.search(
        r"=9", situation.declared.get("pytest", "")
    ):
        return adding("A plugin or a fixture is too old for pytest's newest release.", "pytest<9")
    if too_new := next((v for sign, v in tables.PYTEST_TOO_NEW.items() if sign in text), None):
        return adding(f"A plugin is too old for pytest {too_new}.", f"pytest<{too_new}")
    if "AppRegistryNotReady" in text and (situation.mostly_fails or "in <module>" in text):
        return adding("Nothing sets up Django before the tests.", "pytest-django")
    if _ASYNC_TEST.search(text) or _ASYNC_MARK in text:
        return adding("No plugin runs the async tests.", "pytest-asyncio")
    chosen = " ".join([situation.declared.get("pytest-asyncio", ""), *situation.pins])
    if "fixture 'event_loop' not found" in text and not re.search(r"t-asyncio ?[=>~]=1", chosen):
        return adding("pytest-asyncio 1 has no fixture event_loop.", "pytest-asyncio<1")
    if (fixture := _FIXTURE.search(text)) and fixture[1] in tables.PYTEST_FIXTURES:
        return adding(
            f"No plugin gives the fixture {fixture[1]}.", tables.PYTEST_FIXTURES[fixture[1]]
        )
    return []


def unreadable_pytest_settings(text: str, _: Situation) -> list[Cause]:
    """pytest reads such a file whole, also where it holds nothing for pytest."""
    if not (found := _UNREADABLE_SETTINGS.search(text)):
        return []
    return [Cause(f"pytest cannot read {found[1]}.", "Correct that line.")]


def python_package(text: str, situation: Situation) -> list[Cause]:
    if "`coreapi` must be installed" in text and "coreapi" in situation.declared:
        # Django REST framework hides why the import has failed.
        return _adding("coreapi needs pkg_resources.", "setuptools<81", situation, "pkg_resources")
    asked, missing = _ASKS_FOR.search(text), _MODULE.findall(text)
    module = next(filter(None, asked.groups())) if asked else missing[-1] if missing else None
    if module is None or situation.is_own_module(module):
        return []
    cause, module = f"The Python module {module} is not installed.", module.replace("-", "_")
    if lacking := _left_out_package(module, situation):
        return [Cause(cause, f"Follow the remedy for {lacking}, which could not be installed.")]
    if package := _package_for(module, situation):
        return _adding(cause, package, situation, module)
    if _SETTINGS_MODULE.fullmatch(module):  # a package of that name would be a stranger's
        remedy = (
            f"Make {module}.py as you usually do. If git ignores it, list it under `carry` in "
            ".expert-council.yaml. Or give the command that makes it under `prepare`."
        )
        return [Cause(f"The project's own {module}.py is missing.", remedy)]
    alike = _holding(module, situation.declared.keys() - situation.installed)
    if len(alike) == 1 and not alike[0].startswith(("types-", "pytest-", "flake8-")):
        (likely,) = _adding(cause, alike[0], situation, module)
        remedy, guess = likely.remedy, likely.repair and replace(likely.repair, is_guess=True)
    elif situation.has_path(module) and f"named '{module}." in text:  # it has found that folder
        return []
    elif situation.left_out:  # a package of the module's name may be a stranger's
        names = listing(sorted(situation.left_out), 3)
        return [Cause(cause, f"It may come from {names}, so follow the remedy for that first.")]
    elif own := situation.files_named(f"{module}.py"):  # Python 2 looked beside the importing file
        remedy = (
            f"If that is the project's own {own[0]}, import it by its full name, as Python 3 "
            "requires. Otherwise name its package under `python_packages` in .expert-council.yaml."
        )
        return [Cause(cause, remedy)]
    else:
        name = tables.OTHER_MODULE_NAMES.get(module, module)
        remedy, guess = in_project_file("python_packages", [name]), None
    return [Cause(cause, f"If it comes from a package, check that package's name. {remedy}", guess)]


def package_names(module: str) -> list[str]:
    """Those that the package of that module may have."""
    names = [module, tables.OTHER_MODULE_NAMES.get(module, ""), f"python-{module}", f"py{module}"]
    return [*names, f"django-{module}", f"{module}-binary", f"django-{module}s", f"{module}-python"]


def _left_out_package(module: str, situation: Situation) -> str | None:
    """Failing a usual name, one whose name or address holds that of the module."""
    usual = (n for n in package_names(module) if canonicalize_name(n) in situation.left_out)
    alike = [] if _package_for(module, situation) else _holding(module, situation.left_out)
    return next(usual, None) or next(iter(alike), None)


def _holding(module: str, names: Iterable[str]) -> list[str]:
    word = re.compile(rf"(?<![a-z0-9]){module.replace('_', '[-_.]')}(?![a-z0-9])", re.IGNORECASE)
    return sorted(filter(word.search, names))


def _package_for(module: str, situation: Situation) -> str | None:
    declared = (n for n in package_names(module) if canonicalize_name(n) in situation.declared)
    return next(declared, None) or tables.PYTHON_MODULES.get(module.removeprefix("python_"))
