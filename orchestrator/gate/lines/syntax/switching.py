"""One Go or Rust file that holds many variants of itself, so that it is compiled only once.

Each function that a variant changes gets every version of its body. As the program starts, it reads
a number from a file, and runs the body of that number. Any other number runs the original.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.mutations import GO_HELPERS
from orchestrator.gate.lines.syntax.source import Source, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = ("function_declaration", "method_declaration", "function_item")
# The first two forbid a choice at run time. `recover` works only in the deferred function itself.
_RUST_HEADER = re.compile(rb"\bconst\b[^(<]*\bfn\b|->.*\bimpl\b", re.DOTALL)
_GO_RECOVER = b"recover("
_GO_HELPER_NAME = re.compile(rb"\bmutated(ToZero|Error)\b")
_GO_IMPORT = b'; import councilOS "os"'
_GO_READER = b'\nvar %s = func() string { b, _ := councilOS.ReadFile("%s"); return string(b) }()\n'
_RUST_READER = (
    b"{ let council_variant: u32 = { extern crate std; "
    b"static NUMBER: std::sync::OnceLock<u32> = std::sync::OnceLock::new(); "
    b'*NUMBER.get_or_init(|| std::fs::read_to_string("%s").ok()'
    b".and_then(|text| text.parse().ok()).unwrap_or(0)) };\n"
)


@dataclass(frozen=True, slots=True)
class Body:
    """A variant's version of the one function that it changes."""

    function: int
    """The byte at which that function's body starts."""
    text: bytes
    helper: bytes = b""
    """What a mutation in Go adds to the end of the file."""


@dataclass(frozen=True, slots=True)
class SwitchedFile:
    """The file to compile."""

    content: bytes
    lines: Mapping[int, range]
    """Those of each number's body."""


def changed_body(source: Source, path: str, variant: bytes) -> Body | None:
    """None unless all that differs lies in the body of one function that can be switched."""
    content, other = source.content, parse(path, variant)
    if other is None or not source.language.is_compiled:
        return None
    ends = {body.start_byte: body.end_byte for _, body in _functions(other.root)}
    for function, body in _functions(source.root):
        start, end = body.start_byte, ends.get(body.start_byte)
        rest = content[body.end_byte :]
        if end is None or variant[:start] != content[:start] or not variant.startswith(rest, end):
            continue
        text, helper = variant[start:end], variant[end + len(rest) :]
        if source.language.name == "go":
            fits = _GO_RECOVER not in text + source.text(body) and helper in (b"", *GO_HELPERS)
        else:
            fits = not helper and not _RUST_HEADER.search(content, function.start_byte, start)
        return Body(start, text, helper) if fits else None
    return None


def switched_file(
    source: Source, path: str, bodies: Mapping[int, Body], number_file: str
) -> SwitchedFile:
    """`bodies` are by their numbers, none of which is 0."""
    content, is_go = source.content, source.language.name == "go"
    name = (
        b"councilVariant" + hashlib.sha256(path.encode(errors="replace")).hexdigest()[:8].encode()
    )
    pieces, at = list[tuple[int, bytes]](), 0
    if package := next((n for n in source.root.children if n.type == "package_clause"), None):
        at = package.end_byte
        pieces.append((0, content[:at] + _GO_IMPORT))
    for function, body in _functions(source.root):
        own = [(n, each.text) for n, each in bodies.items() if each.function == body.start_byte]
        if own:
            pieces.append((0, content[at : body.start_byte]))
            if is_go:
                pieces += _go_switch(source, function, own, source.text(body), name)
            else:
                pieces += _rust_switch(own, source.text(body), number_file)
            at = body.end_byte
    pieces.append((0, content[at:]))
    if is_go:
        helpers = sorted({body.helper for body in bodies.values()})
        pieces += [(0, each) for each in (*helpers, _GO_READER % (name, number_file.encode()))]
        # Another file of the package may have the same helpers.
        pieces = [(n, _GO_HELPER_NAME.sub(rb"\g<0>_" + name, text)) for n, text in pieces]
    lines, line = {}, 1
    for number, text in pieces:
        lines[number] = range(line, (line := line + text.count(b"\n")))
    del lines[0]
    return SwitchedFile(b"".join(text for _, text in pieces), lines)


def _go_switch(
    source: Source,
    function: "Node",
    bodies: Sequence[tuple[int, bytes]],
    original: bytes,
    variable: bytes,
) -> Iterator[tuple[int, bytes]]:
    """Each is a function of its own, so that its labels, results and `defer` mean the same."""
    result = function.child_by_field_name("result")
    start = b"return func() %s " % source.text(result) if result else b"func() "
    yield 0, b"{ switch %s {\n" % variable
    for number, text in bodies:
        yield number, b'case "%d": %s%s()\n' % (number, start, text)
    yield 0, b"default: %s%s() } }" % (start, original)


def _rust_switch(
    bodies: Sequence[tuple[int, bytes]], original: bytes, number_file: str
) -> Iterator[tuple[int, bytes]]:
    yield 0, _RUST_READER % number_file.encode()
    for number, text in bodies:
        yield number, b"if council_variant == %d %s else\n" % (number, text)
    yield 0, original + b" }"


def _functions(node: "Node") -> Iterator[tuple["Node", "Node"]]:
    """The outermost ones, with their bodies, in the order of the text."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.type in _FUNCTIONS and (body := node.child_by_field_name("body")):
            yield node, body
        elif node.type not in ("const_item", "static_item"):
            waiting += reversed(node.named_children)
