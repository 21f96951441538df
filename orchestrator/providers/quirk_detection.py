"""Learning from an endpoint's answers which quirks it has, and whether it cut a prompt."""

import re
from dataclasses import replace

from orchestrator.domain.chat import ChatRequest, UserMessage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.faults import Failure
from orchestrator.providers.vendors import NEWER_SCHEMA_KEYWORDS, Quirks
from orchestrator.providers.wire import as_object

_ESSENTIAL = frozenset({"model", "messages", "input", "instructions", "tools", "store"})
_REPAIRABLE = (ProviderFault.REFUSED, ProviderFault.NO_TOOL_SUPPORT, ProviderFault.DEAD_MODEL)
# Prose and code take three to five characters a token, so twice that means that text is missing.
_MOST_CHARACTERS_PER_TOKEN = 8
_SMALLEST_WINDOW = 256


def adapt(quirks: Quirks, sent: Json, failure: Failure) -> Quirks | None:
    """Quirks under which the refused request might pass, or None if the refusal teaches nothing."""
    complaint = f"{failure.parameter} {failure.message}".lower()
    if failure.fault is ProviderFault.CONTEXT_OVERFLOW:
        return _without_output_limit(quirks, sent, complaint)
    if failure.fault not in _REPAIRABLE:
        return None
    if "input" in sent:
        return _other_parameters(quirks, sent, failure, complaint) or _leave_responses(quirks)
    return (
        _enter_responses(quirks, sent, complaint)
        or _other_history(quirks, sent, complaint)
        or _plainer_schemas(quirks, complaint)
        or _other_parameters(quirks, sent, failure, complaint)
    )


def recognise(quirks: Quirks, body: Json) -> Quirks:
    """Ollama signs its replies, which gives it away at any address."""
    if body.get("system_fingerprint") == "fp_ollama" and not quirks.truncates_silently:
        return replace(quirks, truncates_silently=True)
    return quirks


def _without_output_limit(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    """Some servers count the room kept for the answer, which alone can fill a small window."""
    if quirks.output_limit in sent and _names(complaint, str(sent[quirks.output_limit])):
        return replace(quirks, refused_parameters=quirks.refused_parameters | {quirks.output_limit})
    return None


def _enter_responses(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    if quirks.tools_api != "chat":
        return None
    if "tools" in sent and "reasoning_effort" in complaint and "tool" in complaint:
        return replace(quirks, tools_api="responses")
    if "v1/responses" in complaint and "reasoning_effort" not in complaint:
        return replace(quirks, tools_api="responses", responses_only=True)
    return None


def _leave_responses(quirks: Quirks) -> Quirks | None:
    """A proxy may pass on the advice to use Responses without serving it."""
    return None if quirks.responses_only else replace(quirks, tools_api="chat-without-reasoning")


def _other_history(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    answers = [message for message in sent["messages"] if message["role"] == "assistant"]
    if not answers:
        return None
    if "reasoning_content" in complaint and re.search(r"must be passed|missing", complaint):
        return _if_new(quirks, replace(quirks, needs_reasoning_content=True))
    replayed = {name for name in quirks.replayed_fields if any(name in said for said in answers)}
    if refused := {name for name in replayed if _names(complaint, name)}:
        kept = quirks.replayed_fields - refused
        return replace(quirks, replayed_fields=kept, needs_reasoning_content=False)
    if "tool call id" in complaint and "length of 9" in complaint:
        return _if_new(quirks, replace(quirks, needs_short_call_ids=True))
    if "role 'user' after role 'tool'" in complaint:
        return _if_new(quirks, replace(quirks, needs_assistant_after_tool=True))
    return None


def _plainer_schemas(quirks: Quirks, complaint: str) -> Quirks | None:
    if any(keyword.lower() in complaint for keyword in NEWER_SCHEMA_KEYWORDS):
        return _if_new(quirks, replace(quirks, refused_schema_keywords=NEWER_SCHEMA_KEYWORDS))
    return None


def _other_parameters(
    quirks: Quirks, sent: Json, failure: Failure, complaint: str
) -> Quirks | None:
    if failure.status not in (200, 400, 422):
        return None
    optional = [name for name in sent if name not in _ESSENTIAL]
    blamed = [name for name in optional if name == failure.parameter.partition(".")[0]]
    blamed += [name for name in optional if _names(complaint, name)]
    if re.search(r"think|reasoning.?effort", complaint):
        blamed += [name for name in optional if name.startswith("reasoning")]
    if not blamed:
        return None
    name = blamed[0]
    if name == "max_tokens" and "max_completion_tokens" in complaint:
        return replace(quirks, output_limit="max_completion_tokens")
    level = str(as_object(sent[name]).get("effort", sent[name]))
    only_this_level = name.startswith("reasoning") and _names(complaint, level)
    if only_this_level and level not in quirks.refused_levels:
        return replace(quirks, refused_levels=quirks.refused_levels | {level})
    return replace(quirks, refused_parameters=quirks.refused_parameters | {name})


def _names(complaint: str, word: str) -> bool:
    return re.search(rf"\b{re.escape(word)}\b", complaint) is not None


def _if_new(old: Quirks, new: Quirks) -> Quirks | None:
    return None if new == old else new


class TruncationWatch:
    """Follows one conversation, whose prompt must grow as long as its history does."""

    def __init__(self) -> None:
        self._last: tuple[ChatRequest, int] | None = None

    def check(self, request: ChatRequest, tokens_read: int) -> None:
        if tokens_read < _SMALLEST_WINDOW:
            return
        texts = (request.system, *(message.text for message in request.messages))
        # A run of spaces or rule characters is one token, however long.
        letters = sum(sum(map(str.isalnum, text)) for text in texts)
        if letters > tokens_read * _MOST_CHARACTERS_PER_TOKEN or self._shrank(request, tokens_read):
            raise Failure(
                ProviderFault.CONTEXT_OVERFLOW,
                f"The server read only {tokens_read} tokens of a longer prompt; restart it with a "
                "larger OLLAMA_CONTEXT_LENGTH, and give the model that context_window.",
            )
        self._last = replace(request, messages=tuple(request.messages)), tokens_read

    def _shrank(self, request: ChatRequest, tokens_read: int) -> bool:
        if self._last is None:
            return False
        last, last_tokens = self._last
        # Templates drop old thinking once the user speaks again, which shortens a prompt honestly.
        added = request.messages[len(last.messages) :]
        grew = bool(added) and not any(isinstance(message, UserMessage) for message in added)
        same_start = tuple(request.messages[: len(last.messages)]) == last.messages
        same_frame = (request.system, request.tools) == (last.system, last.tools)
        return grew and same_start and same_frame and tokens_read < last_tokens
