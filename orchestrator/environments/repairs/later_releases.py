"""Python packages whose releases since the project's last commit may have broken it. Pure."""

import re
from datetime import date

from orchestrator.environments.repairs.diagnosis import in_project_file
from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind

_FRAME = re.compile(r'(\S+\.py)(?::|", line )\d+')
_PACKAGE = re.compile(r"/site-packages/(\w+)")
_CHANGED_INTERFACE = re.compile(
    r"^(?:E +)?((?:\w+\.)*(?:(?:Import|ModuleNotFound|Attribute|Type|\w+User|\w+Import)Error"
    r"|\w*(?:Deprecat|Removed)\w*): .*)",
    re.MULTILINE,
)
_NAME_IS_GONE = re.compile(r"cannot import name |No module named |module '[\w.]+' has no attribute")
_RUNNERS = ("_pytest", "pluggy", "pytest")
_PYTHON_UNTIL = {date(2021, 1, 1): "3.8", date(2022, 1, 1): "3.9", date(2023, 1, 1): "3.10"}
"""The newest for which most packages then had wheels."""


def later_release_causes(text: str, last_commit: date) -> list[Cause]:
    """For an error without another cause, in a suite that mostly fails.

    It is repaired only where one package fails on another. Where the project's own code fails on
    a package, bringing that code up to date may be the task.
    """
    errors = _CHANGED_INTERFACE.findall(text)
    packages = [found and found[1] for found in map(_PACKAGE.search, _FRAME.findall(text))]
    if not errors or not (any(packages[-1:]) or "/site-packages/" in errors[-1]):
        return []
    own_frames = [at for at, package in enumerate(packages) if package is None]
    below = set(packages[max(own_frames, default=-1) + 1 :]).difference(_RUNNERS)
    is_between_packages = len(below) > (0 if _NAME_IS_GONE.search(errors[-1]) else 1)
    day = last_commit.isoformat()
    return [
        Cause(
            f"A package may have changed since the last commit: {errors[-1][:300]}",
            in_project_file("python_packages_as_of", day),
            Repair(RepairKind.PYTHON_DATE, day) if is_between_packages else None,
        )
    ]


def python_as_of(day: date) -> str | None:
    """None where our default was out by then."""
    return next((version for until, version in _PYTHON_UNTIL.items() if day < until), None)
