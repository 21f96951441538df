"""Bounding and defusing text that came from a model, a repository or a user."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

_CUT = "…[cut]"
# C0 and C1 controls but tab and newline, line separators, bidi overrides and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# Colours and cursor moves, titles and links, and the choice of a character set.
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-Z])")


def clamp(text: str, limit: int) -> str:
    """At most `limit` characters, ending in a mark if any were dropped."""
    return text if len(text) <= limit else text[: max(limit - len(_CUT), 0)] + _CUT


def clamp_tail(text: str, limit: int) -> str:
    """Like `clamp`, but keeps the end, where a command says what went wrong."""
    return text if len(text) <= limit else _CUT + text[len(text) - max(limit - len(_CUT), 0) :]


def first_bytes(text: str, limit: int) -> str:
    """The start of a text: whole characters, of at most `limit` bytes in UTF-8."""
    return text.encode(errors="replace")[: max(limit, 0)].decode(errors="ignore")


def last_bytes(text: str, limit: int) -> str:
    """Like `first_bytes`, but the end."""
    return first_bytes(text[::-1], limit)[::-1]


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, set its title or reorder its line."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def without_escapes(text: str) -> str:
    """A command's output, less what only a terminal can use."""
    return _ESCAPE.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def nearest(word: str, choices: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=0)
    return matches[0] if matches else None


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def listing(items: Iterable[str], most: int = 12, *, longest: int = 100) -> str:
    names = [clamp(one_line(item), longest) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def grouped(reasons: Mapping[str, str]) -> str:
    """Each reason once, after the models that share it."""
    models: dict[str, list[str]] = {}
    for model, reason in reasons.items():
        models.setdefault(reason, []).append(model)
    return "; ".join(f"{listing(keys, 8)}: {reason}" for reason, keys in models.items())


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def even_cap(sizes: Sequence[int], room: int) -> int:
    """The largest cap under which all fit, so short texts stay whole and long ones end equal."""
    for done, size in enumerate(sorted(sizes)):
        share = max(room, 0) // (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def first_few(items: Sequence[str], most: int) -> list[str]:
    """With a last line that counts the rest."""
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return [*items[:most], *rest]


def describe_list(heading: str, items: Sequence[object]) -> list[str]:
    """One sentence, or none for no items."""
    return [f"{heading}: {listing(map(str, items), 10, longest=400)}."] if items else []


def valid_unicode(text: str) -> str:
    """A file's name need not be, and JSON must be."""
    return text.encode(errors="replace").decode()
