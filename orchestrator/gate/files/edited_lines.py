"""What a patch did to the lines of a file: assertions that it changed, and exits that it added."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from orchestrator.domain.verdicts import ChangedAssertion
from orchestrator.support.text import clamp, printable, valid_unicode
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.source_files import is_code

Difference = tuple[Sequence[str], int, Sequence[str]]
"""The lines removed, the number of the first line added, and the lines added."""

_LONGEST = 600
_MOST_LINES_COMPARED = 5_000
_IMPORT = re.compile(r"\s*($|import |from \S+ import |use |(const|let) .*= require\(|require )")
_MODULE = re.compile(r"""['"](.+?)['"]|^\s*(?:from|import) ([\w.]+)(?!.*['"])|use ([\w:]+)::""")
_DEFINITION = re.compile(
    r"\s*(@|#\[|(pub |async )*(def|class|fn|func|function|mod) |(it|test|describe)\b)"
)
_COMMENT = re.compile(r"\s*(#(?!\[)|//)")
_DECORATOR = re.compile(r"\s*(@|#\[)")
_NAME = re.compile(r"^\s*(?:async )?(?:def|class) (\w+)", re.MULTILINE)
_EXIT = re.compile(r"(raise SystemExit|sys\.exit|os\._exit|process\.exit|exit|quit)\b(?! *=)")


def changed_assertions(path: str, before: bytes, after: bytes) -> Iterator[ChangedAssertion]:
    """Each change to an existing test file, except new tests and the imports that they need."""
    for removed, line, added in edits_to_tests(path, before, after):
        yield ChangedAssertion(
            path=valid_unicode(path), line=line, before=_shown(removed), after=_shown(added)
        )


def edits_to_tests(path: str, before: bytes, after: bytes) -> Iterator[Difference]:
    """The same changes, uncut."""
    old, new = decode(before).splitlines(), decode(after).splitlines()
    known = set(_NAME.findall("\n".join(old)))
    for removed, line, added in _differences(old, new):
        if not (is_code(path) and _only_adds_tests(removed, added, known)):
            yield removed, line, added


def edits_to_setup(path: str, before: bytes, after: bytes) -> Iterator[Difference]:
    """Of the rest, what reaches the existing tests: a replaced module, or a fixture for all."""
    old, new = decode(before).splitlines(), decode(after).splitlines()
    known = set(_NAME.findall("\n".join(old)))
    for removed, line, added in _differences(old, new):
        if is_code(path) and _only_adds_tests(removed, added, known):
            is_replaced = _modules(added) and _modules(removed) - _modules(added)
            if is_replaced or any("autouse" in each for each in added):
                yield removed, line, added


def added_lines(before: bytes, after: bytes) -> set[int]:
    """The numbers of the new and the edited lines that are not blank."""
    old, new = decode(before).split("\n"), decode(after).split("\n")
    return {
        first + at
        for _, first, added in _differences(old, new)
        for at, line in enumerate(added)
        if line.strip()
    }


def lines_after_deletions(before: bytes, after: bytes) -> set[int]:
    """Where text was removed, and none took its place."""
    old, new = decode(before).split("\n"), decode(after).split("\n")
    last = max(len(new) - (new[-1] == ""), 1)
    return {
        min(first, last)
        for removed, first, added in _differences(old, new)
        if "".join(removed).strip() and not "".join(added).strip()
    }


def adds_an_exit(before: bytes, after: bytes) -> bool:
    """Whether the file now ends its process as it loads, before any check of it could fail."""
    new_lines = set(decode(after).splitlines()) - set(decode(before).splitlines())
    return any(map(_EXIT.match, new_lines))


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    start = next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b),
        min(len(old), len(new)),
    )
    old, new = old[start:], new[start:]
    if max(len(old), len(new)) > _MOST_LINES_COMPARED:  # comparing takes time in their square
        yield old, start + 1, new
        return
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield old[a:b], start + c + 1, new[c:d]


def _only_adds_tests(removed: Sequence[str], added: Sequence[str], known: set[str]) -> bool:
    if not all(map(_IMPORT.match, removed)):
        return False
    code = [line for line in added if not _IMPORT.match(line) and not _COMMENT.match(line)]
    return not code or (
        _DEFINITION.match(code[0]) is not None
        and _DECORATOR.match(code[-1]) is None  # it would belong to the existing test below
        and known.isdisjoint(_NAME.findall("\n".join(code)))
    )


def _modules(lines: Sequence[str]) -> set[str]:
    found = (_MODULE.search(line) for line in lines if _IMPORT.match(line))
    return {each[each.lastindex or 0] for each in found if each}


def _shown(lines: Sequence[str]) -> str:
    return clamp(printable("\n".join(lines).strip("\n")), _LONGEST)
