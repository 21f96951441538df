"""Runs on the base, kept by tree and environment and shared between processes."""

import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.domain.test_results import End
from orchestrator.gate.runs.test_runner import RunSpec, Selection, TestRunner
from orchestrator.gate.verdict.evidence import Reports, Run
from orchestrator.support.files import digest, exclusive
from orchestrator.support.threads import off_loop

_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(json|lock)")
_FORMAT = 6
_KEEP_S = 24 * 3600
"""Tests depend on the date too, so a result is not kept for long."""


class Baselines:
    """A stored baseline only says where to look: what decides is run again."""

    def __init__(self, folder: Path, test_runner: TestRunner) -> None:
        self._folder = folder
        self._test_runner = test_runner
        self._seen: dict[str, Run] = {}
        self._made: set[str] = set()

    async def run(self, run_spec: RunSpec) -> Run:
        """Whoever asks while it is under way waits for that run."""
        key = self._key(run_spec)
        async with exclusive(self._folder / f"{key}.lock"):
            file = self._folder / f"{key}.json"
            run = self._seen.get(key) or await off_loop(_load, file)
            if run is None:
                # What fails is confirmed now, while the expert works, and not when it is fixed.
                run = await self._test_runner.run(run_spec, _failing)
                self._made.add(key)
                crashed = any(report.end is End.CRASHED for report in run.reports.values())
                if not crashed and not any(lint.crashed for lint in run.lints.values()):
                    await off_loop(_save, file, run)
            self._seen[key] = run
            return run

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
            [
                (part.plan.prepare, dict(part.plan.helpers))
                for part in environment.project_plan.parts
            ],
            run_spec.only and {suite: sorted(tests) for suite, tests in run_spec.only.items()},
            list(run_spec.first),
            self._test_runner.budget_s,
        )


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
