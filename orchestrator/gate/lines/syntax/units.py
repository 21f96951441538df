"""Units: each statement, clause or declaration of a file, less those that are nested in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.source import WORD, Source, is_comment, parts
from orchestrator.toolchains.rust.syntax import marks_a_test

if TYPE_CHECKING:
    from tree_sitter import Node

_WRAPPERS = ("expression_statement", "lexical_declaration", "variable_declaration")
_GO_GROUPS = ("var_declaration", "const_declaration")
_PREFIXES = ("decorator", "attribute_item")
_WHERE_A_LAST_COMMA_COUNTS = (
    "tuple",
    "subscript",
    "token_tree",
    "array",
    "expression_list",
    "pattern_list",
)
_NOT_ENTRIES = (
    "jsx_opening_element",
    "jsx_closing_element",
    "jsx_text",
    "html_character_reference",
)
_STRINGS = re.compile(r"(template_)?string$|.*string_literal$|regex$|jsx_text$|ERROR$")
_DOCSTRING = re.compile(rb"[rRuU]?['\"]")
_PUNCTUATION = re.compile(rb"[\s()\[\]{},;:]*|</[\w.]*>|\"\"\"|'''|`[;,)]*")


@dataclass(eq=False)
class Unit:
    """Its own text is the tokens of `segments`. Between two segments lies a block or a unit."""

    source: Source
    node: "Node"
    parent: "Unit | None"
    slot: int = 0
    """How many of its parent's segments come before it."""
    is_entry: bool = False
    segments: list[list["Node"]] = field(default_factory=list)
    children: list["Unit"] = field(default_factory=list)
    """A scope's are read only on demand, by `body_of`."""

    @cached_property
    def core(self) -> "Node":
        """The node that says what kind of statement it is."""
        node = self.node
        if node.type == "export_statement":
            node = node.child_by_field_name("declaration") or node
        if node.type in (*_WRAPPERS, *_GO_GROUPS) and len(inner := parts(node)) == 1:
            return inner[0]
        return node

    @property
    def is_scope(self) -> bool:
        return self.core.type in self.source.language.scopes

    @property
    def is_import(self) -> bool:
        return self.core.type in self.source.language.imports

    @property
    def is_keyword_only(self) -> bool:
        return not self.is_entry and self.core.type in self.source.language.keywords_only

    @property
    def is_declaration(self) -> bool:
        """An export of a value is a statement."""
        if self.core.type == "export_statement" and self.core.child_by_field_name("value"):
            return False
        if self.is_entry and self.parent and self.parent.is_declaration:
            return True
        return self.is_scope or self.core.type in self.source.language.declarations

    @property
    def tokens(self) -> list["Node"]:
        return [token for segment in self.segments for token in segment]

    @cached_property
    def texts(self) -> tuple[bytes, ...]:
        """Equal for two units that differ only in layout and comments."""
        texts = (self.source.text(token).replace(b"\r\n", b"\n") for token in self.tokens)
        return tuple(filter(None, (text.strip() for text in texts)))

    @cached_property
    def key(self) -> tuple[bytes, ...]:
        """What it is known by in the other version of the file."""
        if self.is_scope and (name := self.core.child_by_field_name("name")):
            receiver = self.core.child_by_field_name("receiver")
            owner = WORD.findall(self.source.text(receiver))[-1:] if receiver else []
            return (self.core.type.encode(), *owner, self.source.text(name))
        if self.is_keyword_only and not self.children:  # one `pass` is not another
            return (b"%d" % id(self),)
        if self.node.type in _PREFIXES:
            return (*self.texts, self._name_of_what_follows())
        return self.texts

    def lines(self) -> dict[int, bytes]:
        """Its own text on each line that holds more than punctuation."""
        found: dict[int, bytes] = {}
        for token in self.tokens:
            first = self.source.line_at(token.start_byte)
            for number, text in enumerate(self.source.text(token).split(b"\n"), first):
                found[number] = found.get(number, b"") + text.removesuffix(b"\r")
        said = {line: text for line, text in found.items() if not _PUNCTUATION.fullmatch(text)}
        return said or dict(list(found.items())[:1])

    def descendants(self) -> Iterator["Unit"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def ancestors(self) -> Iterator["Unit"]:
        unit = self
        while unit.parent:
            yield (unit := unit.parent)

    def _name_of_what_follows(self) -> bytes:
        node = self.node.next_named_sibling
        while node and (node.type in _PREFIXES or is_comment(node)):
            node = node.next_named_sibling
        name = node and node.child_by_field_name("name")
        return self.source.text(name) if name else b""


def file_unit(source: Source) -> Unit:
    return Unit(source, source.root, None)


def body_of(scope: Unit) -> list[Unit]:
    """The units of a file or a scope, in order, without those of the scopes inside it."""
    body = scope.core.child_by_field_name("body") if scope.parent else scope.node
    if body and not scope.children:
        _Reader(scope).read_block(body)
    return list(scope.descendants())


class _Reader:
    """Sorts the nodes below one unit into its own tokens and its children."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._source = unit.source
        self._language = unit.source.language
        self._starts_segment = True

    def read_block(self, block: "Node") -> None:
        self._starts_segment = True
        for node in _without_rust_tests(parts(block)):
            if node.type in ("statement_list", "decorated_definition"):
                self.read_block(node)
            elif not self._is_docstring(node):
                self._add_child(node)

    def _add_child(self, node: "Node", *, is_entry: bool = False) -> None:
        child = Unit(self._source, node, self._unit, len(self._unit.segments), is_entry)
        self._unit.children.append(child)
        self._starts_segment = True
        _Reader(child)._read(node)

    def _read(self, node: "Node") -> None:
        unit = self._unit
        if node.type in self._language.blocks:
            if not unit.is_scope or node != unit.core.child_by_field_name("body"):
                self.read_block(node)
        elif self._is_token(node):
            if self._starts_segment:
                unit.segments.append([])
            unit.segments[-1].append(node)
            self._starts_segment = False
        else:
            self._read_children(node)

    def _read_children(self, node: "Node") -> None:
        entries, children = self._entries(node), node.children
        for index, child in enumerate(children):
            if is_comment(child) or self._says_nothing(node, children, index, bool(entries)):
                continue
            if child.id in entries:
                self._add_child(child, is_entry=True)
            elif child != self._unit.core and self._is_statement(node, children, index):
                self._add_child(child)
            else:
                self._read(child)

    def _is_token(self, node: "Node") -> bool:
        if not node.child_count or _STRINGS.match(node.type):
            return True
        # Some grammars leave text out of a node's children.
        at, content = node.start_byte, self._source.content
        for child in node.children:
            if content[at : child.start_byte].strip(b" \t\r\n\f\\;"):
                return True
            at = child.end_byte
        return bool(content[at : node.end_byte].strip(b" \t\r\n\f\\;"))

    def _is_statement(self, parent: "Node", children: list["Node"], index: int) -> bool:
        child = children[index]
        if self._unit.is_scope or not child.is_named:
            return False
        if child.type in self._language.clauses:
            return True
        if self._language.name == "go":
            return index > 0 and children[index - 1].type == "else"
        # In JavaScript a body needs no braces, and a case has none.
        is_body = parent.field_name_for_child(index) in ("body", "consequence")
        is_statement = child.type.endswith(("_statement", "_declaration"))
        return is_statement and (is_body or parent.type == "else_clause")

    def _says_nothing(
        self, parent: "Node", children: list["Node"], index: int, has_entries: bool
    ) -> bool:
        kind = children[index].type
        if kind == "jsx_text":
            return not self._source.text(children[index]).strip()
        if kind == "else":
            return self._language.name == "go"
        if kind != ",":
            return False
        is_last = index + 1 == len(children) or children[index + 1].type in (")", "]", "}")
        return has_entries or (is_last and not parent.type.startswith(_WHERE_A_LAST_COMMA_COUNTS))

    def _entries(self, node: "Node") -> set[int]:
        if node.type not in self._language.lists or self._unit.is_scope:
            return set()
        entries = [each for each in parts(node) if each.type not in _NOT_ENTRIES]
        is_one_a_line = all(self._source.indent(each) is not None for each in entries)
        return {each.id for each in entries} if is_one_a_line else set()

    def _is_docstring(self, node: "Node") -> bool:
        if self._language.name != "python":
            return False
        if node.type == "expression_statement" and node.named_child_count == 1:
            node = node.named_children[0]
        return node.type == "string" and bool(_DOCSTRING.match(self._source.text(node)))


def _without_rust_tests(nodes: list["Node"]) -> Iterator["Node"]:
    attributes: list[Node] = []
    for node in nodes:
        if node.type == "attribute_item":
            attributes.append(node)
            continue
        if not any(map(marks_a_test, attributes)):
            yield from (*attributes, node)
        attributes = []
    yield from attributes
