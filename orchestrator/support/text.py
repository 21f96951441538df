"""Bounding and defusing text that came from a model, a repository or a user."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

_CUT = "…[cut]"
# C0 and C1 controls but tab and newline, line separators, bidi overrides and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def clamp(text: str, limit: int) -> str:
    """At most `limit` characters, ending in a mark if any were dropped."""
    return text if len(text) <= limit else text[: max(limit - len(_CUT), 0)] + _CUT


def clamp_tail(text: str, limit: int) -> str:
    """Like `clamp`, but keeps the end, where a command says what went wrong."""
    return text if len(text) <= limit else _CUT + text[len(text) - max(limit - len(_CUT), 0) :]


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, set its title or reorder its line."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def nearest(word: str, choices: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return matches[0] if matches else None


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
