"""A model behind an endpoint: the only place where a request is retried."""

import json
import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote

import anyio
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_before_delay,
    wait_exponential,
    wait_random,
)

from orchestrator.domain.chat import AssistantMessage, ChatRequest, Replay, Reply, Usage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.connection import Connection
from orchestrator.providers.costs import ListPrice, believable, cost_of, unfinished, with_estimates
from orchestrator.providers.faults import Failure, classify
from orchestrator.providers.formats import chat_completions, messages, responses
from orchestrator.providers.formats.streams import ReplyStream
from orchestrator.providers.formats.tool_call_repair import recover_calls, with_unique_ids
from orchestrator.providers.formats.wire import WireFormat, as_object
from orchestrator.providers.quirk_detection import adapt, recognise, refuses_old_thinking
from orchestrator.providers.truncation import TruncationWatch
from orchestrator.providers.vendors import Quirks

_ATTEMPTS = 3
# Each of these takes a whole idle timeout.
_ATTEMPTS_IF_HUNG = 2
_TRANSIENT = (
    ProviderFault.THROTTLED,
    ProviderFault.TRANSPORT,
    ProviderFault.HUNG,
    ProviderFault.MALFORMED_CALL,
)
_BACKOFF = wait_exponential(multiplier=0.5) + wait_random(0, 0.25)
# Past this, the caller does better to turn to another model.
_LONGEST_WAIT_S = 65
# The caller's own timer must fire first: running out of time is not the provider's fault.
_GRACE_S = 1


@dataclass(slots=True)
class _Turn:
    request: ChatRequest
    quirks: Quirks
    requests: int = 0
    sent: Json = field(default_factory=dict)
    stream: ReplyStream = field(default_factory=ReplyStream)
    """That of the latest request."""
    lost: Usage = field(default_factory=Usage)
    """What the requests used whose replies were of no use."""


class RemoteModel:
    """One conversation with a model, which adapts to its endpoint and retries."""

    def __init__(
        self,
        spec: ModelSpec,
        connection: Connection,
        learned: dict[str, Quirks],
        list_price: ListPrice | None,
    ) -> None:
        """`learned` is shared by all conversations, so that each refusal is met once."""
        self._list_price = list_price
        self.spec = spec
        self._connection = connection
        self._learned = learned
        self._truncation = TruncationWatch(spec, connection)
        self._refused_replays: list[Replay] = []
        self._unanswered: Usage | None = None

    async def complete(self, request: ChatRequest) -> Reply:
        known = self._learned.get(self.spec.key) or self._first_quirks()
        turn = _Turn(self._without_refused_replays(request), known)
        self._unanswered = None
        try:
            reply = await self._reply_to_whole_prompt(turn)
        except Failure as failure:
            self._unanswered = turn.lost if turn.lost.input_tokens else None
            raise self._connection.explain(failure, turn.requests, self.spec.model_id) from None
        except anyio.get_cancelled_exc_class():
            if turn.lost.input_tokens:
                self._unanswered = replace(turn.lost, requests=turn.requests)
            raise
        # Only a change that led to an answer is kept: the others were wrong guesses.
        # A cap on the output is not, since it may follow a balance that is about to be topped up.
        if turn.quirks is not known:
            self._learned[self.spec.key] = replace(turn.quirks, most_output_tokens=None)
        return self._finished(reply, turn)

    async def aclose(self) -> None:
        """The connection is shared, and the pool closes it."""

    def unanswered(self) -> Usage | None:
        return self._unanswered

    async def _reply_to_whole_prompt(self, turn: _Turn) -> Reply:
        """A reply to a prompt that its server cut is an overflow."""
        if server := turn.quirks.truncating_server:
            await self._truncation.check_request(turn.request, server)
        reply = await self._persist(turn)
        reply = replace(reply, usage=believable(reply.usage))
        if server := turn.quirks.truncating_server:
            await self._truncation.check_reply(turn.request, reply.usage.input_tokens, server)
        return reply

    async def _persist(self, turn: _Turn) -> Reply:
        seconds = turn.request.seconds_left
        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_transient),
            wait=_wait,
            stop=lambda state: _has_tried_enough(state) or stop_before_delay(seconds)(state),
            reraise=True,
        )
        with anyio.move_on_after(seconds + _GRACE_S):
            reply: Reply = await retrying(self._negotiate, turn)
            return reply
        fault = ProviderFault.TRANSPORT if turn.stream.has_begun else ProviderFault.HUNG
        raise self._connection.silence(seconds, fault)

    async def _negotiate(self, turn: _Turn) -> Reply:
        """Sends the request, again at once for each refusal that shows what to change."""
        tried = set()
        while True:
            tried.add(turn.quirks)
            try:
                return await self._send(turn)
            except Failure as failure:
                if salvaged := _salvage(failure, turn.request):
                    return salvaged
                if refuses_old_thinking(failure) and self._drop_replays(turn):
                    continue
                adapted = adapt(turn.quirks, turn.sent, failure)
                if adapted is None or adapted in tried:
                    raise
                if self._connection.endpoint.stream and not adapted.streams:
                    raise
                turn.quirks = adapted

    async def _send(self, turn: _Turn) -> Reply:
        wire = _wire_format(turn)
        turn.sent = wire.encode(turn.request, self.spec, turn.quirks)
        turn.stream = ReplyStream(turn.request.on_activity)
        turn.requests += 1
        path = wire.PATH
        if turn.quirks.deployment_in_path and wire is chat_completions:
            path = f"/deployments/{quote(self.spec.model_id, safe='')}{path}"
        try:
            body = as_object(await self._connection.post(path, turn.sent, turn.stream))
            turn.quirks = recognise(turn.quirks, body)
            return self._decode(_wire_format(turn), body)
        except anyio.get_cancelled_exc_class():
            # The provider bills the prompt whether or not anyone waits for the answer.
            self._count_as_lost(turn)
            raise
        except Failure as failure:
            if turn.stream.has_begun or failure.fault is ProviderFault.HUNG:
                self._count_as_lost(turn)
            raise

    def _count_as_lost(self, turn: _Turn) -> None:
        usage = unfinished(turn.sent, turn.stream.bytes_written, turn.stream.usage_so_far())
        turn.lost += replace(usage, cost_usd=self._cost(usage))

    def _drop_replays(self, turn: _Turn) -> bool:
        """For the rest of the conversation too. False if there were none."""
        answers = (m for m in turn.request.messages if isinstance(m, AssistantMessage))
        replays = [answer.replay for answer in answers if answer.replay]
        self._refused_replays += replays
        turn.request = self._without_refused_replays(turn.request)
        return bool(replays)

    def _without_refused_replays(self, request: ChatRequest) -> ChatRequest:
        if not (refused := set(map(id, self._refused_replays))):
            return request
        history = [
            replace(message, replay=None)
            if isinstance(message, AssistantMessage) and id(message.replay) in refused
            else message
            for message in request.messages
        ]
        return replace(request, messages=history)

    def _decode(self, wire: WireFormat, body: Json) -> Reply:
        if reply := wire.decode(body, self.spec):
            return reply
        said = f"The response holds no reply: {json.dumps(body)}"
        raise classify(200, {}, None, said, self._connection.endpoint.quirks)

    def _finished(self, reply: Reply, turn: _Turn) -> Reply:
        message = reply.message
        # Reasoning that reached the output limit may have been about to reject its own call.
        if message.text.strip() or reply.finish_reason != "length":
            message = recover_calls(message, turn.request.tools)
        calls = with_unique_ids(message.tool_calls, turn.request.messages)
        finish = "tool_calls" if calls and reply.finish_reason == "stop" else reply.finish_reason
        usage = with_estimates(reply.usage, turn.sent, reply.message)
        usage = replace(usage, cost_usd=self._cost(usage), requests=turn.requests)
        return Reply(replace(message, tool_calls=calls), finish, usage + turn.lost)

    def _cost(self, usage: Usage) -> float | None:
        if usage.cost_usd is not None:
            return usage.cost_usd
        price = self._list_price.price(usage.input_tokens) if self._list_price else self.spec.price
        return cost_of(usage, price)

    def _first_quirks(self) -> Quirks:
        quirks = self._connection.endpoint.quirks
        if quirks.responses_models and re.search(quirks.responses_models, self.spec.model_id):
            return replace(quirks, tools_api="responses")
        return quirks


def _wire_format(turn: _Turn) -> WireFormat:
    if turn.quirks.api == "messages":
        return messages
    for_tools = turn.request.tools or any(
        isinstance(message, AssistantMessage) and message.tool_calls
        for message in turn.request.messages
    )
    if turn.quirks.api == "responses" or (for_tools and turn.quirks.tools_api == "responses"):
        return responses
    return chat_completions


def _salvage(failure: Failure, request: ChatRequest) -> Reply | None:
    """Groq refuses a call that its model wrote badly, but hands back the text."""
    message = recover_calls(AssistantMessage(failure.failed_generation), request.tools)
    return Reply(message, "tool_calls", Usage()) if message.tool_calls else None


def _is_transient(error: BaseException) -> bool:
    return (
        isinstance(error, Failure)
        and error.fault in _TRANSIENT
        and (error.retry_after or 0) <= _LONGEST_WAIT_S
    )


def _has_tried_enough(state: RetryCallState) -> bool:
    failure = state.outcome.exception() if state.outcome else None
    is_hung = isinstance(failure, Failure) and failure.fault is ProviderFault.HUNG
    return state.attempt_number >= (_ATTEMPTS_IF_HUNG if is_hung else _ATTEMPTS)


def _wait(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    asked = failure.retry_after if isinstance(failure, Failure) else None
    return _BACKOFF(state) if asked is None else asked
