"""Which of several versions of one package counts. Pure."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.toolchains.python.lockfiles import Versions
from orchestrator.toolchains.python.requirement_lines import (
    EXACT,
    applies,
    is_from_registry,
    name_of,
    parse,
)


def overruled_by_later(lines: Sequence[str]) -> set[str]:
    pins = [(line, exact[1]) for line in lines if (exact := EXACT.fullmatch(line))]
    last = {name_of(line): Version(version) for line, version in pins}
    return {line for line, version in pins if Version(version) != last[name_of(line)]}


def ruled_out(lines: Sequence[str], chosen: Sequence[str]) -> set[str]:
    """The pins among `lines` that one of the user's requirements does not allow."""
    allowed = [each for each in map(parse, chosen) if each and not each.marker]
    return {
        line
        for line in lines
        if line not in chosen and (exact := EXACT.fullmatch(line.partition(";")[0].strip()))
        for each in allowed
        if canonicalize_name(each.name) == name_of(line) and not each.specifier.contains(exact[1])
    }


def fitting_versions(locked: Versions, wanted: Sequence[str], python: str) -> Versions:
    versions = dict(locked)
    for requirement in (each for each in map(parse, wanted) if each and applies(each, python)):
        name = canonicalize_name(requirement.name)
        fitting = requirement.specifier.filter(versions.get(name, ()), prereleases=True)
        versions[name] = set() if requirement.url else set(fitting)
    return versions


def as_constraints(versions: Versions) -> set[str]:
    # A package locked at several versions depends on the Python, which the resolver knows.
    pins = (
        f"{name}=={min(found)}" if len(found) == 1 else f"{name}<={max(found, key=Version)}"
        for name, found in versions.items()
        if found
    )
    return set(filter(is_from_registry, pins))
