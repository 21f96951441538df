"""Noticing when a build, or the code under test, rewrites the tests inside the container."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.domain.tools import Sandbox
from orchestrator.environments.plans.project_plan import SCRATCH
from orchestrator.gate.files.kinds import FileKinds
from orchestrator.gate.verdict.evidence import Reports, Run
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import decode, matcher

_LIST = r"find . \( -name .git -o -name node_modules \) -prune -o"
_FILES = f"{SCRATCH}/watched"
_ANSWER = f"{SCRATCH}/seen"
_LIMIT = 64 * 2**20
_BUILD_PRODUCTS = ("*.egg-info/", "*.dist-info/", "__pycache__/")


@dataclass(frozen=True, slots=True)
class Watch:
    """Holds the tree's checksums on the host, from before any of the project's code ran."""

    sandbox: Sandbox
    timeout_s: float
    sums: frozenset[str] = frozenset()

    @classmethod
    async def start(cls, sandbox: Sandbox, timeout_s: float) -> "Watch":
        sums = await cls(sandbox, timeout_s)._sums(f"{_LIST} -type f -print0 >{_FILES};")
        return cls(sandbox, timeout_s, sums)

    async def rewritten(self) -> frozenset[str]:
        """Files that have changed or gone since."""
        return frozenset(map(_path, self.sums - await self._sums()))

    async def planted(self, kinds: FileKinds) -> frozenset[str]:
        """New files that are tests or that configure their runner."""
        lines = await self._lines(f"{_LIST} ! -type d -print")
        new = set(map(_path, lines)) - set(map(_path, self.sums))
        return await off_loop(
            lambda: frozenset(path for path in new if kinds.is_test(path) or _steers(kinds, path))
        )

    async def _sums(self, first: str = "") -> frozenset[str]:
        return await self._lines(f"{first} xargs -0 sha1sum <{_FILES}")

    async def _lines(self, command: str) -> frozenset[str]:
        # The project's own commands come first on the usual PATH.
        line = f"PATH=/usr/bin:/bin; mkdir -p {SCRATCH}; {{ {command}; }} >{_ANSWER}"
        await self.sandbox.run(line, self.timeout_s)
        text = decode(await self.sandbox.read(_ANSWER, _LIMIT))
        return frozenset(line for line in text.split("\n") if "./" in line)


def _path(line: str) -> str:
    return line.partition("./")[2]


def files_of(reports: Reports) -> set[str]:
    return {case.file for r in reports.values() for case in r.cases.values() if case.file}


def tampered(
    kinds: FileKinds, pairs: Iterable[tuple[Run, Run]], also: Iterable[str] = ()
) -> frozenset[str]:
    """The means of checking that changed in a patched run, and not in its like on the base.

    `also` names files that are such means whatever they are called.
    """
    found: set[str] = set()
    for before, after in pairs:
        found |= after.planted - before.planted
        if changed := after.rewritten - before.rewritten:
            known = {*files_of(before.reports), *files_of(after.reports), *also}
            known |= kinds.scripts_of((*kinds.project_plan.suites, *kinds.project_plan.linters))
            found |= {p for p in changed if p in known or kinds.is_test(p) or _steers(kinds, p)}
    return frozenset(found)


def only_hooks(kinds: FileKinds, paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path for path in paths if _steers(kinds, path))


def _steers(kinds: FileKinds, path: str) -> bool:
    return not matcher(*_BUILD_PRODUCTS)(path) and any(
        matcher(*layout.runner, *layout.shadows, *layout.manifests)(seen)
        for layout, seen in kinds.layouts(path)
    )
