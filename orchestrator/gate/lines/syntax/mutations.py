"""One small mutation of a statement, to stand in where its undoing could not run."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.matching import is_tail
from orchestrator.gate.lines.syntax.source import Edit, Source, parts
from orchestrator.gate.lines.syntax.units import Unit

if TYPE_CHECKING:
    from tree_sitter import Node

_SWAPS = {
    b"==": b"!=", b"!=": b"==", b"<": b">=", b">=": b"<", b">": b"<=", b"<=": b">", b"&&": b"||",
    b"||": b"&&", b"+": b"-", b"-": b"+", b"*": b"/", b"/": b"*", b"+=": b"-=", b"-=": b"+=",
    b"true": b"false", b"false": b"true",
}  # fmt: skip
_OPERATIONS = re.compile(r"binary_|boolean_|comparison_|augmented_|compound_|assignment_statement")
_NUMBERS = ("integer", "float", "number", "int_literal", "float_literal", "integer_literal")
_DECIMAL = re.compile(rb"(?:0|[1-9]\d{0,17})(?![\dxXoObB_])")
_QUOTE = re.compile(rb"\"\"\"|'''|[\"'`]")
_NOTHING = (b"None", b"null", b"undefined", b"nil", b"()")
_GO_ZERO = b"\nfunc mutatedToZero[T any](T) (zero T) { return }\n"
_GO_ERROR = b'\ntype mutatedError struct{}\n\nfunc (mutatedError) Error() string { return "" }\n'
GO_HELPERS = (_GO_ZERO, _GO_ERROR)
"""A mutation may add one to the end of the file."""


def mutation(unit: Unit, lines: Collection[int]) -> list[Edit]:
    """Of a token on one of the changed `lines` if possible, else of the statement's value."""
    source = unit.source
    if unit.core.type in source.language.conditionals and (test := condition_of(unit)):
        return [] if test.type.startswith("let_") else [source.wrap(test, source.language.negated)]
    tokens = [token for token in unit.tokens if source.line_at(token.start_byte) in lines]
    tokens = [token for token in tokens if not _is_in_a_type(token, unit.node)]
    for mutate in (_swapped, _incremented, _prefixed):
        if edit := next(filter(None, (mutate(source, token) for token in tokens)), None):
            return [edit]
    return [] if unit.children else _without_its_value(unit)


def condition_of(unit: Unit) -> "Node | None":
    test = unit.core.child_by_field_name("condition")
    if test and unit.source.language.name == "javascript":  # its brackets must stay
        return next(iter(parts(test)), None)
    return test


def _swapped(source: Source, token: "Node") -> Edit | None:
    text, parent = source.text(token), token.parent
    swap = source.language.swaps.get(text) or _SWAPS.get(text)
    if swap is None or parent is None:
        return None
    if text.lower() not in (b"true", b"false"):
        # Strings can be added and repeated, but not subtracted or divided.
        has_text = text in (b"+", b"+=", b"*") and _QUOTE.search(source.text(parent))
        if has_text or not _OPERATIONS.match(parent.type):
            return None
    return Edit(token.start_byte, token.end_byte, swap)


def _incremented(source: Source, token: "Node") -> Edit | None:
    is_field = token.parent is not None and token.parent.type == "field_expression"
    if token.type not in _NUMBERS or is_field or not (digits := _DECIMAL.match(source.text(token))):
        return None
    return Edit(token.start_byte, token.start_byte + digits.end(), b"%d" % (int(digits[0]) + 1))


def _prefixed(source: Source, token: "Node") -> Edit | None:
    if "string" not in token.type or not (quote := _QUOTE.search(source.text(token))):
        return None
    at = token.start_byte + quote.end()
    return Edit(at, at, b"XX")


def _is_in_a_type(token: "Node", statement: "Node") -> bool:
    node: Node | None = token
    while node and node != statement:
        if node.type in ("type", "type_annotation", "type_arguments", "array_type"):
            return True
        node = node.parent
    return False


def _without_its_value(unit: Unit) -> list[Edit]:
    source, values = unit.source, list(_values(unit))
    if source.language.name == "go":
        return _zeroed_in_go(unit, values)
    if not values:
        return []
    value = values[0]
    while value.type in ("arrow_function", "lambda", "closure_expression") or _is_ok(source, value):
        inner = value.child_by_field_name("body") or value.child_by_field_name("arguments")
        if inner is None or inner.type.endswith("block"):
            return []
        value = next(iter(parts(inner)), inner) if inner.type == "arguments" else inner
    if source.text(value) not in _NOTHING:
        return [source.wrap(value, source.language.emptied)]
    if source.language.name == "rust":
        return (
            [source.wrap(value, b"Some(Default::default())")] if value.type == "identifier" else []
        )
    return [source.wrap(value, b"1")]


def _is_ok(source: Source, value: "Node") -> bool:
    """A Rust `Result` has no default, but what it holds may."""
    function = value.child_by_field_name("function")
    return function is not None and source.text(function) in (b"Ok", b"Err")


def _values(unit: Unit) -> Iterator["Node"]:
    """What it assigns, returns or stands for."""
    core = unit.core
    value = core.child_by_field_name("right") if "assignment" in core.type else None
    if fields := unit.source.language.bindings.get(core.type):
        value = core.child_by_field_name(fields[1])
    elif core.type in ("pair", "match_arm", "field_initializer", "export_statement"):
        value = core.child_by_field_name("value")
    elif core.type.startswith("return_") or core.type == "keyed_element":
        value = next(reversed(parts(core)), None)
    elif is_tail(unit):
        value = core
    if value and value.type == "expression_list" and unit.source.language.name == "go":
        yield from parts(value)
    elif value:
        yield value


def _zeroed_in_go(unit: Unit, values: list["Node"]) -> list[Edit]:
    source, core, end = unit.source, unit.core, len(unit.source.content)
    if core.type == "short_var_declaration" and (left := core.child_by_field_name("left")):
        name = next((text for each in parts(left) if (text := source.text(each)) != b"_"), b"_")
        reset = b"; %s = mutatedToZero(%s)" % (name, name)
        return [Edit(core.end_byte, core.end_byte, reset), Edit(end, end, _GO_ZERO)]
    if value := next((each for each in values if each.type != "nil"), None):
        return [source.wrap(value, source.language.emptied), Edit(end, end, _GO_ZERO)]
    if values and core.type == "return_statement":
        return [source.wrap(values[-1], b"mutatedError{}"), Edit(end, end, _GO_ERROR)]
    return []
