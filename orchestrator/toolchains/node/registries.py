"""The registries that a Node project names for its packages."""

import re

_REGISTRY = re.compile(
    r"""^[ \t]*["']?((?:@[^\s:=]+:)?registry)["']?[ \t]*=[ \t]*["']?([^\s"']+)""", re.M
)
_PUBLIC = r"registry\.(npmjs\.(org|com)|yarnpkg\.com)"

OWN_REGISTRY_FIRST = (
    "if grep -hsE '^(registry|npmRegistryServer)\\b' .npmrc .yarnrc .yarnrc.yml bunfig.toml | "
    f"grep -qvE '{_PUBLIC}'; then "
    "unset NPM_CONFIG_REGISTRY npm_config_registry YARN_NPM_REGISTRY_SERVER; fi"
)
"""A command. The operator's mirror stands for the public registry, and not for the project's."""


def registry_lines(npmrc: str) -> str:
    """Of an .npmrc only the addresses, with no login in them and no variable to fill in."""
    return "".join(
        f"{key}={re.sub(r'(?<=//)[^/]*@|[?].*|[$]', '', address)}\n"
        for key, address in _REGISTRY.findall(npmrc)
        if not re.match(rf"https?://{_PUBLIC}/?$", address)
    )
