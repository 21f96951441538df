"""Finding secrets in text. Nothing here uses the network: no finding is ever validated."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

from orchestrator.domain.errors import ConfigError
from orchestrator.providers.key_blocks import key_lines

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


@dataclass(frozen=True, slots=True)
class Found:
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


def find_secrets(text: str) -> Iterator[Found]:
    """They may overlap. Blocks."""
    for found in chain(_scanned(text), _passwords(text)):
        if found.kind != _PASSWORD or not _TEMPLATE.fullmatch(text, found.start, found.end):
            yield found
    for kind, shape in _MORE_SHAPES.items():
        yield from (Found(*match.span(), kind) for match in shape.finditer(text))
    yield from (Found(start, end, "private key or encoded block") for start, end in key_lines(text))


def _passwords(text: str) -> Iterator[Found]:
    for form in _PASSWORD_FORMS:
        yield from (Found(*match.span(1), _PASSWORD) for match in re.finditer(form, text))


def _scanned(text: str) -> Iterator[Found]:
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
            yield Found(start + line.start(), start + line.end(), kind)
