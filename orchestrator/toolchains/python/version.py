"""Which Python a project is tested on."""

import re
from collections.abc import Callable, Iterable, Sequence

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.poetry import version_range
from orchestrator.toolchains.python.requirement_lines import EXACT, name_of
from orchestrator.toolchains.python.requirements import Requirements
from orchestrator.toolchains.python.selection import is_application
from orchestrator.toolchains.versions import dotted, numbers, pinned

_DEBIANS = "3.11.2"
_BY_PREFERENCE = (_DEBIANS, "3.11", "3.12", "3.13", "3.14", "3.15", "3.10", "3.9", "3.8", "3.7")
_OLDER = ("3.7", "3.8", "3.9", "3.10")
_FIRST_RELEASES = {
    "aiohttp": ("3.6.1", "3.7.0", "3.8.0", "3.8.2"),
    "asyncpg": ("0.19.0", "0.22.0", "0.24.0", "0.27.0"),
    "gevent": ("1.5.0", "20.6.1", "21.12.0", "22.10.1"),
    "greenlet": ("0.4.15", "0.4.17", "1.1.0", "1.1.3"),
    "grpcio": ("1.24.3", "1.33.1", "1.41.0", "1.49.0"),
    "httptools": ("0.1.0", "0.1.2", "0.3.0", "0.5.0"),
    "lxml": ("4.4.1", "4.5.2", "4.6.3", "4.9.1"),
    "matplotlib": ("3.1.2", "3.3.3", "3.5.0", "3.6.0"),
    "numpy": ("1.17.3", "1.19.3", "1.21.2", "1.23.2"),
    "pandas": ("0.25.2", "1.1.3", "1.3.3", "1.5.0"),
    "psycopg2": ("2.8.4", "2.8.4", "2.8.6", "2.9.0"),
    "psycopg2-binary": ("2.8.4", "2.8.6", "2.9.0", "2.9.0"),
    "pytest": ("0.0.0", "0.0.0", "6.2.5", "6.2.5"),
    "scikit-learn": ("0.22.0", "0.24.0", "1.0.2", "1.1.3"),
    "scipy": ("1.3.2", "1.5.4", "1.7.2", "1.9.2"),
    "uvloop": ("0.14.0", "0.15.0", "0.16.0", "0.17.0"),
}
"""For Python 3.8 to 3.11. An earlier one compiles for minutes there, or does not work."""


def choose_python(
    packages: Sequence[PythonPackage],
    main: PythonPackage,
    requirements: Callable[[str], Requirements],
) -> tuple[Recipe, str | None]:
    """The image, and a sentence if it is not what was asked for.

    `packages` starts with the root. `requirements` gives what would be installed on a version
    such as `3.11`.
    """
    if main is packages[0] or _decides(packages[0]):
        return _chosen_by(packages[0], requirements)
    recipe, gap = _chosen_by(main, requirements)
    ranges = [each.requires_python for each in packages if each is not main]
    if all(_allows(each, f"{series_of(recipe)}.*") for each in ranges):
        return recipe, gap
    if "python" in main.folder.versions.chosen or "python" in main.folder.versions.tested:
        return _chosen_by(packages[0], requirements)
    for version in _BY_PREFERENCE:
        versions = version if version == _DEBIANS else f"{version}.*"
        if all(_allows(each, versions) for each in (*ranges, main.requires_python)):
            pin = pinned(main.folder, "python", ".python-version")
            gap = f"One package asks for Python {pin}, which another rules out; {version} is used."
            args = {} if version == _DEBIANS else {"PYTHON_VERSION": version}
            return Recipe("python", args), gap if pin else None
    return recipe, gap


def _decides(root: PythonPackage) -> bool:
    """Whether it is more than a place for settings that its subfolders share."""
    is_pinned = re.search(r"(?m)^python\s", root.folder.text(".tool-versions"))
    has_version = is_pinned or root.requires_python or root.deployed_python
    return bool(has_version) or root.folder.has(".python-version", "manage.py")


def _chosen_by(
    package: PythonPackage, requirements: Callable[[str], Requirements]
) -> tuple[Recipe, str | None]:
    pin = pinned(package.folder, "python", ".python-version")
    is_tested = "python" in package.folder.versions.tested
    deployed = package.deployed_python
    deployed = _OLDER[0] if _is_too_old(deployed) else deployed
    if not (pin or is_tested) and deployed in _BY_PREFERENCE and _may_run_on(package, deployed):
        pin = deployed
    recipe, gap = _first_allowed(package, pin)
    if pin or is_tested or gap or recipe.args:
        return recipe, gap
    on_default = requirements(series_of(recipe))
    older = _last_that_suits([*on_default.lines, *on_default.pins])
    if older and all(_allows(each.requires_python, f"{older}.*") for each in on_default.packages):
        return Recipe("python", {"PYTHON_VERSION": older}), None
    return recipe, None


def _may_run_on(package: PythonPackage, deployed: str) -> bool:
    """A library supports its whole range. An application is only known to work where it runs."""
    if not package.requires_python:
        return True
    return is_application(package) and _allows(package.requires_python, f"{deployed}.*")


def series_of(recipe: Recipe) -> str:
    return dotted(numbers(recipe.args.get("PYTHON_VERSION", _DEBIANS))[:2])


def _first_allowed(package: PythonPackage, pin: str) -> tuple[Recipe, str | None]:
    requirement = pin if pin.startswith(("pypy", "graalpy", "jython")) else package.requires_python
    if minor := re.match(r"(?:cpython[-@]|python)?(\d+\.\d+)", pin):
        requirement = requirement if _is_outdated(minor[1], package) else f"{minor[1]}.*"
    if _allows(requirement, _DEBIANS):
        return Recipe("python"), None
    if version := next((v for v in _BY_PREFERENCE[1:] if _allows(requirement, f"{v}.*")), None):
        return Recipe("python", {"PYTHON_VERSION": version}), None
    nearest = _OLDER[0] if _is_too_old(requirement) else ""
    used = nearest or _DEBIANS
    gap = f"The project asks for Python {requirement}, which is not on offer; {used} is used."
    return Recipe("python", {"PYTHON_VERSION": nearest} if nearest else {}), gap


def _is_outdated(minor: str, package: PythonPackage) -> bool:
    """Whether `requires-python` overrules it. Above that range, the range may be the older one."""
    required, versions = package.requires_python, package.folder.versions
    if "python" in versions.chosen or _allows(required, f"{minor}.*"):
        return False
    return "python" in versions.taken_from_ci or _allows(required, f">{minor}")


def _is_too_old(version: str) -> bool:
    return (3,) < numbers(version) < numbers(_OLDER[0]) and not version[:1].isalpha()


def _allows(requirement: str, versions: str) -> bool:
    allowed, offered = version_range(requirement), version_range(versions)
    return bool(allowed and offered and allowed.allows_any(offered))


def _last_that_suits(lines: Iterable[str]) -> str | None:
    """None if our default does. A pin with a marker may be meant for another Python."""
    counts = [
        sum((*numbers(exact[1]), 0, 0)[:3] >= numbers(first) for first in _FIRST_RELEASES[name])
        for line in lines
        if (exact := EXACT.fullmatch(line)) and (name := name_of(line) or "") in _FIRST_RELEASES
    ]
    return next((_OLDER[count] for count in sorted(counts) if count < len(_OLDER)), None)
