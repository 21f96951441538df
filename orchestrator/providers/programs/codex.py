"""Codex as a worker, through its app server, to which a client can give tools of its own."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from orchestrator import __version__
from orchestrator.domain.chat import Activity, ToolCall, Usage
from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import (
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
)
from orchestrator.providers.programs.catalogue import CODEX, unconfined, unusable
from orchestrator.providers.programs.codex_setup import options_for
from orchestrator.providers.programs.process import Channel, started
from orchestrator.providers.programs.session import Launch, Session, as_time
from orchestrator.support.text import clamp, listing, one_line

_HARMLESS_ITEMS = (
    *("userMessage", "agentMessage", "reasoning", "dynamicToolCall", "functionCallOutput"),
    "contextCompaction",
)
_FAULTS = {
    "rateLimitExceeded": ProviderFault.THROTTLED,
    "serverOverloaded": ProviderFault.THROTTLED,
    "contextWindowExceeded": ProviderFault.CONTEXT_OVERFLOW,
    "modelNotFound": ProviderFault.DEAD_MODEL,
    "badRequest": ProviderFault.REFUSED,
    "cyberPolicy": ProviderFault.REFUSED,
}
_NO_PLAN = "is signed in with an API key, which is billed by the call"
_OWN_HOME = (
    "Codex has no way to leave that out; set providers.codex-cli.home to a new folder, and sign "
    "in there once with `CODEX_HOME=FOLDER codex login`"
)


@asynccontextmanager
async def open_session(launch: Launch) -> AsyncIterator[Session]:
    arguments, level = await options_for(launch)
    async with started(launch.installation, arguments, launch.scratch) as channel:
        session = _CodexSession(launch, channel, level)
        await session.initialise()
        yield session


class _CodexSession(Session):
    def __init__(self, launch: Launch, channel: Channel, level: str | None) -> None:
        super().__init__(launch, channel)
        self._level = level
        self._thread = ""

    async def initialise(self) -> None:
        """The account and the instructions are checked before the task is sent."""
        launch, folder = self._launch, str(self._launch.scratch / "empty")
        client = {"name": "expert_council", "title": "Expert Council", "version": __version__}
        await self._request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await self._channel.send({"method": "initialized"})
        kind = as_object((await self._request("account/read")).get("account")).get("type")
        if kind != "chatgpt" and not launch.recorder:
            raise launch.installation.signed_out(_NO_PLAN if kind else "is signed out")
        thread = await self._request(
            "thread/start",
            model=launch.model_id,
            cwd=folder,
            ephemeral=True,
            environments=[],  # no shell and no files, whatever tools it might have
            sandbox="read-only",
            approvalPolicy="never",
            baseInstructions=launch.opening.system,
            developerInstructions="",
            dynamicTools=[
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "inputSchema": t.parameters,
                }
                for t in launch.opening.tools
            ],
            config=await self._without_customisations(folder),
            experimentalRawEvents=True,
        )
        if sources := thread.get("instructionSources"):
            raise unconfined(CODEX, f"it would follow {listing(sources, longest=300)}. {_OWN_HOME}")
        self._thread = as_text(as_object(thread.get("thread")).get("id"))

    async def _without_customisations(self, folder: str) -> Json:
        """Servers and skills can only be turned off one by one. A `$name` would load a skill."""
        settings = as_object((await self._request("config/read", cwd=folder)).get("config"))
        places = as_objects((await self._request("skills/list", cwds=[folder])).get("data"))
        skills = [skill for place in places for skill in as_objects(place.get("skills"))]
        servers = as_object(settings.get("mcp_servers"))
        return {
            "mcp_servers": {name: _turned_off(as_object(each)) for name, each in servers.items()},
            "skills.config": [{"path": skill.get("path"), "enabled": False} for skill in skills],
        }

    async def say(self, text: str) -> None:
        said = [{"type": "text", "text": text}]
        parameters = {"threadId": self._thread, "input": said, "effort": self._level}
        await self._channel.send({"id": "turn", "method": "turn/start", "params": parameters})

    async def _request(self, method: str, **parameters: Any) -> Json:
        await self._channel.send({"id": method, "method": method, "params": parameters})
        while True:
            message = await self._channel.receive()
            await self._handle(message)
            if message.get("id") == method:
                return as_object(message.get("result"))

    async def _handle(self, message: Json) -> None:
        facts = as_object(message.get("params"))
        match method := message.get("method"):
            case None if "error" in message:
                said = one_line(as_text(as_object(message["error"]).get("message")))
                raise unusable(f"`codex` refused {message.get('id')}: {clamp(said, 500)}")
            case "item/tool/call":
                name, arguments = as_text(facts.get("tool")), json.dumps(facts.get("arguments"))
                self._asked_for(
                    ToolCall(as_text(facts.get("callId")), name, arguments), message["id"]
                )
            case "item/started":
                self._note_start(as_text(as_object(facts.get("item")).get("type")))
            case "hook/started":
                raise unconfined(CODEX, "it ran a hook")
            case "rawResponseItem/completed":
                self._take_item(as_object(facts.get("item")))
            case "rawResponse/completed":
                self._count(as_object(facts.get("usage")))
                self._draft.is_whole = bool(self._draft.calls)
            case "account/rateLimits/updated":
                self._note_limits(as_object(facts.get("rateLimits")))
            case "turn/completed":
                self._end_turn(as_object(facts.get("turn")))
            case str() if "id" in message:  # an approval, or anything else that a person must give
                refusal = {"code": -32601, "message": f"{method} is not allowed."}
                await self._channel.send({"id": message["id"], "error": refusal})

    def _note_start(self, kind: str) -> None:
        if kind not in _HARMLESS_ITEMS:
            raise unconfined(CODEX, f"it began a {clamp(kind, 60)} of its own")
        if kind in ("reasoning", "agentMessage"):
            self._on_activity(Activity.THINKING if kind == "reasoning" else Activity.WRITING)

    def _take_item(self, item: Json) -> None:
        kind, call_id = item.get("type"), as_text(item.get("call_id"))
        if kind == "message" and item.get("role") == "assistant":
            self._draft.texts += _texts(item.get("content"))
        elif kind == "reasoning":
            self._draft.reasoning += _texts(item.get("summary"))
        elif kind in ("function_call", "custom_tool_call"):
            # Codex refuses what is no plain call with valid arguments, so the loop must too.
            is_plain = kind == "function_call" and item.get("namespace") in (None, "functions")
            name = as_text(item.get("name")) if is_plain else f"codex:{item.get('name')}"
            self._draft.calls[call_id] = ToolCall(call_id, name, _strictly(item.get("arguments")))

    def _count(self, tokens: Json) -> None:
        kinds = ("input", "output", "cachedInput", "cacheWriteInput")
        prompt, output, read, written = (as_count(tokens.get(f"{kind}Tokens")) for kind in kinds)
        self.usage += Usage(prompt, output, read, written, requests=1)

    def _note_limits(self, limits: Json) -> None:
        """Past the limit, an account with credits goes on, and spends them."""
        windows = [as_object(limits.get(name)) for name in ("primary", "secondary")]
        full = [each for each in windows if (as_amount(each.get("usedPercent")) or 0) >= 100]
        if full and limits.get("limitId") in (None, "codex"):  # others may be of other models
            resets = filter(None, (as_time(each.get("resetsAt")) for each in full))
            self._reached_limit(max(resets, default=None))

    def _end_turn(self, turn: Json) -> None:
        if turn.get("status") == "completed":
            self._drop_calls()
            self._draft.is_whole = True
            return
        error = as_object(turn.get("error"))
        code = str(error.get("codexErrorInfo"))
        said = f"`codex` failed: {clamp(one_line(as_text(error.get('message'))), 500)}"
        if code == "usageLimitExceeded":
            raise self.limit or ProviderError(ProviderFault.OUT_OF_QUOTA, said)
        if code == "unauthorized":
            raise self._launch.installation.signed_out("had its sign-in refused")
        raise ProviderError(_FAULTS.get(code, ProviderFault.TRANSPORT), said)

    async def _send_result(self, request: Any, text: str) -> None:
        result = {"contentItems": [{"type": "inputText", "text": text}], "success": True}
        await self._channel.send({"id": request, "result": result})


def _turned_off(server: Json) -> Json:
    """An entry is not valid without its command or its address."""
    return {key: server[key] for key in ("command", "url") if server.get(key)} | {"enabled": False}


def _texts(parts: Any) -> list[str]:
    return [as_text(part.get("text")) for part in as_objects(parts)]


def _strictly(arguments: Any) -> str:
    """The loop would forgive a raw line break in a string."""
    try:
        return json.dumps(json.loads(arguments))
    except (TypeError, ValueError, RecursionError):
        return "{"
