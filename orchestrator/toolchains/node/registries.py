"""Which registry an install asks, and giving up soon on one that cannot be reached. Pure."""

from orchestrator.toolchains.node.packages import NodePackage

PUBLIC_REGISTRY = r"registry\.(npmjs\.(org|com)|yarnpkg\.com)"

# The operator's mirror stands for the public registry, and not for the project's.
_OWN_REGISTRY_FIRST = (
    "if grep -hsE '^(registry|npmRegistryServer)\\b' .npmrc .yarnrc .yarnrc.yml bunfig.toml "
    "pnpm-workspace.yaml | "
    f"grep -qvE '{PUBLIC_REGISTRY}'; then "
    "unset NPM_CONFIG_REGISTRY npm_config_registry PNPM_CONFIG_REGISTRY pnpm_config_registry "
    "YARN_NPM_REGISTRY_SERVER; fi"
)
_IS_UNREACHABLE = (
    "npm ping {} --fetch-retries=0 --fetch-timeout=5000 2>&1 | "
    "grep -qE 'ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH'"
).format
# Each locked package would be tried several times, which takes minutes. Even once takes a minute,
# so an install that is known to need the registry does not try.
_NO_RETRIES = (
    f"if {_IS_UNREACHABLE('')}; then "
    "export npm_config_fetch_retries=0 pnpm_config_fetch_retries=0 YARN_HTTP_RETRY=0; "
    f'if grep -qsE \'"resolved": "https://{PUBLIC_REGISTRY}/\' package-lock.json || '
    'grep -qsF "\\"resolved\\": \\"$(npm config get registry)" package-lock.json; '
    "then export npm_config_offline=true; fi; "
    "if grep -qs '^  resolution: .*@npm:' yarn.lock && ! grep -qsE 'Registry|Proxy' .yarnrc.yml; "
    "then export YARN_ENABLE_NETWORK=0; fi; fi"
)
_MOST_LOCKED_HOST = (
    "grep -soE '^ +resolved \"https?://[[:alnum:].:-]+/' yarn.lock | cut -d'\"' -f2 | "
    "sort | uniq -c | sort -n | tail -n 1 | grep -o 'http.*'"
)
# Yarn 1 has no setting for retries, and fetches from the addresses in its lockfile. Offline, it
# still takes the packages that the project has committed. npm does not know Yarn's own proxy.
_OFFLINE_OPTION = (
    f"$(host=$({_MOST_LOCKED_HOST}) && ! grep -qs proxy .yarnrc && "
    f"{_IS_UNREACHABLE('--registry=$host')} && echo --offline)"
)


def with_its_registry(install: str, root: NodePackage) -> str:
    """The shell command that runs `install` in the folder of `root`."""
    if root.manager == "yarn" and not root.is_berry:
        return f"{_OWN_REGISTRY_FIRST} && {install} {_OFFLINE_OPTION}"
    return f"{_OWN_REGISTRY_FIRST} && {_NO_RETRIES} && {install}"
