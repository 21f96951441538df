"""A requirement that names another project of the same repository."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.toolchains.python.lockfiles import locked_versions
from orchestrator.toolchains.python.packages import PythonPackage


def sibling_for(
    requirement: Requirement, asking: PythonPackage, siblings: Sequence[PythonPackage]
) -> PythonPackage | None:
    """None where `asking` wants a published release: it has locked one, or rules this one out.

    On the published one, no test of `asking` could show what a patch to the sibling breaks.
    """
    name = canonicalize_name(requirement.name)
    named = [each for each in siblings if each.name == name and each.is_built]
    if len(named) != 1 or requirement.url or name in locked_versions(asking.folder):
        return None
    return named[0] if _allows(requirement, named[0].version) else None


def _allows(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:  # Only its build knows it. It is later than any that was published.
        return all(each.operator in (">=", ">", "!=") for each in requirement.specifier)
