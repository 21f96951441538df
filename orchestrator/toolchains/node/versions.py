"""The releases of Node and of the package manager that a project asks for."""

import re

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.common import numbers, pinned
from orchestrator.toolchains.node.packages import Package
from orchestrator.toolchains.sections import dig

_DEFAULT = 24
_MAJORS = (_DEFAULT, 22, 20, 18, 26, 25, 16, 14, 12)
"""In the order of preference."""
_LTS = {"gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_BOUND = re.compile(r"(>=|<=|>|<|)\s*[=^~v]*(\d{1,4})((?:\.[\dx*]+)*)", re.ASCII)
_PNPM_BY_LOCKFILE = {5: 7, 6: 8}


def node_recipe(root: Package) -> tuple[Recipe, tuple[str, ...]]:
    pin = pinned(root.folder, "nodejs|node", ".nvmrc", ".node-version").lower()
    wish = pin or str(dig(root.manifest, "volta", "node") or "")
    wish = wish or str(dig(root.manifest, "engines", "node") or "")
    exact = numbers(pin) or (_LTS.get(pin.removeprefix("lts/")),)
    major = exact[0] or next((major for major in _MAJORS if _allows(wish, major)), None)
    args = {"NODE_VERSION": f"={major}"} if major not in (None, _DEFAULT) else {}
    risks = () if major else (f"The project asks for Node {wish}; Node {_DEFAULT} is used.",)
    args |= {"MANAGER": manager} if (manager := _manager(root)) else {}
    return Recipe("node", args), risks


def _allows(wish: str, major: int) -> bool:
    """Whether some release of `major` lies in an npm range."""
    alternatives = re.sub(r"(\S+)\s+-\s+", r">=\1 <=", wish).split("||")
    return any(
        all(_within(major, sign, int(bound), rest) for sign, bound, rest in _BOUND.findall(each))
        for each in alternatives
    )


def _within(major: int, sign: str, bound: int, rest: str) -> bool:
    if major == bound:
        return {"<": bool(rest.strip(".0x*")), ">": bool(rest.strip(".x*"))}.get(sign, True)
    return sign.startswith(">" if major > bound else "<")


def _manager(root: Package) -> str:
    """As a conda-forge package. npm comes with Node."""
    named = numbers(str(root.manifest.get("packageManager")))
    if root.manager == "yarn":
        # Yarn 1 hands over to a release that is checked in.
        if not root.is_berry or "yarnPath" in root.folder.text(".yarnrc.yml"):
            return "yarn=1"
        return f"yarn={named[0]}" if named else "yarn>=2"
    if root.manager == "pnpm":
        locked = numbers(root.folder.text("pnpm-lock.yaml")[:40]) or (0,)
        return f"pnpm={named[0] if named else _PNPM_BY_LOCKFILE.get(locked[0], 10)}"
    return "bun" if root.manager == "bun" else ""
