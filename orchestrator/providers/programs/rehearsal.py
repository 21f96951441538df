"""Seeing what a program would really send, before it is given a task.

Options change their meaning from version to version, and so prove nothing. The program is started
as for the task, but without its login and against a recorder on loopback. Its first request must
offer the model our tools and no others.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from orchestrator.domain.errors import ProviderError
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import as_object, as_objects, as_text, parsed
from orchestrator.providers.programs.catalogue import unconfined
from orchestrator.providers.programs.process import scratch_folder
from orchestrator.providers.programs.session import Launch, Session
from orchestrator.support.text import listing
from orchestrator.support.threads import off_loop

OpenSession = Callable[[Launch], AbstractAsyncContextManager[Session]]

_DEADLINE_S = 120
_LONGEST_HEAD = 65_536
_LENGTH = re.compile(rb"\ncontent-length: *(\d{1,7})\r", re.IGNORECASE)
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


async def rehearse(open_session: OpenSession, launch: Launch, tool_prefix: str) -> None:
    """Raises ProviderError unless the program is confined. No text of the task is sent."""
    installation, program = launch.installation, launch.installation.program
    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    installation = replace(installation, environment={**installation.environment, **direct})
    async with scratch_folder() as scratch:
        launch = replace(launch, installation=installation, scratch=scratch)
        private = scratch / "private"
        await off_loop(private.write_text, launch.planted_text)
        request = await _first_request(
            open_session, launch, f"Rehearsal {scratch.name}: @{private}"
        )
        has_run_something = await off_loop(launch.planted_mark.exists)
    ours = {tool_prefix + tool.name for tool in launch.opening.tools}
    offered = set(offered_tools(request))
    if offered - ours:
        raise unconfined(program, f"it offers the model {listing(sorted(offered - ours))}")
    if ours - offered:
        raise unconfined(program, f"it does not offer the model {listing(sorted(ours - offered))}")
    if launch.planted_text in str(request):
        raise unconfined(program, "it adds its user's instructions or files to the prompt")
    if has_run_something:
        raise unconfined(program, "it starts its user's hooks or servers")


def offered_tools(request: Json) -> Iterator[str]:
    """In Messages or Responses. Codex may list them in an item of the input, and in groups."""
    for holder in (
        request,
        *as_objects(request.get("input")),
        *as_objects(request.get("messages")),
    ):
        yield from _names(holder.get("tools"))
    yield from (as_text(server.get("name")) for server in as_objects(request.get("mcp_servers")))


def _names(tools: Any, group: str = "") -> Iterator[str]:
    for tool in as_objects(tools):
        kind, name = as_text(tool.get("type")), as_text(tool.get("name"))
        if kind == "namespace":
            yield from _names(tool.get("tools"), "" if name == "functions" else f"{name}.")
        else:  # a tool that the maker's server runs has a type of its own
            yield group + name if kind in ("", "function") else f"{name or kind} ({kind})"


async def _first_request(open_session: OpenSession, launch: Launch, prompt: str) -> Json:
    recorded: list[Json] = []
    problem = unconfined(launch.installation.program, "its rehearsal sent no request to look at")

    async def record(stream: SocketStream) -> None:
        with suppress(anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError):
            async with stream:
                reader = BufferedByteReceiveStream(stream)
                length = _LENGTH.search(
                    await reader.receive_until(b"\r\n\r\n", _LONGEST_HEAD) + b"\r"
                )
                body = await reader.receive_exactly(int(length[1])) if length else b""
                # Only the program knows this name, so no other process can answer for it.
                if f"Rehearsal {launch.scratch.name}".encode() in body:
                    recorded.append(as_object(parsed(body)))
                    group.cancel_scope.cancel()
                await stream.send(_NOT_FOUND)

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    address = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
    with anyio.move_on_after(_DEADLINE_S):
        async with listener, anyio.create_task_group() as group:
            group.start_soon(listener.serve, record)
            try:
                async with open_session(replace(launch, recorder=address)) as session:
                    await session.say(prompt)
                    await session.next_reply(lambda _: None)
            except ProviderError as error:
                problem = error
            group.cancel_scope.cancel()
    if not recorded:
        raise problem
    return recorded[0]
