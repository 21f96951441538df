"""Swapping the tests inside one Rust file for those of another version of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*|\b[bc]?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^'\n]*|[^'\\])'""", re.DOTALL
)
_FOR_TESTS = re.compile(
    r"\#\[\s*(?:cfg\s*\(\s*(?:test|all\s*\((?:[^()]|\([^()]*\))*?\btest\b[^\]]*\))\s*\)"
    r"|(?:\w+::)*(?:test|rstest|test_case)\b)"
)
_ATTRIBUTE = re.compile(r"\s*\#(!?)\[")
_VISIBILITY = r"(?:pub\s*(?:\([^)]*\))?\s*)?"
_CONTAINER = re.compile(rf"{_VISIBILITY}(?:unsafe\s+)?(?:mod|impl|trait)\b")
_STATEMENT = re.compile(rf"\s*{_VISIBILITY}(?:use|static|type|const(?=\s+\w+\s*:))\b")
_DOC = re.compile(r"(?:^[ \t]*//!.*\n)+|(?:^[ \t]*///.*\n)+", re.MULTILINE)
_EXAMPLE = re.compile(r"^[ \t]*//[/!][ \t]*(`{3,}|~{3,})(.*)\n(?:.*\n)*?.*\1.*\n", re.MULTILINE)
_OTHER_DOC = re.compile(
    r"""/\*[*!][^*/].*?\*/|\#!?\[\s*doc\s*=\s*(?:r(\#*)".*?"\1|"(?:\\.|[^"\\])*")\s*\]""", re.DOTALL
)
_INDENTED = re.compile(r"^[ \t]*//[/!](?: {4}|\t)(.*\n)", re.MULTILINE)
_RUST_FENCE = re.compile(r"^\s*$|rust|ignore|should_panic|no_run|compile_fail|edition")
_NAME = re.compile(
    r"\b(?:fn|struct|enum|union|trait|mod|type|static|const(?=\s+\w+\s*:)|macro_rules!)\s*(\w+)"
    r"|(\w+)\s*[:,({]"
)


def with_tests_of(code: bytes, tests: bytes) -> bytes:
    """A `Blend`. Tests are the `#[cfg(test)]` and `#[test]` items, and the doctests."""
    ours, theirs = (each.decode().replace("\r\n", "\n") for each in (code, tests))
    blended = _swap_doctests(_swap_items(ours, theirs), theirs)
    return code if blended == ours else blended.encode()


def _masked(source: str) -> str:
    """Of the same length, with blanks for comments and literals."""
    pieces, at = [], 0
    while found := _NOT_CODE.search(source, at):
        end, depth = found.end(), int(found[0] == "/*")
        while depth and (mark := re.compile(r"/\*|\*/").search(source, end)):  # they nest
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        pieces += [source[at : found.start()], re.sub(r"[^\n]", " ", source[found.start() : end])]
        at = end
    return "".join(pieces) + source[at:]


@dataclass(frozen=True, slots=True)
class _Item:
    owners: tuple[str, ...]
    """The headers of the modules and impls around it."""
    header: str
    start: int
    end: int
    is_test: bool


def _closing(masked: str, at: int, end: int, marks: str) -> int:
    """The place after the first of `marks` that leaves no bracket open."""
    depth = 0
    for found in re.compile(r"[\[\](){};]").finditer(masked, at, end):
        depth += (found[0] in "[({") - (found[0] in "])}")
        if depth <= 0 and found[0] in marks:
            return found.end()
    return end


def _items(masked: str, at: int, end: int, owners: tuple[str, ...] = ()) -> Iterator[_Item]:
    while first := re.compile(r"[^\s\ufeff;]").search(masked, at, end):
        start = head = first.start()
        while attribute := _ATTRIBUTE.match(masked, head, end):
            head = _closing(masked, head, end, "]")
            start = head if attribute[1] else start
        at = _closing(masked, head, end, ";" if _STATEMENT.match(masked, head) else ";}")
        header, brace, _ = masked[head:at].partition("{")
        name = " ".join(header.split())
        is_test = bool(_FOR_TESTS.search(masked, start, head))
        yield _Item(owners, name, start, at, is_test)
        if brace and not is_test and _CONTAINER.match(name):
            yield from _items(masked, head + len(header) + 1, at - 1, (*owners, name))


def _swap_items(ours: str, theirs: str) -> str:
    items = list(_items(_masked(ours), 0, len(ours)))
    wanted = [item for item in _items(_masked(theirs), 0, len(theirs)) if item.is_test]
    edits = []
    for item in (item for item in items if item.is_test):
        twin = next((t for t in wanted if (t.owners, t.header) == (item.owners, item.header)), None)
        edits.append((item.start, item.end, theirs[twin.start : twin.end] if twin else ""))
        if twin:
            wanted.remove(twin)
    ends = {(*item.owners, item.header): item.end - 1 for item in items if not item.is_test}
    for item in wanted:
        at = ends.get(item.owners, len(ours))
        edits.append((at, at, f"\n{theirs[item.start : item.end]}\n"))
    return _edited(ours, edits)


def _doc_comments(source: str) -> dict[tuple[str, str, int], re.Match[str]]:
    """Those with examples, by the impl that they lie in, the name of their item, and a count."""
    masked, comments = _masked(source), {}
    owners = [m for m in re.finditer(r"^\w.*", masked, re.MULTILINE) if _CONTAINER.match(m[0])]
    seen: Counter[tuple[str, str]] = Counter()
    for comment in (comment for comment in _DOC.finditer(source) if _examples(comment[0])):
        at = comment.end()
        name = _documented(masked, comment)
        above = (m[0] for m in reversed(owners) if m.start() < at and comment[0][0] != "/")
        key = next(above, ""), name
        seen[key] += 1
        comments[*key, seen[key]] = comment
    return comments


def _documented(masked: str, doc: re.Match[str]) -> str:
    """The name of the item that a doc is about; none for a module's own."""
    if doc[0].lstrip().startswith(("//!", "/*!", "#!")):
        return ""
    at = doc.end()
    while _ATTRIBUTE.match(masked, at):
        at = _closing(masked, at, len(masked), "]")
    item = re.compile(rf"\s*{_VISIBILITY}").match(masked, at)
    named = _NAME.search(masked, item.end() if item else at)
    return named[1] or named[2] if named else ""


def unswappable_doctests(path: str, content: bytes) -> dict[str, str]:
    """`InlineTests`: examples in block comments, in attributes, or indented instead of fenced."""
    source = content.decode(errors="replace").replace("\r\n", "\n")
    masked = _masked(source)
    texts: defaultdict[str, str] = defaultdict(str)
    docs = [(doc, doc[0]) for doc in _OTHER_DOC.finditer(source)]
    docs += [
        (doc, "".join(_INDENTED.findall(_EXAMPLE.sub("", doc[0])))) for doc in _DOC.finditer(source)
    ]
    for doc, text in docs:
        # A module's own examples are named after it.
        name = _documented(masked, doc)
        for each in [name] if name else ["", *PurePosixPath(path).with_suffix("").parts[-2:]]:
            texts[f"doc {each}".rstrip()] += text
    return {test: text for test, text in texts.items() if text}


def _examples(comment: str) -> list[list[str]]:
    found = (match for match in _EXAMPLE.finditer(comment) if _RUST_FENCE.search(match[2]))
    return [[line.strip() for line in match[0].splitlines()] for match in found]


def _swap_doctests(ours: str, theirs: str) -> str:
    wanted, edits = _doc_comments(theirs), []
    for key, comment in _doc_comments(ours).items():
        twin = wanted.pop(key, None)
        if twin is None:
            edits.append((*comment.span(), f"{comment[0].lstrip()[:3]} Without examples.\n"))
        elif _examples(twin[0]) != _examples(comment[0]):
            edits.append((*comment.span(), twin[0]))
    # An example whose item or comment is gone gets a holder of the same name.
    for count, ((_, name, _), comment) in enumerate(wanted.items()):
        text = re.sub(r"(?m)^[ \t]*//!", "///", comment[0])
        holder = (
            f"\n#[cfg(doctest)]\nmod examples_{count} {{\n{text}fn {name or 'top'}() {{}}\n}}\n"
        )
        edits.append((len(ours), len(ours), holder))
    return _edited(ours, edits)


def _edited(source: str, edits: list[tuple[int, int, str]]) -> str:
    pieces, at = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[at:start], text]
        at = end
    return "".join(pieces) + source[at:]
