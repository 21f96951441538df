"""An execution's link to other processes: progress and events out, answers and aborts in."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import anyio

from orchestrator.council.services import Services
from orchestrator.domain.chat import Usage
from orchestrator.domain.events import Attention, Event, EventKind, Phase
from orchestrator.domain.interactions import Answer, PendingInteraction, Question
from orchestrator.domain.supervision import Tally
from orchestrator.domain.wire import Wire
from orchestrator.store.database import StoreError
from orchestrator.store.executions import Execution
from orchestrator.store.streams import Recording, Stream, summarise_arguments
from orchestrator.support.text import clamp, iso_time, one_line
from orchestrator.support.threads import off_loop

WireT = TypeVar("WireT", bound=Wire)

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
_ATTENTION_KEPT = 8


def open_stream(council: Services, execution: Execution) -> Stream | None:
    settings = council.settings.security.observability
    if settings.expert_window != "interactive":
        return None
    recording = Recording.for_role(execution.role, settings, council.configuration.environ)
    return Stream(council.paths.streams, execution.id, execution.role, recording, council.redact)


class Monitor:
    def __init__(self, council: Services, execution: Execution) -> None:
        self._council, self._id = council, execution.id
        self._stream = open_stream(council, execution)
        self._progress = self._published = execution.progress
        self._one_question = anyio.Lock()
        self.tallies: list[Tally] = []
        self.attention: list[Attention] = []
        self.persistence_errors: list[str] = []
        self.interaction_rounds = 0
        self.seconds_waited = 0.0
        """In the queue or on the host, where the expert's clock stands still."""

    @property
    def usage(self) -> Usage:
        return sum((tally.usage for tally in self.tallies), Usage())

    def update(self, **changes: Any) -> None:
        self._progress = self._progress.model_copy(update=changes)

    def enter(self, phase: Phase, deadline: float | None = None) -> None:
        self.update(phase=phase, deadline=deadline, last_action=None)

    def notify(self, line: str) -> None:
        line = clamp(one_line(self._council.redact(line)), 200)
        self.update(last_action=line)
        self._council.listener(line)

    def emit(self, event: Event, model: str | None, attempt: int) -> None:
        _log.debug("%s %s %s", self._id, event.kind, event.tool or "")
        if event.attention:
            self.attention.append(event.attention.model_copy(update={"attempt": attempt}))
            del self.attention[:-_ATTENTION_KEPT]
        if event.kind is EventKind.TOOL_STARTED:
            hidden = self._council.settings.security.observability.redact_tool_args
            detail = "" if hidden else summarise_arguments(event.arguments or "")
            action = self._council.redact(f"{event.tool} {detail}")
            self.update(last_action=clamp(one_line(action), 200))
        if self._stream:
            self._stream.write(event, model, attempt)
        self._council.listener(replace(event, attempt=attempt))

    async def watch(self, abort: Callable[[str], None]) -> None:
        """Runs beside the execution until it is cancelled."""
        while True:
            await anyio.sleep(_POLL_SECONDS)
            with self.tolerating_store_errors():
                execution = self._council.executions.get(self._id)
                if execution and execution.abort_reason:
                    abort(execution.abort_reason)
                await self._publish()

    async def ask(self, question: Question) -> Answer | None:
        executions = self._council.executions
        security = self._council.settings.security
        async with self._one_question:
            if self.interaction_rounds >= security.interaction_rounds:  # candidates share them
                return None
            self.interaction_rounds += 1
            opened, deadline = time.time(), self._progress.deadline
            pending = PendingInteraction(
                request=question, opened_at=iso_time(opened), round=self.interaction_rounds
            )
            self.enter(Phase.ASKING)
            with self.tolerating_store_errors():
                await self._publish()
            await off_loop(executions.set_question, self._id, self.redacted(pending))
            self._council.announce()
            try:
                with anyio.move_on_after(security.interaction_timeout_ms / 1000):
                    while not ((execution := executions.get(self._id)) and execution.answer):
                        await anyio.sleep(_POLL_SECONDS)
                    return execution.answer
                return None
            finally:
                await off_loop(executions.set_question, self._id, None)
                waited = time.time() - opened
                self.seconds_waited += waited
                self.enter(Phase.WORKING, deadline and deadline + waited)

    def redacted(self, value: WireT) -> WireT:
        """The same value with no key in it, and no text that is not valid Unicode."""

        def clean(item: Any) -> Any:
            if isinstance(item, str):
                return self._council.redact(item).encode(errors="replace").decode()
            if isinstance(item, dict):
                return {key: clean(inner) for key, inner in item.items()}
            return [clean(inner) for inner in item] if isinstance(item, tuple | list) else item

        return type(value).model_validate(clean(value.model_dump()))

    @contextmanager
    def tolerating_store_errors(self) -> Iterator[None]:
        """For bookkeeping, whose failure is reported but must not cost the work."""
        try:
            yield
        except StoreError as error:
            if str(error) not in self.persistence_errors:
                self.persistence_errors.append(str(error))

    async def _publish(self) -> None:
        last_text = next((t.last_text for t in reversed(self.tallies) if t.last_text), None)
        warn = self._council.settings.security.guardrails.warn_host
        self.update(
            message_count=sum(tally.messages for tally in self.tallies),
            last_assistant_text=last_text and clamp(self._council.redact(last_text), 500),
            tool_calls=sum(tally.tool_calls.total() for tally in self.tallies),
            tool_errors=sum(tally.tool_errors for tally in self.tallies),
            cost_usd=self.usage.cost_usd,
            budget_fraction_used=self.tallies[-1].budget_fraction_used if self.tallies else 0,
            attention=tuple(self.attention) if warn else (),
        )
        if (progress := self._progress) != self._published:
            await off_loop(
                self._council.executions.save_progress, self._id, self.redacted(progress)
            )
            self._published = progress
