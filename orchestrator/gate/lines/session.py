"""A container in which runs of line evidence take place."""

import base64
import json
import posixpath
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from orchestrator.domain.test_results import End, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.environment import Environment, put
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.runs.test_runner import read_report, run_reporting
from orchestrator.sandbox.container import Container
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.coverage.formats import read_report as read_coverage_report
from orchestrator.toolchains.coverage.tool import (
    FOLDER,
    OUTPUT,
    WANTED,
    Coverage,
    CoverageTool,
    Wanted,
    coverage_of,
)
from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.reports import Output

Files = Mapping[str, bytes | None]
"""Contents by path, in place of the tree's. None for no file."""

NUMBER_FILE = f"{FOLDER}/variant"
"""Says which variant runs, where a file holds several."""
_STEP_S = 60
_COVERAGE_LIMIT = 32 * 2**20
_ONLY, _CONTENT, _STAMP = (f"{FOLDER}/{name}" for name in ("only", "content", "stamp"))
_PROGRAMS = f"{FOLDER}/removed-programs"
# Python's bytecode, cargo and make go by a file's time, some in whole seconds. So each version
# gets a later second than any before it.
_NEW_STAMP = f"""set -e
now=$(date +%s) last=$(cat {_STAMP} 2>/dev/null || echo 0)
stamp=$(( (now > last ? now : last) + 1 ))
echo $stamp >{_STAMP}
"""
_REMOVE = f"""{_NEW_STAMP}[ ! -x "$FILE" ] || printf '%s\\n' "$FILE" >>{_PROGRAMS}
rm -f "$FILE"
"""
_WRITE = f"""{_NEW_STAMP}mkdir -p "${{FILE%/*}}"
base64 -d {_CONTENT} >"$FILE"
touch -d @$stamp "$FILE"
[ ! -e {_PROGRAMS} ] || ! grep -qxF "$FILE" {_PROGRAMS} || chmod +x "$FILE"
"""


class NotWritten(Exception):
    """A file could not be changed, so no later run would mean what it seems to."""


@dataclass(slots=True)
class LineSession:
    """Runs some tests on the patched tree, with some of its files swapped."""

    environment: Environment
    sandbox: Container
    tree: TreeFolder
    tools: Sequence[CoverageTool]
    swapped: Files = field(default_factory=dict)
    _is_used: bool = False
    _is_built: bool = True

    async def install_tools(self) -> None:
        scripts = {path: text for tool in self.tools for path, text in tool.files().items()}
        folders = {FOLDER, *map(posixpath.dirname, scripts)}
        writes = (f"printf %s {shlex.quote(text)} >{path}" for path, text in scripts.items())
        lines = (f"mkdir -p {' '.join(folders)}", *writes, f"chmod +x {FOLDER}/*.sh")
        await self.sandbox.run("\n".join(lines), _STEP_S)

    async def cover(
        self, job: Job, tests: Collection[str], wanted: Wanted, limit_s: float, *, is_whole: bool
    ) -> tuple[SuiteReport, Coverage]:
        """With `is_whole`, `tests` are all that the command is known to have."""
        await self._begin({})
        await put(
            self.sandbox,
            WANTED,
            json.dumps({f"{WORKSPACE}/{path}": sorted(lines) for path, lines in wanted.items()}),
        )
        shares = [(tool, _share(tool, wanted)) for tool in self.tools]
        before = [tool.before(share, stops_early=False) for tool, share in shares]
        report = await self._run(job, tests, before, limit_s, is_whole=is_whole)
        hits = []
        for tool, share in shares:
            if command := tool.after(share):
                await self.sandbox.run(self.environment.line(command, job.folder, job.env), _STEP_S)
            text = decode(await self.sandbox.read(tool.result, _COVERAGE_LIMIT))
            hits.append(tool.read(text, share))
        return report, await off_loop(coverage_of, chain(*hits), wanted)

    async def run(
        self,
        job: Job,
        tests: Collection[str],
        files: Files,
        limit_s: float,
        *,
        stops_early: bool = False,
        variant: int | None = None,
    ) -> SuiteReport:
        """With a `variant`, Cargo stops at an error in `files`. 0 selects the original."""
        await self._begin(files)
        if files and not self._is_built:  # the tests would run what was built before
            return SuiteReport(end=End.CRASHED)
        before = [tool.before({}, stops_early=stops_early) for tool in self.tools]
        before += [f"export COUNCIL_STOP={OUTPUT}/failed"] * stops_early
        before += [f"printf {variant or 0} >{NUMBER_FILE}"]
        names = "\n".join(f"{posixpath.basename(path)}:" for path in files)
        before += [f"export COUNCIL_SWAPPED={shlex.quote(names)}"] * (variant is not None)
        return await self._run(job, tests, before, limit_s)

    async def handed_in(self, wanted: Wanted, limit_s: float) -> Coverage:
        """The report that `.expert-council.yaml` names."""
        plan = self.environment.project_plan
        if (given := plan.file.coverage) is None:
            return {}
        await self._begin({})
        report, deadline = f"{WORKSPACE}/{given.report}", time.monotonic() + limit_s
        await self.sandbox.run(shlex.join(["rm", "-f", report]), _STEP_S)  # it may be an old one
        for job in [*map(plan.own_command, given.command)] or plan.suites:
            await self._run(job, (), [], deadline - time.monotonic())
        text = decode(await self.sandbox.read(report, _COVERAGE_LIMIT))
        hits = read_coverage_report(text, self.tree, posixpath.dirname(given.report))
        return await off_loop(coverage_of, hits, wanted)

    async def _begin(self, files: Files) -> None:
        has_changed = files != self.swapped
        for path in {*self.swapped, *files}:
            content = files[path] if path in files else await off_loop(self.tree.read, path)
            if path not in self.swapped or self.swapped[path] != content:
                await self._write(path, content)
        self.swapped = files
        if self._is_used or has_changed:
            is_renewed = await self.environment.renew(self.sandbox, has_changed=has_changed)
            self._is_built = is_renewed and (has_changed or self._is_built)
        self._is_used = True
        await self.sandbox.run(f"rm -rf {OUTPUT} && mkdir {OUTPUT}", _STEP_S)

    async def _write(self, path: str, content: bytes | None) -> None:
        if content is not None:
            await put(self.sandbox, _CONTENT, base64.b64encode(content).decode())
        command = _REMOVE if content is None else _WRITE
        result = await self.sandbox.run(command, _STEP_S, {"FILE": f"{WORKSPACE}/{path}"})
        if result.exit_code:
            raise NotWritten(path)

    async def _run(
        self,
        job: Job,
        tests: Collection[str],
        before: Sequence[str],
        limit_s: float,
        *,
        is_whole: bool = False,
    ) -> SuiteReport:
        suite = job.suite
        assert suite is not None
        env = {"PYTHONHASHSEED": "1", **job.env, **(suite.reader.env if suite.reader else {})}
        only = [] if is_whole or job.name in tests else sorted(tests)
        command = suite.select(only) if only and suite.select else suite.command
        for tool in self.tools if job.compiles else ():
            command = tool.narrowed(command, tests)
        if only:
            env["COUNCIL_ONLY"] = _ONLY
            await put(self.sandbox, _ONLY, "\n".join(only).replace("\0", ""))
        line = self.environment.line("; ".join([*before, command]), job.folder, env)
        result, files = await run_reporting(self.sandbox, line, max(limit_s, 0.01))
        output = Output(
            job.folder, result.exit_code, result.output, files, result.duration_ms, result.timed_out
        )
        return await off_loop(read_report, job, output)


def _share(tool: CoverageTool, wanted: Wanted) -> Wanted:
    return {path: lines for path, lines in wanted.items() if path.endswith(tool.suffixes)}
