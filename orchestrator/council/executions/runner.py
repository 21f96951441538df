"""Running this process's own executions, so that each ends with a stored result."""

import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from orchestrator.config.loading import Configuration
from orchestrator.council.executions.monitor import Monitor
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import ExecutionMetadata, ExpertResult, FailureType, Result, Status
from orchestrator.domain.wire import with_text_changed
from orchestrator.store.database import StoreError
from orchestrator.store.execution_files import PATCH, ExecutionFiles
from orchestrator.store.executions import Executions
from orchestrator.store.streams import Recording, Stream
from orchestrator.support.threads import off_loop_quick

ResultT = TypeVar("ResultT", bound=Result)

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2


class Aborted(CouncilError):
    """Someone aborted an execution whose caller waits for it."""


@dataclass(frozen=True, slots=True)
class Interruption:
    """Why an execution's work did not run to its end. Neither, if it did."""

    abort_reason: str | None = None
    error: Exception | None = None


def describe_fault(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CouncilError):
        return str(error)
    if isinstance(error, OSError):
        return f"A file could not be used ({error}); check the disk's space and permissions."
    _log.error("An execution failed unexpectedly", exc_info=error)
    return f"Expert Council itself failed ({error!r}); please report it with the server's log."


def bare_result(execution: Execution, status: Status, summary: str) -> Result:
    """For an execution of which nothing more is known."""
    if execution.role is None:
        return Result(status=status, summary=summary)
    metadata = ExecutionMetadata(execution_id=execution.id, failure_type=FailureType.UNKNOWN)
    return ExpertResult(
        status=status,
        summary=summary,
        role=execution.role,
        model=execution.progress.model or "",
        execution_metadata=metadata,
    )


@dataclass(kw_only=True)
class Runner:
    """Owns the executions of this process. An exception in one never ends another."""

    configuration: Configuration
    executions: Executions
    files: ExecutionFiles
    owner: str
    tasks: TaskGroup
    redact: Callable[[str], str]
    listener: Callable[[Event], None] = lambda _: None
    """Hears every event of this process, unredacted."""
    _abort_callbacks: dict[str, Callable[[str], None]] = field(default_factory=dict)
    _changed: anyio.Event = field(default_factory=anyio.Event)

    def notify(self, line: str) -> None:
        self.listener(Event(EventKind.STEP, line))

    def monitor(self, execution: Execution) -> Monitor:
        security, stream = self.configuration.settings.security, None
        if execution.role and security.observability.expert_window == "interactive":
            environ, folder = self.configuration.environ, self.configuration.paths.streams
            recording = Recording.for_role(execution.role, security.observability, environ)
            stream = Stream(folder, execution.id, execution.role, recording, self.redact)
        return Monitor(
            execution,
            executions=self.executions,
            security=security,
            stream=stream,
            listener=lambda event: self.listener(event),
            redact=self.redact,
        )

    def start(
        self,
        monitor: Monitor,
        work: Callable[[], Awaitable[object]],
        conclude: Callable[[Interruption], Awaitable[Result]],
    ) -> None:
        """In the background. `conclude` makes the result, however `work` has ended."""
        self.tasks.start_soon(self._register(monitor, work, conclude))

    async def run_here(
        self, execution: Execution, work: Callable[[Monitor], Awaitable[ResultT]]
    ) -> ResultT:
        """Records an execution whose caller waits for it. Raises what `work` raises."""
        monitor = self.monitor(execution)
        outcome: list[ResultT | Exception] = []
        with monitor.tolerating_store_errors():  # the caller's answer does not depend on it
            await off_loop_quick(self.executions.create, [execution])
        await self._register_plain(monitor, work, outcome)()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    async def run_in_background(
        self, execution: Execution, work: Callable[[Monitor], Awaitable[Result]]
    ) -> None:
        """Records it and starts it. What `work` raises becomes its result."""
        await off_loop_quick(self.executions.create, [execution])
        self.tasks.start_soon(self._register_plain(self.monitor(execution), work, []))

    async def finish(self, monitor: Monitor, result: Result) -> None:
        """On a full disk the result is held in memory, and stored once there is room."""
        execution = monitor.execution
        result = await off_loop_quick(with_text_changed, result, self.redact)
        metadata = result.execution_metadata if isinstance(result, ExpertResult) else None
        monitor.emit(
            Event(
                EventKind.DELEGATION_FINAL,
                text="interrupted" if metadata and metadata.interrupted else None,
                model=monitor.model,
                attempt=monitor.attempt,
                status=result.status,
                failure_type=metadata.failure_type if metadata else None,
                duration_ms=execution.elapsed_ms,
            )
        )

        def store() -> bool:
            self.files.save_result(execution.id, result)
            try:
                self.executions.finish(execution.id, result)
            except StoreError as error:
                _log.warning("The result of %s is not stored yet: %s", execution.id, error)
                self.executions.hold_in_memory(execution, result)
                return False
            return True

        async def store_later() -> None:
            while not await off_loop_quick(store):
                await anyio.sleep(_RETRY_SECONDS)

        await monitor.publish()
        if not await off_loop_quick(store):
            self.tasks.start_soon(store_later)

    def announce_change(self) -> None:
        """One of this process's executions has ended, or asks something."""
        self._changed.set()
        self._changed = anyio.Event()

    def next_change(self) -> anyio.Event:
        """Other processes announce nothing, so whoever waits must also look again now and then."""
        return self._changed

    async def abort_all(self, reason: str) -> None:
        """Returns once each has stored its result and its patch."""
        while self._abort_callbacks:
            for abort in list(self._abort_callbacks.values()):
                abort(reason)
            await anyio.sleep(0.02)

    def _register_plain(
        self,
        monitor: Monitor,
        work: Callable[[Monitor], Awaitable[ResultT]],
        outcome: list[ResultT | Exception],
    ) -> Callable[[], Coroutine[None, None, None]]:
        """For work that makes its own result. That, or what ended the work, joins `outcome`."""
        execution = monitor.execution

        async def run() -> None:
            outcome.append(await work(monitor))

        async def conclude(interruption: Interruption) -> Result:
            if outcome and isinstance(outcome[0], Result):
                return outcome[0]
            if interruption.error and monitor.decided:
                outcome.append(cast(ResultT, monitor.decided))
                return monitor.decided
            if interruption.error:
                outcome.append(interruption.error)
                return bare_result(execution, Status.FAILED, describe_fault(interruption.error))
            summary = f"Aborted: {interruption.abort_reason or 'Its caller went away.'}"
            outcome.append(Aborted(summary))  # so that it starts nothing more, such as reviewers
            return monitor.decided or bare_result(execution, Status.ABORTED, summary)

        return self._register(monitor, run, conclude)

    def _register(
        self,
        monitor: Monitor,
        work: Callable[[], Awaitable[object]],
        conclude: Callable[[Interruption], Awaitable[Result]],
    ) -> Callable[[], Coroutine[None, None, None]]:
        """From now on it can be aborted, even before the function that is returned runs it."""
        scope, reasons = anyio.CancelScope(), list[str]()

        def abort(reason: str) -> None:
            reasons.append(reason)
            scope.cancel()

        async def run() -> None:
            error = None
            try:
                async with anyio.create_task_group() as watching:
                    watching.start_soon(monitor.watch, abort)
                    with scope:
                        await work()
                    watching.cancel_scope.cancel()
            except ExceptionGroup as errors:
                error = errors.exceptions[0]
            finally:
                reason = reasons[0] if scope.cancelled_caught else None
                with anyio.CancelScope(shield=True):
                    await self._end(monitor, conclude, Interruption(reason, error))

        self._abort_callbacks[monitor.execution.id] = abort
        return run

    async def _end(
        self,
        monitor: Monitor,
        conclude: Callable[[Interruption], Awaitable[Result]],
        interruption: Interruption,
    ) -> None:
        execution = monitor.execution
        try:
            await self.finish(monitor, await conclude(interruption))
        except Exception as error:
            failed = bare_result(execution, Status.FAILED, self.redact(describe_fault(error)))
            if execution.writes and os.path.isfile(
                patch := self.files.folder(execution.id) / PATCH
            ):
                failed = failed.with_changes(patch_path=str(patch))  # `apply` tests it first
            try:
                await off_loop_quick(self.executions.finish, execution.id, failed)
            except StoreError:
                await off_loop_quick(self.executions.hold_in_memory, execution, failed)
        finally:
            del self._abort_callbacks[execution.id]
            self.announce_change()
