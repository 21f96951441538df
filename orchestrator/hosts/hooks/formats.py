"""What each host tells a hook, and takes as its answer. The hook's quick path imports this."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from orchestrator.council.changes.turns import Answer
from orchestrator.domain.errors import UsageError


@dataclass(frozen=True, slots=True, kw_only=True)
class HookFormat:
    """One host's dialect. The defaults are Claude Code's, which the others mostly follow."""

    prompt_event: str = "UserPromptSubmit"
    stop_event: str = "Stop"
    session_key: str = "session_id"
    send_back: dict[str, str] = field(default_factory=lambda: {"decision": "block"})
    reason_key: str = "reason"
    notice_key: str | None = "systemMessage"
    """Under which a line reaches the user."""
    prompt_answer: dict[str, object] = field(default_factory=dict)
    is_nested: bool = True
    """Whether an event lists groups of hooks, and not the hooks themselves."""
    timeout_per_second: int = 1
    file_defaults: dict[str, object] = field(default_factory=dict)


FORMATS = {
    "claude-code": HookFormat(),
    "codex": HookFormat(),
    "cursor": HookFormat(
        prompt_event="beforeSubmitPrompt",
        stop_event="stop",
        session_key="conversation_id",
        send_back={},
        reason_key="followup_message",
        notice_key=None,
        prompt_answer={"continue": True},
        is_nested=False,
        file_defaults={"version": 1},
    ),
    "gemini": HookFormat(
        prompt_event="BeforeAgent",
        stop_event="AfterAgent",
        send_back={"decision": "deny"},
        timeout_per_second=1_000,
    ),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class HookCall:
    """One event, as a host reported it."""

    event: Literal["prompt", "stop", "other"]
    session: str
    folders: tuple[Path, ...]


def read_call(form: HookFormat, content: bytes, default_folder: Path) -> HookCall:
    try:
        given = json.loads(content)  # which also takes a byte-order mark, and UTF-16
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise UsageError("The hook's input is no JSON object; only a host should run it.")
    name = given.get("hook_event_name") or form.stop_event
    event: Literal["prompt", "stop", "other"] = "other"
    if name in (form.prompt_event, "SessionStart", "sessionStart"):
        event = "prompt"
    elif name == form.stop_event and given.get("status") not in ("aborted", "error"):
        event = "stop"
    roots = given.get("workspace_roots")
    named = [each for each in (roots if isinstance(roots, list) else ()) if isinstance(each, str)]
    if isinstance(cwd := given.get("cwd"), str) and not named:
        named = [cwd]
    return HookCall(
        event=event,
        session=str(given.get(form.session_key)),
        folders=tuple(default_folder / each for each in named) or (default_folder,),
    )


def write_answer(form: HookFormat, call: HookCall | None, answer: Answer) -> dict[str, Any]:
    written: dict[str, Any] = dict(form.prompt_answer) if call and call.event == "prompt" else {}
    if answer.send_back:
        written |= {**form.send_back, form.reason_key: answer.send_back}
    if answer.notice and form.notice_key:
        written[form.notice_key] = answer.notice
    return written
