"""What one line of a requirements file says. Pure."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

EXACT = re.compile(r"[\w.\[\], -]+== *(\d+(?:\.\d+)*(?:\.post\d+)?)", re.ASCII)
"""A requirement of one release, on every Python."""
_OTHER_TOOLS = ("black", "isort", "typed-ast", "pre-commit", "ipython", "ipdb", "twine", "tox")


def parse(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def name_of(line: str) -> str | None:
    requirement = parse(line)
    return canonicalize_name(requirement.name) if requirement else None


def is_other_tool(line: str) -> bool:
    """Whether it is one that developers install beside the tests, and that no test runs on."""
    return name_of(line) in _OTHER_TOOLS


def is_from_registry(line: str) -> bool:
    # A marker's quotes can hold anything, which an installer might read as an option.
    requirement = parse(line) if line.isprintable() and " -" not in line else None
    archive = re.search(r"\.(whl|zip|tgz|tar(\.\w+)?)$", requirement.name if requirement else "")
    return requirement is not None and requirement.url is None and not archive


def applies(requirement: Requirement, python: str) -> bool:
    """In the sandbox, which is Linux whatever this machine is."""
    system = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
    version = {"python_version": python, "python_full_version": f"{python}.99"}
    try:
        return not requirement.marker or requirement.marker.evaluate(system | version)
    except (ValueError, KeyError):  # left to the installer
        return True
