"""The names that a statement defines, to foresee that undoing it would leave one undefined."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.source import WORD, Source, descendants, parts
from orchestrator.gate.lines.syntax.units import Unit

if TYPE_CHECKING:
    from tree_sitter import Node

_NAMES = ("identifier", "shorthand_property_identifier_pattern")
_MEMBERS = ("attribute", "subscript")
_BEFORE_A_PARAMETER = (b"(", b",", b"{", b"*", b"**", b"...")


def bound_names(unit: Unit) -> list[bytes]:
    source, core = unit.source, unit.core
    if unit.is_import:
        return _imported_names(unit)
    if fields := source.language.bindings.get(core.type):
        target = core.child_by_field_name(fields[0])
    elif core.type.startswith("for_"):
        target = core.child_by_field_name("left") or core.child_by_field_name("pattern")
    else:
        target = core.child_by_field_name("name") if unit.is_scope else None
    nodes = list(descendants(target)) if target else []
    if any(node.type in _MEMBERS for node in nodes):
        return []
    return [name for node in nodes if node.type in _NAMES and (name := source.text(node)) != b"_"]


def first_defined(unit: Unit) -> list[bytes]:
    """The names that it binds, and that its scope has not mentioned before."""
    scope = next(each for each in unit.ancestors() if each.is_scope or not each.parent)
    names = bound_names(unit)
    if not names or unit.is_import:
        return names
    earlier = unit.source.content[scope.node.start_byte : unit.node.start_byte]
    return [name for name in names if not re.search(_as_variable(name), earlier)]


def first_new_parameter(old: Unit, new: Unit) -> "Node | None":
    """Of those that a function has gained, and that its body mentions."""
    body = new.core.child_by_field_name("body")
    used = set(WORD.findall(new.source.text(body))) - set(old.texts) if body else set()
    for previous, token in pairwise(new.tokens):
        if new.source.text(previous) in _BEFORE_A_PARAMETER and new.source.text(token) in used:
            return token
    return None


def uses_a_lost_name(old: Unit, after: Source) -> bool:
    """Whether it uses a variable or function of the old file that the new file lacks."""
    own = set(bound_names(old))
    for token in old.tokens:
        name = old.source.text(token)
        is_lost = token.type == "identifier" and name not in own and name not in after.words
        if is_lost and re.search(_DEFINITION.replace(b"NAME", re.escape(name)), old.source.content):
            return True
    return False


_DEFINITION = (
    rb"(?m)\b(?:def|class|function|func|fn|let|mut|const|var|import|as|for) +NAME\b"
    rb"|^[ \t]*NAME *:?=(?!=)|\b(?:import|def|function|func|fn)\b.*[(,{] *NAME\b"
)


def _as_variable(name: bytes) -> bytes:
    return rb"(?<![\w.$])" + re.escape(name) + rb"(?![\w$])"


def _imported_names(unit: Unit) -> list[bytes]:
    source, core = unit.source, unit.core
    if source.language.name == "python":
        return [_python_name(source, node) for node in core.children_by_field_name("name")]
    if source.language.name == "go":
        return WORD.findall(b" ".join(unit.texts))[-1:]
    tokens = [*unit.texts, b";"]
    return [
        name
        for name, following in pairwise(tokens)
        if WORD.fullmatch(name) and following in (b",", b"}", b";", b"from")
    ]


def _python_name(source: Source, node: "Node") -> bytes:
    return source.text(node.child_by_field_name("alias") or parts(node)[0])
