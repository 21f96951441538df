"""Making a reply small enough for every host to show whole."""

import json
from typing import Any

from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp

REPLY_BYTES = 6_000
# (characters per text, items per list), from gentle to harsh.
_STEPS = ((4_000, 50), (2_000, 20), (1_000, 10), (600, 6), (300, 5), (160, 3), (80, 2), (40, 1))
_PATH_CHARACTERS = 200
_NEVER_CUT = ("patchPath", "logPath", "resultPath", "workspace", "executionId", "id", "model")


def to_text(reply: Json) -> str:
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


def size_of(reply: Json) -> int:
    return len(to_text(reply).encode())


def fit(
    reply: Json, when_cut: Json, *, most_bytes: int = REPLY_BYTES, cut_last: str = "result.summary"
) -> Json:
    """Shortens long texts and lists evenly, each with a mark, and adds `when_cut` if it did.

    A list of objects takes no mark, so its full length stands beside it, as in `toReadCount`.
    `cut_last` is the path of the text that the host asked for, which gets more room.
    """
    fitted = reply
    for characters, items in _STEPS:
        if size_of(fitted) <= most_bytes:
            break
        fitted = _shrink(reply, characters, items, cut_last) | {"truncated": True} | when_cut
    return fitted


def without_marked_lines(reply: Json) -> Json:
    """The state of each line is for drawing a diff. `toRead` says what a host needs of it."""
    if gate := reply.get("gate"):
        return reply | {"gate": {k: v for k, v in gate.items() if k != "markedLines"}}
    if result := reply.get("result"):
        return reply | {"result": without_marked_lines(result)}
    return reply


def _shrink(value: Any, characters: int, items: int, cut_last: str) -> Any:
    if isinstance(value, str):
        return clamp(value, characters)
    if isinstance(value, list):
        kept = [_shrink(item, characters, items, "") for item in value[:items]]
        marked = len(value) > items and isinstance(value[0], str)
        return [*kept, f"… and {len(value) - items} more"] if marked else kept
    if not isinstance(value, dict):
        return value
    shrunk = {}
    for key, inner in value.items():
        room = characters * 8 if key == cut_last else characters
        below = cut_last.removeprefix(f"{key}.") if cut_last.startswith(f"{key}.") else ""
        room = max(room, _PATH_CHARACTERS) if key == "path" else room
        shrunk[key] = inner if key in _NEVER_CUT else _shrink(inner, room, items, below)
        if isinstance(inner, list) and len(inner) > items and not isinstance(inner[0], str):
            shrunk[f"{key}Count"] = len(inner)
    return shrunk
