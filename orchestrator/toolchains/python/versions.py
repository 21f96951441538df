"""Which Python a project asks for, and which version it takes itself to have."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.packages import Package
from orchestrator.toolchains.python.poetry import specifiers

_DEBIANS = "3.11.2"
_BY_PREFERENCE = ("3.11", "3.12", "3.13", "3.14", "3.15", "3.10", "3.9", "3.8")
_TAKES_VERSION = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


def python_recipe(package: Package) -> tuple[Recipe, tuple[str, ...]]:
    """The image, and a risk if it is not what was asked for."""
    wish = _pinned(package.folder) or package.requires_python
    if _fits([_DEBIANS], wish):
        return Recipe("python"), ()
    version = next(
        (v for v in _BY_PREFERENCE if _fits([f"{v}.{n}" for n in range(30)], wish)), None
    )
    if version is None:
        risk = f"The project asks for Python {wish}, which is not on offer; {_DEBIANS} is used."
        return Recipe("python"), (risk,)
    return Recipe("python", {"PYTHON_VERSION": version}), ()


def version_variables(package: Package, tag: str | None) -> dict[str, str]:
    """The container's git has no tags, so a build that asks it would get `0.1.dev1`."""
    released = re.search(r"^Version: (\S+)", package.folder.text("PKG-INFO"), re.MULTILINE)
    tagged = re.search(r"\d+(\.\d+)+\S*|(?<=^v)\d+$", tag or "")
    for match in filter(None, (tagged and tagged[0], released and released[1])):
        try:
            return dict.fromkeys(_TAKES_VERSION, str(Version(match)))
        except InvalidVersion:
            continue
    return {}


def _pinned(folder: TreeFolder) -> str:
    for place in (folder, TreeFolder(folder.tree)):
        text = place.text(".python-version")
        tools = re.search(r"^python\s+(\S+)", place.text(".tool-versions"), re.MULTILINE)
        words = re.sub(r"#.*", "", text).split() or ([tools[1]] if tools else [])
        if words and (match := re.match(r"(?:cpython[-@]|python)?(\d+\.\d+)", words[0])):
            return f"{match[1]}.*"
        if words and words[0].startswith(("pypy", "graalpy", "jython")):
            return words[0]
    return ""


def _fits(versions: list[str], wish: str) -> bool:
    if wish[:1].isalpha():
        return False
    try:
        choices = [SpecifierSet(",".join(specifiers(part))) for part in wish.split("||")]
    except InvalidSpecifier:
        return False
    return any(version in choice for choice in choices for version in versions)
