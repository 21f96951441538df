"""A program as a `Worker`: the loop drives it as it does a model behind an endpoint."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

import anyio

from orchestrator.domain.chat import ChatRequest, Reply, ToolCall, ToolMessage, Usage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.models import ModelSpec
from orchestrator.providers.masks import Redactor
from orchestrator.providers.programs import claude, codex, codex_setup
from orchestrator.providers.programs.catalogue import CLAUDE, CODEX, Installation, unusable
from orchestrator.providers.programs.process import output_of, scratch_folder
from orchestrator.providers.programs.rehearsal import OpenSession, rehearse
from orchestrator.providers.programs.session import Launch, Session

_VERSION = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})")


@dataclass(frozen=True, slots=True)
class _Driver:
    open_session: OpenSession
    check_sign_in: Callable[[Installation], Awaitable[None]]
    list_models: Callable[[Installation], Awaitable[list[str]]]
    tool_prefix: str = ""


_DRIVERS = {
    CLAUDE: _Driver(
        claude.open_session, claude.check_sign_in, claude.list_models, claude.TOOL_PREFIX
    ),
    CODEX: _Driver(codex.open_session, codex_setup.check_sign_in, codex_setup.list_models),
}


class ProgramWorker:
    """One run of a program, for one conversation. It keeps its own history, and shortens it."""

    def __init__(self, spec: ModelSpec, installation: Installation, redact: Redactor) -> None:
        self.spec = spec
        self._installation, self._redact = installation, redact
        self._stack = AsyncExitStack()
        self._session: Session | None = None
        self._open_calls: tuple[ToolCall, ...] = ()
        self._failure: ProviderError | None = None
        self._is_waiting = False

    async def complete(self, request: ChatRequest) -> Reply:
        if self._failure:  # the conversation was in the program, and ended with it
            raise self._failure
        try:
            session = await self._send_what_is_new(request)
            self._is_waiting = True
            reply = await session.next_reply(request.on_activity)
            self._is_waiting = False
        except ProviderError as error:
            error.args, self._failure = (self._redact(str(error)),), error
            await self.aclose()
            raise
        self._open_calls = reply.message.tool_calls
        return replace(reply, usage=replace(reply.usage, cost_usd=0))

    def unanswered(self) -> Usage | None:
        was_waiting, self._is_waiting = self._is_waiting, False
        if self._session is None or not was_waiting:
            return None
        usage, self._session.usage = self._session.usage, Usage()
        # The error of a failed request counts that one itself.
        return replace(usage, cost_usd=0, requests=usage.requests + (self._failure is None))

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._stack.aclose()

    async def _send_what_is_new(self, request: ChatRequest) -> Session:
        last = request.messages[-1].text
        if self._session is None:
            confined = _confined(self._installation, self.spec.model_id, request)
            self._session = await self._stack.enter_async_context(confined)
            await self._session.say(last)
            return self._session
        if self._session.limit:
            raise self._session.limit
        # Where the loop did not run the calls, or there were none, it ends with a reminder.
        reminder = last.rpartition("\n\n")[2]
        if self._open_calls:
            results = {m.call_id: m.text for m in request.messages if isinstance(m, ToolMessage)}
            await self._session.answer(
                {c.id: results.get(c.id, reminder) for c in self._open_calls}
            )
        else:
            await self._session.say(reminder)
        return self._session


async def list_models(installation: Installation) -> list[ModelSpec]:
    """The few to use when the user has not chosen."""
    return list(
        map(installation.model, await _DRIVERS[installation.program].list_models(installation))
    )


async def examine(installation: Installation, model_id: str, opening: ChatRequest) -> str:
    """Its version. Raises ProviderError if it is absent, too old, signed out or not confined.

    No model is called.
    """
    version = await _supported_version(installation)
    await _DRIVERS[installation.program].check_sign_in(installation)
    async with _confined(installation, model_id, opening):
        return version


@asynccontextmanager
async def _confined(
    installation: Installation, model_id: str, opening: ChatRequest
) -> AsyncIterator[Session]:
    """Nothing is remembered, since the program and its settings may change between two uses."""
    driver = _DRIVERS[installation.program]
    await _supported_version(installation)
    async with scratch_folder() as scratch:
        launch = Launch(
            installation=installation, model_id=model_id, opening=opening, scratch=scratch
        )
        await rehearse(driver.open_session, launch, driver.tool_prefix)
        async with driver.open_session(launch) as session:
            yield session


async def _supported_version(installation: Installation) -> str:
    program = installation.program
    _, output, complaint = await output_of(installation, "--version")
    if not (version := _VERSION.search(output)):
        raise unusable(
            f"`{program.command} --version` gave no version ({complaint}); reinstall it."
        )
    if tuple(map(int, version.groups())) < program.oldest:
        raise unusable(
            f"`{program.command}` {version[0]} is too old; update it to "
            f"{'.'.join(map(str, program.oldest))} or later with `{program.command} update`."
        )
    return version[0]
