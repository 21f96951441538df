"""What the package.json files of a project say."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from orchestrator.config.documents import parse_foreign_yaml
from orchestrator.toolchains.folders import TreeFolder, join, matcher
from orchestrator.toolchains.manifests import all_strings, dig, read_json, strings, table
from orchestrator.toolchains.versions import numbers

KINDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
LOCKFILES = {
    "pnpm-lock.yaml": "pnpm", "pnpm-workspace.yaml": "pnpm", "bun.lock": "bun", "bun.lockb": "bun",
    "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm",
}  # fmt: skip


@dataclass(frozen=True)
class NodePackage:
    """A folder with a package.json."""

    folder: TreeFolder
    place: str
    """From the project's root."""

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_json(self.folder.text("package.json"))

    @property
    def dependencies(self) -> set[str]:
        return {name for kind in KINDS for name in table(self.manifest, kind)}

    def dev_engine(self, kind: str) -> tuple[str, str]:
        """The name and the version. Of several, the first."""
        given = dig(self.manifest, "devEngines", kind)
        first = given[0] if isinstance(given, list) and given else given
        return str(dig(first, "name") or ""), str(dig(first, "version") or "")

    @property
    def named_manager(self) -> tuple[str, str]:
        name, _, version = str(self.manifest.get("packageManager") or "").partition("@")
        return (name, version) if name else self.dev_engine("packageManager")

    @property
    def manager(self) -> str:
        named = self.named_manager[0]
        locked = (manager for file, manager in LOCKFILES.items() if self.folder.has(file))
        return named if named in LOCKFILES.values() else next(locked, "npm")

    @property
    def is_berry(self) -> bool:
        """Whether it is made for Yarn 2 or later."""
        is_named = numbers(self.named_manager[1]) >= (2,)
        is_locked = "\n__metadata:" in self.folder.text("yarn.lock")
        return self.manager == "yarn" and (is_named or is_locked)

    def script(self, name: str) -> str:
        text = table(self.manifest, "scripts").get(name)
        return text if isinstance(text, str) and "no test specified" not in text else ""

    @property
    def script_names(self) -> list[str]:
        return list(table(self.manifest, "scripts"))

    @property
    def test_scripts(self) -> list[str]:
        """All that `npm test` runs."""
        return self._with_called(["test", "pretest", "posttest"])

    def expanded(self, name: str) -> str:
        """A script, with the scripts that it calls."""
        return "\n".join(self._with_called([name]))

    def _with_called(self, names: list[str]) -> list[str]:
        for each in names:
            words = re.findall(r"[\w:.-]+", self.script(each))
            names += [word for word in dict.fromkeys(words) if word not in names]
        return list(filter(None, map(self.script, names)))

    @property
    def has_workspaces(self) -> bool:
        return "workspaces" in self.manifest or self.folder.has("pnpm-workspace.yaml")

    def holds(self, other: "NodePackage") -> bool:
        """Whether `other` is one of its workspaces."""
        patterns = strings(self.manifest, "workspaces")
        patterns += strings(self.manifest, "workspaces", "packages")
        with suppress(ValueError):
            patterns += strings(
                parse_foreign_yaml(self.folder.text("pnpm-workspace.yaml")), "packages"
            )
        anchored = (
            f"{'!' * each.startswith('!')}/{join(each.lstrip('!'), 'package.json')}"
            for each in patterns
        )
        return matcher(*anchored)(f"{other.place}/package.json")

    @property
    def needs_building(self) -> bool:
        """Whether what it offers to importers is missing until its build has run."""
        entries = list(all_strings([self.manifest.get("main"), self.manifest.get("exports")]))
        code = [join(e) for e in entries if not e.endswith(".json") and "*" not in e]
        there = (self.folder.has(path, f"{path}.js", join(path, "index.js")) for path in code)
        return bool(code and self.script("build")) and not any(there)


def in_build_order(packages: Sequence[NodePackage]) -> list[NodePackage]:
    named = {str(package.manifest.get("name")): package for package in packages}
    graph = {name: sorted(package.dependencies & named.keys()) for name, package in named.items()}
    try:
        return [named[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError:
        return list(packages)
