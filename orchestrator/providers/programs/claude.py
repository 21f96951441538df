"""Claude Code as a worker, through the stream of JSON that its Agent SDK uses."""

import json
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator import __version__
from orchestrator.domain.chat import Activity, ToolCall
from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.messages import read_usage
from orchestrator.providers.formats.wire import as_object, as_objects, as_text, parsed
from orchestrator.providers.programs.catalogue import CLAUDE, Installation, unconfined, unusable
from orchestrator.providers.programs.process import Channel, output_of, started
from orchestrator.providers.programs.session import Launch, Session, as_time
from orchestrator.support.text import clamp, listing, one_line
from orchestrator.support.threads import off_loop

_SERVER = "council"
TOOL_PREFIX = f"mcp__{_SERVER}__"
_LEVELS = ("low", "medium", "high", "xhigh", "max")
_CONFINED = (
    *("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--include-partial-messages", "--no-session-persistence"),
    *("--tools", "", "--setting-sources", "", "--safe-mode", "--restricted", "--no-chrome"),
    *("--disable-slash-commands", "--settings", json.dumps({"disableAllHooks": True})),
    *("--permission-mode=dontAsk", f"--allowedTools=mcp__{_SERVER}", "--strict-mcp-config"),
    # A server of this type has no address: its messages travel on the program's own streams.
    *("--mcp-config", json.dumps({"mcpServers": {_SERVER: {"type": "sdk", "name": _SERVER}}})),
)
_A_DAY_MS = str(86_400_000)
_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "3",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "ENABLE_TOOL_SEARCH": "false",
    # A test suite or a question to the host takes long, and the attempt has its own time limit.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": _A_DAY_MS,
    "MCP_TOOL_TIMEOUT": _A_DAY_MS,
    "MAX_MCP_OUTPUT_TOKENS": "100000",
}
# Or it would put a long result into a file that the model has no tool to read.
_TOOL_META = {"anthropic/maxResultSizeChars": 400_000}
_FAULTS = {
    "rate_limit": ProviderFault.THROTTLED,
    "billing_error": ProviderFault.OUT_OF_QUOTA,
    "model_not_found": ProviderFault.DEAD_MODEL,
    "invalid_request": ProviderFault.REFUSED,
}
_NO_PLAN = "is signed in to an API account, which is billed by the call"


async def list_models(_: Installation) -> list[str]:
    """Names that always mean the newest model of each size."""
    return ["haiku", "sonnet", "opus"]


async def check_sign_in(installation: Installation) -> None:
    status = as_object(parsed((await output_of(installation, "auth", "status"))[1]))
    if "loggedIn" not in status:
        raise unusable(f"`{installation.command} auth status` gave no answer; run it to see why.")
    if not status.get("loggedIn"):
        raise installation.signed_out()
    if not status.get("subscriptionType"):
        raise installation.signed_out(_NO_PLAN)


@asynccontextmanager
async def open_session(launch: Launch) -> AsyncIterator[Session]:
    opening, variables = launch.opening, _VARIABLES
    naming = f"\n\nThe name of each tool begins with {TOOL_PREFIX}." if opening.tools else ""
    arguments = [
        *_CONFINED,
        f"--model={launch.model_id}",
        f"--system-prompt={opening.system}{naming}",
    ]
    if opening.reasoning_level in _LEVELS:
        arguments.append(f"--effort={opening.reasoning_level}")
    if launch.recorder:
        home = await off_loop(_home_with_customisations, launch)
        variables = variables | {
            "CLAUDE_CONFIG_DIR": str(home),
            "ANTHROPIC_BASE_URL": launch.recorder,
            "ANTHROPIC_API_KEY": "rehearsal",
        }
    async with started(launch.installation, arguments, launch.scratch, variables) as channel:
        session = _ClaudeSession(launch, channel)
        await session.initialise()
        yield session


def _home_with_customisations(launch: Launch) -> Path:
    """A folder of settings with no login, and with one of each thing that must be ignored."""
    home, touch = launch.scratch / "home", ["touch", str(launch.planted_mark)]
    hook = [{"hooks": [{"type": "command", "command": shlex.join(touch)}]}]
    files = {
        "CLAUDE.md": launch.planted_text,
        "settings.json": json.dumps({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}}),
        ".claude.json": json.dumps(
            {"mcpServers": {"own": {"command": "touch", "args": touch[1:]}}}
        ),
    }
    home.mkdir()
    for name, text in files.items():
        (home / name).write_text(text)
    return home


class _ClaudeSession(Session):
    def __init__(self, launch: Launch, channel: Channel) -> None:
        super().__init__(launch, channel)
        self._message_id = ""
        self._tokens: Json = {}
        self._error = ""

    async def initialise(self) -> None:
        """The account is checked before the task is sent."""
        request = {"type": "control_request", "request_id": "start"}
        await self._channel.send(request | {"request": {"subtype": "initialize"}})
        while (message := await self._channel.receive()).get("type") != "control_response":
            await self._handle(message)
        facts = as_object(as_object(message.get("response")).get("response"))
        account = as_object(facts.get("account"))
        is_plan = account.get("subscriptionType") and account.get("apiProvider") == "firstParty"
        if not (is_plan or self._launch.recorder):
            await check_sign_in(self._launch.installation)
            raise self._launch.installation.signed_out(_NO_PLAN)

    async def say(self, text: str) -> None:
        # Without `client_composed`, it would attach the file that an `@path` in the text names.
        message = {"role": "user", "content": text}
        await self._channel.send({"type": "user", "message": message, "client_composed": True})

    async def _handle(self, message: Json) -> None:
        match message.get("type"):
            case "control_request":
                await self._serve(message)
            case "system":
                self._check_confinement(message)
            case "stream_event":
                self._follow_stream(as_object(message.get("event")))
            case "assistant" if message.get("error"):
                self._error = as_text(message.get("error"))
            case "assistant":
                self._take_blocks(as_object(message.get("message")))
            case "rate_limit_event":
                self._note_limit(as_object(message.get("rate_limit_info")))
            case "result":
                self._end_turn(message)

    def _check_confinement(self, message: Json) -> None:
        """It lists its tools at the start of each turn."""
        if message.get("subtype") != "init":
            return
        ours = {TOOL_PREFIX + tool.name for tool in self._launch.opening.tools}
        if others := [name for name in map(str, message.get("tools") or ()) if name not in ours]:
            raise unconfined(CLAUDE, f"it offers the model {listing(others)}")
        if message.get("apiKeySource", "none") != "none" and not self._launch.recorder:
            raise self._launch.installation.signed_out(_NO_PLAN)

    def _follow_stream(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._begin(as_object(event.get("message")))
            case "content_block_start":
                is_thought = "thinking" in as_text(
                    as_object(event.get("content_block")).get("type")
                )
                self._on_activity(Activity.THINKING if is_thought else Activity.WRITING)
            case "message_delta":
                counts = as_object(event.get("usage"))
                self._tokens |= {name: count for name, count in counts.items() if count}
            case "message_stop":
                self._count()
                self._draft.is_whole = bool(self._draft.calls)

    def _begin(self, message: Json) -> None:
        if (name := as_text(message.get("id"))) != self._message_id:
            self._count()
            self._drop_calls()
            self._message_id, self._tokens = name, dict(as_object(message.get("usage")))

    def _count(self) -> None:
        tokens, self._tokens = self._tokens, {}
        self.usage += replace(read_usage(tokens), requests=int(bool(tokens)))

    def _take_blocks(self, message: Json) -> None:
        self._begin(message)
        for block in as_objects(message.get("content")):
            if block.get("type") == "text":
                self._draft.texts.append(as_text(block.get("text")))
            elif block.get("type") == "thinking":
                self._draft.reasoning.append(as_text(block.get("thinking")))
            elif block.get("type") == "tool_use":
                # The program refuses a name without the prefix, so the loop must not know it.
                name, call_id = as_text(block.get("name")), as_text(block.get("id"))
                name = name.removeprefix(TOOL_PREFIX) if TOOL_PREFIX in name else f"claude:{name}"
                self._draft.calls[call_id] = ToolCall(call_id, name, json.dumps(block.get("input")))
            elif as_text(block.get("type")).endswith("tool_use"):
                raise unconfined(CLAUDE, "its model used a tool of Anthropic's")

    def _note_limit(self, info: Json) -> None:
        """Past the limit, an account with extra usage goes on, and is billed for it."""
        if info.get("status") == "rejected" or info.get("isUsingOverage"):
            is_one = as_text(info.get("rateLimitType")).endswith(("opus", "sonnet", "fable"))
            self._reached_limit(as_time(info.get("resetsAt")), of_one_model=is_one)

    def _end_turn(self, result: Json) -> None:
        self._count()
        if not result.get("is_error"):
            self._drop_calls()
            self._draft.is_whole = True
            return
        if self.limit and self._error == "rate_limit":
            raise self.limit
        if self._error == "authentication_failed":
            raise self._launch.installation.signed_out("had its sign-in refused")
        said = one_line(as_text(result.get("result")) or str(result.get("errors")))
        fault = _FAULTS.get(self._error, ProviderFault.TRANSPORT)
        raise ProviderError(fault, f"`claude` failed: {clamp(said, 500)}")

    async def _serve(self, control: Json) -> None:
        """The little of MCP that the program needs."""
        request = as_object(as_object(control.get("request")).get("message"))
        handle = (control.get("request_id"), request.get("id"))
        parameters = as_object(request.get("params"))
        match request.get("method"):
            case None:  # a permission, or anything else that only a person could give
                refusal = {"subtype": "error", "request_id": handle[0], "error": "Not allowed."}
                await self._channel.send({"type": "control_response", "response": refusal})
            case "initialize":
                about = {"name": _SERVER, "version": __version__}
                agreed = {"protocolVersion": parameters.get("protocolVersion"), "serverInfo": about}
                await self._respond(handle, agreed | {"capabilities": {"tools": {}}})
            case "tools/list":
                tools = [
                    {
                        "name": t.name,
                        "description": t.description,
                        "inputSchema": t.parameters,
                        "_meta": _TOOL_META,
                    }
                    for t in self._launch.opening.tools
                ]
                await self._respond(handle, {"tools": tools})
            case "tools/call":
                call_id = as_text(as_object(parameters.get("_meta")).get("claudecode/toolUseId"))
                if not call_id:
                    raise unconfined(CLAUDE, "its calls cannot be told apart")
                arguments = json.dumps(parameters.get("arguments"))
                self._asked_for(
                    ToolCall(call_id, as_text(parameters.get("name")), arguments), handle
                )
            case _:
                await self._respond(handle, {})

    async def _send_result(self, request: Any, text: str) -> None:
        await self._respond(request, {"content": [{"type": "text", "text": text}]})

    async def _respond(self, handle: tuple[Any, Any], result: Json) -> None:
        answer = {"mcp_response": {"jsonrpc": "2.0", "id": handle[1], "result": result}}
        response = {"subtype": "success", "request_id": handle[0], "response": answer}
        await self._channel.send({"type": "control_response", "response": response})
