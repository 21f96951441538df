"""Parsing Rust, and recognising the attributes that mark a test."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_ATTRIBUTES = ("test", "rstest", "test_case")


def parse(source: bytes) -> "Node":
    import tree_sitter_rust
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_rust.language())).parse(source).root_node


def text_of(node: "Node") -> str:
    return (node.text or b"").decode()


def descendants(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def attribute_parts(node: "Node") -> list["Node"]:
    """The words and brackets of an attribute, also of one inside a macro. Empty for other nodes."""
    if node.type in ("attribute_item", "inner_attribute_item"):
        node = next((each for each in node.children if each.type == "attribute"), node)
    elif node.type != "token_tree" or not (sign := node.prev_sibling) or sign.type != "#":
        return []
    return [each for each in node.named_children if not each.type.endswith("comment")]


def marks_a_test(node: "Node") -> bool:
    parts = attribute_parts(node) if node.type != "inner_attribute_item" else []
    names = [
        text_of(each).rpartition(":")[2].strip() for each in parts if "identifier" in each.type
    ]
    if names == ["cfg"]:
        return any(_needs_test(parts[-1]))
    return bool(names) and names[-1] in _TEST_ATTRIBUTES


def needs_test_inside(body: "Node") -> bool:
    """Whether a file or a module's body has `#![cfg(test)]`."""
    inner = (attribute_parts(n) for n in body.named_children if n.type == "inner_attribute_item")
    return any(
        parts and text_of(parts[0]) == "cfg" and any(_needs_test(parts[-1])) for parts in inner
    )


def _needs_test(conditions: "Node") -> Iterator[bool]:
    """For each of the conditions in a `cfg`'s brackets, whether it holds only in tests."""
    for word in (each for each in conditions.children if each.type == "identifier"):
        combine, inner = {"all": any, "any": all}.get(text_of(word)), word.next_named_sibling
        yield combine(_needs_test(inner)) if combine and inner else text_of(word) == "test"
