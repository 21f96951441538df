"""After a rename, the places that still use the old name."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from orchestrator.domain.lines import LeftoverName
from orchestrator.domain.trees import Change, TreeId, TreeView
from orchestrator.gate.lines.syntax.matching import compare
from orchestrator.gate.lines.syntax.source import LARGEST_FILE, WORD
from orchestrator.support.text import valid_unicode
from orchestrator.workspace.trees import TreeStore

_MOST_NAMES = 10
_MOST_FILES = 200
_MOST_USES_OF_A_NAME = 10
_DEFINITION = re.compile(
    rb"(?:\s*(?:(?:export|default|pub(?:\([\w ]+\))?|async|unsafe|abstract|public|static) +)*"
    rb"(?:def|class|function\*?|func(?: \([^)]*\))?|fn|struct|enum|trait|interface|type) +"
    rb"|(?:export +|pub +)?(?:const|let|var|static) +|\s*pub +const +"
    rb"|(?=[A-Z][A-Z_\d]+ *(?::[^=]+)?=[^=])"
    rb"|\s+(?:(?:async|static|public|private|protected) +)*(?=\w+\([^()]*\)(?:: [^{]+)? \{\s*$))"
    rb"([A-Za-z_$][\w$]*)"
)
_HISTORY = re.compile(
    r"(?i)(^|/)(change(s|log)|history|news|release[-_]?notes|releases|migrations|vendor"
    r"|node_modules|dist)([./]|$)|\.(lock|min\.js|map)$"
)


def leftover_names(
    store: TreeStore, base: TreeId, patched: TreeId, changes: Sequence[Change]
) -> tuple[LeftoverName, ...]:
    """A name that is still defined somewhere, as an alias or by other code, is not reported."""
    before, after = store.view(base), store.view(patched)
    edited = [change.path for change in changes if change.kind == "modified"][:_MOST_FILES]
    names = {
        name: path for path in edited for name in renamed(_lines(before, path), _lines(after, path))
    }
    leftovers: list[LeftoverName] = []
    for name in islice(names, _MOST_NAMES):
        paths = [p for p in store.files_holding(patched, name.decode()) if not _HISTORY.search(p)]
        files = {path: _lines(after, path) for path in paths[:_MOST_FILES]}
        module = os.fsencode(PurePosixPath(names[name]).stem)
        leftovers += islice(uses(name, files, module), _MOST_USES_OF_A_NAME)
    return tuple(leftovers)


def renamed(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[bytes]:
    """The names whose definition now has another name in their place."""
    known = set(map(_defined, old))
    for same, a, b, c, d in compare(old, new):
        if same:
            continue
        shapes = {
            _shape(line, name)
            for line in new[c:d]
            if (name := _defined(line)) and name not in known
        }
        for line in old[a:b]:
            if (name := _defined(line)) and _shape(line, name) in shapes:
                yield name


def uses(name: bytes, files: dict[str, list[bytes]], module: bytes = b"") -> Iterator[LeftoverName]:
    """A name that is also an ordinary word counts only where it is called or imported."""
    word = rb"(?<![\w$-])" + re.escape(name) + rb"(?![\w$-])"
    is_ordinary = re.fullmatch(rb"[A-Za-z][a-z]*", name)
    forms = [rb"(?<!\.)%s\(" % word, rb"\b(import|use) .*" + word]
    forms += [rb"\b%s\.%s\(" % (re.escape(module), word)] if module else []
    use = re.compile(b"|".join(forms) if is_ordinary else word)
    alias = re.compile(rb"^\s*%s *=(?!=)|\bas +%s" % (word, word))
    found = [
        (path, number, line)
        for path, lines in files.items()
        for number, line in enumerate(lines, 1)
        if name in line
    ]
    code = (line for path, _, line in found if not path.endswith((".md", ".rst", ".txt")))
    if any(_defined(line) == name or alias.search(line) for line in code):
        return
    for path, number, line in found:
        if use.search(line):
            yield LeftoverName(name=name.decode(), path=valid_unicode(path), line=number)


def _defined(line: bytes) -> bytes | None:
    found = _DEFINITION.match(line[:500])
    return found[1] if found else None


def _shape(line: bytes, name: bytes) -> bytes:
    """A definition up to its name, and the word after it. The rest may change with a rename."""
    head, _, rest = line.partition(name)
    return head.strip() + b" " + b"".join(WORD.findall(rest)[:1])


def _lines(tree: TreeView, path: str) -> list[bytes]:
    content = tree.read(path) or b""
    return content.split(b"\n") if len(content) <= LARGEST_FILE else []
