"""Which files an install may read, given that it has the network."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from orchestrator.toolchains.base import ProjectContext
from orchestrator.toolchains.folders import TreeFolder, decode, join, within
from orchestrator.toolchains.manifests import Blend

_QUOTED = r"""["'](?:#\{.*?\})?[./]*([\w./-]+)["']"""

Powers = Callable[[str], Iterable[str]]
"""From a file's text: all in it that runs code, or names a place to fetch from."""


@dataclass(frozen=True, slots=True)
class InstallInputs:
    """The files that an install reads, and a risk for each change that was left out."""

    files: dict[str, bytes]
    risks: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    """The paths that the risks are about."""

    def __or__(self, other: "InstallInputs") -> "InstallInputs":
        return InstallInputs(
            self.files | other.files, self.risks + other.risks, self.refused + other.refused
        )


def vet(site: ProjectContext, patterns: Iterable[str], powers: Powers) -> InstallInputs:
    """The patch's version of each file, or the base's where the patch gave it a new power."""
    patterns = tuple(patterns)
    files = site.base.contents(site.base.find(*patterns))
    known = {power for path in files for power in powers(site.base.text(path))}
    refused = []
    for path, content in site.patched.contents(site.patched.find(*patterns)).items():
        if known.issuperset(powers(site.patched.text(path))):
            files[path] = content
        else:
            refused.append(path)
    risks = (
        f"The install leaves out the changes to {join(site.base.root, path)}, since they "
        "do more than name packages from the registry."
        for path in refused
    )
    return InstallInputs(files, tuple(risks), tuple(refused))


def from_base(site: ProjectContext, *patterns: str) -> InstallInputs:
    """Files that the install reads, and that a patch has no say in."""
    return InstallInputs(site.base.contents(site.base.find(*patterns)))


def script_powers(dependency: re.Pattern[str]) -> Powers:
    """For a manifest that is a program: all of it, but the plain dependencies and the spacing."""

    def powers(text: str) -> list[str]:
        lines = dependency.sub("", text).splitlines()
        return ["\n".join(filter(None, map(str.strip, lines)))]

    return powers


def script_blend(dependency: re.Pattern[str]) -> Blend:
    """A build script has no sections: any change but to its dependencies may affect the tests."""
    powers = script_powers(dependency)

    def blend(code: bytes, runner: bytes) -> bytes:
        same = powers(decode(code)) == powers(decode(runner))
        return code if same or not (code and runner) else runner

    return blend


def outside(folder: TreeFolder, *patterns: str) -> dict[str, bytes]:
    """The repository's matching files that are not in `folder`, by their path from there."""
    top = folder.top
    found = top.contents(path for path in top.find(*patterns) if not within(path, folder.root))
    return {folder.path_to(path): text for path, text in found.items()}


def all_but_named(
    folder: TreeFolder, source: Sequence[str], scripts: Iterable[str]
) -> tuple[str, ...]:
    """For `Install.hidden`: `source`, but for the files that the scripts name, however deep."""
    candidates, named = folder.find(*source), list(scripts)
    for script in named:
        text = decode(folder.read(script))
        names = re.findall(_QUOTED, text)
        # Ruby leaves the suffix out of what it requires, or adds it to a name at run time.
        stems = names if "}.rb" in text else re.findall(rf"\brequire.*?{_QUOTED}", text)
        ends = (*(f"/{name}" for name in names), *(f"/{stem}.rb" for stem in stems))
        named += [path for path in candidates if f"/{path}".endswith(ends) and path not in named]
    return (*source, *(f"!/{path}" for path in named))


def lock_requirements(files: Mapping[str, bytes]) -> set[str]:
    """For `Install.wanted`: any change to one of these lockfiles may bring another package."""
    return {f"{path} ({sha256(content).hexdigest()[:8]})" for path, content in files.items()}
