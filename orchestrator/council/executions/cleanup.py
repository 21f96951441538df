"""Removing what is finished with: on request, past its retention, or left by a dead process."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import anyio

from orchestrator.config.loading import Configuration
from orchestrator.council.executions.lookup import ExecutionReply, Lookup
from orchestrator.council.executions.recovery import save_leftovers
from orchestrator.council.projects import Projects
from orchestrator.domain.consultations import ConsultResult
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Execution, ExecutionKind
from orchestrator.domain.results import Result
from orchestrator.store.execution_files import ExecutionFiles
from orchestrator.store.executions import Executions
from orchestrator.store.streams import prune_streams
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.journal import expire_undo_records, roll_back_interrupted
from orchestrator.workspace.trees import prune_all

_log = logging.getLogger(__name__)
_DAY_SECONDS = 86_400
_ABORT_SECONDS = 25
_LONGEST_INTERVAL_SECONDS = 3_600


class CleanupReply(ExecutionReply):
    """Which folder was removed."""

    workspace: str | None = None
    workspaces: tuple[str, ...] | None = None
    removed_count: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Cleanup:
    """Deletes only what the product made, and never an undo record that may be needed."""

    configuration: Configuration
    lookup: Lookup
    executions: Executions
    files: ExecutionFiles
    projects: Projects
    sweep_engines: Callable[[], Awaitable[None]]
    stop_recheck: Callable[[str], None]

    async def remove(self, execution_id: str) -> ExecutionReply:
        execution = await self.lookup.find(execution_id)
        if execution is None:
            return await self.lookup.not_found(execution_id)
        reply = partial(CleanupReply, execution_id=execution.id)
        if execution.result is None:
            await off_loop_quick(self.executions.request_abort, execution.id, "It was cleaned up.")
            with anyio.move_on_after(_ABORT_SECONDS):
                execution = await self.lookup.until_finished(execution.id)
        if execution.result is None:
            return reply(status="failed", message="It is still stopping; try again shortly.")
        has_files = execution.kind in (ExecutionKind.CONSULT, ExecutionKind.GATE)
        if execution.cleaned or not (execution.writes or has_files):
            return reply(status="not-required")
        self.stop_recheck(execution.id)  # or a waiting apply would still write the patch
        try:
            await off_loop(self._remove, execution)
        except (CouncilError, OSError) as error:
            return reply(status="failed", message=str(error))
        folder = str(self.files.folder(execution.id))
        return reply(status="cleaned", workspace=folder, workspaces=(folder,), removed_count=1)

    async def tidy(self) -> None:
        """Recovers from crashes, then removes what has expired."""
        paths = self.configuration.paths
        with _logging_failure():
            await off_loop(roll_back_interrupted, paths)
        with _logging_failure():
            await self.lookup.running()
            for execution in await off_loop_quick(self.executions.finished_with_worktrees):
                await off_loop(save_leftovers, execution, self.projects)
        with _logging_failure():
            await off_loop(self._expire)
        with _logging_failure():
            await off_loop(prune_streams, paths.streams)
        # Someone who only consults has no engine, and should not pay for importing its client.
        if any(paths.worktrees.glob("*")):
            with _logging_failure():
                await self.sweep_engines()

    async def tidy_regularly(self) -> None:
        while True:
            await self.tidy()
            await anyio.sleep(min(_LONGEST_INTERVAL_SECONDS, max(min(self._retention_s()), 5)))

    def _retention_s(self) -> tuple[float, float]:
        """Of patches, and of idle worktrees."""
        security = self.configuration.settings.security
        return security.patch_retention_days * _DAY_SECONDS, security.worktree_retention_ms / 1000

    def _expire(self) -> None:
        patches_s, worktrees_s = self._retention_s()
        oldest = time.time() - patches_s
        for execution in self.executions.expired(oldest):
            with _logging_failure():
                if not self.files.was_used_since(execution.id, oldest):
                    self._remove(execution)
        expire_undo_records(self.configuration.paths, patches_s)
        prune_all(self.configuration.paths, worktrees_s)

    def _remove(self, execution: Execution) -> None:
        if subject := execution.subject:
            store = self.projects.store(subject.project)
            for path in execution.worktrees:
                if worktree := store.adopt(path):
                    worktree.release()
            store.forget(execution.id)
        if isinstance(answers := execution.result, ConsultResult):
            summary = f"{answers.summary} The answers were cleaned up."
            self.executions.amend(execution.id, Result(status=answers.status, summary=summary))
        self.files.remove(execution.id)
        self.executions.mark_cleaned(execution.id)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Clean-up is tried again later, and must never take a server down."""
    try:
        yield
    except Exception as error:
        is_expected = isinstance(error, CouncilError | OSError)
        _log.info("Clean-up was put off: %s", error, exc_info=not is_expected)
