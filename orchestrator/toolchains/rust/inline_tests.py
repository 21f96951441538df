"""Swapping the tests inside one Rust file for those of another version of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.rust.syntax import (
    attribute_parts,
    descendants,
    marks_a_test,
    parse,
    text_of,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_CONTAINERS = ("mod_item", "impl_item", "trait_item")
_NOT_ITEMS = ("attribute_item", "inner_attribute_item", "empty_statement")
_NAMES = ("identifier", "type_identifier", "field_identifier")
# These read the Markdown in a doc comment.
_EXAMPLE = re.compile(r"^[ \t]*//[/!][ \t]*(`{3,}|~{3,})(.*)\n(?:.*\n)*?.*\1.*\n", re.MULTILINE)
_INDENTED = re.compile(r"^[ \t]*//[/!](?: {4}|\t)(.*\n)", re.MULTILINE)
_RUST_FENCE = re.compile(r"^\s*$|rust|ignore|should_panic|no_run|compile_fail|edition")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Item:
    node: "Node"
    path: tuple[str, ...]
    """The headers of the modules and impls around it, and then its own."""
    start: int
    """Where its first attribute begins, in bytes."""
    end: int
    is_test: bool


def with_tests_of(code: bytes, tests: bytes) -> bytes:
    """A `Blend`. Tests are the `#[cfg(test)]` and `#[test]` items, and the doctests."""
    ours, theirs = decode(code).encode(), decode(tests).encode()
    blended = _swap_doctests(_swap_items(ours, theirs), theirs)
    return code if blended == ours else blended


def unswappable_tests(path: str, content: bytes) -> dict[str, str]:
    """`InlineTests`: doctests outside a fence in `///`, and tests that are not plain items."""
    source = decode(content).encode()
    root = parse(source)
    texts: defaultdict[str, str] = defaultdict(str)
    for nodes in _docs(root):
        text = source[nodes[0].start_byte : nodes[-1].end_byte].decode()
        if nodes[0].type == "line_comment":
            text = "".join(_INDENTED.findall(_EXAMPLE.sub("", text)))
        # A module's own examples are named after it.
        name = _documented(nodes[-1])
        for each in [name] if name else ["", *PurePosixPath(path).with_suffix("").parts[-2:]]:
            texts[f"doc {each}".rstrip()] += text
    for text in _unswappable_code(root, source):
        for name in re.findall(r"\bfn\s+(\w+)", text):
            texts[name] += text
    return {test: text for test, text in texts.items() if text}


def has_bare_tests(content: bytes) -> bool:
    """Whether it has a test function outside a `#[cfg(test)]` module."""
    items = _items(parse(decode(content).encode()))
    return any(item.is_test and item.node.type == "function_item" for item in items)


def _unswappable_code(root: "Node", source: bytes) -> Iterator[str]:
    """Each macro or function that holds tests. After unknown syntax, no test's end is certain."""
    items = list(_items(root))
    if root.is_error or any(i.node.is_error or (i.is_test and i.node.has_error) for i in items):
        yield from re.findall(r"(?s)#\s*\[[^\]]*test.*", source.decode())
    for item in items:
        is_opaque = not item.is_test and item.node.type not in _CONTAINERS
        if is_opaque and any(map(marks_a_test, descendants(item.node))):
            yield text_of(item.node)


def _items(parent: "Node", owners: tuple[str, ...] = ()) -> Iterator[_Item]:
    attributes: list[Node] = []
    for node in parent.named_children:
        attributes += [node] if node.type == "attribute_item" else []
        if node.type in _NOT_ITEMS or node.type.endswith("comment"):
            continue
        body, after = node.child_by_field_name("body"), node.next_sibling
        header = text_of(node).removesuffix(text_of(body)) if body else text_of(node)
        item = _Item(
            node=node,
            path=(*owners, " ".join(header.split())),
            start=(attributes[0] if attributes else node).start_byte,
            end=(after if after and after.type == "empty_statement" else node).end_byte,
            is_test=any(map(marks_a_test, attributes)),
        )
        yield item
        attributes = []
        if body and node.type in _CONTAINERS and not item.is_test:
            yield from _items(body, item.path)


def _swap_items(ours: bytes, theirs: bytes) -> bytes:
    items = list(_items(parse(ours)))
    wanted = [item for item in _items(parse(theirs)) if item.is_test]
    edits = []
    for item in (item for item in items if item.is_test):
        twin = next((each for each in wanted if each.path == item.path), None)
        edits.append((item.start, item.end, theirs[twin.start : twin.end] if twin else b""))
        if twin:
            wanted.remove(twin)
    ends = {item.path: item.node.end_byte - 1 for item in items if not item.is_test}
    for item in wanted:
        at = ends.get(item.path[:-1], len(ours))
        edits.append((at, at, b"\n" + theirs[item.start : item.end] + b"\n"))
    return _edited(ours, edits)


def _docs(root: "Node") -> list[list["Node"]]:
    """Each run of `///` or `//!` lines, each `/** */` comment and each `#[doc = ...]`."""
    docs: list[list[Node]] = []
    for node in descendants(root):
        if node.child_by_field_name("doc"):
            last = docs[-1][-1] if docs else None
            follows = last and last == node.prev_sibling and last.type == "line_comment"
            if last and follows and text_of(last)[:3] == text_of(node)[:3]:
                docs[-1].append(node)
            else:
                docs.append([node])
        elif (parts := attribute_parts(node))[1:] and text_of(parts[0]) == "doc":
            docs += [[node]] if parts[1].type != "token_tree" else []
    return docs


def _documented(doc: "Node") -> str:
    """The name of the item that a doc is about; none for a module's own."""
    if doc.child_by_field_name("inner") or doc.type == "inner_attribute_item":
        return ""
    node: Node | None = doc
    while node := node and node.next_named_sibling:
        if node.type not in (*_NOT_ITEMS, "token_tree"):
            named = node.child_by_field_name("name") or node.child_by_field_name("type") or node
            if name := next((n for n in descendants(named) if n.type in _NAMES), None):
                return text_of(name)
    return ""


def _fenced_docs(source: bytes) -> dict[tuple[str, str, int], tuple[int, int, str]]:
    """The place and text of those with examples, by their impl, their item's name and a count."""
    root, docs = parse(source), {}
    owners = [item for item in _items(root) if item.node.type in _CONTAINERS]
    seen: Counter[tuple[str, str]] = Counter()
    for nodes in _docs(root):
        start, end = nodes[0].start_byte, nodes[-1].end_byte
        text = source[start:end].decode().removesuffix("\n") + "\n"
        if nodes[0].type == "line_comment" and _examples(text):
            around = (i.path[-1] for i in owners if i.node.start_byte < start < i.end)
            key = " ".join(around), _documented(nodes[-1])
            seen[key] += 1
            docs[*key, seen[key]] = start, end, text
    return docs


def _examples(comment: str) -> list[list[str]]:
    found = (match for match in _EXAMPLE.finditer(comment) if _RUST_FENCE.search(match[2]))
    return [[line.strip() for line in match[0].splitlines()] for match in found]


def _swap_doctests(ours: bytes, theirs: bytes) -> bytes:
    wanted = {key: text for key, (_, _, text) in _fenced_docs(theirs).items()}
    edits = []
    for key, (start, end, text) in _fenced_docs(ours).items():
        twin = wanted.pop(key, f"{text[:3]} Without examples.\n")
        if _examples(twin) != _examples(text):
            edits.append((start, end, twin.encode()))
    # An example whose item or comment is gone gets a holder of the same name.
    for count, ((_, name, _), text) in enumerate(wanted.items()):
        function = re.sub(r"(?m)^[ \t]*//!", "///", text) + f"fn {name or 'top'}() {{}}"
        holder = f"\n#[cfg(doctest)]\nmod examples_{count} {{\n{function}\n}}\n"
        edits.append((len(ours), len(ours), holder.encode()))
    return _edited(ours, edits)


def _edited(source: bytes, edits: list[tuple[int, int, bytes]]) -> bytes:
    pieces, at = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[at:start], text]
        at = end
    return b"".join(pieces) + source[at:]
