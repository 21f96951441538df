"""The edits that undo the change to one unit, and leave those nested in it as they are.

Each function gives no edits where that cannot be done.
"""

from typing import TYPE_CHECKING

from orchestrator.gate.lines.syntax.matching import Matching, is_tail, outline
from orchestrator.gate.lines.syntax.mutations import condition_of
from orchestrator.gate.lines.syntax.names import bound_names, first_defined, uses_a_lost_name
from orchestrator.gate.lines.syntax.source import Edit, parts
from orchestrator.gate.lines.syntax.units import Unit

if TYPE_CHECKING:
    from tree_sitter import Node

_REMOVED_WITHOUT_A_TRACE = ("decorator", "match_arm", "let_declaration", "switch_case")
_MAY_GIVE_NOTHING = ("call", "macro", "assignment", "compound", "await", "return", "break", "cont")


def undo_edit(old: Unit, new: Unit) -> list[Edit]:
    if len(old.segments) != len(new.segments) or uses_a_lost_name(old, new.source):
        return []
    if bool(old.children) != bool(new.children) and not new.is_scope:
        return []
    if set(first_defined(new)) - set(bound_names(old)):
        return []
    return [
        Edit(*_span(ours), old.source.content[slice(*_span(theirs))])
        for ours, theirs in zip(new.segments, old.segments, strict=True)
    ]


def undo_addition(new: Unit, matching: Matching) -> list[Edit]:
    source, core, language = new.source, new.core, new.source.language
    body = core.child_by_field_name("consequence") or core.child_by_field_name("body")
    wraps_old_code = any(
        each in matching.twin and not matching.is_moved(each) and _lies_in(each.node, body)
        for each in new.descendants()
    )
    if core.type in language.conditionals and (test := condition_of(new)):
        if test.type == "let_condition" and not wraps_old_code:
            pattern, value = parts(test)[0], parts(test)[-1]
            return [source.wrap(pattern, b"(%s, true)"), source.wrap(value, b"(%s, false)")]
        template = language.always if wraps_old_code else language.never
        return [] if test.type.startswith("let_") else [source.wrap(test, template)]
    if core.type in language.loops:
        return [] if wraps_old_code else _at_start(new, body, b"break")
    if core.type == "except_clause":
        keyword = b"except*" if b"*" in b"".join(new.texts[:2]) else b"except"
        return [Edit(*_span(new.segments[0]), keyword + b" ():")]
    if core.type == "catch_clause" and (error := core.child_by_field_name("parameter")):
        return _at_start(new, body, b"throw " + source.text(error))
    if core.type == "with_statement" and b"as" not in new.texts:
        return [Edit(*_span(new.segments[0]), b"if True:")]
    if new.children or first_defined(new) or _gives_the_result(new):
        return []
    return [_removal(new)]


def undo_move(old: Unit, new: Unit, matching: Matching) -> list[Edit]:
    """Only removing it would show that the tests need it, and not that they need it here."""
    is_whole = outline(old) == outline(new)
    restoring = _insertion(old, matching) if is_whole else []
    return [*restoring, _removal(new)] if restoring else []


def undo_deletion(old: Unit, matching: Matching) -> list[Edit]:
    inside = list(old.descendants())
    if any(each in matching.twin for each in inside):
        return _wrapped_again(old, inside, matching)
    is_one_statement = sum(not each.children and not each.is_entry for each in inside) <= 1
    if not is_one_statement or any(uses_a_lost_name(u, matching.after) for u in (old, *inside)):
        return []
    return _insertion(old, matching)


def neighbours(old: Unit, matching: Matching) -> tuple[Unit | None, Unit | None]:
    """The units of the new file between which a unit of the old file would stand."""
    parent = matching.twin.get(old.parent) if old.parent else None
    if not old.parent or not parent:
        return None, None
    siblings = [each for each in old.parent.children if _holder(each) == _holder(old)]
    at = siblings.index(old)

    def first_kept(units: list[Unit]) -> Unit | None:
        twins = (matching.twin[unit] for unit in units if unit in matching.twin)
        for twin in (each for each in twins if not matching.is_moved(each)):
            return next((u for u in (twin, *twin.ancestors()) if u.parent is parent), None)
        return None

    return first_kept(siblings[:at][::-1]), first_kept(siblings[at + 1 :])


def _holder(unit: Unit) -> "Node | None":
    return _with_decorators(unit).parent


def _with_decorators(unit: Unit) -> "Node":
    parent = unit.node.parent
    return parent if parent and parent.type == "decorated_definition" else unit.node


def _insertion(old: Unit, matching: Matching) -> list[Edit]:
    previous, following = neighbours(old, matching)
    after, comma = matching.after, b"," if _needs_comma(old) else b""
    if old.node.type == "decorator":
        target = following.node if following else None
    else:
        target = _with_decorators(following) if following else None
    if previous and not (target and (comma or old.node.type == "decorator")):
        node = _with_decorators(previous)
        if (indent := _indent(previous, node)) is None:
            return []
        text = comma + _line_break(old) + indent + _text_at(old, indent)
        return [Edit(node.end_byte, node.end_byte, text)]
    if following and target and (indent := _indent(following, target)) is not None:
        text = _text_at(old, indent) + comma + b"\n" + indent
        return [Edit(target.start_byte, target.start_byte, text)]
    parent = matching.twin.get(old.parent) if old.parent else None
    if parent is None or old.is_entry:
        return []
    if old.node.type in after.language.clauses and old.node.type.endswith("_clause"):
        indent = _indent(parent, parent.node) or b""
        text = _line_break(old) + indent + _text_at(old, indent)
        return [Edit(parent.core.end_byte, parent.core.end_byte, text)]
    core = parent.core
    body = core.child_by_field_name("consequence") or core.child_by_field_name("body")
    blocks = (each for each in (parent.node, *core.children) if each.type in after.language.blocks)
    return _at_start(parent, body or next(blocks, None), old)


def _at_start(owner: Unit, block: "Node | None", statement: Unit | bytes) -> list[Edit]:
    source = owner.source
    if block is None or block.type not in source.language.blocks:
        return []
    if source.language.name != "python":
        text = statement if isinstance(statement, bytes) else _text_at(statement, b"")
        at = block.start_byte + source.text(block).startswith(b"{")
        return [Edit(at, at, b"\n" + text + (b";\n" if isinstance(statement, bytes) else b"\n"))]
    first = next(iter(parts(block)), None)
    if first is None or (indent := source.indent(first)) is None:
        return []
    text = statement if isinstance(statement, bytes) else _text_at(statement, indent)
    return [Edit(first.start_byte, first.start_byte, text + b"\n" + indent)]


def _wrapped_again(old: Unit, inside: list[Unit], matching: Matching) -> list[Edit]:
    """For a header that was removed from around statements that are otherwise unchanged."""
    kept = [matching.twin[each] for each in old.children if each in matching.twin]
    if len(kept) < len(old.children) or not (parent := kept[0].parent):
        return []
    at = parent.children.index(kept[0])
    if parent.children[at : at + len(kept)] != kept or any(each.is_scope for each in inside):
        return []
    indent = _indent(kept[0], kept[0].node)
    if indent is None or list(map(outline, kept)) != list(map(outline, old.children)):
        return []
    return [Edit(kept[0].node.start_byte, kept[-1].node.end_byte, _text_at(old, indent))]


def _removal(unit: Unit) -> Edit:
    node, language = unit.node, unit.source.language
    if unit.is_entry:
        comma = node.next_sibling
        return Edit(node.start_byte, (comma if comma and comma.type == "," else node).end_byte, b"")
    is_clause = node.type.endswith(("_clause", "_case"))
    is_traceless = is_clause or node.type in _REMOVED_WITHOUT_A_TRACE
    is_binding = language.is_compiled and unit.core.type in language.bindings
    return unit.source.wrap(node, b"" if is_traceless or is_binding else language.removed)


def _gives_the_result(unit: Unit) -> bool:
    """Whether a block that must give a value would not compile without it."""
    if is_tail(unit) and not unit.core.type.startswith(_MAY_GIVE_NOTHING):
        return True
    function = unit.parent
    if not unit.source.language.is_compiled or not function or not function.is_scope:
        return False
    has_result = any(map(function.core.child_by_field_name, ("result", "return_type")))
    is_result = is_tail(unit) or unit.core.type.startswith("return_")
    return has_result and is_result and function.children[-1] is unit


def _needs_comma(unit: Unit) -> bool:
    return unit.is_entry and not unit.node.type.startswith("jsx_") and "_spec" not in unit.node.type


def _line_break(old: Unit) -> bytes:
    return (
        b" " if old.node.type == "else_clause" and old.source.language.name != "python" else b"\n"
    )


def _indent(unit: Unit, node: "Node") -> bytes | None:
    """None where a new line cannot start."""
    indent = unit.source.indent(node)
    return indent if unit.source.language.name == "python" else indent or b""


def _text_at(old: Unit, indent: bytes) -> bytes:
    text, own = old.source.text(old.node), old.source.indent(old.node)
    if old.node.type == "match_arm" and not text.endswith((b",", b"}")):
        return text + b","
    if old.source.language.name != "python" or not old.children or own is None:
        return text
    return text.replace(b"\n" + own, b"\n" + indent)


def _span(tokens: list["Node"]) -> tuple[int, int]:
    return tokens[0].start_byte, tokens[-1].end_byte


def _lies_in(node: "Node", outer: "Node | None") -> bool:
    return outer is not None and outer.start_byte <= node.start_byte < outer.end_byte
