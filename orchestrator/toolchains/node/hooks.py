"""The project's own install hooks, such as `postinstall`, which run without the network."""

import json
import re
from collections.abc import Iterator, Sequence

from orchestrator.support.files import digest
from orchestrator.toolchains.node.packages import NodePackage
from orchestrator.toolchains.shell import run_scripts

HOOKS = ("preinstall", "install", "postinstall", "prepare")

# These set up git, guard against another manager, ask for money, or install what is installed.
_NEEDLESS = re.compile(
    r"\b(husky|lefthook|simple-git-hooks|pre-commit|hooksPath|only-allow|opencollective)\b"
    r"|\b(npm|pnpm|yarn|bun)\b.*\s(ci|i|install)(\s|$)|\blerna bootstrap|&& *yarn *$"
)
_KEEPS_STATE = re.compile(r"""["'(;|]|\b(cd|export|source|if)\b""")
_BUILD = re.compile(r"(npm|pnpm|yarn|bun)( run)? build")


def hooks_of(packages: Sequence[NodePackage]) -> str:
    """JSON for `node_lifecycle.cjs`. Empty if there are none."""
    hooks = [
        {
            "place": package.place or ".",
            "name": name,
            "command": command,
            # An edit to the script makes the install again, even if it has changed nothing so far.
            "scripts": digest(package.folder.contents(run_scripts(command, package.folder))),
        }
        for package in packages
        for name in HOOKS
        for command in _commands(package, name)
    ]
    return json.dumps(hooks) if hooks else ""


def _commands(package: NodePackage, hook: str) -> Iterator[str]:
    """Apart where that is safe, since one may write into node_modules and the next beside it."""
    script = package.script(hook)
    for command in map(str.strip, [script] if _KEEPS_STATE.search(script) else script.split("&&")):
        is_built_anyway = package.needs_building and _BUILD.fullmatch(command)
        if command and not is_built_anyway and not _NEEDLESS.search(command):
            yield command
