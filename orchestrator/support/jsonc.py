"""JSON with comments: reading it, and changing one value while all else stays in place."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_BETWEEN = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _Property:
    key: str | int
    start: int
    value_start: int
    end: int


def parse(text: str) -> Any:
    """Raises ValueError, which names the line."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, keys: Sequence[str | int], value: Any) -> str:
    """Objects that are missing on the way to the value are made."""
    if not _plain(text).strip():
        text += "{}\n" if text.endswith("\n") or not text else "\n{}\n"
    plain = _plain(text)
    step, opening = _step(plain), plain.index("{")
    for depth, key in enumerate(keys):
        # Of a repeated key, the last counts.
        member = {each.key: each for each in _members(plain, opening)}.get(key)
        if member is None:
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            return _add(text, opening, f"{json.dumps(key)}: {_dump(value, step)}", step)
        opening = member.value_start
    assert member is not None
    written = _dump(value, step).replace("\n", "\n" + _margin(text, member.start))
    return text[: member.value_start] + written + text[member.end :]


def append(text: str, keys: Sequence[str | int], value: Any) -> str:
    """To the array at `keys`."""
    plain = _plain(text)
    step = _step(plain)
    return _add(text, _find(plain, keys)[1].value_start, _dump(value, step), step)


def remove(text: str, keys: Sequence[str | int]) -> str:
    """Of an object or an array. Comments around it stay."""
    plain, with_commas = _plain(text), _blank(_COMMENT, text)
    opening, member = _find(plain, keys)
    start, end, comma = member.start, member.end, ""
    if after := _COMMA.match(with_commas, end):
        comma, end = text[end : after.end() - 1], after.end()
    before = with_commas[:start].rstrip()
    head, tail = text[:start], comma + text[end:]
    # The line break in front goes too, unless a comment needs it as its end.
    if tail.startswith("\n") or len(head.rstrip()) == len(before):
        head = head.rstrip()
    if not after and before.endswith(","):
        head = head[: len(before) - 1] + head[len(before) :]
    if len(head) == opening + 1 and tail.lstrip().startswith(("}", "]")):
        tail = tail.lstrip()
    return head + tail


def _find(plain: str, keys: Sequence[str | int]) -> tuple[int, _Property]:
    """With where the object or the array that holds it opens."""
    opening = plain.index("{")
    for key in keys[:-1]:
        opening = {each.key: each for each in _members(plain, opening)}[key].value_start
    return opening, {each.key: each for each in _members(plain, opening)}[keys[-1]]


def _step(plain: str) -> str:
    return found[0] if (found := _INDENT.search(plain)) else "  "


def _add(text: str, opening: int, member: str, step: str) -> str:
    """After the last member, and after any comment that follows that."""
    plain = _plain(text)
    closing = json.JSONDecoder().raw_decode(plain, opening)[1] - 1
    outer = _margin(text, opening)
    margin, comma = outer + step, ""
    head, tail = text[:closing].rstrip(), text[closing:]
    gap = text[len(head) : closing]
    if members := list(_members(plain, opening)):
        last = members[-1]
        if "\n" in text[opening : last.start]:
            margin = _margin(text, last.start)
        if "," in _blank(_COMMENT, text[last.end : closing]):
            comma = ","
        else:
            head = f"{head[: last.end]},{head[last.end :]}"
    added = f"\n{member}{comma}".replace("\n", "\n" + margin)
    return head + added + (gap if "\n" in gap else "\n" + outer) + tail


def _members(plain: str, opening: int) -> Iterator[_Property]:
    decoder = json.JSONDecoder()
    start = _skip(plain, opening + 1)
    for index in count():
        if plain[start] in "}]":
            return
        key, value_start = index, start
        if plain[opening] == "{":
            key, after_key = decoder.raw_decode(plain, start)
            value_start = _skip(plain, after_key)
        end = decoder.raw_decode(plain, value_start)[1]
        yield _Property(key, start, value_start, end)
        start = _skip(plain, end)


def _skip(plain: str, position: int) -> int:
    between = _BETWEEN.match(plain, position)
    return between.end() if between else position


def _plain(text: str) -> str:
    """Strict JSON in which everything has the position that it has in `text`."""
    return _blank(_TRAILING_COMMA, _blank(_COMMENT, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _dump(value: Any, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False)
