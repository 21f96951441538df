"""The indexes that a project names, and which packages it pins to one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.manifests import dig, items, read_toml, strings, table
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.requirements import Requirements

OPTION = re.compile(r"(-i|--index-url|--extra-index-url)[\s=]*(\S+)")
USUAL = "pypi"
"""The name of the public index, for which the operator's mirror stands."""
_PUBLIC = re.compile(r"https?://pypi\.(python\.)?org(/simple)?/?")


@dataclass(slots=True, kw_only=True)
class Indexes:
    """For `council_index.py`. An index with no name goes by its address."""

    places: dict[str, str] = field(default_factory=dict)
    flat: list[str] = field(default_factory=list)
    """Those that are one page or folder of files."""
    first: list[str] = field(default_factory=list)
    default: list[str] = field(default_factory=list)
    """Those that take the place of the usual one."""
    last: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    """From a package's name, or a pattern, to the only index that it may come from."""

    def add(
        self, package: PythonPackage, address: Any, name: Any = None, *, flat: bool = False
    ) -> str:
        """Gives the name that it goes by."""
        place = re.sub(r"^(file:///)?\$\{PROJECT_ROOT\}/", "", str(address or ""))
        key = str(name or place).lower()
        if not place or _PUBLIC.fullmatch(place):
            place = USUAL
        elif "://" not in place and not place.startswith("${"):
            place = f"file://{join(WORKSPACE, package.folder.root, place.removeprefix('file:'))}"
        self.places.setdefault(key, place)
        self.flat += [key] * flat
        return key


def moves_default(before: Requirements, after: Requirements) -> bool:
    """Whether the patch names a private index in place of the usual one."""
    old, new = indexes_of(before, before), indexes_of(after, after)
    known = {USUAL, *(old.places[name] for name in old.default)}
    return any(new.places[name] not in known for name in new.default)


def indexes_of(before: Requirements, after: Requirements) -> Indexes:
    """A patch may pin a further package, but cannot add an index or undo a pin."""
    found = Indexes()
    for package in before.packages:
        _add_uv(found, package)
        _add_others(found, package)
    for option in filter(None, map(OPTION.fullmatch, before.lines)):
        order = found.first if "extra" in option[1] else found.default
        order.append(found.add(before.packages[0], option[2]))
    # Of several, a private one is asked first, so that a public namesake cannot win.
    found.default.sort(key=lambda name: found.places[name] == USUAL)
    for package in (*before.packages, *after.packages):
        for name, index in _pins(package):
            found.pins.setdefault(canonicalize_name(name), index.lower())
    return found


def _add_uv(found: Indexes, package: PythonPackage) -> None:
    own = read_toml(package.folder.text("uv.toml"))
    for settings in (own, table(package.pyproject, "tool", "uv")):
        for index in items(settings, "index"):
            flat = dig(index, "format") == "flat"
            name = found.add(package, dig(index, "url"), dig(index, "name"), flat=flat)
            if dig(index, "default"):
                found.default.append(name)
            elif not dig(index, "explicit"):
                found.first.append(name)
        for section in (settings, table(settings, "pip")):
            if address := section.get("index-url"):
                found.default.append(found.add(package, address))
            found.first += [found.add(package, a) for a in strings(section, "extra-index-url")]
            found.first += [
                found.add(package, a, flat=True) for a in strings(section, "find-links")
            ]


def _add_others(found: Indexes, package: PythonPackage) -> None:
    for source in items(package.poetry, "source"):
        name = found.add(package, dig(source, "url"), dig(source, "name"))
        priority = "secondary" if dig(source, "secondary") else dig(source, "priority")
        if priority in ("supplemental", "secondary"):
            found.last.append(name)
        elif priority is None and not dig(source, "default"):  # as Poetry 1 did
            found.first.append(name)
        elif priority != "explicit":
            found.default.append(name)
    for source in items(package.pyproject, "tool", "pdm", "source"):
        flat = dig(source, "type") == "find_links"
        name = found.add(package, dig(source, "url"), dig(source, "name"), flat=flat)
        if name == USUAL or not strings(source, "include_packages"):
            (found.default if name == USUAL else found.first).append(name)
    sources = items(read_toml(package.folder.text("Pipfile")), "source")
    found.default += [found.add(package, dig(s, "url"), dig(s, "name")) for s in sources][:1]


def _pins(package: PythonPackage) -> Iterator[tuple[str, str]]:
    poetry, pipfile = package.poetry, read_toml(package.folder.text("Pipfile"))
    groups = (table(group, "dependencies") for group in table(poetry, "group").values())
    tables = [
        table(package.pyproject, "tool", "uv", "sources"),
        *(table(poetry, name) for name in ("dependencies", "dev-dependencies")),
        *groups,
        *(table(pipfile, name) for name in ("packages", "dev-packages")),
    ]
    for name, requirements in (entry for each in tables for entry in each.items()):
        choices = requirements if isinstance(requirements, list) else [requirements]
        for requirement in filter(_may_apply, choices):
            if index := dig(requirement, "index") or dig(requirement, "source"):
                yield name, str(index)
    for source in items(package.pyproject, "tool", "pdm", "source"):
        yield from (
            (name, str(dig(source, "name"))) for name in strings(source, "include_packages")
        )


def _may_apply(requirement: Any) -> bool:
    """False if its marker is plainly for another system than the container's."""
    marker = str(dig(requirement, "marker") or dig(requirement, "markers") or "").lower()
    other = r"""(sys_platform|platform_system) *(== *["'](darwin|win)|!= *["']linux)"""
    return " or " in marker or not re.search(other, marker)
