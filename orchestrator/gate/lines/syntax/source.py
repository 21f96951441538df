"""A parsed file, and edits to it. Offsets count bytes, and lines count from 1."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.gate.lines.syntax.languages import Language, language_of, parser_for

if TYPE_CHECKING:
    from tree_sitter import Node

LARGEST_FILE = 1_000_000
WORD = re.compile(rb"[A-Za-z_$][\w$]*")
_NOT_PLAIN_LINES = re.compile(rb"\0|\r(?!\n)")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


class Edit(NamedTuple):
    """Text that takes the place of the bytes from `start` up to `end`."""

    start: int
    end: int
    text: bytes


class Source:
    """One version of a file."""

    def __init__(self, language: Language, content: bytes) -> None:
        self.language = language
        self.content = content
        self._parser = parser_for(language)
        self._tree = self._parser.parse(_as_utf8(content))
        self.root = self._tree.root_node
        self._line_starts = [0, *(found.end() for found in re.finditer(b"\n", content))]

    @cached_property
    def words(self) -> set[bytes]:
        return set(WORD.findall(self.content))

    @cached_property
    def used_names(self) -> set[bytes]:
        """Unlike `words`, those in no comment, string or import."""
        names, waiting = set(), [self.root]
        while waiting:
            node = waiting.pop()
            if node.type.endswith("identifier") and not node.child_count:
                names.add(self.text(node))
            waiting += (c for c in node.named_children if c.type not in self.language.imports)
        return names

    @property
    def last_line(self) -> int:
        return self.line_at(max(len(self.content) - 1, 0))

    def text(self, node: "Node") -> bytes:
        return self.content[node.start_byte : node.end_byte]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def lines_of(self, node: "Node") -> tuple[int, int]:
        return self.line_at(node.start_byte), self.line_at(max(node.end_byte - 1, node.start_byte))

    def indent(self, node: "Node") -> bytes | None:
        """None unless the node is the first thing on its line."""
        start = self._line_starts[self.line_at(node.start_byte) - 1]
        before = self.content[start : node.start_byte].removeprefix(b"\xef\xbb\xbf")
        return None if before.strip() else before

    def wrap(self, node: "Node", template: bytes) -> Edit:
        return Edit(node.start_byte, node.end_byte, template.replace(b"%s", self.text(node)))

    def edited(self, edits: Sequence[Edit]) -> bytes | None:
        """None if that changes nothing, or breaks the syntax."""
        content, tree, limit = self.content, self._tree.copy(), len(self.content)
        for start, end, text in sorted(edits, reverse=True):
            if end > limit:
                return None
            old, content = content, content[:start] + text + content[end:]
            stop, limit = start + len(text), start
            tree.edit(start, end, stop, _point(old, start), _point(old, end), _point(content, stop))
        if content == self.content:
            return None
        root = self._parser.parse(_as_utf8(content), tree).root_node
        return content if _count_errors(root) <= _count_errors(self.root) else None


def parse(path: str, content: bytes) -> Source | None:
    """None for another language, and for a file that is huge or is not plain lines of text."""
    language = language_of(path)
    if language is None or len(content) > LARGEST_FILE or _NOT_PLAIN_LINES.search(content):
        return None
    return Source(language, content)


def descendants(root: "Node") -> Iterator["Node"]:
    """In the order of the text, starting with `root`."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def parts(node: "Node") -> list["Node"]:
    """Its named children, without comments."""
    return [child for child in node.named_children if not is_comment(child)]


def is_comment(node: "Node") -> bool:
    return node.type.endswith("comment") or node.type == "line_continuation"


def _as_utf8(content: bytes) -> bytes:
    """Of the same length, so that offsets hold for the original."""
    try:
        content.decode()
    except UnicodeDecodeError:
        return _NOT_ASCII.sub(b"_", content)
    return content


def _point(content: bytes, offset: int) -> tuple[int, int]:
    return content.count(b"\n", 0, offset), offset - content.rfind(b"\n", 0, offset) - 1


def _count_errors(root: "Node") -> int:
    count, waiting = 0, [root] if root.has_error else []
    while waiting:
        inner = [child for child in waiting.pop().children if child.has_error]
        count += not inner
        waiting += inner
    return count
