"""Which of a patch's manifests an install may read, given that it has the network."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from orchestrator.toolchains.base import Blend, ProjectContext
from orchestrator.toolchains.folders import decode, join

Powers = Callable[[str], Iterable[str]]
"""From a file's text: all in it that runs code, or names a place to fetch from."""


@dataclass(frozen=True, slots=True)
class Vetted:
    files: dict[str, bytes]
    risks: tuple[str, ...] = ()

    def __or__(self, other: "Vetted") -> "Vetted":
        return Vetted(self.files | other.files, self.risks + other.risks)


def vet(site: ProjectContext, patterns: Iterable[str], powers: Powers) -> Vetted:
    """The patch's version of each file, or the base's where the patch gave it a new power."""
    patterns = tuple(patterns)
    files = site.base.contents(site.base.find(*patterns))
    known = {power for content in files.values() for power in powers(decode(content))}
    risks = []
    for path, content in site.patched.contents(site.patched.find(*patterns)).items():
        if known.issuperset(powers(decode(content))):
            files[path] = content
        else:
            risks.append(
                f"The install leaves out the changes to {join(site.base.root, path)}, since they "
                "do more than name packages from the registry."
            )
    return Vetted(files, tuple(risks))


def from_base(site: ProjectContext, *patterns: str) -> Vetted:
    """Files that the install reads, and that a patch has no say in."""
    return Vetted(site.base.contents(site.base.find(*patterns)))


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
