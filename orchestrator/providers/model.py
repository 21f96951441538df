"""A model behind an endpoint: the only place where a request is retried."""

import json
import re
from dataclasses import dataclass, field, replace

import anyio
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_exponential,
    wait_random,
)

from orchestrator.domain.chat import AssistantMessage, ChatRequest, Reply, Usage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers import chat_completions, responses
from orchestrator.providers.connection import Connection
from orchestrator.providers.costs import ListPrice, believable, cost_of, with_estimates
from orchestrator.providers.faults import Failure, classify
from orchestrator.providers.quirk_detection import TruncationWatch, adapt, recognise
from orchestrator.providers.tool_call_repair import recover_calls, with_unique_ids
from orchestrator.providers.vendors import Quirks
from orchestrator.providers.wire import WireFormat, as_object

_ATTEMPTS = 3
_TRANSIENT = (ProviderFault.THROTTLED, ProviderFault.TRANSPORT, ProviderFault.MALFORMED_CALL)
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
        self._truncation = TruncationWatch()
        self._unanswered: Usage | None = None

    async def complete(self, request: ChatRequest) -> Reply:
        known = self._learned.get(self.spec.key) or self._first_quirks()
        turn = _Turn(request, known)
        self._unanswered = None
        try:
            reply = await self._persist(turn)
            reply = replace(reply, usage=believable(reply.usage))
            if turn.quirks.truncates_silently:
                self._truncation.check(request, reply.usage.input_tokens)
        except Failure as failure:
            raise self._connection.explain(failure, turn.requests) from None
        # Only a change that led to an answer is kept: the others were wrong guesses.
        if turn.quirks is not known:
            self._learned[self.spec.key] = turn.quirks
        return self._finished(reply, turn)

    def unanswered(self) -> Usage | None:
        return self._unanswered

    async def _persist(self, turn: _Turn) -> Reply:
        seconds = turn.request.seconds_left
        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_transient),
            wait=_wait,
            stop=stop_after_attempt(_ATTEMPTS) | stop_before_delay(seconds),
            reraise=True,
        )
        with anyio.move_on_after(seconds + _GRACE_S):
            reply: Reply = await retrying(self._negotiate, turn)
            return reply
        raise self._connection.silence(seconds)

    async def _negotiate(self, turn: _Turn) -> Reply:
        """Sends the request, again at once for each refusal that shows what to change."""
        tried = set()
        while True:
            tried.add(turn.quirks)
            wire = _wire_format(turn)
            sent = turn.sent = wire.encode(turn.request, self.spec, turn.quirks)
            turn.requests += 1
            try:
                body = as_object(await self._connection.post(wire.PATH, sent))
                turn.quirks = recognise(turn.quirks, body)
                return self._decode(wire, body)
            except anyio.get_cancelled_exc_class():
                # The provider bills the prompt whether or not anyone waits for the answer.
                self._unanswered = self._metered(Usage(), turn, None)
                raise
            except Failure as failure:
                if salvaged := _salvage(failure, turn.request):
                    return salvaged
                adapted = adapt(turn.quirks, sent, failure)
                if adapted is None or adapted in tried:
                    raise
                turn.quirks = adapted

    def _decode(self, wire: WireFormat, body: Json) -> Reply:
        if reply := wire.decode(body, self.spec):
            return reply
        said = f"The response holds no reply: {json.dumps(body)}"
        raise classify(200, {}, None, said, self._connection.endpoint.quirks)

    def _finished(self, reply: Reply, turn: _Turn) -> Reply:
        message = recover_calls(reply.message, turn.request.tools)
        calls = with_unique_ids(message.tool_calls, turn.request.messages)
        finish = "tool_calls" if calls and reply.finish_reason == "stop" else reply.finish_reason
        usage = self._metered(reply.usage, turn, reply.message)
        return Reply(replace(message, tool_calls=calls), finish, usage)

    def _metered(self, reported: Usage, turn: _Turn, answer: AssistantMessage | None) -> Usage:
        usage = with_estimates(reported, turn.sent, answer)
        return replace(usage, cost_usd=self._cost(usage), requests=turn.requests)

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
    for_tools = turn.request.tools or any(
        isinstance(message, AssistantMessage) and message.tool_calls
        for message in turn.request.messages
    )
    if turn.quirks.responses_only or (for_tools and turn.quirks.tools_api == "responses"):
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


def _wait(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    asked = failure.retry_after if isinstance(failure, Failure) else None
    return _BACKOFF(state) if asked is None else asked
