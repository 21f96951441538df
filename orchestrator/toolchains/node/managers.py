"""A project's package manager: its release in the image, its settings, and how it runs a script."""

from collections.abc import Sequence

from orchestrator.toolchains.manifests import dig
from orchestrator.toolchains.node.packages import NodePackage
from orchestrator.toolchains.node.version import allows_major
from orchestrator.toolchains.versions import numbers

_PNPM_MAJORS = (10, 9, 11, 8, 7)
"""In the order of preference."""
_PNPM_BY_LOCKFILE = {5: 7, 6: 8}


def conda_package(roots: Sequence[NodePackage]) -> str:
    """Empty for npm, which comes with Node."""
    root = next((each for each in roots if each.manager != "npm"), None)
    if root is None:
        return ""
    if root.manager == "pnpm":
        return f"pnpm={_pnpm_major(root)}"
    if root.manager == "yarn":
        named = numbers(root.named_manager[1])
        return "yarn=1" if not root.is_berry else f"yarn={named[0]}" if named else "yarn>=2"
    return "bun"


def _pnpm_major(root: NodePackage) -> int:
    locked = numbers(root.folder.text("pnpm-lock.yaml")[:40]) or (0,)
    engines = str(dig(root.manifest, "engines", "pnpm") or "")
    named = root.named_manager[1].partition("+")[0]
    majors = (_PNPM_BY_LOCKFILE.get(locked[0], _PNPM_MAJORS[0]), *_PNPM_MAJORS, *numbers(named)[:1])
    fitting = [major for major in majors if allows_major(named, major)] or [majors[0]]
    return next((major for major in fitting if allows_major(engines, major)), fitting[0])


def offline_settings(roots: Sequence[NodePackage], scratch: str) -> dict[str, str]:
    """Each would otherwise download the very release that the project pins, or refuse to start."""
    env = {"npm_config_offline": "true", "pnpm_config_verify_deps_before_run": "false"}
    for root in roots:
        if root.manager == "pnpm":
            env |= {  # in capitals, which pnpm passes on to a pnpm that a script starts
                "NPM_CONFIG_MANAGE_PACKAGE_MANAGER_VERSIONS": "false",
                "NPM_CONFIG_PACKAGE_MANAGER_STRICT": "false",
                "NPM_CONFIG_VERIFY_DEPS_BEFORE_RUN": "false",
                "pnpm_config_pm_on_fail": "ignore",
            }
        elif root.is_berry:
            env["YARN_NODE_LINKER"] = "node-modules"
            env["YARN_INSTALL_STATE_PATH"] = f"{scratch}/install-state.gz"
        elif root.manager == "yarn" and not any(each.is_berry for each in roots):
            env["YARN_IGNORE_ENGINES"] = "true"
        if root.manager == "yarn":
            env["YARN_IGNORE_PATH"] = (
                "1"  # the image has Yarn, and a copy here is the project's code
            )
        if "devEngines" in root.manifest and root.manager != "pnpm":
            env["npm_config_force"] = "true"
    return env


def script_command(root: NodePackage, name: str) -> str:
    if name == "test" and root.manager != "bun":
        return f"{root.manager} test"
    return f"{root.manager} run {name}"
