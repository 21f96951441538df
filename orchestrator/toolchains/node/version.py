"""Which Node a project gets, and whether that is the one that it asks for."""

import re

from orchestrator.toolchains.manifests import dig
from orchestrator.toolchains.node.packages import NodePackage
from orchestrator.toolchains.versions import numbers, pinned

DEFAULT_MAJOR = 24
_MAJORS = (DEFAULT_MAJOR, 22, 20, 18, 26, 25, 16, 14, 12)
"""In the order of preference."""
_LTS = {
    "argon": 4, "boron": 6, "carbon": 8, "dubnium": 10, "erbium": 12, "fermium": 14, "gallium": 16,
    "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24,
}  # fmt: skip
_BOUND = re.compile(r"(>=|<=|>|<|)\s*[=^~v]*(\d{1,4})((?:\.[\dx*]+)*)", re.ASCII)


def choose_major(root: NodePackage) -> int:
    """A pin comes before `engines`."""
    if pin := _pin(root):
        return pin if pin >= min(_MAJORS) else DEFAULT_MAJOR
    return next((major for major in _MAJORS if allows_major(_engines(root), major)), DEFAULT_MAJOR)


def version_gap(root: NodePackage, major: int) -> str | None:
    pin, engines = _pin(root), _engines(root)
    if pin and pin != major:
        return f"The project asks for Node {pin}; Node {major} is used."
    if not allows_major(engines, major):
        return f"The project asks for Node {engines}; Node {major} is used."
    return None


def _pin(root: NodePackage) -> int | None:
    """None for a name that moves, such as `lts/*`."""
    in_file = pinned(root.folder, "nodejs|node", ".nvmrc", ".node-version").lower()
    pin = in_file or str(dig(root.manifest, "volta", "node") or "")
    return next(iter(numbers(pin)), None) or _LTS.get(pin.removeprefix("lts/"))


def _engines(root: NodePackage) -> str:
    name, version = root.dev_engine("runtime")
    for_development = version if name == "node" else ""
    return for_development or str(dig(root.manifest, "engines", "node") or "")


def allows_major(requirement: str, major: int) -> bool:
    """Whether some release of `major` lies in an npm range."""
    alternatives = re.sub(r"(\S+)\s+-\s+", r">=\1 <=", requirement).split("||")
    return any(
        all(_within(major, sign, int(bound), rest) for sign, bound, rest in _BOUND.findall(each))
        for each in alternatives
    )


def _within(major: int, sign: str, bound: int, rest: str) -> bool:
    if major == bound:
        return {"<": bool(rest.strip(".0x*")), ">": bool(rest.strip(".x*"))}.get(sign, True)
    return sign.startswith(">" if major > bound else "<")
