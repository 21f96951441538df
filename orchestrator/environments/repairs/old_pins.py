"""Python packages that a project pins at a release too old to build or to load. Pure.

Neither gets a repair, since a later release is not what the project runs on.
"""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from orchestrator.environments.repairs.python_errors import package_names
from orchestrator.environments.repairs.repair import Cause, in_project_file
from orchestrator.toolchains.python.requirements import EXACT, name_of

_FAILED_BUILD = re.compile(r"Failed to build|build backend|build environment|Build failures")
_BUILD_ERROR = re.compile(r"(?:fatal error|\berror|\w*Error): (?!Failed to build|command ).{1,200}")
_PLACE = re.compile(r'(\S+\.py)(?::|", line )\d+[:,]?( in \S+)?')
_PACKAGE = re.compile(r"/site-packages/(\w+)")
_TOO_OLD = re.compile(
    r"^(?:E +)?(Import|ModuleNotFound|Syntax|Attribute|Type)Error: ", re.MULTILINE
)


def unbuilt_pin(text: str, requirement: str) -> list[Cause]:
    if not (_FAILED_BUILD.search(" ".join(text.split())) and EXACT.fullmatch(requirement)):
        return []
    said = next((f": {error.strip()}" for error in _BUILD_ERROR.findall(text)), ".")
    return [Cause(f"It cannot be built{said}", _later_than(requirement))]


def unloadable_pin(text: str, requirements: Iterable[str]) -> Cause | None:
    """For an error that arose while Python imported a package that `requirements` pin."""
    path, function = ("", "") if not (places := _PLACE.findall(text)) else places[-1]
    package = _PACKAGE.search(path)
    # A syntax error names its file, and no function.
    is_on_import = function == " in <module>" or (not function and "SyntaxError: " in text)
    if not (package and is_on_import and _TOO_OLD.search(text)):
        return None
    names = {*map(canonicalize_name, package_names(package[1]))}
    pin = next((x for x in requirements if EXACT.fullmatch(x) and name_of(x) in names), None)
    return Cause(f"{pin} fails as it is imported.", _later_than(pin)) if pin else None


def _later_than(pin: str) -> str:
    return f"Try a later release. {in_project_file('python_packages', [pin.replace('==', '>')])}"
