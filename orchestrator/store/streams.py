"""One JSON line per event, holding only what the operator chose to record."""

import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.security import Content, ObservabilitySettings
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp, first_bytes, iso_time, last_bytes, one_line

_log = logging.getLogger(__name__)

_KEPT_SECONDS = 7 * 86_400
_MAX_PLAIN_EVENTS = 2_000
_MAX_PLAIN_BYTES = 256 * 1024
_TAIL_BYTES = 2_000
_SUMMARY_CHARACTERS = 200
_CONTENT = (EventKind.ASSISTANT_TEXT, EventKind.TOOL_OUTPUT)
_ENDINGS = (EventKind.STOPPED, EventKind.COMPLETED, EventKind.FAILED, EventKind.DELEGATION_FINAL)


@dataclass(frozen=True, slots=True)
class Recording:
    """Comes from the configuration and the environment alone, never from a request."""

    settings: ObservabilitySettings
    content: Content
    reasoning: bool

    @classmethod
    def for_role(
        cls, role: Role, settings: ObservabilitySettings, environ: Mapping[str, str]
    ) -> "Recording":
        content = settings.content_by_role.get(role, settings.content_stream)
        with suppress(ValueError):  # `recording_warnings` names an unknown value
            content = Content(environ.get("EXPERT_COUNCIL_CONTENT", ""))
        reasoning = settings.record_reasoning or environ.get("EXPERT_COUNCIL_REASONING") == "1"
        return cls(settings, content, reasoning)


def recording_warnings(environ: Mapping[str, str]) -> list[str]:
    level = environ.get("EXPERT_COUNCIL_CONTENT")
    if not level or level in list(Content):
        return []
    return [f"EXPERT_COUNCIL_CONTENT={level!r} is ignored; use one of {', '.join(Content)}."]


def stream_path(folder: Path, execution_id: str) -> Path:
    return folder / f"{execution_id}.jsonl"


class Stream:
    """Best effort: a full disk or a reached ceiling loses events, never the delegation."""

    def __init__(
        self,
        folder: Path,
        execution_id: str,
        role: Role,
        recording: Recording,
        redact: Callable[[str], str],
    ) -> None:
        self._path = stream_path(folder, execution_id)
        self._identity = {"executionId": execution_id, "role": role.value}
        self._recording = recording
        self._redact = redact
        self._lines = self._plain_events = self._plain_bytes = self._bytes = 0
        self._announced: set[str] = set()
        self._append(b"", False)  # so that a watcher has a file to follow from the start

    def write(self, event: Event) -> None:
        fields = self._recordable(event)
        if fields is None:
            return
        context = {
            "t": iso_time(event.at or time.time()),
            "model": event.model,
            "attempt": event.attempt,
        }
        is_content = event.kind in _CONTENT or "argsText" in fields
        if is_content:
            fields["line"] = self._lines + 1
        line = self._line(event.kind, context | fields)
        ceiling = None if event.kind in _ENDINGS else self._ceiling(len(line), is_content)
        if ceiling is None:
            self._append(line, is_content)
        elif ceiling not in self._announced:
            self._announced.add(ceiling)
            notice = {"text": f"{ceiling} was reached, so later events are not recorded"}
            self._append(self._line(EventKind.STREAM_TRUNCATED, context | notice), False)

    def _recordable(self, event: Event) -> Json | None:
        content = self._recording.content
        text = self._redact(event.text or "")
        limit = self._recording.settings.content_event_bytes
        if event.kind is EventKind.ASSISTANT_TEXT:
            hidden = event.reasoning and not self._recording.reasoning
            if hidden or not content.includes(Content.ASSISTANT) or not text.strip():
                return None
            return _bounded(text, limit // 2, limit // 2) | {"reasoning": event.reasoning or None}
        if event.kind is EventKind.TOOL_OUTPUT:
            if not content.includes(Content.TOOL_TAIL):
                return None
            whole = content.includes(Content.TRANSCRIPT)
            ends = (limit // 2, limit // 2) if whole else (0, min(limit, _TAIL_BYTES))
            return _bounded(text, *ends) | {"tool": event.tool, "ok": event.ok}
        is_tool = event.kind in (EventKind.TOOL_STARTED, EventKind.TOOL_FINISHED)
        return {
            "tool": event.tool and clamp(self._redact(event.tool), 60),
            "ok": event.ok,
            "text": None if is_tool else clamp(one_line(text), 500) or None,
            "reasoningLevel": event.reasoning_level,
            "status": event.status,
            "failureType": event.failure_type,
            "durationMs": event.duration_ms,
            **(event.attention.to_json() if event.attention else {}),
            **self._arguments(event),
        }

    def _arguments(self, event: Event) -> Json:
        if event.arguments is None or event.kind is not EventKind.TOOL_STARTED:
            return {}
        arguments = self._redact(event.arguments)
        summary = {"argsSummary": summarise_arguments(arguments)}
        if self._recording.content.includes(Content.ARGUMENTS):
            half = self._recording.settings.content_event_bytes // 2
            return summary | {"argsText": _bounded(arguments, half, half)["text"]}
        return {} if self._recording.settings.redact_tool_args else summary

    def _ceiling(self, size: int, is_content: bool) -> str | None:
        settings = self._recording.settings
        if not is_content:
            full = self._plain_events >= _MAX_PLAIN_EVENTS or self._plain_bytes > _MAX_PLAIN_BYTES
            return "The limit on events" if full else None
        if self._bytes + size > settings.content_file_bytes:
            return "contentFileBytes"
        if not _make_room(self._path, size, settings.content_total_bytes):
            return "contentTotalBytes"
        return None

    def _line(self, kind: EventKind, fields: Json) -> bytes:
        record = {"t": fields["t"], **self._identity, "kind": kind.value, **fields}
        present = {key: value for key, value in record.items() if value is not None}
        return json.dumps(present, separators=(",", ":")).encode() + b"\n"

    def _append(self, line: bytes, is_content: bool) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with self._path.open("ab") as file:
                file.write(line)
        except OSError as error:
            _log.warning("An event was not recorded: %s", error)
            return
        self._lines += line.count(b"\n")
        self._bytes += len(line)
        if not is_content:
            self._plain_events += line.count(b"\n")
            self._plain_bytes += len(line)


def summarise_arguments(arguments: str) -> str:
    """The command, path or pattern of a call, on one line."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            telling = [parsed[key] for key in ("command", "path", "pattern") if key in parsed]
            arguments = str(next(iter(telling or parsed.values()), ""))
    return clamp(one_line(arguments), _SUMMARY_CHARACTERS)


def prune_streams(folder: Path) -> None:
    for path, status in _streams(folder):
        if status.st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink(missing_ok=True)


def _bounded(text: str, head: int, tail: int) -> Json:
    """At most `head` + `tail` bytes of whole characters, the seam included."""
    encoded = text.encode(errors="replace")
    if len(encoded) <= head + tail:
        return {"text": encoded.decode()}
    seam = "\n…\n" if head else ""
    start = first_bytes(text, head - len(seam.encode()))
    end = last_bytes(text, tail)
    return {"text": start + seam + end, "omittedBytes": len(encoded) - len((start + end).encode())}


def _streams(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in folder.glob("exec_*.jsonl"):
        with suppress(FileNotFoundError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda stream: stream[1].st_mtime)


def _make_room(own: Path, size: int, ceiling: int) -> bool:
    """Evicts the oldest finished streams until `size` more bytes fit in the folder."""
    streams = _streams(own.parent)
    excess = sum(status.st_size for _, status in streams) + size - ceiling
    for path, status in streams:
        if excess <= 0:
            break
        with suppress(FileNotFoundError, PermissionError):  # Windows deletes no file that is open
            with path.open("rb") as file:
                file.seek(max(status.st_size - 2_000, 0))
                ending = file.read()
            if b'"kind":"delegation_final"' in ending:
                path.unlink()
                excess -= status.st_size
    return excess <= 0
