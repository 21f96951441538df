"""The install: the manifests are installed in the volume, and only node_modules is kept."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.base import Install, InstallStep, ProjectContext, StepKind
from orchestrator.toolchains.folders import decode, join
from orchestrator.toolchains.install_inputs import from_base, lock_requirements, vet
from orchestrator.toolchains.manifests import all_strings, read_json, table
from orchestrator.toolchains.node.packages import KINDS, LOCKFILES, NodePackage
from orchestrator.toolchains.node.registries import PUBLIC_REGISTRY, with_its_registry

_COMMANDS = {
    "npm": "npm install --ignore-scripts --no-audit --no-fund --include=dev",
    "pnpm": "pnpm install --ignore-scripts --no-frozen-lockfile",
    "yarn": "yarn install --ignore-scripts --ignore-engines --non-interactive",
    "berry": "yarn install --mode=skip-build --no-immutable",
    "bun": "bun install --ignore-scripts",
}
_PATCH_DECIDES = (*KINDS, "name", "version", "bin", "workspaces", "overrides", "resolutions")
_NAMED_INPUTS = (".tgz", ".tar.gz", ".tar", ".patch")
_BASE_DECIDES = ("pnpm", "patchedDependencies", "catalog", "catalogs")
_SETTINGS = (
    ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".pnpmfile.cjs", "pnpm-workspace.yaml",
    "bun.lockb", "patches/", "**/.yarn/patches/", "*.tgz", "*.tar.gz", "*.tar", "*.patch",
    ".pnpmfile.mjs", "**/.yarn/plugins/", "**/.yarn/cache/",
)  # fmt: skip
# Settings that run the project's code, or that put a variable into an address of its choice.
_HOOKS = re.compile(
    r"\$\{|^[^#\n]*\$\w|pnpmfile|configDependencies|scanner|\bplugins\b|injectEnvironmentFiles"
    r"""|^\W*(git|(script-?)?shell|node-?options|--\S+|env\b)\W*[=:\s]""",
    re.IGNORECASE | re.MULTILINE,
)
_HOOKED_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pnpm-workspace.yaml")
_RUN_BY_INSTALLS = re.compile(r"(pre|post)?(install|prepare|publish|pack|dependencies)|pnpm:.*")
_FROM_HERE = re.compile(r"(npm:(@[\w.-]+/)?[\w.-]+@?)?[^:/\\]*|(workspace|catalog|file|link):[^:]*")
_LOCKED_PLACE = re.compile(
    r"""(?:"resolved":|\bresolved|tarball:|repo:|resolution:)\s*"?(?:[^"\s]*@)?([a-z+]+:[/\w.:-]*?)"""
    r"""(?<=\w)[/"\s]|\["[^"]*@((?:git|https?)[^"]*)"|", "(https?://[^/"]*)"""
)
_REGISTRY = re.compile(
    r"""^[ \t]*["']?((?:@[^\s:=]+:)?registry)["']?[ \t]*=[ \t]*["']?([^\s"']+)""", re.M
)

# By default npm waits 70 seconds before it gives up on a registry that does not answer.
_NPM_SETTINGS = {
    "npm_config_offline": "false",
    "npm_config_fetch_retry_mintimeout": "1000",
    "npm_config_fetch_retry_maxtimeout": "5000",
}

NPM_HAS_FINISHED = '! grep -rqs "Exit handler never called" "$npm_config_cache/_logs"'
"""A command. Where downloads fail, npm 10 leaves empty packages and still exits with 0."""


def node_install(
    site: ProjectContext, roots: Sequence[NodePackage], hooks: str
) -> tuple[Install, tuple[str, ...]]:
    """`roots` are the packages that have an install of their own."""
    manifests = vet(site, ["package.json"], _places)
    locks = [name for name in LOCKFILES if name not in _SETTINGS]
    locked = vet(site, locks, _locked_places)
    inputs = manifests | locked | from_base(site, *_SETTINGS)
    files = inputs.files | {
        path: _only_requirements(site.base.text(path), decode(content))
        for path, content in manifests.files.items()
    }
    files = (
        dict.fromkeys(_commands_of(site, manifests.files), b"") | _hook_files(site, files) | files
    )
    commands = [_COMMANDS["berry" if root.is_berry else root.manager] for root in roots]
    tree, cache = f"{site.deps}/.expert-council/tree", f"{site.deps}/.expert-council/cache"
    # Only one node_modules can be mounted, so it is that of the package which needs most.
    home = max(roots, key=lambda root: len(root.dependencies) + 1000 * root.has_workspaces)
    tool = f"{site.scratch}/node_modules.cjs"
    steps = (
        f"mkdir -p {tree} && tar -c --exclude=.git --exclude=node_modules . | tar -x -C {tree}",
        *(
            f"(cd {tree}/{shlex.quote(root.place)} && {with_its_registry(command, root)})"
            for root, command in zip(roots, commands, strict=True)
        ),
        NPM_HAS_FINISHED,
        f"rm -rf {cache}",
        f"COUNCIL_NODE_MODULES={site.deps} node {tool} keep {shlex.quote(home.place or '.')}",
    )
    caches = (
        "npm_config_cache", "npm_config_store_dir", "pnpm_config_store_dir", "YARN_CACHE_FOLDER",
        "YARN_GLOBAL_FOLDER", "BUN_INSTALL_CACHE_DIR",
    )  # fmt: skip
    env = {name: f"{cache}/{name}" for name in caches} | _NPM_SETTINGS
    fetch = InstallStep(
        StepKind.HOOKED_FETCH if _is_hooked(files) else StepKind.FETCH, " && ".join(steps), env
    )
    wanted = {
        f"{name}@{version}"
        for content in manifests.files.values()
        for group in _requirements(decode(content))
        for name, version in table(group).items()
    }
    link = f"{volume_command(site, 'node_modules')} link whole"
    build = InstallStep(StepKind.BUILD, f"{link} && {volume_command(site, 'node_modules')} build")
    run_hooks = f"{link} && {volume_command(site, 'node_lifecycle')} first {shlex.quote(hooks)}"
    install = Install(
        steps=(fetch, build, *[InstallStep(StepKind.PROJECT_HOOK, run_hooks)] * bool(hooks)),
        files=files,
        label=commands[0],
        wanted=frozenset(wanted | lock_requirements(locked.files)),
        excerpts={join(root.place, ".npmrc"): registry_lines for root in roots},
        unwatched=("package.json", *LOCKFILES),  # they are in `files`
        also_at=(_beside(site), join(WORKSPACE, home.folder.root, "node_modules")),
    )
    return install, inputs.risks


def install_gaps(site: ProjectContext, packages: Sequence[NodePackage]) -> tuple[str, ...]:
    """What the patch changes of the packages' settings and sources, which the install ignores."""
    base, patched = site.base, site.patched
    places = [package.place for package in packages]
    manifests = [path for place in places if patched.has(path := join(place, "package.json"))]
    said = "".join(map(patched.text, [*manifests, "pnpm-workspace.yaml"]))
    # An archive or a patch file that no manifest names may be a test's data.
    settings = [
        path
        for path in sorted({*base.find(*_SETTINGS), *patched.find(*_SETTINGS)})
        if any(path == join(place, name) for place in places for name in _SETTINGS)
        or (path.endswith(_NAMED_INPUTS) and f"/{posixpath.basename(path)}" in said)
    ]
    changed = [path for path in settings if base.read(path) != patched.read(path)]
    locks = [f"/{join(place, name)}" for place in places for name in LOCKFILES]
    changed += vet(site, locks, _locked_places).refused
    known = {place for path in base.find("package.json") for place in _places(base.text(path))}
    for path in manifests:
        old, new = read_json(base.text(path)), read_json(text := patched.text(path))
        if not known.issuperset(_places(text)):
            changed.append(path)
        changed += (f"`{key}` in {path}" for key in _BASE_DECIDES if old.get(key) != new.get(key))
    return tuple(f"The install leaves out the changes to {what}." for what in changed)


def volume_command(site: ProjectContext, helper: str) -> str:
    """Starts a helper that works on the filled volume."""
    return f"COUNCIL_NODE_MODULES={_beside(site)} node {site.scratch}/{helper}.cjs"


def _beside(site: ProjectContext) -> str:
    """Where the tree has no room for the mount, packages find each other only under this name."""
    return f"{site.deps}-packages/node_modules"


def _is_hooked(files: dict[str, bytes]) -> bool:
    for path, content in files.items():
        name = posixpath.basename(path)
        if name.startswith(".pnpmfile") or (
            name in _HOOKED_FILES and _HOOKS.search(decode(content))
        ):
            return True
        if name in ("package.json", "yarn.lock") and re.search(rb'["@]exec:|configDep', content):
            return True
    return False


def _hook_files(site: ProjectContext, files: dict[str, bytes]) -> dict[str, bytes]:
    """The scripts that the settings and their hooks name."""
    hooks = (
        path for path in files if posixpath.basename(path).startswith((".pnpmfile", *_HOOKED_FILES))
    )
    return site.base.contents(
        join(posixpath.dirname(path), word + suffix)
        for path in hooks
        for word in re.findall(r"[\w@.-]*/[\w@./-]+|[\w.-]+\.[cm]?js\b", decode(files[path]))
        for suffix in ("", ".js")
        if re.search(r"\.([cm]?js|json)$", word + suffix) and ".yarn/releases/" not in word
    )


def _commands_of(site: ProjectContext, manifests: dict[str, bytes]) -> Iterator[str]:
    """A package manager links a workspace's command only if its file exists, even empty."""
    for path, content in manifests.items():
        named = read_json(decode(content)).get("bin")
        for file in named.values() if isinstance(named, dict) else [named]:
            if site.patched.has(place := join(posixpath.dirname(path), str(file))):
                yield place


def _requirements(text: str) -> list[Any]:
    manifest = read_json(text)
    return [manifest.get(key) for key in (*KINDS, "overrides", "resolutions")]


def _places(text: str) -> Iterator[str]:
    return (value for value in all_strings(_requirements(text)) if not _FROM_HERE.fullmatch(value))


def _locked_places(text: str) -> Iterator[str]:
    places = ("".join(groups) for groups in _LOCKED_PLACE.findall(text))
    return (place for place in places if not re.match("(npm|workspace|file|link|patch):", place))


def _only_requirements(base: str, patched: str) -> bytes:
    """The base's manifest with the patch's dependencies, and so none of the patch's scripts."""
    if not (after := read_json(patched)):
        return patched.encode()  # the package manager will say what is wrong with it
    kept = {key: value for key, value in read_json(base).items() if key not in _PATCH_DECIDES}
    if "scripts" in kept:  # some releases run a linked package's even when told not to
        kept["scripts"] = {
            n: s for n, s in table(kept, "scripts").items() if not _RUN_BY_INSTALLS.fullmatch(n)
        }
    for key in ("packageManager", "devEngines"):  # the image has them, and none may be fetched
        kept.pop(key, None)
    return json.dumps(kept | {key: after[key] for key in _PATCH_DECIDES if key in after}).encode()


def registry_lines(npmrc: str) -> str:
    """Of an .npmrc only the addresses, with no login in them and no variable to fill in."""
    return "".join(
        f"{key}={re.sub(r'(?<=//)[^/]*@|[?].*|[$]', '', address)}\n"
        for key, address in _REGISTRY.findall(npmrc)
        if not re.match(rf"https?://{PUBLIC_REGISTRY}/?$", address)
    )
