"""Anthropic's Messages API: what it refuses, and what it bills under its caching rules.

A prompt is its tools, then its system blocks, then its messages' blocks. A request may have four
breakpoints. Each writes the prefix that ends there, if that is long enough, and finds an earlier
entry only within 20 blocks. A change to the thinking settings invalidates the messages.
"""

import hashlib
import json
from dataclasses import replace

from orchestrator.demo.model_server import fail

MOST_BREAKPOINTS = 4
LOOKBACK_BLOCKS = 20
SHORTEST_CACHED_TOKENS = 4_096  # the highest minimum of any model
WRITE_RATE, READ_RATE, OUTPUT_RATE = 1.25, 0.1, 5


def refusal(message, status=400, kind="invalid_request_error"):
    return fail(status, {"type": "error", "error": {"type": kind, "message": message}})


class Anthropic:
    """A script for `ScriptedApis`. Its bills are in units of one uncached input token."""

    def __init__(self, turns, thinking_type="adaptive"):
        self.billed = self.billed_without_cache = 0
        self._turns, self._thinking_type = iter(turns), thinking_type
        self._cache = set()
        self._signed = {}
        """By signature, the thought and the conversation in which it was made."""

    def __call__(self, request):
        if not request.path.endswith("/v1/messages"):
            return refusal("Not found", 404, "not_found_error")
        if not (request.headers.get("x-api-key") and request.headers.get("anthropic-version")):
            return refusal("x-api-key header is required", 401, "authentication_error")
        if problem := self._problem(request.body):
            return refusal(problem)
        turn = next(self._turns)
        self._signed[f"signed:{turn.reasoning}"] = turn.reasoning, _digest(_bare(request.body))
        return replace(turn, usage=self._bill(request.body, turn))

    def _problem(self, body):
        if "temperature" in body or "max_tokens" not in body:
            return "`temperature` is not supported, and `max_tokens` is required."
        kind = body.get("thinking", {}).get("type", "disabled")
        if kind not in ("disabled", self._thinking_type):
            return f"{kind} thinking is not supported on this model"
        if "output_config" in body and self._thinking_type == "enabled":
            return "This model does not support the effort parameter."
        if sum("cache_control" in block for block in _blocks(body)) > MOST_BREAKPOINTS:
            return "A maximum of 4 blocks with cache_control may be provided."
        called = []
        for place, message in enumerate(body["messages"]):
            blocks = message["content"]
            if [b.get("tool_use_id") for b in blocks[: len(called)]] != called:
                return "`tool_use` ids were found without `tool_result` blocks immediately after"
            called = [block["id"] for block in blocks if block["type"] == "tool_use"]
            if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                return "text content blocks must contain non-whitespace text"
            for block in (block for block in blocks if block["type"] == "thinking"):
                before = _digest(_bare(body | {"messages": body["messages"][:place]}))
                if self._signed.get(block["signature"]) != (block["thinking"], before):
                    return f"messages.{place}.content.0: Invalid `signature` in `thinking` block"
        return None

    def _bill(self, body, turn):
        settings = [body["model"], body.get("thinking"), body.get("output_config")]
        prefixes, key, tokens = [], _digest(settings), 0
        for block in _bare(body):
            key, tokens = _digest([key, block]), tokens + len(json.dumps(block)) // 4
            prefixes.append((key, tokens))
        read = written = 0
        marked = [place for place, block in enumerate(_blocks(body)) if "cache_control" in block]
        for place in marked:
            searched = prefixes[max(place + 1 - LOOKBACK_BLOCKS, 0) : place + 1]
            read = max([read, *(size for key, size in searched if key in self._cache)])
        for key, size in (prefixes[place] for place in marked):
            if size >= SHORTEST_CACHED_TOKENS:
                self._cache.add(key)
                written = max(size - read, 0)
        fresh = tokens - read - written
        output = len(turn.text + turn.reasoning + "".join(c.arguments for c in turn.calls)) // 4
        self.billed += fresh + written * WRITE_RATE + read * READ_RATE + output * OUTPUT_RATE
        self.billed_without_cache += tokens + output * OUTPUT_RATE
        return {
            "input_tokens": fresh,
            "output_tokens": output,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }


def _blocks(body):
    said = (block for message in body["messages"] for block in message["content"])
    return [*body.get("tools", ()), *body.get("system", ()), *said]


def _bare(body):
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in _blocks(body)]


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
