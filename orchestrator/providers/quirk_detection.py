"""Learning from an endpoint's answers which quirks it has."""

import re
from dataclasses import replace

from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.wire import Json
from orchestrator.providers.faults import Failure
from orchestrator.providers.formats.wire import as_object
from orchestrator.providers.vendors import NEWER_SCHEMA_KEYWORDS, Quirks

_ESSENTIAL = frozenset({"model", "messages", "input", "instructions", "tools", "store"})
_REPAIRABLE = (ProviderFault.REFUSED, ProviderFault.NO_TOOL_SUPPORT, ProviderFault.DEAD_MODEL)
_STREAM_FIELDS = ("stream", "stream_options")
_OUTPUT_CAP = re.compile(r"can only afford (\d+)|max_tokens: \d+ > (\d+)")
_SMALLEST_USEFUL_OUTPUT = 2_000


def adapt(quirks: Quirks, sent: Json, failure: Failure) -> Quirks | None:
    """Quirks under which the refused request might pass, or None if the refusal teaches nothing."""
    complaint = f"{failure.parameter} {failure.message}".lower()
    if capped := _with_output_cap(quirks, complaint):
        return capped
    if failure.fault is ProviderFault.CONTEXT_OVERFLOW:
        return _without_output_limit(quirks, sent, complaint)
    if failure.fault not in _REPAIRABLE:
        return None
    if quirks.api == "messages":
        return (
            _leave_messages(quirks, failure, complaint)
            or _other_thinking(quirks, sent, complaint)
            or _without_cache(quirks, complaint)
            or _plainer_schemas(quirks, complaint)
            or _without_streaming(quirks, sent, complaint)
        )
    if "input" in sent:
        return (
            _other_parameters(quirks, sent, failure, complaint)
            or _without_streaming(quirks, sent, complaint)
            or _leave_responses(quirks)
        )
    return (
        _enter_responses(quirks, sent, complaint)
        or _other_history(quirks, sent, complaint)
        or _plainer_schemas(quirks, complaint)
        or _other_parameters(quirks, sent, failure, complaint)
        or _without_streaming(quirks, sent, complaint)
    )


def refuses_old_thinking(failure: Failure) -> bool:
    """Anthropic ties a thinking block to all that came before it, which compaction changes."""
    complaint = failure.message.lower()
    is_about_thinking = failure.fault is ProviderFault.REFUSED and "thinking" in complaint
    return is_about_thinking and bool(re.search(r"signature|cannot be modified", complaint))


def recognise(quirks: Quirks, body: Json) -> Quirks:
    """What a reply gives away, at any address."""
    if body.get("system_fingerprint") == "fp_ollama" and not quirks.truncating_server:
        quirks = replace(quirks, truncating_server="ollama")
    if quirks.api == "messages" and "choices" in body:
        quirks = replace(quirks, api="chat")
    return quirks


def _with_output_cap(quirks: Quirks, complaint: str) -> Quirks | None:
    """OpenRouter wants credit for the longest reply that is allowed, however short the real one."""
    if match := _OUTPUT_CAP.search(complaint):
        cap = int(match[2]) if match[2] else int(match[1]) * 9 // 10
        if quirks.most_output_tokens is None and cap >= _SMALLEST_USEFUL_OUTPUT:
            return replace(quirks, most_output_tokens=cap)
    return None


def _without_streaming(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    if "stream_options" in sent and re.search(r"stream_?options|include_usage", complaint):
        return _without(quirks, "stream_options")
    if "stream" in sent and re.search(r"\bstream(s|ed|ing)?\b", complaint):
        return replace(quirks, streams=False)
    return None


def _leave_messages(quirks: Quirks, failure: Failure, complaint: str) -> Quirks | None:
    """A gateway may offer Anthropic's models in Chat Completions only."""
    is_unserved = failure.status in (404, 405, 501) and not _names(complaint, "model")
    return replace(quirks, api="chat") if is_unserved else None


def _other_thinking(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    kind = as_object(sent.get("thinking")).get("type")
    level = as_object(sent.get("output_config")).get("effort")
    if level and re.search(r"effort|output_config", complaint) and "thinking" not in complaint:
        if _names(complaint, level) and level not in quirks.refused_levels:
            return replace(quirks, refused_levels=quirks.refused_levels | {level})
        return _without(quirks, "output_config")
    if not kind or "thinking" not in complaint:
        return None
    if kind == "disabled":
        return replace(quirks, refused_levels=quirks.refused_levels | {"none"})
    if quirks.thinking_type is None:
        return replace(quirks, thinking_type="enabled" if kind == "adaptive" else "adaptive")
    return _without(quirks, "thinking")


def _without_cache(quirks: Quirks, complaint: str) -> Quirks | None:
    return _without(quirks, "cache_control") if "cache_control" in complaint else None


def _without(quirks: Quirks, parameter: str) -> Quirks:
    return replace(quirks, refused_parameters=quirks.refused_parameters | {parameter})


def _without_output_limit(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    """Some servers count the room kept for the answer, which alone can fill a small window."""
    if quirks.api == "messages":  # which must have a limit
        return None
    if quirks.output_limit in sent and _names(complaint, str(sent[quirks.output_limit])):
        return _without(quirks, quirks.output_limit)
    return None


def _enter_responses(quirks: Quirks, sent: Json, complaint: str) -> Quirks | None:
    if quirks.tools_api != "chat":
        return None
    if "tools" in sent and "reasoning_effort" in complaint and "tool" in complaint:
        return replace(quirks, tools_api="responses")
    if "v1/responses" in complaint and "reasoning_effort" not in complaint:
        return replace(quirks, api="responses")
    return None


def _leave_responses(quirks: Quirks) -> Quirks | None:
    """A proxy may pass on the advice to use Responses without serving it."""
    if quirks.api == "responses":
        return None
    return replace(quirks, tools_api="chat-without-reasoning")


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
    optional = [name for name in sent if name not in (*_ESSENTIAL, *_STREAM_FIELDS)]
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
    return _without(quirks, name)


def _names(complaint: str, word: str) -> bool:
    return re.search(rf"\b{re.escape(word)}\b", complaint) is not None


def _if_new(old: Quirks, new: Quirks) -> Quirks | None:
    return None if new == old else new
