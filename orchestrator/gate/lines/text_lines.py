"""The changed lines of a file that is compared as text, and the comments that are obeyed. Pure."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.gate.lines.syntax.matching import compare

_DIRECTIVE = re.compile(rb"\s*(//go:|// \+build|//export |#!/|#.*coding[:=])")
_COMMENT_SIGNS = {
    b"#": ".py .pyi .rb .sh .bash .pl .pm .ex .exs .yaml .yml .toml",
    b"//": ".js .jsx .mjs .cjs .ts .tsx .go .rs .java .kt .scala .cs .c .h .cc .cpp .php .swift",
}
_LONG_TEXT = re.compile(rb"""[:-] +[|>][\d+-]*\s*$|<<[-~]?['"]?[A-Z]|\"\"\"|'''""", re.MULTILINE)
"""Starts a string of several lines, in which a comment's sign is only text."""
_CGO = b'import "C"'


def changed_text(path: str, before: bytes, after: bytes) -> tuple[list[int], list[int]]:
    """The added or edited lines that say something, and the line after each such deletion."""
    if b"\0" in after:
        return [1], []
    suffix = PurePosixPath(path).suffix
    signs = tuple(sign for sign, known in _COMMENT_SIGNS.items() if suffix in known.split())
    if _LONG_TEXT.search(after):
        signs = ()

    def says_something(line: bytes) -> bool:
        is_comment = line.lstrip().startswith(signs) and b"\r" not in line
        return bool(line.strip()) and (not is_comment or _DIRECTIVE.match(line) is not None)

    old, new = _lines(before), _lines(after)
    changed, after_deletions = [1] * _breaks_a_script(path, before, after), []
    for same, a, b, c, d in compare(old, new):
        added = [] if same else [at + 1 for at in range(c, d) if says_something(new[at])]
        changed += added
        if not same and not added and any(map(says_something, old[a:b])):
            after_deletions.append(max(min(d + 1, len(new)), 1))
    return sorted(set(changed)), after_deletions


def changed_directives(path: str, before: bytes, after: bytes) -> Iterator[int]:
    """Comments that a compiler or the system obeys. For a deleted one, the line that follows."""
    if _breaks_a_script(path, before, after):
        yield 1
    old, new = _lines(before), _lines(after)
    old_places, new_places = _directives(old), _directives(new)
    if not old_places and not new_places:
        return
    for same, a, b, c, d in compare(old, new):
        if same:
            continue
        added = [at + 1 for at in range(c, d) if at in new_places]
        yield from added
        if not added and not old_places.isdisjoint(range(a, b)):
            yield min(c + 1, len(new))


def _directives(lines: list[bytes]) -> set[int]:
    """From 0. In Go, the comment above `import "C"` is C code."""
    places = {at for at, line in enumerate(lines) if _DIRECTIVE.match(line)}
    end = next((at for at, line in enumerate(lines) if line.startswith(_CGO)), 0)
    start = next((at + 1 for at in range(end) if lines[at].startswith(b"package ")), end)
    return places | {at for at in range(start, end) if lines[at].strip()}


def _breaks_a_script(path: str, before: bytes, after: bytes) -> bool:
    """Neither a shell nor a `#!` line takes Windows' line ends."""
    is_script = after.startswith(b"#!") or path.endswith((".sh", ".bash"))
    return is_script and bool(before) and b"\r\n" in after and b"\r\n" not in before


def _lines(content: bytes) -> list[bytes]:
    return content.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if content else []
