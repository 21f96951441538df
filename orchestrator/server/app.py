"""The FastMCP server over the services of one process."""

import logging
from collections.abc import Sequence
from typing import Any

import anyio
import mcp_types
from fastmcp import Context, FastMCP
from fastmcp.server.dependencies import get_context
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import Tool, ToolResult
from fastmcp.tools.base import InputRequiredToolResult
from pydantic import PrivateAttr

from orchestrator import __version__
from orchestrator.council.services import Services
from orchestrator.domain.errors import ConfigError, CouncilError
from orchestrator.domain.executions import Caller
from orchestrator.domain.tool_arguments import ToolList
from orchestrator.domain.wire import Json
from orchestrator.server.callers import ASK_FOR_ROOTS, RootsNeeded, session_of, workspace_of
from orchestrator.server.consult_reply import failure
from orchestrator.server.reply_size import to_text
from orchestrator.server.schemas import normalise, with_only
from orchestrator.server.tools import INSTRUCTIONS, TOOLS, Entry
from orchestrator.support.text import clamp

_log = logging.getLogger(__name__)


def build_server(services: Services, listed: ToolList = "all") -> FastMCP:
    entries = [entry for entry in TOOLS if entry.core or listed == "all"]
    cap_s = _cap_seconds(services.configuration.environ.get("EXPERT_COUNCIL_MCP_TIMEOUT_MS"))
    return FastMCP(
        "expert-council",
        instructions=INSTRUCTIONS,
        version=__version__,
        tools=[_Tool.of(entry, services, cap_s, listed) for entry in entries],
        middleware=[_UnknownTool([entry.name for entry in entries])],
        dereference_schemas=False,
    )


def _cap_seconds(milliseconds: str | None) -> float:
    if milliseconds and not (milliseconds.isdecimal() and int(milliseconds) > 0):
        raise ConfigError("EXPERT_COUNCIL_MCP_TIMEOUT_MS must be a number such as 30000.")
    return int(milliseconds or 30_000) / 1000


class _Tool(Tool):
    _entry: Entry = PrivateAttr()
    _services: Services = PrivateAttr()
    _cap_s: float = PrivateAttr()
    _listed: ToolList = PrivateAttr()

    @classmethod
    def of(cls, entry: Entry, services: Services, cap_s: float, listed: ToolList) -> "_Tool":
        # Only what differs from the protocol's defaults, to keep the list small.
        annotations = mcp_types.ToolAnnotations(
            read_only_hint=entry.effect == "reads" or None,
            destructive_hint=None if entry.effect == "reads" else entry.effect == "destroys",
            open_world_hint=None if entry.calls_models else False,
        )
        schema = entry.schema if listed == "all" else with_only(entry.schema, entry.core.split())
        tool = cls(
            name=entry.name,
            description=entry.description,
            parameters=schema,
            annotations=annotations,
        )
        tool._entry, tool._services, tool._cap_s, tool._listed = entry, services, cap_s, listed
        return tool

    def to_mcp_tool(self, **overrides: Any) -> mcp_types.Tool:
        return super().to_mcp_tool(**overrides).model_copy(update={"title": None, "meta": None})

    async def run(self, arguments: Json) -> ToolResult:
        try:
            reply = await self._answer(normalise(arguments, self._entry.schema), get_context())
        except RootsNeeded:
            return InputRequiredToolResult(ASK_FOR_ROOTS)
        except CouncilError as error:
            reply = self._error(str(error))
        except TimeoutError:
            reply = self._error(
                f"{self.name} took over {self._cap_s:g} s; "
                "try again, or raise EXPERT_COUNCIL_MCP_TIMEOUT_MS."
            )
        except Exception as error:
            _log.exception("%s failed", self.name)
            reply = self._error(f"{self.name} failed ({error!r}); see the server's log.")
        return ToolResult(content=to_text(reply), is_error=reply.get("status") == "error")

    async def _answer(self, arguments: Json, context: Context) -> Json:
        entry, environ = self._entry, self._services.configuration.environ
        workspace = (
            await workspace_of(context, environ) if entry.needs_workspace(arguments) else None
        )
        caller = Caller(session_of(context, environ), workspace, self._listed == "all")
        with anyio.fail_after(None if entry.is_slow else self._cap_s):
            return await entry.answer(self._services, arguments, caller)

    def _error(self, message: str) -> Json:
        return {"status": "error", "message": clamp(self._services.redact(message), 4_000)}


class _UnknownTool(Middleware):
    """Answers a call of an unknown tool with the names that there are."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    async def on_call_tool(
        self,
        context: MiddlewareContext[mcp_types.CallToolRequestParams],
        call_next: CallNext[mcp_types.CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        name, names = context.message.name, self._names
        if name in names:
            return await call_next(context)
        message = f"There is no tool {clamp(name, 100)!r}."
        if any(entry.name == name for entry in TOOLS):
            message = f"{name} is no core tool; start the server without `--tools core`."
        reply = failure("UNKNOWN_TOOL", message, f"The tools are: {', '.join(names)}.")
        return ToolResult(content=to_text(reply), is_error=True)
