"""Tests that assert nothing, or only what is true whatever the code does."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from orchestrator.domain.trees import TreeId
from orchestrator.gate.lines.syntax.source import Source, descendants, parse, parts
from orchestrator.gate.verdict.ids import pieces_of
from orchestrator.toolchains.rust.syntax import marks_a_test
from orchestrator.workspace.trees import TreeStore

if TYPE_CHECKING:
    from tree_sitter import Node

_CALLS = ("call", "call_expression", "macro_invocation")
_FUNCTIONS = ("function_definition", "function_declaration", "function_item", "method_declaration")
_RAISES = ("raise_statement", "throw_statement", "try_expression")
_NAMES = ("identifier", "this", "self", "shorthand_property_identifier", "interpolation")
_ASSERTS = re.compile(
    rb"(?i)assert|expect|should|verif|check|ensure|snapshot|raises|warns|throws|deprecated_call"
    rb"|fail|panic|unreachable|unwrap|^(require|must|is|qt)\.|fnmatch_lines|\b(get|find)(All)?By"
    rb"|^(t|tb|b|f)\.(?!Log|Run$|Parallel|Helper|Skip|Cleanup|TempDir|Setenv|test$|pass$)"
)
_JS_TEST = re.compile(rb"(it|test)(\.(only|concurrent|serial|each\b.*))*", re.DOTALL)
_GO_TEST = re.compile(rb"Test(?!Main$)(?![a-z])\w*")
_CONSTANT_NAMES = (b"t", b"Some", b"None", b"Ok", b"vec")


def tests_without_assertion(path: str, before: bytes, after: bytes) -> list[str]:
    """A call to a helper that asserts, or whose name says so, counts as an assertion."""
    old, new = parse(path, before), parse(path, after)
    if old is None or new is None:
        return []
    known = {(name, _owner(old, node)) for name, node in _tests(old)}
    helpers = _helpers(new)
    return [
        name
        for name, node in _tests(new)
        if (name, _owner(new, node)) not in known
        and not node.has_error
        and not _asserts(new, node, dict(helpers))
    ]


def asserts_nothing(store: TreeStore, tree: TreeId, test: str) -> bool:
    """By a test's id, without parameters. False if its source cannot be found. Blocks."""
    view, path = store.view(tree), test.partition("::")[0]
    *places, name = pieces_of(test)
    its_class = tuple(each.encode() for each in places[1:][-1:])
    paths: Iterable[str] = [path]
    if path not in view.paths:  # an id of Go or Rust does not begin with a file
        paths = (each for each in store.files_holding(tree, name) if each.endswith((".go", ".rs")))
    sources = filter(None, (parse(each, view.read(each) or b"") for each in paths))
    found = [
        node.has_error or _asserts(source, node, _helpers(source))
        for source in sources
        for own_name, node in _tests(source)
        if own_name == name
        if not path.endswith(".py") or _owner(source, node)[:1] == its_class
    ]
    return bool(found) and not any(found)


def _helpers(source: Source) -> dict[bytes, "Node"]:
    return {
        source.text(name): node
        for node in descendants(source.root)
        if node.type in (*_FUNCTIONS, "variable_declarator")
        and (name := node.child_by_field_name("name"))
    }


def _tests(source: Source) -> Iterator[tuple[str, "Node"]]:
    for node in descendants(source.root):
        if name := _test_name(source, node):
            yield name.decode(errors="replace"), node


def _test_name(source: Source, node: "Node") -> bytes | None:
    language = source.language.name
    if language == "javascript":
        arguments = _arguments(node) if node.type == "call_expression" else []
        is_test = len(arguments) > 1 and _JS_TEST.fullmatch(_callee(source, node))
        return source.text(arguments[0]).strip(b"'\"`") if is_test else None
    if node.type not in _FUNCTIONS or not (named := node.child_by_field_name("name")):
        return None
    name, attributes = source.text(named), list(_attributes(node))
    if any(re.search(rb"should_panic|fixture|xfail", source.text(each)) for each in attributes):
        return None
    if language == "rust":
        return name if any(map(marks_a_test, attributes)) else None
    if language == "go":
        return name if _GO_TEST.fullmatch(name) else None
    is_nested = any(each.type == "function_definition" for each in _ancestors(node))
    return name if name.startswith(b"test") and not is_nested else None


def _attributes(node: "Node") -> Iterator["Node"]:
    sibling = node.prev_named_sibling
    while sibling and sibling.type in ("attribute_item", "decorator", "line_comment"):
        yield sibling
        sibling = sibling.prev_named_sibling


def _ancestors(node: "Node") -> Iterator["Node"]:
    while node.parent:
        yield (node := node.parent)


def _owner(source: Source, test: "Node") -> tuple[bytes, ...]:
    """The classes, modules or `describe` blocks around it."""
    names = (
        each.child_by_field_name("name") or next(iter(_arguments(each)), None)
        for each in _ancestors(test)
    )
    return tuple(source.text(name) for name in names if name)


def _asserts(source: Source, test: "Node", helpers: dict[bytes, "Node"]) -> bool:
    """Takes each helper out of `helpers` as it is followed."""
    waiting = [test]
    while waiting:
        body = waiting.pop()
        for node in descendants(body):
            if node.type in _RAISES or _is_real_assertion(source, node):
                return True
            is_name = node.type.endswith("identifier")
            if is_name and (helper := helpers.pop(source.text(node), None)) and helper != test:
                waiting.append(helper)
    return False


def _is_real_assertion(source: Source, node: "Node") -> bool:
    if node.type == "assert_statement":
        return not _is_always_the_same(source, parts(node)[:1])
    if node.type == "member_expression":  # chai's `x.should.be.true` calls nothing
        return source.text(node).endswith(b".should")
    if node.type not in _CALLS or (node.parent and _is_receiver(node)):
        return False
    callee, arguments = _callee(source, node), _arguments(node)
    if source.language.name == "go" and _ASSERTS.search(callee) is None:
        is_helper = not callee.startswith(b"t.")
        return is_helper and any(source.text(each) == b"t" for each in arguments)
    if _JS_TEST.fullmatch(callee) or not _ASSERTS.search(callee):
        return False
    if subject := _subject(source, node):
        return not _is_always_the_same(source, [*_arguments(subject), *arguments])
    takes_values = re.search(
        rb"(?i)(^|\.)(assert(?!_?(called|has|any|not_|awaited))|require)", callee
    )
    return not (takes_values and arguments and _is_always_the_same(source, arguments))


def _is_receiver(call: "Node") -> bool:
    """As `expect(x)` is in `expect(x).toBe(1)`, which is judged as a whole."""
    for each in _ancestors(call):
        if each.type != "member_expression":
            return each.type == "call_expression" and each != call.parent
    return False


def _subject(source: Source, call: "Node") -> "Node | None":
    node: Node | None = call
    while node and _callee(source, node) != b"expect":
        node = node.child_by_field_name("function") or node.child_by_field_name("object")
    return node if node != call else None


def _is_always_the_same(source: Source, values: list["Node"]) -> bool:
    """Only constants, or one name that is compared with itself."""
    nodes = [node for value in values for node in descendants(value)]
    names = [source.text(node) for node in nodes if node.type in _NAMES]
    names = [name for name in names if name not in _CONSTANT_NAMES]
    text = b",".join(map(source.text, values)).replace(b" ", b"")
    is_itself = re.fullmatch(rb"(?:t,)?(\w+)(?:,|={2,3})\1", text)
    return not names or is_itself is not None


def _callee(source: Source, call: "Node") -> bytes:
    function = call.child_by_field_name("function") or call.child_by_field_name("macro")
    return source.text(function) if function else b""


def _arguments(call: "Node") -> list["Node"]:
    if call.type == "macro_invocation":
        return parts(parts(call)[-1])
    arguments = call.child_by_field_name("arguments")
    return parts(arguments) if arguments else []
