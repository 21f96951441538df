"""A running execution's link to other processes: progress and events out, an abort in."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import anyio

from orchestrator.config.security import SecuritySettings
from orchestrator.domain.changes import GateResult
from orchestrator.domain.chat import Usage
from orchestrator.domain.events import Attention, Event, EventKind, Phase, Progress, RecordedEvent
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.supervision import Tally
from orchestrator.domain.wire import with_text_changed
from orchestrator.store.database import StoreError
from orchestrator.store.executions import Executions
from orchestrator.store.streams import Stream, summarise_arguments
from orchestrator.support.text import clamp, iso_time, one_line
from orchestrator.support.threads import off_loop_quick

_log = logging.getLogger(__name__)
POLL_SECONDS = 0.25
_ATTENTION_KEPT = 8
_FILES_SHOWN = 20
_ACTIVITIES = (EventKind.THINKING, EventKind.WRITING)
# A shorter one would only be noise between the steps.
_RECORDED_ACTIVITY_S = 1
_NOT_LOGGED = (EventKind.ASSISTANT_TEXT, EventKind.TOOL_OUTPUT, EventKind.STEP)


class Monitor:
    """Collects what happens without blocking, and writes it out a few times a second."""

    def __init__(
        self,
        execution: Execution,
        *,
        executions: Executions,
        security: SecuritySettings,
        stream: Stream | None,
        listener: Callable[[Event], None],
        redact: Callable[[str], str],
    ) -> None:
        self.execution = execution
        self.model, self.attempt = execution.progress.model, execution.progress.attempt
        self.deadline: float | None = None
        self.decided: ExpertResult | GateResult | None = None
        """The result without its line evidence. It stands if measuring that is cut short."""
        self.tallies: list[Tally] = []
        self.attention: list[Attention] = []
        self.store_errors: list[str] = []
        self._executions, self._security, self._stream = executions, security, stream
        self._listener, self._redact = listener, redact
        self._phase, self._published = execution.progress.phase, execution.progress
        self._last_action: str | None = None
        self._edited: dict[str, None] = {}
        self._unwritten: list[Event] = []
        self._activities: dict[str | None, Event] = {}
        """By model, what it is doing, until that is over or has lasted long enough to record."""
        self._writing = anyio.Lock()

    @property
    def usage(self) -> Usage:
        return sum((tally.usage for tally in self.tallies), Usage())

    def enter(self, phase: Phase, deadline: float | None = None) -> None:
        if phase is not self._phase:
            self.emit(Event(EventKind.PHASE, phase=phase, model=self.model, attempt=self.attempt))
        self._phase, self.deadline, self._last_action = phase, deadline, None

    def notify(self, line: str) -> None:
        """What a slow step is doing. May be called from any thread."""
        self._last_action = clamp(one_line(self._redact(line)), 200)
        self._listener(Event(EventKind.STEP, self._last_action))

    def note_edit(self, path: str) -> None:
        self._edited[path] = None

    def emit(self, event: Event) -> None:
        _log.debug("%s %s %s", self.execution.id, event.kind, event.tool or "")
        if event.attention:
            self.attention.append(event.attention.with_changes(attempt=event.attempt))
            del self.attention[:-_ATTENTION_KEPT]
        if event.kind is EventKind.TOOL_STARTED:
            is_hidden = self._security.observability.redact_tool_args
            detail = "" if is_hidden else summarise_arguments(self._redact(event.arguments or ""))
            self._last_action = clamp(one_line(f"{event.tool} {detail}"), 200)
        self._activities.pop(event.model, None)
        if event.kind in _ACTIVITIES:
            self._last_action = event.kind.value
            self._activities[event.model] = replace(event, at=time.time())
        elif self._stream or event.kind not in _NOT_LOGGED:
            self._unwritten.append(replace(event, at=time.time()))
        self._listener(event)

    async def watch(self, abort: Callable[[str], None]) -> None:
        """Runs beside the execution until it is cancelled."""
        while True:
            await anyio.sleep(POLL_SECONDS)
            with self.tolerating_store_errors():
                stored = await off_loop_quick(self._executions.get, self.execution.id)
                if stored and stored.abort_reason:
                    abort(stored.abort_reason)
            await self.publish()

    async def publish(self) -> None:
        async with self._writing:
            for model, activity in list(self._activities.items()):
                if time.time() - activity.at >= _RECORDED_ACTIVITY_S:
                    self._unwritten.append(self._activities.pop(model))
            events, self._unwritten = self._unwritten, []
            progress = self._progress()
            if events or progress != self._published:
                with self.tolerating_store_errors():
                    await off_loop_quick(self._write, events, progress)

    @contextmanager
    def tolerating_store_errors(self) -> Iterator[None]:
        """For bookkeeping, whose failure is reported but must not cost the work."""
        try:
            yield
        except StoreError as error:
            if str(error) not in self.store_errors:
                self.store_errors.append(str(error))

    def _progress(self) -> Progress:
        last_text = next((t.last_text for t in reversed(self.tallies) if t.last_text), None)
        return Progress(
            phase=self._phase,
            model=self.model,
            attempt=self.attempt,
            last_action=self._last_action,
            verdict=self.decided.gate.verdict if self.decided and self.decided.gate else None,
            deadline=self.deadline,
            message_count=sum(tally.messages for tally in self.tallies),
            last_assistant_text=last_text and clamp(self._redact(last_text), 500),
            files_changed_so_far=tuple(self._edited)[:_FILES_SHOWN] or None,
            tool_calls=sum(tally.tool_calls.total() for tally in self.tallies),
            tool_errors=sum(tally.tool_errors for tally in self.tallies),
            cost_usd=self.usage.cost_usd,
            budget_fraction_used=self.tallies[-1].budget_fraction_used if self.tallies else 0,
            attention=tuple(self.attention) if self._security.guardrails.warn_host else (),
        )

    def _write(self, events: list[Event], progress: Progress) -> None:
        for event in events:
            if self._stream and event.kind is not EventKind.PHASE:
                self._stream.write(event)
        if logged := [self._without_content(e) for e in events if e.kind not in _NOT_LOGGED]:
            self._executions.add_events(self.execution.id, logged)
        if progress != self._published:
            redacted = with_text_changed(progress, self._redact)
            self._executions.save_progress(self.execution.id, redacted)
            self._published = progress

    def _without_content(self, event: Event) -> RecordedEvent:
        return RecordedEvent(
            t=iso_time(event.at),
            execution_id=self.execution.id,
            role=self.execution.role or self.execution.kind,
            kind=event.kind,
            model=event.model,
            attempt=event.attempt,
            phase=event.phase,
            tool=event.tool and clamp(one_line(self._redact(event.tool)), 60),
            ok=event.ok,
            code=event.attention.code if event.attention else None,
            status=event.status,
            failure_type=event.failure_type,
            duration_ms=event.duration_ms,
        )
