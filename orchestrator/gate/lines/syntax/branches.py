"""The parts of an expression that may not run although their statement does."""

from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.source import descendants, parts
from orchestrator.gate.lines.syntax.units import Unit

if TYPE_CHECKING:
    from tree_sitter import Node

_CHOOSES_OR_DEFERS = frozenset({
    "conditional_expression", "ternary_expression", "boolean_operator", "binary_expression",
    "lambda", "arrow_function", "closure_expression", "generator_expression",
    "list_comprehension", "set_comprehension", "dictionary_comprehension",
})  # fmt: skip


def branches(unit: Unit, changed: set[int]) -> tuple[range, ...]:
    """The lines of each such part that has a changed line."""
    if len(unit.lines()) < 2:  # coverage tells only lines apart
        return ()
    spans = (
        unit.source.lines_of(_without_brackets(part))
        for node in descendants(unit.node)
        if node.type in _CHOOSES_OR_DEFERS
        for part in parts(node)
        if part.type not in ("block", "statement_block")
    )
    ranges = dict.fromkeys(range(first, last + 1) for first, last in spans)
    return tuple(lines for lines in ranges if not changed.isdisjoint(lines))


def _without_brackets(node: "Node") -> "Node":
    while node.type == "parenthesized_expression" and parts(node):
        node = parts(node)[0]
    return node
