"""Finding secrets in text. Nothing here uses the network: no finding is ever validated."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from orchestrator.domain.errors import ConfigError

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner


_PASSWORD = "password in an address"
# The scanner wants more context than one line of a search gives, or a token's exact length.
_MORE_SHAPES = {
    "aws-access-key": re.compile(r"(?:AKIA|ASIA)[A-Z0-9]{16}(?<!EXAMPLE)(?![A-Za-z0-9])"),
    "api-key": re.compile(r"sk-(?:proj|svcacct|admin|or-v1|ant-[a-z]+\d\d)-[\w-]{32,}", re.ASCII),
}
_CHARACTER = r"""[^\s"'`]"""
_NO_PORT = r"(?!\d{1,5}(?:[/;,]|\?\w+=))"
_PASSWORD_IS = r"(?i:\w{0,20}password|passwd|pwd)="
# The scanner knows only a few schemes. The group of each form is the password.
_PASSWORD_FORMS = (
    rf"""://[^\s"'`/:\[]{{0,99}}:{_NO_PORT}([^\s"'`/]{{1,200}})@(?!sha256:)""",
    rf"://[\w-]{{0,99}}:{_NO_PORT}({_CHARACTER}{{1,200}}?)(?<!/)@(?!sha256:)[\w.:\[\]-]+(?![\w@])",
    rf"\w:({_CHARACTER}{{1,200}})@(?:tcp[46]?|unix)\(",
    rf"jdbc:oracle:\w+:\w+/({_CHARACTER}{{1,200}})@",
    rf"""[?&]{_PASSWORD_IS}([^\s"'`&]+)""",
    rf"""; ?{_PASSWORD_IS}([^\s"'`;]+)""",
    rf"\b(?:host|port|user|dbname)=[\w.-]+ {_PASSWORD_IS}({_CHARACTER}+)",
)
_TEMPLATE = re.compile(r"[$#%]?\{.*|\$\(.*|\$([A-Z0-9_]+|[a-zA-Z_]+)|%(\(\w+\))?[sv]|%\w+%|<.*|\*+")
_LOADING = threading.Lock()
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


@dataclass(frozen=True, slots=True)
class SecretSpan:
    """Where one secret is in a text. It never spans lines, so that line numbers stay true."""

    start: int
    end: int
    kind: str


def load_scanner() -> "Scanner":
    """Takes seconds the first time on a machine, and under one in each later process."""
    with _LOADING:
        return _scanner()


@cache
def _scanner() -> "Scanner":
    try:
        from kingfisher_sdk import Scanner

        return Scanner()
    except Exception as error:  # a native library can fail in many ways
        raise ConfigError(
            f"Nothing was sent, because the secret scanner did not load ({error}); "
            "install expert-council again, with its dependency kingfisher-secret-scanner."
        ) from error


def find_secrets(text: str) -> Iterator[SecretSpan]:
    """They may overlap. Blocks."""
    matches = (match for form in _PASSWORD_FORMS for match in re.finditer(form, text))
    for found in (*_scanned(text), *(SecretSpan(*match.span(1), _PASSWORD) for match in matches)):
        if found.kind != _PASSWORD or not _TEMPLATE.fullmatch(text, found.start, found.end):
            yield found
    for kind, shape in _MORE_SHAPES.items():
        yield from (SecretSpan(*match.span(), kind) for match in shape.finditer(text))
    yield from (
        SecretSpan(start, end, "private key or encoded block") for start, end in key_lines(text)
    )


def _scanned(text: str) -> Iterator[SecretSpan]:
    # One byte for each character, so that offsets carry over. NULs would be taken for UTF-16.
    data = text.encode("ascii", errors="replace").replace(b"\0", b" ")
    for finding in load_scanner().scan(data):
        kind = finding.rule_id.rpartition(".")[2].rpartition("/")[2]
        if not finding.visible and not re.search("secret|password|private", kind):
            continue  # a user name or a host, which the scanner notes only to validate with
        details = finding.to_dict(redact=False)
        start, end = details["location"]["start_offset"], details["location"]["end_offset"]
        secret = details["secret"].encode()
        if (inner := data.find(secret, start, end)) >= 0:
            start, end = inner, inner + len(secret)
            if b"PRIVATE KEY" in secret:
                continue  # key_lines masks it line by line, also when only a part is shown
        kind = _PASSWORD if kind == "generic-credential-uri" else kind
        for line in re.finditer(r"[^\r\n]+", text[start:end]):
            yield SecretSpan(start + line.start(), start + line.end(), kind)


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
