"""Which third-party packages the tests need, whichever tool the project is managed with."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.base import ProjectContext
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.manifests import strings, table
from orchestrator.toolchains.python.lockfiles import (
    as_pins,
    has_left_pipenv,
    locked_versions,
    manager_of,
)
from orchestrator.toolchains.python.packages import CONSTRAINT, PythonPackage
from orchestrator.toolchains.python.pins import (
    as_constraints,
    fitting_versions,
    overruled_by_later,
    ruled_out,
)
from orchestrator.toolchains.python.poetry import from_poetry
from orchestrator.toolchains.python.requirement_lines import (
    applies,
    is_from_registry,
    name_of,
    parse,
)
from orchestrator.toolchains.python.selection import declared, main_package
from orchestrator.toolchains.python.siblings import installable_siblings, wanted_as_published
from orchestrator.toolchains.python.tasks.ci import with_ci
from orchestrator.toolchains.python.tasks.reading import read_task

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(\S.*)")
_FIND_LINKS = re.compile(r"(?:-f|--find-links)[\s=]*(\S.*)")
_LOCAL = re.compile(
    r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?(\.[^#\[\s]*)(?:#[^\[\s]*)?(?:\[(.*)\])?"
)
_IN_PROJECT = re.compile(
    r"(?:-e\s+)?(?:[\w.-]+(\[.*?\])? *@ *)?file:///\$\{PROJECT_ROOT\}/?([^#\[\s]*)(?:#[^\[]*)?(\[.*\])?"
)
_AFTER_A_REQUIREMENT = re.compile(r"\s+--(hash|no-binary|only-binary)[= ]\S+")
"""pip takes these on a requirement's line, and uv only the first."""


class Requirements:
    """The requirement lines of a project's packages, with references among them resolved."""

    def __init__(
        self, packages: Sequence[PythonPackage], python: str, site: ProjectContext
    ) -> None:
        self.tasks = {package.folder.root: read_task(package, python) for package in packages}
        root = packages[0].folder.root
        self.task_lines = tuple(self.tasks[root].lines_up_to_tests)
        self.tasks[root] = with_ci(self.tasks[root], site.ci, packages[0])
        self.packages = list(packages)
        """Those given, then those elsewhere in the repository that they depend on."""
        self._seen: set[tuple[str, ...]] = set()
        self._siblings = installable_siblings(packages[0].folder.top, site.siblings)
        self._of_siblings: list[Requirement] = []
        lines = self._all_lines(packages, python, site)
        asked = [line for line in lines if not line.startswith(CONSTRAINT)]
        marked = (line.removeprefix(CONSTRAINT) for line in lines if line.startswith(CONSTRAINT))
        constraints = {re.sub(r"\[.*?\]", "", line) for line in marked if is_from_registry(line)}
        self.main = main_package(packages, site.base.top)
        # They share one install, and the pins of two lockfiles seldom fit together.
        with_pipenv = self.main is not packages[0] or not has_left_pipenv(site)
        in_lockfile = locked_versions(self.main.folder, with_pipenv=with_pipenv)
        self.manager = manager_of(self.main.folder, with_pipenv=with_pipenv)
        self.locked = {
            (each.folder.root, pin)
            for each in packages
            for pin in as_pins(locked_versions(each.folder))
        }
        """Each pin of a lockfile, after that file's folder."""
        every = [*asked, *constraints, *as_pins(in_lockfile)]
        gone = ruled_out(every, site.chosen_packages)
        self.overruled = Counter(line for line in every if line in gone)
        """Pins that the user, or a later file such as the one for tests, has at another version."""
        asked = [line for line in asked if line not in gone]
        earlier = overruled_by_later(asked) if len(packages) == 1 else set()
        self.overruled.update(line for line in asked if line in earlier)
        self.lines = sorted({*asked} - earlier)
        fitting = fitting_versions(in_lockfile, self.lines, python)
        used = as_pins(fitting)
        self.unused_locked = {(folder, pin) for folder, pin in self.locked if pin not in used}
        """Locked versions that a requirement rules out, or that only another lockfile has."""
        self.pins = sorted((constraints - gone) | as_constraints(fitting))
        listed = (line for line in self.lines if name_of(line) in site.overriding)
        self.conflicting = list(filter(is_from_registry, listed))
        """Lines that are installed although another package asks for other versions."""
        overrides = dict.fromkeys((*packages[0].overrides, *self.main.overrides))
        self.overrides = [*filter(is_from_registry, overrides), *self.conflicting]
        self.own = sorted({package.name for package in self.packages if package.name})
        built = [package for package in self.packages if package.is_built]
        self.build = sorted({line for package in built for line in package.build_requirements})
        if any(package.backend.startswith(("hatchling", "pdm")) for package in built):
            self.build.append("editables")

    def _all_lines(
        self, packages: Sequence[PythonPackage], python: str, site: ProjectContext
    ) -> list[str]:
        """Expanded again without each sibling that a line turns out to rule out."""
        root, added = packages[0], (*site.chosen_packages, *site.extra_packages)
        while True:
            self.packages, self._seen, self._of_siblings = list(packages), set(), []
            lines = [
                line
                for package in packages
                for line in self._expand(
                    package, package.folder, declared(package, self.tasks[package.folder.root])
                )
            ]
            lines += self._expand(root, root.folder, added)
            if not self._of_siblings:
                return lines
            others = filter(None, (parse(line.removeprefix(CONSTRAINT)) for line in lines))
            locked = {name for each in packages for name in locked_versions(each.folder)}
            asked = (each for each in (*self._of_siblings, *others) if applies(each, python))
            published = wanted_as_published(self._siblings, asked, locked)
            if not published:
                return lines
            self._siblings = {n: each for n, each in self._siblings.items() if n not in published}

    def for_any_purpose(self) -> dict[str, str]:
        """Also those in any extra, group or requirements file, by the package's name."""
        lines = list(self.lines)
        for package in self.packages:
            lines += package.folder.all_text("*requirements*.txt", "requirements/*.txt").split("\n")
            lines += (
                x for each in (*package.groups.values(), *package.extras.values()) for x in each
            )
        plain = list(filter(is_from_registry, map(_clean, lines)))
        # A version that is meant for another Python says nothing, but the name still does.
        plain = [*(name_of(x) or "" for x in plain), *(x for x in plain if ";" not in x)]
        return {name: line for line in plain if (name := name_of(line)) and name not in self.own}

    def _expand(
        self,
        package: PythonPackage,
        folder: TreeFolder,
        lines: Iterable[str],
        only_limits: bool = False,
    ) -> Iterator[str]:
        """With `only_limits`, the lines are those of a file of constraints."""
        for line in (self._with_source(package, line) for line in map(_clean, lines) if line):
            if (include := _INCLUDE.fullmatch(line)) and "://" not in line:
                mark = CONSTRAINT if only_limits or include[1] in ("-c", "--constraint") else ""
                included = self._include(package, folder, include[2], mark)
                yield from (
                    mark + line.removeprefix(CONSTRAINT) if mark else line for line in included
                )
            elif links := _FIND_LINKS.fullmatch(line):
                yield f"--find-links {self._folder_of_links(folder, links[1])}"
            elif local := _LOCAL.fullmatch(line):
                yield from self._local(package.folder.into(local[1]), local[1], local[2] or "")
            elif requirement := parse(line):
                yield from self._by_name(requirement, line, only_limits)
            else:
                yield line

    def _by_name(self, requirement: Requirement, line: str, only_limits: bool) -> Iterator[str]:
        name, own = canonicalize_name(requirement.name), self._named(requirement.name)
        if own and name not in self.linked_siblings:
            yield from self._extras(own, requirement.extras)
        elif name in self._siblings and not only_limits:
            self._of_siblings.append(requirement)
            extras = ",".join(sorted(requirement.extras))
            yield from self._local(self._siblings[name].folder, line, extras)
        else:
            yield line

    @property
    def linked_siblings(self) -> set[str]:
        """The names of other projects of the repository that stand in for their releases."""
        return {canonicalize_name(each.name) for each in self._of_siblings}

    def _with_source(self, package: PythonPackage, line: str) -> str:
        """A member of a uv workspace also has the sources of its root."""
        requirement, root = parse(line), self.packages[0]
        if requirement is None:
            return line
        name, extras = canonicalize_name(requirement.name), sorted(requirement.extras)
        owner = package if _source(package, name) else root
        source = dict(_source(owner, name), extras=extras)
        if source.get("workspace") and not self._named(name):
            patterns = strings(root.pyproject, "tool", "uv", "workspace", "members")
            files = root.folder.find(*(f"/{join(each)}/pyproject.toml" for each in patterns))
            members = (PythonPackage(root.folder.into(posixpath.dirname(f))) for f in files)
            folders = (member.folder.root for member in members if member.name == name)
            source["path"] = package.folder.path_to(next(folders, join(root.folder.root, name)))
        elif "path" in source:
            source["path"] = package.folder.path_to(join(owner.folder.root, str(source["path"])))
        if requirement.marker:
            source["markers"] = str(requirement.marker)
        return from_poetry({name: source})[0] if {"git", "url", "path"} & source.keys() else line

    def _folder_of_links(self, folder: TreeFolder, place: str) -> str:
        """As with pip, a folder beside the requirements file comes before one in the root."""
        if ":" in place or place.startswith("/"):
            return place
        start = folder if folder.into(place).paths else self.packages[0].folder
        return join(WORKSPACE, start.root, place)  # uv would look beside its temporary file

    def _named(self, name: str) -> PythonPackage | None:
        return next((p for p in self.packages if p.name == canonicalize_name(name)), None)

    def _local(self, folder: TreeFolder, line: str, extras: str) -> Iterator[str]:
        """A package in the repository is linked from each tree, since a cached copy goes stale."""
        package = next((p for p in self.packages if p.folder.root == folder.root), None)
        if package is None and folder.has("pyproject.toml", "setup.py"):
            package = PythonPackage(folder)
            self.packages.append(package)
            yield from self._expand(package, folder, package.dependencies)
        yield from self._extras(package, extras.split(",")) if package else [line]

    def _include(
        self, package: PythonPackage, folder: TreeFolder, path: str, mark: str
    ) -> Iterator[str]:
        file = join(folder.root, path)
        if self._first_time(file, mark) and not file.startswith(("../", "/")):
            lines = folder.top.text(file).replace("\\\n", " ").splitlines()
            yield from self._expand(
                package, folder.top.into(posixpath.dirname(file)), lines, bool(mark)
            )

    def _extras(self, package: PythonPackage, names: Iterable[str]) -> Iterator[str]:
        for name in (canonicalize_name(name.strip()) for name in names):
            if self._first_time(package.folder.root, f"[{name}]"):
                yield from self._expand(package, package.folder, package.extras.get(name, ()))

    def _first_time(self, *key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _clean(line: str) -> str:
    line = _AFTER_A_REQUIREMENT.sub("", re.sub(r"(^|\s)#.*", "", line).strip())
    if found := _IN_PROJECT.fullmatch(line):  # as PDM writes a path
        return f"./{found[2]}{found[1] or found[3] or ''}"
    return "" if line == "--require-hashes" else re.sub(r"^-e\s+(?=\w+\+)", "", line)


def _source(package: PythonPackage, name: str) -> dict[str, Any]:
    sources = table(package.pyproject, "tool", "uv", "sources")
    return next((table(sources, key) for key in sources if canonicalize_name(key) == name), {})
