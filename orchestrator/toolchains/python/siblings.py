"""Requirements that name a sibling: another Python project of the same repository.

On a sibling's published release, no test could show what a patch to the sibling breaks.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.packages import PythonPackage


def installable_siblings(top: TreeFolder, folders: Sequence[str]) -> dict[str, PythonPackage]:
    """By name. A name that two have means neither."""
    built = [each for folder in folders if (each := PythonPackage(top.into(folder))).is_built]
    names = Counter(each.name for each in built)
    return {each.name: each for each in built if each.name and names[each.name] == 1}


def wanted_as_published(
    siblings: dict[str, PythonPackage], asked: Iterable[Requirement], locked: Collection[str]
) -> set[str]:
    """The names of those that a lockfile has a release of, or that any requirement rules out."""
    named = ((canonicalize_name(each.name), each) for each in asked)
    ruled_out = {n for n, each in named if n in siblings and not _allows(each, siblings[n].version)}
    return {name for name in siblings if name in ruled_out or name in locked}


def _allows(requirement: Requirement, version: str) -> bool:
    if requirement.url:
        return False
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:  # Only its build knows it. It is later than any that was published.
        return all(each.operator in (">=", ">", "!=") for each in requirement.specifier)
