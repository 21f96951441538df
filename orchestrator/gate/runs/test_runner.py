"""Running suites and linters on one tree, in a fresh container."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE, CommandResult, Sandbox
from orchestrator.domain.trees import TreeId
from orchestrator.environments.environment import Environment, put
from orchestrator.environments.plans.project_plan import SCRATCH, Job
from orchestrator.gate.files.kinds import FileKinds
from orchestrator.gate.runs.progress import describe_progress
from orchestrator.gate.runs.tampering import Watch, files_of
from orchestrator.gate.runs.terms import Again, Selection, Terms
from orchestrator.gate.runs.type_cache import (
    TypeCache,
    cache_env,
    drop_cache,
    has_cache,
    keep_cache,
)
from orchestrator.gate.verdict.comparison import disagreements, has_ended
from orchestrator.gate.verdict.evidence import NO_LINE, Lint, Run
from orchestrator.gate.verdict.lint_findings import new_findings
from orchestrator.sandbox.losses import again_if_lost
from orchestrator.support.background import Background, side_tasks
from orchestrator.support.text import clamp, clamp_tail
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, parse_junit, recorded
from orchestrator.workspace.trees import TreeStore

IN_A_CHECK = {"COUNCIL_IS_CHECK": "1"}
"""Tells our hooks in a test runner that it runs the caller's acceptance check."""
_REPORTS = f"{SCRATCH}/reports"
_REPORT_LIMIT = 64 * 2**20
_MAX_REPORTS = 5_000
_FINDING = re.compile(r"^\s*\S*[\w/]\.\w+(:\d+|\(\d+)(?!.*: note:).*", re.MULTILINE)
_CRASH = re.compile(r"^Traceback \(most recent|INTERNAL ERROR|panicked at", re.MULTILINE)
_NOT_RUN = (126, 127)
_TIMED_OUT = 124
# A coin toss passes for steady once in 64 tries, on each side.
_REPEATS_IN_DOUBT = 6
_REPEAT_BUDGET_S, _PROOF_BUDGET_S = 10, 120
"""No further repeat starts after this long."""
_LEAST_PATIENCE_S = 60
_SLOWDOWN = 10


@dataclass(frozen=True, slots=True)
class RunSpec:
    """What to run. Any run can be had again in a new container by handing this in again."""

    environment: Environment
    tree: TreeId
    suites: Sequence[Job]
    linters: Sequence[Job] = ()
    only: Selection | None = None
    first: Sequence[str] = ()
    patience_s: Mapping[str, float] = field(default_factory=dict)
    """By suite: after this long it hangs, as its time on the base shows."""
    hash_seed: int = 1
    """For Python, whose sets it orders. Each repeat takes the next one."""
    repeats_failures: bool = True
    """Whether a test that fails again is repeated further, as an inconsistent one always is."""
    may_prove: bool = False
    """Whether its red tests may prove a patch, and so get more time for their repeats."""
    doubted: Collection[str] = ()
    """Tests that are repeated further whatever they do."""
    is_check: bool = False
    """Whether it is the caller's check, which may lack just what the task is to add."""
    lints_apart: bool = False
    """Whether the linters run beside the suites. They get a container whose files no test moves."""
    type_cache: TypeCache | None = None
    keeps_type_cache_at: Path | None = None
    """Only for a run on the base."""


@dataclass(frozen=True, slots=True)
class TestRunner:
    """Runs each `RunSpec` in a container of its own."""

    store: TreeStore
    budget_s: float
    base: TreeId
    failure_repeats: int = _REPEATS_IN_DOUBT
    notify: Notify | None = None
    """Is told how far a long command has come."""

    async def run(self, run_spec: RunSpec, again: Again | None = None) -> Run:
        """`again` picks the tests to run once more, which costs no further container."""
        terms = Terms(run_spec.patience_s)
        terms.give(run_spec.patience_s, again)
        return await self.run_on(run_spec, terms)

    async def run_on(self, run_spec: RunSpec, terms: Terms) -> Run:
        """On terms that may be given while it runs."""
        async with side_tasks() as tasks:
            linting = None
            if run_spec.lints_apart and run_spec.linters and run_spec.suites:
                linting = Background(tasks, partial(self.run, replace(run_spec, suites=())))
                run_spec = replace(run_spec, linters=())
            run = partial(self._run, run_spec, terms, linting)
            try:
                return await again_if_lost(partial(run, is_last=False), self.notify)
            except SandboxLost:
                raise
            except SandboxError:
                # A container can be killed from outside, so only a second death is the code's.
                await _require_engine(run_spec)
            return await again_if_lost(partial(run, is_last=True), self.notify)

    async def _run(
        self, run_spec: RunSpec, terms: Terms, linting: Background[Run] | None, *, is_last: bool
    ) -> Run:
        environment, watches = run_spec.environment, list[Watch]()

        async def start_watching(sandbox: Sandbox) -> None:
            watches.append(await Watch.start(sandbox, environment.timeout_s))

        async with AsyncExitStack() as stack:
            worktree = await stack.enter_async_context(self.store.leased(run_spec.tree, "gate"))
            if run_spec.type_cache and has_cache(run_spec.linters):
                await off_loop(run_spec.type_cache.bring, worktree.path)
            opening = environment.open(worktree, start_watching, self.notify)
            prepared = await stack.enter_async_context(opening)
            session, (watch,) = (
                _Session(prepared.sandbox, run_spec, self, terms, is_last),
                watches,
            )
            kinds = await off_loop(FileKinds.of, self.store, self.base, environment.project_plan)
            run = Run(
                build_failures=prepared.build_failures,
                rewritten=await watch.rewritten(),
                planted=await watch.planted(kinds),
            )
            if run_spec.only is None:
                run = await session.locate(run)
            lints = await session.lints()
            reports = await session.suites(run_spec.only)
            run = replace(
                run, reports=reports, lints=(await linting.result()).lints if linting else lints
            )
            if again := await terms.again():
                run = await session.repeat(run, await off_loop(again, reports))
            if not session.has_died and (files := files_of(reports)):
                # A test may well write to its data, but not to the file that it stands in.
                run = replace(run, rewritten=run.rewritten | (await watch.rewritten() & files))
        return run


async def _require_engine(run_spec: RunSpec) -> None:
    """Raises if it was the engine that died."""
    await run_spec.environment.engine.load()


class _Session:
    def __init__(
        self, sandbox: Sandbox, run_spec: RunSpec, runner: TestRunner, terms: Terms, is_last: bool
    ) -> None:
        self._terms = terms
        self.has_died = False
        self._is_last = is_last
        self._sandbox = sandbox
        self._run_spec = run_spec
        self._budget_s, self._notify = runner.budget_s, runner.notify
        self._failure_repeats = runner.failure_repeats
        self._line = run_spec.environment.line

    async def locate(self, run: Run) -> Run:
        modules: dict[str, str] = {}
        for part in self._run_spec.environment.project_plan.parts:
            if part.plan.locate:
                line = self._line(part.plan.locate, part.root, part.plan.env)
                result = await self._sandbox.run(line, self._budget_s)
                modules |= dict(re.findall(r"^(\S+) (/.*)", result.output, re.MULTILINE))
        own = (f"{WORKSPACE}/", f"{SCRATCH}/")
        foreign = tuple(name for name, path in modules.items() if not path.startswith(own))
        return replace(run, modules=modules, foreign=foreign)

    async def lints(self) -> dict[str, Lint]:
        spec, lints = self._run_spec, {}
        cache = spec.type_cache if has_cache(spec.linters) else None
        if cache:
            await cache.restore(self._sandbox)
        for job in spec.linters:
            lint = await self._lint(job)
            counts = cache and (lint.crashed or new_findings(cache.lints, {job.name: lint}))
            if counts and has_cache([job]):
                await drop_cache(self._sandbox, job)  # what is held against a patch needs no cache
                lint = await self._lint(job)
            lints[job.name] = lint
        if spec.keeps_type_cache_at and has_cache(spec.linters):
            await keep_cache(self._sandbox, spec.keeps_type_cache_at)
        return lints

    async def _lint(self, job: Job) -> Lint:
        command, env = recorded(job.command), cache_env(job)
        for _ in range(2):  # a failure that names no line may be the tool's own
            result, files = await self._execute(job, command, env, self._budget_s)
            lint = await off_loop(read_lint, result, decode(files.get("output")))
            if not lint.exit_code or result.timed_out or any(lint.findings):
                break
        return replace(lint, only_files=job.only_files)

    async def suites(self, only: Selection | None, repeat: int = 0) -> dict[str, SuiteReport]:
        return {
            job.name: await self._suite(job, only[job.name] if only else (), repeat)
            for job in self._run_spec.suites
            if only is None or only.get(job.name)
        }

    async def repeat(self, run: Run, selection: Selection) -> Run:
        """Once more, and further while a test is red or in doubt.

        Each repeat runs the same selection, so that only chance can make two of them differ.
        """
        selection = {s: _in_time(tests, run.reports[s]) for s, tests in selection.items()}
        tests = {test for tests in selection.values() for test in tests}
        budget_s = _PROOF_BUDGET_S if self._run_spec.may_prove else _REPEAT_BUDGET_S
        deadline, second = time.monotonic() + budget_s, None
        for repeat in range(1, max(_REPEATS_IN_DOUBT, self._failure_repeats) + 1):
            again = await self.suites(selection, repeat)
            second = second or again
            run = replace(
                run,
                inconsistent=run.inconsistent | disagreements(run.reports, again, tests),
                flaky=run.flaky | disagreements(second, again, tests),
            )
            selection = {
                suite: chosen
                for suite, chosen in selection.items()
                if any(self._is_in_doubt(run, again[suite], test, repeat) for test in chosen)
            }
            if not selection:
                break
            if time.monotonic() > deadline and (repeat > 1 or not run.inconsistent):
                return replace(run, has_few_repeats=True)
        return run

    def _is_in_doubt(self, run: Run, report: SuiteReport, test: str, repeats: int) -> bool:
        if test in run.flaky:
            return False
        # Where one test is flaky, its neighbours may have been steady by luck.
        if run.flaky or test in run.inconsistent or test in self._run_spec.doubted:
            return True
        case = report.find(test)
        is_red = case is not None and case.outcome.red and not case.group
        return is_red and self._run_spec.repeats_failures and repeats < self._failure_repeats

    async def _suite(self, job: Job, only: Collection[str], repeat: int) -> SuiteReport:
        suite = job.suite
        assert suite is not None
        env = dict(suite.reader.env) if suite.reader else {}
        if "PYTHONHASHSEED" not in job.env:
            env["PYTHONHASHSEED"] = str(self._run_spec.hash_seed + repeat)
        if self._run_spec.is_check:
            env |= IN_A_CHECK
        only = () if job.name in only else sorted(only)
        command = suite.select(only) if only and suite.select else suite.command
        try:
            for name, lines in (("ONLY", only), ("FIRST", self._run_spec.first)):
                if lines:
                    env[f"COUNCIL_{name}"] = f"{SCRATCH}/{name}"
                    await put(
                        self._sandbox, f"{SCRATCH}/{name}", "\n".join(lines).replace("\0", "")
                    )
            result, files = await self._execute_patiently(job, command, env)
        except SandboxError as error:
            if not self._is_last or isinstance(error, SandboxLost):
                raise
            await _require_engine(self._run_spec)
            self.has_died = True  # code under test can take its container down
            return SuiteReport(end=End.CRASHED, exit_code=137, output=str(error))
        output = Output(
            job.folder, result.exit_code, result.output, files, result.duration_ms, result.timed_out
        )
        return await off_loop(read_report, job, output, hangs=self._limit_s(job) < self._budget_s)

    def _limit_s(self, job: Job) -> float:
        return min(self._budget_s, self._terms.patience_s.get(job.name, self._budget_s))

    async def _execute_patiently(
        self, job: Job, command: str, env: Mapping[str, str]
    ) -> tuple[CommandResult, dict[str, bytes]]:
        started = time.monotonic()
        with self._terms.running(job.name):
            return await self._execute(job, command, env, self._limit_s(job))
        duration_ms = round((time.monotonic() - started) * 1000)
        stopped = CommandResult(_TIMED_OUT, "", timed_out=True, duration_ms=duration_ms)
        return stopped, await _read_reports(self._sandbox)

    def _progress_of(self, job: Job, limit_s: float) -> Callable[[bytes], None] | None:
        if (notify := self._notify) is None:
            return None
        started, name = time.monotonic(), clamp(job.name, 60)
        return lambda output: notify(
            f"{name}: {describe_progress(decode(output), time.monotonic() - started, limit_s)}"
        )

    async def _execute(
        self, job: Job, command: str, env: Mapping[str, str], limit_s: float
    ) -> tuple[CommandResult, dict[str, bytes]]:
        line = self._line(command, job.folder, {**job.env, **env})
        return await run_reporting(self._sandbox, line, limit_s, self._progress_of(job, limit_s))


def _in_time(tests: Collection[str], report: SuiteReport) -> Collection[str]:
    """What time cut off would take as long again, and gets a container of its own."""
    if report.end is not End.INTERRUPTED:
        return tests
    return [test for test in tests if has_ended(report, test)]


async def run_reporting(
    sandbox: Sandbox, line: str, limit_s: float, on_output: Callable[[bytes], None] | None = None
) -> tuple[CommandResult, dict[str, bytes]]:
    """Also gives what the command wrote to $COUNCIL_REPORTS."""
    await sandbox.run(f"rm -rf {_REPORTS} && mkdir -p {_REPORTS}", 60)
    result = await sandbox.run(line, limit_s, {"COUNCIL_REPORTS": _REPORTS}, on_output)
    return result, await _read_reports(sandbox)


async def _read_reports(sandbox: Sandbox) -> dict[str, bytes]:
    await sandbox.run(f"cd {_REPORTS} && find . -type f >../listing", 60)
    listing = decode(await sandbox.read(f"{SCRATCH}/listing", 2**20))
    files, room = {}, _REPORT_LIMIT
    for name in sorted(listing.splitlines())[:_MAX_REPORTS]:
        if (content := await sandbox.read(f"{_REPORTS}/{name}", room)) is not None:
            files[name.removeprefix("./")] = content
            room -= len(content)
    return files


def read_lint(result: CommandResult, text: str) -> Lint:
    """A checker that crashed or ran out of time has no findings, so no patch is blamed for it."""
    findings = tuple(match[0].strip() for match in _FINDING.finditer(text))
    if (
        result.timed_out
        or result.exit_code >= min(_NOT_RUN)
        or (not findings and _CRASH.search(text))
    ):
        findings = ()
    elif result.exit_code and not findings:
        findings = (NO_LINE,)
    return Lint(result.exit_code, findings, result.duration_ms, clamp_tail(text, DETAIL_LIMIT))


def read_report(job: Job, output: Output, *, hangs: bool = False) -> SuiteReport:
    """`hangs`: a timeout is then the code's fault, since the base needed a fraction of the time."""
    suite = job.suite
    assert suite is not None
    report = (suite.reader and suite.reader.parse(output)) or parse_junit(output)
    text = clamp_tail(output.text, 8_000)
    if report is None and suite.reader and suite.must_report:
        report = SuiteReport(end=End.CRASHED)
    elif report is None and not output.timed_out:
        outcome = Outcome.FAILED if output.exit_code else Outcome.PASSED
        outcome = Outcome.ERROR if output.exit_code in _NOT_RUN else outcome
        detail = clamp_tail(text, DETAIL_LIMIT)
        report = SuiteReport.of([Case(job.name, outcome, None, detail, exit_only=True)])
    report = report or SuiteReport()
    if output.timed_out:
        report = replace(report, end=End.CRASHED if hangs else End.INTERRUPTED)
        text += f"\nIt was stopped after {output.duration_ms // 1000} s."
    return replace(report, exit_code=output.exit_code, output=text, duration_ms=output.duration_ms)


def patience_after(run: Run) -> dict[str, float]:
    """For `RunSpec.patience_s`."""
    return {
        suite: _LEAST_PATIENCE_S + _SLOWDOWN * report.duration_ms / 1000
        for suite, report in run.reports.items()
        if report.end is End.COMPLETE and not any(case.group for case in report.cases.values())
    }
