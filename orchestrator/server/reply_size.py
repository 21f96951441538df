"""Making a reply small enough for every host to show whole."""

import json
from typing import Any

from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp

REPLY_BYTES = 6_000
# (characters per text, items per list), from gentle to harsh.
_STEPS = ((4_000, 50), (2_000, 20), (1_000, 10), (600, 6), (300, 5), (160, 3), (80, 2), (40, 1))
_NEVER_CUT = ("patchPath", "logPath", "resultPath", "workspace", "executionId", "id", "model")
_LONG_TEXT = "summary"


def to_text(reply: Json) -> str:
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


def fit(reply: Json, when_cut: Json) -> Json:
    """Shortens long texts and lists evenly, each with a mark, and adds `when_cut` if it did."""
    fitted = reply
    for characters, items in _STEPS:
        if len(to_text(fitted).encode()) <= REPLY_BYTES:
            break
        fitted = _shrink(reply, characters, items, depth=0) | {"truncated": True} | when_cut
    return fitted


def _shrink(value: Any, characters: int, items: int, depth: int) -> Any:
    if isinstance(value, str):
        return clamp(value, characters)
    if isinstance(value, list):
        kept = [_shrink(item, characters, items, depth + 1) for item in value[:items]]
        marked = len(value) > items and isinstance(value[0], str)
        return [*kept, f"… and {len(value) - items} more"] if marked else kept
    if not isinstance(value, dict):
        return value
    shrunk = {}
    for key, inner in value.items():
        # The expert's own summary is what the host asked for, so it gives way last.
        room = characters * 8 if key == _LONG_TEXT and depth == 1 else characters
        shrunk[key] = inner if key in _NEVER_CUT else _shrink(inner, room, items, depth + 1)
    return shrunk
