"""Turning what a model wrote into a well-formed message."""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from orchestrator.domain.chat import AssistantMessage, Message, ToolCall
from orchestrator.domain.json_in_text import objects_in
from orchestrator.domain.tools import ToolSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import as_object, as_text, parsed

_MOST_WRITTEN_CALLS = 64
# More prose than this around untagged JSON is an answer that quotes a call, not a call.
_MOST_PROSE = 600
_JSON_START = re.compile(r'\{\s*"(?:name|type|function|arguments|parameters)"')
_FUNCTION_TAG = re.compile(r"<function=([\w.-]+)>?(.*?)(?:</function>|\Z)", re.DOTALL)
_PARAMETER_TAG = re.compile(r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_WRAPPING = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|```\w*\s*```|\[[\s,]*\]")
# The value ends at the quotes that the next key or the call's end follows, not at a docstring's.
_TRIPLE_QUOTED = re.compile(r'":\s*"""\n?(.*?)"""(?=\s*(?:,\s*"\w+"\s*:|\}\s*\}))', re.DOTALL)
_LAST_INDENT = re.compile(r"(?<=\n)[ \t]+\Z")
_BETWEEN_CALLS = re.compile(r"</?(tool_call|think)>|```\w*|[\s,\]]")

_Written = tuple[int, int, ToolCall]
"""A call, and where it starts and ends in the text."""


def new_call_id() -> str:
    """Nine alphanumerics, which every vendor accepts."""
    return secrets.token_hex(5)[:9]


def read_call(call_id: Any, function: Json) -> ToolCall:
    name = as_text(function.get("name")) or "unnamed"
    return ToolCall(as_text(call_id), name, arguments_text(function.get("arguments")))


def arguments_text(arguments: Any) -> str:
    """Arguments as text, also if they came as an object or not at all."""
    if isinstance(arguments, str):
        return as_text(arguments) if arguments.strip() else "{}"
    return "{}" if arguments is None else json.dumps(arguments)


def resendable(arguments: str) -> str:
    """Servers parse the history, and refuse all of it for one call that was cut off."""
    return arguments if isinstance(parsed(arguments), dict) else "{}"


def with_unique_ids(calls: Sequence[ToolCall], history: Sequence[Message]) -> tuple[ToolCall, ...]:
    earlier = (message for message in history if isinstance(message, AssistantMessage))
    taken = {call.id for message in earlier for call in message.tool_calls} | {""}
    unique = []
    for call in calls:
        unique.append(replace(call, id=new_call_id()) if call.id in taken else call)
        taken.add(call.id)
    return tuple(unique)


def split_thinking(content: str) -> tuple[str, str]:
    """Thinking and answer. Some templates open the tag in the prompt, so only its end is seen."""
    if content.lstrip().startswith("<think>"):
        thinking, _, answer = content.lstrip().removeprefix("<think>").partition("</think>")
        return thinking.strip(), answer.strip()
    end = re.search(r"^</think>|</think>$", content, re.MULTILINE)
    if not end or "<think>" in content:
        return "", content
    before, after = content[: end.start()].strip(), content[end.end() :].strip()
    return (before, after) if after else ("", before)


def recover_calls(message: AssistantMessage, tools: Sequence[ToolSpec]) -> AssistantMessage:
    """Makes real calls of those that the model wrote as text or reasoning, if it made no others."""
    if message.tool_calls or not tools:
        return message
    offered = {tool.name: tool for tool in tools}
    if not message.text.strip():
        return replace(message, tool_calls=_calls_ending(message.reasoning, offered))
    text = message.text
    if not any(_json_calls(text, offered)) and any(
        _json_calls(as_json := _requoted(text), offered)
    ):
        return recover_calls(replace(message, text=as_json), tools)
    written = list(_tagged_calls(text, offered))
    tagged = bool(written) or "<tool_call>" in text
    written = written or list(_json_calls(text, offered))
    for start, end, _ in reversed(written):
        text = text[:start] + text[end:]
    prose = _WRAPPING.sub("", _WRAPPING.sub("", text)).strip()
    if not written:
        return message
    if not tagged and len(prose) > _MOST_PROSE:
        if "edit_file" not in offered:
            return message
        # A writer has no answer to give in prose. What follows its call is an invented result.
        prose = re.sub(r"```\w*\s*$", "", message.text[: written[0][0]]).strip()
    return replace(message, text=prose, tool_calls=tuple(call for _, _, call in written))


def _requoted(text: str) -> str:
    """Small models write a value of several lines between triple quotes, as Python would."""
    if text.count('"""') > _MOST_WRITTEN_CALLS:
        return text
    return _TRIPLE_QUOTED.sub(
        lambda found: '": ' + json.dumps(_LAST_INDENT.sub("", found[1])), text
    )


def _calls_ending(reasoning: str, offered: dict[str, ToolSpec]) -> tuple[ToolCall, ...]:
    """The calls with which the reasoning ends. One that more thought follows was only weighed."""
    written = list(_tagged_calls(reasoning, offered)) or list(_json_calls(reasoning, offered))
    calls: list[ToolCall] = []
    rest_from = len(reasoning)
    for start, end, call in reversed(written):
        if _BETWEEN_CALLS.sub("", reasoning[end:rest_from]):
            break
        calls.insert(0, call)
        rest_from = start
    return tuple(calls)


def _json_calls(text: str, offered: dict[str, ToolSpec]) -> Iterator[_Written]:
    for start, end, value in objects_in(text, _JSON_START):
        value = as_object(value.get("function")) or value
        name, arguments = str(value.get("name")), value.get("arguments", value.get("parameters"))
        # With a description, it is the tool's definition that is being quoted.
        if name in offered and arguments is not None and "description" not in value:
            yield start, end, ToolCall(new_call_id(), name, arguments_text(arguments))


def _tagged_calls(text: str, offered: dict[str, ToolSpec]) -> Iterator[_Written]:
    for tag in islice(_FUNCTION_TAG.finditer(text), _MOST_WRITTEN_CALLS):
        name, inside = tag.groups()
        if name not in offered:
            continue
        arguments = arguments_text(inside.strip())
        # Without the closing tag a parameter may be missing, so the call stays invalid.
        if "</parameter>" in inside and tag[0].endswith("</function>"):
            pairs = _PARAMETER_TAG.findall(inside)
            arguments = json.dumps({key: _typed(offered[name], key, raw) for key, raw in pairs})
        yield tag.start(), tag.end(), ToolCall(new_call_id(), name, arguments)


def _typed(tool: ToolSpec, parameter: str, raw: str) -> Any:
    """Tags carry only text; the schema says when that stands for a number, a flag or a list."""
    schema = as_object(as_object(tool.parameters.get("properties")).get(parameter))
    value = None if schema.get("type", "string") == "string" else parsed(raw)
    return raw if value is None else value
