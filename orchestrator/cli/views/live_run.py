"""Staying with a running expert: its steps as they happen, its questions, and Ctrl-C."""

import os
import signal
from collections.abc import Sequence

import anyio
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from orchestrator.cli.views import terminal
from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.cli.views.keyboard import Keyboard
from orchestrator.cli.views.page_link import link_to_page
from orchestrator.cli.views.questions import answer_from, question_view
from orchestrator.cli.views.terminal import dollars, duration, line, state
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.executions import Execution
from orchestrator.domain.interactions import PendingInteraction
from orchestrator.domain.tool_arguments import RespondCall
from orchestrator.store.streams import summarise_arguments
from orchestrator.support.threads import off_loop_quick

_POLL_SECONDS = 0.05
_ENDINGS = (EventKind.COMPLETED, EventKind.FAILED, EventKind.STOPPED)
_ABORT_REASONS: dict[int, str] = {signal.SIGINT: "Ctrl-C.", signal.SIGTERM: "It was sent SIGTERM."}


class Follower:
    """Progress goes to stderr, so that stdout holds the result alone."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._console = terminal.console(stderr=True)
        self._execution: Execution | None = None
        self._arguments = ""
        self._hosts: set[str] = set()
        self._interrupted = ""
        """The reason to abort, once a signal has come."""
        self._keyboard = Keyboard()
        services.runner.listener = self._hear

    async def follow(self, execution_id: str, hosts: Sequence[str]) -> Execution:
        if not self._hosts.issuperset(hosts):
            self._hosts.update(hosts)
            terminal.name_hosts(hosts)
        self._execution = await self._services.lookup.require(execution_id)
        link_to_page(self._services.paths, execution_id)
        previous = {each: signal.signal(each, self._interrupt) for each in _ABORT_REASONS}
        try:
            while (pending := await self._spin(execution_id)) is not None:
                await self._ask(execution_id, pending)
        finally:
            for each, handler in previous.items():
                signal.signal(each, handler)
        return self._execution

    async def ask_user(self, question: str) -> str | None:
        """One line. None if the input has ended."""
        self._console.print(terminal.text(question, "bold yellow"), end=" ")
        while (typed := self._keyboard.next_line()) is None and self._keyboard.is_open:
            await anyio.sleep(_POLL_SECONDS)
        self._console.print()
        return typed

    async def _spin(self, execution_id: str) -> PendingInteraction | None:
        """Returns a question, or None once the execution has ended."""
        spinner = Spinner("dots")
        with Live(spinner, console=self._console, transient=True, redirect_stdout=False):
            while (execution := await self._look(execution_id)).result is None:
                if execution.open_question and not self._interrupted:
                    return execution.open_question
                spinner.update(text=self._status(execution))
                await anyio.sleep(_POLL_SECONDS)
        return None

    async def _look(self, execution_id: str) -> Execution:
        self._execution = execution = await self._services.lookup.require(execution_id)
        if self._interrupted and not execution.abort_reason:
            executions = self._services.executions
            await off_loop_quick(executions.request_abort, execution_id, self._interrupted)
        return execution

    async def _ask(self, execution_id: str, pending: PendingInteraction) -> None:
        self._console.print(question_view(execution_id, pending))
        self._console.print("> ", end="")
        # Another terminal may answer first, or the question may lapse.
        while (await self._look(execution_id)).open_question == pending and not self._interrupted:
            if (typed := self._keyboard.next_line()) is None:
                await anyio.sleep(_POLL_SECONDS)
                continue
            try:
                call = RespondCall(execution_id=execution_id, response=answer_from(pending, typed))
                await self._services.control.respond(call)
            except UsageError as error:
                self._console.print(terminal.text(error, "yellow"))
                self._console.print("> ", end="")
        self._console.print()

    def _interrupt(self, number: int, _: object) -> None:
        if self._interrupted:
            os._exit(1)  # a second Ctrl-C; the next command recovers the patch
        self._interrupted = _ABORT_REASONS[number]

    def _status(self, execution: Execution) -> Text:
        progress = execution.progress
        elapsed = duration(execution.elapsed_ms)
        cost = f"  {dollars(progress.cost_usd)}" if progress.cost_usd is not None else ""
        phase = line("stopping", "yellow") if self._interrupted else state(progress.phase)
        status = Text.assemble(
            phase, Text(f"  {elapsed}{cost}  ", "dim"), line(progress.last_action or "", "dim")
        )
        status.truncate(self._console.width - 3, overflow="ellipsis")
        return status

    def _hear(self, heard: Event) -> None:
        if heard.kind is EventKind.STEP:
            if not self._console.is_terminal:  # a terminal shows it beside the spinner
                self._step(line(heard.text, "dim"))
        elif heard.kind is EventKind.STARTED and self._execution:
            who = f"{heard.text}, attempt {heard.attempt}" if heard.attempt > 1 else heard.text
            self._console.print(line(self._execution.role, "bold"), line(who, "dim"))
        elif heard.kind is EventKind.TOOL_STARTED:
            self._arguments = summarise_arguments(heard.arguments or "")
        elif heard.kind is EventKind.TOOL_FINISHED and heard.tool != "finish":
            tool = line(heard.tool, "cyan") if heard.ok else line(f"{heard.tool} failed:", "red")
            self._step(tool, line(self._arguments))
        elif heard.attention:
            self._step(line(heard.attention.text, "yellow"))
        elif heard.kind in _ENDINGS:
            self._step(
                state(heard.text or heard.status), line(with_flag_names(heard.reason or ""), "dim")
            )

    def _step(self, *parts: Text) -> None:
        shown = Text(" ").join([Text(" "), *parts])
        shown.plain = self._services.redact(shown.plain).rstrip()
        self._console.print(shown, no_wrap=True, overflow="ellipsis")
