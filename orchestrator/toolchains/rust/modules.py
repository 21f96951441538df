"""Following `mod` declarations, to tell which files are compiled only for tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.rust.syntax import marks_a_test, needs_test_inside, parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_WORTH_PARSING = re.compile(r"\bmod\s+[\w#]+\s*;|#!\s*\[\s*cfg\b|\binclude!")
_PATH = re.compile(r'\bpath\s*=\s*"([^"]+)"')
_ONLY_IN_TESTS = re.compile(r"cfg_attr\s*\(\s*test\s*,")
_INCLUDED = re.compile(r'^(?:\w+::)?include!\s*\(\s*"([^"]+)"')
_IN_A_MACRO = re.compile(r"(#\[cfg\(test\)\]\s*)?(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(\w+)\s*;")


@dataclass(frozen=True, slots=True, kw_only=True)
class Modules:
    """The files that a project's targets are compiled from."""

    roots: frozenset[str]
    """The first file of each library, program and build script."""
    product: frozenset[str]
    tests: frozenset[str]
    """Those that only tests are compiled from."""


@dataclass(frozen=True, slots=True)
class _Module:
    file: str
    home: str
    """The folder in which its `mod` declarations are looked up."""
    for_tests: bool


def compiled_files(
    folder: TreeFolder, *, product_roots: Sequence[str], test_roots: Sequence[str]
) -> Modules:
    waiting = [_beside(path, for_tests=False) for path in product_roots]
    waiting += [_beside(path, for_tests=True) for path in test_roots]
    seen, product, tests = set[_Module](), set[str](), set[str]()
    while waiting:
        module = waiting.pop()
        if module in seen or not folder.has(module.file):
            continue
        seen.add(module)
        source, for_tests = decode(folder.read(module.file)), module.for_tests
        if _WORTH_PARSING.search(source):
            root = parse(source.encode())
            for_tests |= needs_test_inside(root)
            waiting += _declared(root, _Module(module.file, module.home, for_tests))
        (tests if for_tests else product).add(module.file)
    return Modules(
        roots=frozenset(product_roots), product=frozenset(product), tests=frozenset(tests - product)
    )


def _beside(file: str, *, for_tests: bool) -> _Module:
    """A file whose modules lie in its own folder, as those of lib.rs and mod.rs do."""
    return _Module(file, posixpath.dirname(file), for_tests)


def _by_name(home: str, name: str, *, for_tests: bool) -> Iterator[_Module]:
    for file in (f"{name}.rs", f"{name}/mod.rs"):
        yield _Module(join(home, file), join(home, name), for_tests)


def _declared(parent: "Node", owner: _Module) -> Iterator[_Module]:
    """The files that may hold the modules which `parent` declares."""
    attributes: list[Node] = []
    for node in parent.named_children:
        if node.type == "attribute_item":
            attributes.append(node)
        elif not node.type.endswith("comment"):
            for_tests = owner.for_tests or any(map(marks_a_test, attributes))
            here = _Module(owner.file, owner.home, for_tests)
            if node.type == "mod_item":
                yield from _of_module(node, [text_of(each) for each in attributes], here)
            elif node.type in ("macro_invocation", "macro_definition", "expression_statement"):
                yield from _of_macro(text_of(node), here)
            attributes = []


def _of_module(node: "Node", attributes: Sequence[str], owner: _Module) -> Iterator[_Module]:
    name = text_of(node.child_by_field_name("name") or node).removeprefix("r#")
    paths = [(text, found[1]) for text in attributes if (found := _PATH.search(text))]
    if body := node.child_by_field_name("body"):
        home = join(owner.home, paths[0][1] if paths else name)
        yield from _declared(
            body, _Module(owner.file, home, owner.for_tests or needs_test_inside(body))
        )
        return
    is_nested = node.parent is not None and node.parent.type != "source_file"
    start = owner.home if is_nested else posixpath.dirname(owner.file)
    for text, path in paths:
        for_tests = owner.for_tests or bool(_ONLY_IN_TESTS.search(text))
        yield _beside(join(start, path), for_tests=for_tests)
    if all("cfg_attr" in text for text, _ in paths):
        yield from _by_name(owner.home, name, for_tests=owner.for_tests)


def _of_macro(text: str, owner: _Module) -> Iterator[_Module]:
    if included := _INCLUDED.search(text):
        yield _beside(join(posixpath.dirname(owner.file), included[1]), for_tests=owner.for_tests)
    for condition, name in _IN_A_MACRO.findall(text):
        yield from _by_name(owner.home, name, for_tests=owner.for_tests or bool(condition))
