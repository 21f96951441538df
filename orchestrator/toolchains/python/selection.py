"""Which of a package's extras, groups and requirements files its tests need."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from packaging.utils import canonicalize_name

from orchestrator.toolchains.folders import TreeFolder, within
from orchestrator.toolchains.manifests import dig, read_toml, strings, table
from orchestrator.toolchains.python.lockfiles import LOCKFILES
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.poetry import from_poetry
from orchestrator.toolchains.python.tasks.task import TEST_NAMES, Task

DEV_NAMES = ("dev", "develop", "development", "devel", "ci")

_MAIN = ("", "base", "common", "main", "runtime", "default", "core", "app")
_DEPLOYED = ("prod", "production")
_SERVER = ("server", "backend", "api", "web")
_OTHER_JOB = re.compile(r"doc|lint|typ|mypy|style|format|release|bench|build|deploy|notebook")
_SUFFIXES = ("txt", "pip", "in")
_SAY_NOTHING = ("", "d", "reqs", "requirements", "pip")


def declared(package: PythonPackage, task: Task) -> list[str]:
    """Lines as in a requirements file: what the code needs, and what its tests do."""
    files = _requirements_files(package.folder)
    # The setup.py of a Django site often lists only a part, and with no versions.
    may_lack_some = package.manage_script and package.folder.has("setup.py")
    has_list = package.folder.has("Pipfile") or (package.dependencies and not may_lack_some)
    if not (files or has_list):
        files = _beside_the_dockerfiles_requirements(package.folder) or _above(package)
    sets = dict(files)
    for name, lines in (*package.extras.items(), *package.groups.items()):
        sets[name] = [*sets.get(name, ()), *lines]
    pipfile = from_poetry(table(read_toml(package.folder.text("Pipfile")), "packages"))
    main = _of(files, _MAIN) or _of(files, _DEPLOYED)
    if not (main or pipfile or package.dependencies):  # an application may keep them all in a group
        main = _of(package.groups, (*_MAIN, *_DEPLOYED, *_SERVER))
    for_tests = [
        *task.requirements,
        *_of(package.extras, task.extras),
        *_of(package.groups, task.groups),
        *_of(sets, TEST_NAMES),
    ]
    for_development = _of(sets, DEV_NAMES) or _of(files, ["local"])
    # A lockfile shows that they can be installed together, and Django's settings name dev tools.
    task_lists_all = task.runs_tests and (task.deps or task.groups)
    lacks_runner = _names_pytest(package, for_development) > _names_pytest(package, for_tests)
    if (is_application(package) and not task_lists_all) or lacks_runner or not for_tests:
        for_tests += for_development + _of(package.groups, _default_groups(package))
    if not _names_pytest(package, [*package.dependencies, *main, *for_tests]):
        others = (lines for name, lines in sorted(sets.items()) if not _OTHER_JOB.search(name))
        with_runner = [lines for lines in others if _names_pytest(package, lines)]
        smallest = min(with_runner, key=len) if with_runner else []
        for_tests += smallest
    return [*package.dependencies, *pipfile, *main, *for_tests]


def main_package(packages: Sequence[PythonPackage], base: TreeFolder) -> PythonPackage:
    """The root if it has a lockfile, or else the one with the most Python files of its own.

    A root may hold no more than a linter's settings. `base` is the repository without the patch.
    """
    root = packages[0]
    if len(packages) == 1 or base.into(root.folder.root).has(*LOCKFILES):
        return root
    innermost_first = sorted((each.folder.root for each in packages), key=len, reverse=True)
    owners = Counter(
        next((folder for folder in innermost_first if within(path, folder)), None)
        for path in base.matching("*.py")
    )
    return max(packages, key=lambda package: owners[package.folder.root])


def is_application(package: PythonPackage) -> bool:
    return package.folder.has(*LOCKFILES) or package.manage_script is not None


def _of(sets: Mapping[str, list[str]], names: Iterable[str]) -> list[str]:
    return [line for name in names for line in sets.get(canonicalize_name(name), ())]


def _default_groups(package: PythonPackage) -> list[str]:
    """Those that `uv sync`, `poetry install` or `pdm install` would bring."""
    tool = table(package.pyproject, "tool")
    poetry = table(package.poetry, "group")
    names = [
        *strings(tool, "uv", "default-groups"),
        *(name for name, group in poetry.items() if not dig(group, "optional")),
        *table(tool, "pdm", "dev-dependencies"),
        *(package.groups if dig(tool, "uv", "default-groups") == "all" else ()),
    ]
    return [name for name in names if not _OTHER_JOB.search(name)]


def _names_pytest(package: PythonPackage, lines: Iterable[str]) -> bool:
    texts = (package.folder.text(line[3:]) if line.startswith("-r ") else line for line in lines)
    return any(re.search(r"^pytest\b", text, re.MULTILINE | re.IGNORECASE) for text in texts)


def _beside_the_dockerfiles_requirements(project: TreeFolder) -> dict[str, list[str]]:
    """For a project that keeps them in a folder of its own choice, such as `config/`."""
    words = {word.lstrip("./") for word in project.dockerfile.split()}
    copied = (path for path in project.find("/*/**/*requirements*.txt") if path in words)
    folder = next(map(posixpath.dirname, copied), None)
    return _requirements_files(project.into(folder), f"{folder}/") if folder else {}


def _above(package: PythonPackage) -> dict[str, list[str]]:
    """A Django site may lie in a subfolder, and its requirements in the folder around that."""
    is_nested = package.manage_script and package.folder.root
    return _requirements_files(package.folder.into(".."), "../") if is_nested else {}


def _requirements_files(folder: TreeFolder, prefix: str = "") -> dict[str, list[str]]:
    """By purpose: `requirements-dev.txt`, `reqs/dev.txt` and `reqs/dev/dev.txt` are all `dev`."""
    folders = "|".join((*TEST_NAMES, *DEV_NAMES))
    shape = re.compile(
        rf"(({folders})/)?((requirements|reqs|\.requirements)(\.d)?/[^/]+|[^/]*requirements[^/]*)"
        r"|(requirements|reqs)/(?P<own>[^/]+)/((?P=own)|requirements)\.\w+"
    )
    found: dict[str, list[str]] = {}
    for suffix in _SUFFIXES:
        paths = (p for p in folder.find(f"*.{suffix}") if shape.fullmatch(p))
        of_suffix: dict[str, list[str]] = {}
        for path in paths:
            words = re.split(r"[-_./]+", posixpath.splitext(path)[0].lower())
            words = [*dict.fromkeys(w for w in words if w not in _SAY_NOTHING)]
            if len(words) == 2 and words[1] in (*_MAIN, *TEST_NAMES, *DEV_NAMES) and "/" in path:
                words = words[:1] if words[0] in (*TEST_NAMES, *DEV_NAMES) else words
            of_suffix.setdefault("-".join(words), []).append(f"-r {prefix}{path}")
        found = of_suffix | found  # a compiled file comes before its source
    return found
