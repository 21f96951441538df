"""Client CPU time for one turn of a long conversation, against the OpenAI SDK's `create`."""

import argparse
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import anyio
import openai

from orchestrator.config.settings import Settings
from orchestrator.demo.model_server import ScriptedModel, call, calls
from orchestrator.domain.chat import (
    AssistantMessage,
    ChatRequest,
    Message,
    Reply,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.tools import ToolSpec
from orchestrator.providers.masks import MaskedModel, Masks
from orchestrator.providers.pool import ModelPool

MESSAGES = 200
ROUNDS = 30
TARGET_RATIO = 0.5
TARGET_MASKING_SHARE = 0.1


def long_request() -> ChatRequest:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tools = [ToolSpec(f"tool_{number}", "Reads a file. " * 10, schema) for number in range(10)]
    messages: list[Message] = [UserMessage("Fix the bug.")]
    while len(messages) < MESSAGES - 1:
        made = ToolCall(f"c{len(messages)}", "tool_0", '{"path": "src/module.py"}')
        listing = '    print("a line of some source file")\n' * 52
        messages += [AssistantMessage("Reading.", (made,)), ToolMessage(made.id, listing)]
    return ChatRequest("You are an engineer.", messages, tools)


async def cpu_ms(turn: Callable[[], Awaitable[object]]) -> float:
    """This thread's time only, which leaves out the server's and other programs'."""
    started = time.thread_time()
    await turn()
    return (time.thread_time() - started) * 1000


class Silent:
    """A model that costs nothing, so that only the masking around it is measured."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    async def complete(self, request: ChatRequest) -> Reply:
        return Reply(AssistantMessage(""), "stop", Usage())


async def masking_ms(spec: ModelSpec) -> float:
    """The time of all threads, for a turn that brings one new tool result."""
    model, request = MaskedModel(Silent(spec), Masks()), long_request()
    await model.complete(request)
    times = []
    for number in range(ROUNDS):
        new = ToolMessage("new", f"{number}\n{request.messages[-1].text}")
        turn = replace(request, messages=[*request.messages, new])
        started = time.process_time()
        await model.complete(turn)
        times.append((time.process_time() - started) * 1000)
    return statistics.median(times)


async def measure() -> dict[str, Any]:
    reply = calls(call("tool_0", path="a.py"))
    with ScriptedModel([reply] * (2 * ROUNDS + 2)) as server:
        entry = {"provider": "custom", "base_url": server.base_url, "api_key": "none"}
        settings = Settings.model_validate({"models": [{"name": "M", "model_id": "m", **entry}]})
        pool = ModelPool(settings, {})
        model, request = pool.open(pool.configured().models[0]), long_request()
        await model.complete(request)
        sent = server.requests[0]
        async with openai.AsyncOpenAI(base_url=server.base_url, api_key="none") as sdk:

            async def with_the_sdk() -> None:
                async for _ in await sdk.chat.completions.create(**sent.body):
                    pass

            await with_the_sdk()
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours.append(await cpu_ms(lambda: model.complete(request)))
                theirs.append(await cpu_ms(with_the_sdk))
        await pool.aclose()
    masking = await masking_ms(model.spec)
    ours_ms, sdk_ms = statistics.median(ours), statistics.median(theirs)
    return {
        "messages": len(sent.messages),
        "request_bytes": sent.size,
        "ours_ms": round(ours_ms, 2),
        "sdk_ms": round(sdk_ms, 2),
        "ratio": round(ours_ms / sdk_ms, 2),
        "target_ratio": TARGET_RATIO,
        "masking_ms": round(masking, 2),
        "masking_share": round(masking / ours_ms, 2),
        "target_masking_share": TARGET_MASKING_SHARE,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    as_json = parser.parse_args().json
    figures = anyio.run(measure)
    print(json.dumps(figures) if as_json else "\n".join(f"{k}: {v}" for k, v in figures.items()))
    is_fast = figures["ratio"] <= TARGET_RATIO
    return 0 if is_fast and figures["masking_share"] <= TARGET_MASKING_SHARE else 1


if __name__ == "__main__":
    raise SystemExit(main())
