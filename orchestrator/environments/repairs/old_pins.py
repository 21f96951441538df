"""Python packages that a project pins at a release too old to build or to load. Pure.

Neither gets a repair, since a later release is not what the project runs on.
"""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from orchestrator.environments.repairs.python_errors import package_names
from orchestrator.environments.repairs.repair import Cause, in_project_file
from orchestrator.environments.repairs.tracebacks import frames
from orchestrator.toolchains.python.requirement_lines import EXACT, is_from_registry, name_of

_FAILED_BUILD = re.compile(r"Failed to build|build backend|build environment|Build failures")
_BUILD_ERROR = re.compile(r"(?:fatal error|\berror|\w*Error): (?!Failed to build|command ).{1,200}")
_IN_ITS_PLACE = re.compile(r"Installed in its place: ([\w.-]+==[\w.!+]+)\Z", re.ASCII)
_LACKS_A_NAME = re.compile(r"cannot import name '(\w+)' from '[\w.]+' \(\S*/site-packages/(\w+)")
FOR_AN_OLDER_PYTHON = re.compile(r"/site-packages/(\w+)\S*\.so: undefined symbol: _?Py")
"""Its compiled code calls what this Python no longer has."""
_REFUSED_AS_TOO_OLD = re.compile(r"\), Requirement\.parse\('([\w.-]+)>=?[\d.]+'\)")
_TOO_OLD = re.compile(
    r"^(?:E +)?(Import|ModuleNotFound|Syntax|Attribute|Type)Error: ", re.MULTILINE
)


def unbuilt_pin(text: str, requirement: str) -> list[Cause]:
    if not (_FAILED_BUILD.search(" ".join(text.split())) and is_from_registry(requirement)):
        return []
    said = next((f": {error.strip()}" for error in _BUILD_ERROR.findall(text)), ".")
    remedy = (
        "Allow a later release in the project's manifest, or name the Python of its time under "
        "`python` in .expert-council.yaml."
    )
    is_pin = EXACT.fullmatch(requirement)
    return [Cause(f"It cannot be built{said}", _later_than(requirement) if is_pin else remedy)]


def with_other_release(cause: Cause, text: str) -> Cause:
    """Where one was installed in its place, the user can choose that one."""
    if not (found := _IN_ITS_PLACE.search(text.strip())):
        return cause
    key = in_project_file("python_packages", [found[1]])
    return Cause(cause.text, f"{found[1]} was installed in its place, and may do. {key}")


def unloadable_pin(text: str, requirements: Iterable[str]) -> Cause | None:
    """For an error that arose while Python imported a package that `requirements` pin."""
    if compiled := FOR_AN_OLDER_PYTHON.search(text):
        candidates, what = package_names(compiled[1]), "is made for an older Python"
    elif failing := _module_that_fails(text):
        candidates, what = package_names(failing), "fails as it is imported"
    elif lacking := _LACKS_A_NAME.search(text):
        candidates, what = package_names(lacking[2]), f"has no {lacking[1]}"
    elif refused := _REFUSED_AS_TOO_OLD.search(text):
        candidates, what = [refused[1]], "is older than another package needs"
    else:
        return None
    names = {*map(canonicalize_name, candidates)}
    pin = next((x for x in requirements if EXACT.fullmatch(x) and name_of(x) in names), None)
    return Cause(f"{pin} {what}.", _later_than(pin)) if pin else None


def _module_that_fails(text: str) -> str | None:
    last = next(reversed(frames(text)), None)
    if last is None or not _TOO_OLD.search(text):
        return None
    is_on_import = last.function == "<module>" or (not last.function and "SyntaxError: " in text)
    return last.package if is_on_import else None


def _later_than(pin: str) -> str:
    return f"Try a later release. {in_project_file('python_packages', [pin.replace('==', '>')])}"
