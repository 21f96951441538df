"""One page of a listing of any length, in bounded memory, that says how to get the next."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator

PAGE_ROWS = 200
PAGE_CHARACTERS = 8_000
_OPEN_WORD = re.compile(r"(?<=[^\w+/=.:@%-])[\w+/=.:@%-]{1,200}\Z", re.ASCII)

Row = tuple[str, int, str]
"""A path and a line number to sort by, then the text to show."""


def whole_words(head: str) -> str:
    """The start of a cut text, less its last word: half a secret would not be recognised."""
    word = _OPEN_WORD.search(head, max(len(head) - 200, 0))
    return head[: word.start()] if word else head


def page(rows: Iterable[Row], offset: int, noun: str) -> str:
    """The sorted rows after the first `offset`. Empty only if there are no rows at all."""
    total = 0

    def counted() -> Iterator[Row]:
        nonlocal total
        for row in rows:
            total += 1
            yield row

    shown: list[str] = []
    size = 0
    for _, _, text in heapq.nsmallest(offset + PAGE_ROWS, counted())[offset:]:
        size += len(text) + 1
        if shown and size > PAGE_CHARACTERS:
            break
        shown.append(text)
    end = offset + len(shown)
    if end < total:
        shown.append(f"[{noun} {offset + 1}-{end} of {total}; go on with offset={end}]")
    elif total and not shown:
        shown.append(f"[There are only {total} {noun}; use a smaller offset]")
    return "\n".join(shown)
