"""Python packages whose later releases may have broken a project that once worked. Pure."""

import re
import sys
from datetime import date, timedelta

from orchestrator.environments.repairs.old_pins import FOR_AN_OLDER_PYTHON
from orchestrator.environments.repairs.repair import (
    FOR_OWN_CODE,
    Cause,
    Repair,
    RepairKind,
    in_project_file,
)
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.tracebacks import frames

_CHANGED_INTERFACE = re.compile(
    r"^(?:E +)?((?:\w+\.)*(?:(?:\w*Import|Attribute|\w+User)Error|\w*(?:Deprecat|Removed)\w*): .*"
    r"|\w*Warning: .*|django\.core\.exceptions\.ImproperlyConfigured: .* must be added .*"
    r"|TypeError: .*(?:unexpected keyword|required \w+ argument|positional argument).*)",
    re.MULTILINE,
)
_NOT_FOUND = re.compile(r"ImportError: (Failed to import test module|No module named)")
"""How unittest and pytest-django wrap another error."""
_LACKING_MODULE = re.compile(r"cannot import name '\w+' from '(\w+)|module '(\w+)[\w.]*' has no ")
_CHANGED_DEFINITION = re.compile(
    r"TypeError: (?!__)(\w+)[\w.]*\(\) got an unexpected keyword"
    r"|AttributeError: (?:type object )?'(?!NoneType|\w*Mock)([A-Z]\w+)' (?:object )?has no "
)
_LONG_AGO = timedelta(days=180)
_RUNNERS = ("_pytest", "pluggy", "pytest")
_PYTHON_UNTIL = {
    date(2020, 1, 1): "3.7",
    date(2021, 1, 1): "3.8",
    date(2022, 1, 1): "3.9",
    date(2023, 1, 1): "3.10",
}
"""The newest for which most packages then had wheels."""


def later_release_causes(text: str, day: date, situation: Situation) -> list[Cause]:
    """For an error without another cause. On `day` the project may still have worked."""
    errors = [each for each in _CHANGED_INTERFACE.findall(text) if not _NOT_FOUND.match(each)]
    packages = [frame.package for frame in frames(text)]
    if not errors or FOR_AN_OLDER_PYTHON.search(errors[-1]):
        return []
    is_in_package = any(packages[-1:]) or "/site-packages/" in errors[-1]
    if not (is_in_package or _names_what_a_package_defines(errors[-1], situation)):
        return []
    own_frames = [at for at, package in enumerate(packages) if package is None]
    involved = set(packages[max(own_frames, default=-1) + 1 :]).difference(_RUNNERS)
    if lacking := _LACKING_MODULE.search(errors[-1]):
        if situation.is_own_module(module := lacking[1] or lacking[2]):
            return []
        involved.add(module)
    is_between_packages = len(involved) > 1 and "ImproperlyConfigured" not in errors[-1]
    return [
        Cause(
            f"A package may have changed since {day}: {errors[-1][:300]}",
            in_project_file("python_packages_as_of", str(day)),
            Repair(RepairKind.PYTHON_DATE, str(day), "" if is_between_packages else FOR_OWN_CODE),
            is_environment=is_in_package,
        )
    ]


def _names_what_a_package_defines(error: str, situation: Situation) -> bool:
    if found := _CHANGED_DEFINITION.match(error):
        return not situation.defines(found[1] or found[2])
    module = re.match(r"AttributeError: module '(\w+)", error)
    return bool(module and module[1] not in sys.stdlib_module_names)


def python_as_of(day: date) -> str | None:
    """None where our default was out by then."""
    return next((version for until, version in _PYTHON_UNTIL.items() if day < until), None)


def is_long_ago(day: date) -> bool:
    return date.today() - day > _LONG_AGO
