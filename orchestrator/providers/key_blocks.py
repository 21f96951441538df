"""The lines of a private key, also in a page or a search result that lacks its first line."""

import re
from collections.abc import Iterator

_LONG_RUN = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40}")
_RUN = re.compile(r"(?:(?<=\\[nr])|(?<![A-Za-z0-9+/\\]))[A-Za-z0-9/][A-Za-z0-9+/]{19,}=*")
_BLOCK = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.*?)(?:-----END|\Z)", re.DOTALL)
# In JSON and in source, a key's line breaks are escaped.
_BREAK = re.compile(r"\n|(?<!\\)\\+n(?:[\"'`,;+.) \\]*+\r?\n)?")
# The widths of PEM and of OpenSSH, which count wherever they stand.
_WHOLE_WIDTH = re.compile(
    r"(?:(?<=\\n)|(?<![\w+/\\-]))(?:[A-Za-z0-9+/]{70}|[A-Za-z0-9+/]{64})(?![\w+/=-])"
)
_BARE_LINE = re.compile(
    r"(?:\s*+\d+\t|[^:]{1,300}:\d+:|[^:\s]{1,300}:|\d+-)?"  # a line number, or a search's prefix
    r"(?:[\s\"'`#*>+-]|// |[bru](?=[\"']))*+"
    r"([A-Za-z0-9+/]++=*+)"
    r"(?:[\s\"'`,;+.)]|\\+r?)*+(?:\[(?:line )?cut[^\]]*\])?"
)
_FULL_LINE = 40
_MOST_LOWER_CASE = 0.68
"""Random base64 has about 0.4, and names in code about 0.8."""


def key_lines(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each. Without its first line, no base64 block can be told from a key."""
    if "PRIVATE KEY" in text:
        for block in _BLOCK.finditer(text):
            runs = _RUN.finditer(text, *block.span(1))
            yield from (run.span() for run in runs if _looks_random(run[0]))
    elif not _LONG_RUN.search(text):
        return
    yield from (run.span() for run in _WHOLE_WIDTH.finditer(text) if _looks_random(run[0]))
    breaks = list(_BREAK.finditer(text))
    starts, ends = [0, *(b.end() for b in breaks)], [*(b.start() for b in breaks), len(text)]
    lines = list(zip(starts, ends, strict=True))
    bare = [_BARE_LINE.fullmatch(text, start, end) for start, end in lines]
    full = {n for n, m in enumerate(bare) if m and len(m[1]) >= _FULL_LINE and _looks_random(m[1])}
    edges = {n for n, line in enumerate(lines) if text.find("PRIVATE KEY-----", *line) >= 0}
    closing = {n for n in edges if text.find("-----END", *lines[n]) >= 0}
    for n, match in enumerate(bare):
        # A key's last line is short, and so is one that a page has cut.
        if match and (n in full or n + 1 in closing or _continues(match[1], n, full)):
            yield match.span(1)


def _continues(run: str, number: int, full: set[int]) -> bool:
    return (number - 1 in full or number + 1 in full) and len(run) >= 8 and not run.islower()


def _looks_random(run: str) -> bool:
    """Hexadecimal digests, which have one case only, do not count."""
    lower = sum(map(str.islower, run))
    return 0 < lower < _MOST_LOWER_CASE * len(run) and run != run.lower()
