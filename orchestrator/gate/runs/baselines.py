"""Runs on the base, kept by tree and environment and shared between processes."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import End
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.runs.type_cache import TypeCache
from orchestrator.gate.verdict.evidence import Reports, Run
from orchestrator.support.files import digest, exclusive
from orchestrator.support.threads import off_loop

_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(json|lock|tgz)")
_FORMAT = 8
_WORTH_REPEATING = 20
_KEEP_S = 24 * 3600
"""Tests depend on the date too, so a result is not kept for long."""


class Baselines:
    """A stored baseline only says where to look: what decides is run again."""

    def __init__(
        self, folder: Path, test_runner: TestRunner, needs_repair: Callable[[RunSpec, Run], bool]
    ) -> None:
        """`needs_repair` may block. Such a run is about to be replaced, so it is cut short."""
        self._folder = folder
        self._test_runner = test_runner
        self._needs_repair = needs_repair
        self._seen: dict[str, Run] = {}
        self._made: set[str] = set()

    async def run(self, run_spec: RunSpec) -> Run:
        """Whoever asks while it is under way waits for that run."""
        key, is_confirmed = self._key(run_spec), True

        def again(reports: Reports) -> Selection:
            nonlocal is_confirmed
            is_confirmed = not self._needs_repair(run_spec, Run(reports))
            return _failing(reports) if is_confirmed else {}

        async with exclusive(self._folder / f"{key}.lock"):
            file = self._folder / f"{key}.json"
            run = self._seen.get(key) or await off_loop(_load, file)
            if run is None:
                # What fails is confirmed now, while the expert works, and not when it is fixed.
                run = await self._test_runner.run(self._keeping_cache(run_spec), again)
                self._made.add(key)
                if is_confirmed and not _has_crashed(run):
                    await off_loop(_save, file, run)
            if is_confirmed:
                self._seen[key] = run
            return run

    async def at_hand(self, run_spec: RunSpec) -> Run | None:
        """The baseline, if nobody would have to wait for it."""
        key = self._key(run_spec)
        if key not in self._seen and (run := await off_loop(_load, self._folder / f"{key}.json")):
            self._seen.setdefault(key, run)
        return self._seen.get(key)

    async def look(self, run_spec: RunSpec, limit_s: float, notify: Notify) -> Run:
        """For a person who waits. It stops at `limit_s`, and repeats only a few failures."""
        runner = replace(self._test_runner, budget_s=limit_s, notify=notify)
        key = self._key(run_spec)
        whole, partial = (self._folder / f"{name}.json" for name in (key, digest(key, limit_s)))

        def are_few(reports: Reports) -> bool:
            return sum(map(len, _failing(reports).values())) <= _WORTH_REPEATING

        def again(reports: Reports) -> Selection:
            is_worth_it = are_few(reports) and not self._needs_repair(run_spec, Run(reports))
            return _failing(reports) if is_worth_it else {}

        async with exclusive(self._folder / f"{key}.lock"):
            if stored := await off_loop(_load, whole) or await off_loop(_load, partial):
                return stored
            notify("Running the tests")
            run = await runner.run(replace(run_spec, linters=()), again)
            if await off_loop(self._needs_repair, run_spec, run):
                return run
            if run_spec.linters:
                notify("Running the linters")
                linting = replace(self._keeping_cache(run_spec), suites=())
                run = replace(run, lints=(await runner.run(linting)).lints)
            is_complete = all(report.end is End.COMPLETE for report in run.reports.values())
            if not _has_crashed(run):
                await off_loop(
                    _save, whole if is_complete and are_few(run.reports) else partial, run
                )
            return run

    def type_cache(self, run_spec: RunSpec, run: Run) -> TypeCache:
        """That of this baseline. Its file is missing if there is none."""
        return TypeCache(self._cache_file(run_spec), run.lints)

    def _keeping_cache(self, run_spec: RunSpec) -> RunSpec:
        return replace(run_spec, keeps_type_cache_at=self._cache_file(run_spec))

    def _cache_file(self, run_spec: RunSpec) -> Path:
        return self._folder / f"{self._key(run_spec)}.tgz"

    def is_stored(self, run_spec: RunSpec) -> bool:
        """Whether that baseline comes from an earlier execution, and may be out of date."""
        return self._key(run_spec) not in self._made

    async def forget(self, run_spec: RunSpec) -> None:
        key = self._key(run_spec)
        self._seen.pop(key, None)
        await off_loop(lambda: (self._folder / f"{key}.json").unlink(missing_ok=True))

    def _key(self, run_spec: RunSpec) -> str:
        environment = run_spec.environment
        return digest(
            _FORMAT,
            run_spec.tree,
            repr(environment.spec),
            sorted((job.name, job.command) for job in (*run_spec.suites, *run_spec.linters)),
            [dict(part.plan.helpers) for part in environment.project_plan.parts],
            environment.steps,
            repr(environment.services),
            environment.files.contents,
            run_spec.only and {suite: sorted(tests) for suite, tests in run_spec.only.items()},
            list(run_spec.first),
            self._test_runner.budget_s,
            self._test_runner.failure_repeats,
        )


def _has_crashed(run: Run) -> bool:
    crashed = any(report.end is End.CRASHED for report in run.reports.values())
    return crashed or any(lint.crashed for lint in run.lints.values())


def _failing(reports: Reports) -> Selection:
    return {
        suite: [test for test, case in report.cases.items() if case.outcome.red and not case.group]
        for suite, report in reports.items()
        if report.end is End.COMPLETE
    }


@cache
def _codec() -> TypeAdapter[Run]:
    return TypeAdapter(Run)


def _load(file: Path) -> Run | None:
    with suppress(OSError, ValueError):
        if time.time() - file.stat().st_mtime < _KEEP_S:
            return _codec().validate_json(file.read_bytes())
    return None


def _save(file: Path, run: Run) -> None:
    with suppress(OSError, ValueError):  # without the file, the next run only takes longer
        file.write_bytes(_codec().dump_json(run))
        for old in file.parent.iterdir():
            if _OWN_FILE.fullmatch(old.name) and time.time() - old.stat().st_mtime > 2 * _KEEP_S:
                old.unlink()
