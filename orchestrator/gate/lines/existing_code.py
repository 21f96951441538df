"""For a patch that only adds tests: the statements that those may hold. All of it blocks."""

from collections.abc import Sequence

from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.lines.statements import read_change
from orchestrator.gate.lines.targets import Target, target_of
from orchestrator.toolchains.coverage.catalogue import TOOLS
from orchestrator.toolchains.coverage.tool import ANY_TEST, Coverage, Wanted
from orchestrator.toolchains.folders import TreeFolder

_MOST_FILES, _MOST_FILES_UNDONE, _MOST_STATEMENTS = 300, 8, 200
_SUFFIXES = tuple(suffix for tool in TOOLS.values() for suffix in tool.suffixes)
_BREAKS = str.maketrans(dict.fromkeys("/.:'\"(),;", " "))


def existing_sources(tree: TreeFolder, hidden: HiddenFiles, tests: Sequence[str]) -> Wanted:
    """Every line of the source files, or of those that the files `tests` name."""
    kinds, text = hidden.kinds, tree.contents(tests)
    paths = [
        path
        for path in sorted(tree.paths)
        if path.endswith(_SUFFIXES) and path not in hidden.files and "vendor/" not in path
        if not kinds.is_test(path) and not kinds.is_runner(path, is_new=False)
    ]
    words = set(b" ".join(text.values()).decode(errors="replace").translate(_BREAKS).split())
    paths.sort(key=lambda path: -len(words.intersection(path.translate(_BREAKS).split())))
    return {
        path: range(1, content.count(b"\n") + 2)
        for path, content in tree.contents(paths[:_MOST_FILES]).items()
    }


def targets_reached(tree: TreeFolder, coverages: Sequence[Coverage]) -> list[Target]:
    """Without what runs only as its file loads, where the tool tells the two apart."""
    hits = {
        (path, line, scope)
        for coverage in coverages
        for path, lines in coverage.items()
        for line, scopes in lines.items()
        for scope in scopes
    }
    reached: dict[str, set[int]] = {}
    for path, line, _ in [hit for hit in hits if hit[2] != ANY_TEST] or hits:
        reached.setdefault(path, set()).add(line)
    paths = sorted(reached, key=lambda path: (-len(reached[path]), path))[:_MOST_FILES_UNDONE]
    return [
        target_of(path, statement)
        for path in paths
        for statement in read_change(path, b"", tree.read(path) or b"").statements
        if not reached[path].isdisjoint(statement.lines)
    ][:_MOST_STATEMENTS]
