"""Finding where a model wrote "rest unchanged" in place of the code that it meant to keep. Pure."""

import re
from collections import Counter

_COMMENT = re.compile(r"""(?:#|//|/\*|<!--|--|;|%|\{/\*|\{#|\(\*|\"{3}|\.{3}|…|\[)\W*(.*?)\W*""")
_CODE = (
    r"(?:\w+ ){0,2}(?:code|file|module|class(?:es)?|functions?|methods?|implementation|logic|"
    r"contents?|components?|imports|tests|routes|rules|styles|lines|config\w*|script|definitions)"
)
_SUBJECT = (
    rf"(?:keep |leave )?(?:the |all |your )?(?:(?:rest|remainder)(?: of {_CODE})?|everything else|"
    rf"(?:existing|previous|other|remaining|original) {_CODE})"
)
_UNCHANGED = r"(?:unchanged|omitted|the same|same as before|as before|as is|here|for brevity)"
# The whole comment, so that "read the rest of the file" is none.
_PLACEHOLDER = re.compile(
    rf"{_SUBJECT}(?:\W+(?:\w+\W+){{0,3}}{_UNCHANGED}(?:\W+\w+){{0,3}})?"
    rf"|(?:{_CODE} )?(?:unchanged|omitted for brevity|same as before)(?: {_CODE})?",
    re.IGNORECASE,
)
# JavaScript's `...rest`, and a selector, option or section of that name.
_NO_COMMENT = re.compile(r"[;\[ ]*\.{3}\w+(?: ?[,:(\])}].*)?|(?:#|--|%|\[)(?:rest|remainder)\W*")
_LONGEST_COMMENT = 200
_FEWEST_LINES_LOST = 2


def swaps_code_for_placeholder(before: bytes, after: bytes) -> bool:
    """Whether such a comment is new in a file that has also lost lines."""
    old, new = _lines(before), _lines(after)
    return (old - new).total() >= _FEWEST_LINES_LOST and any(map(_is_placeholder, new - old))


def _is_placeholder(line: str) -> bool:
    comment = len(line) <= _LONGEST_COMMENT and _COMMENT.fullmatch(line)
    return bool(comment and _PLACEHOLDER.fullmatch(comment[1]) and not _NO_COMMENT.fullmatch(line))


def _lines(content: bytes) -> Counter[str]:
    return Counter(filter(None, map(str.strip, content.decode(errors="replace").splitlines())))
