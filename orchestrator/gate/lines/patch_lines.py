"""A patch's changed lines, sorted into source, tests and the rest. Everything here blocks."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from orchestrator.domain.lines import ToRead
from orchestrator.domain.trees import is_prose
from orchestrator.gate.files.edited_lines import (
    added_lines,
    edits_to_setup,
    edits_to_tests,
    lines_after_deletions,
)
from orchestrator.gate.files.flags import flagged_kind
from orchestrator.gate.files.kinds import holds_tests
from orchestrator.gate.files.reading import PatchReading
from orchestrator.gate.files.split import blended
from orchestrator.gate.lines.rules import Place, ranges_to_read
from orchestrator.gate.lines.statements import FileChange, read_change
from orchestrator.gate.verdict.ids import function_of, pieces_of
from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.source_files import is_code

_MOST_BYTES = 64 * 2**20
"""Of the versions of files with a statement undone, which are held in memory."""
_OWN_TEST = "a test of the patch's own, which alone holds a line"


@dataclass(frozen=True, slots=True)
class PatchLines:
    """What can be said of a patch's lines before anything runs."""

    before: TreeFolder
    after: TreeFolder
    sources: Sequence[FileChange]
    tests: Mapping[str, Collection[int]]
    """The lines that it adds to each file of tests."""
    to_read: Sequence[ToRead]
    """What needs reading whatever the tests do."""

    @classmethod
    def of(cls, reading: PatchReading) -> Self:
        split, edits = reading.split, reading.split.edits
        before, after = (TreeFolder(split.store.view(t)) for t in (split.base, split.patched))
        sources, tests, listed, room = [], {}, [], _MOST_BYTES
        for change in reading.changes:
            path = change.path
            old, new = before.read(path) or b"", after.read(path) or b""
            if change.kind == "deleted" or change.symlink or old == new:
                if not (change.kind == "added" and path in edits.added and not change.symlink):
                    why = "a symlink" if change.symlink else f"a file that is {change.kind}"
                    listed.append(ToRead(path=path, start=1, end=1, why=why))
                continue
            if path in edits.tests or path in edits.added or path in edits.inline:
                frozen = blended(blend, new, old) if (blend := split.blends.get(path)) else old
                tests[path] = added_lines(frozen, new)
                listed += _edits_to_tests(path, frozen, new) if path in edits.tests else []
            if path in edits.added and not is_code(path):
                # An older test may read it, and so may the product where only tests name it.
                listed += _changed_lines(path, old, new, "new data for tests")
            elif path in edits.added & split.whole and not reading.hidden.kinds.is_test(path):
                listed += _changed_lines(path, old, new, "a check of the patch's own")
            if kind := "changes how tests run" if path in edits.runner else flagged_kind(path):
                listed += _changed_lines(path, old, new, f"flagged: {kind}")
            elif path in edits.inline:
                listed += _changed_lines(path, old, new, "edits a file's existing doctests")
            elif is_prose(path) and path not in split.whole:
                listed += _changed_lines(path, old, new, "documentation")
            if path not in split.whole and not is_prose(path):
                sources.append(source := _read(path, old, new, has_room=room > 0))
                room -= 2 * len(new) * len(source.statements)
        return cls(before, after, sources, tests, listed)

    def own_tests(self, tests: Collection[str]) -> list[ToRead]:
        """Where these tests stand. If one is not found, all new lines that may be it are given."""
        places: set[Place] = set()
        for test in {function_of(each) for each in tests}:
            paths = [path for path in self.tests if test.startswith(f"{path}::")] or self.tests
            name = pieces_of(test)[-1]
            found = {(path, n) for path in paths for n in self._lines_of(path, name)}
            places |= found or {(p, n) for p in paths if is_code(p) for n in self.tests[p]}
        return ranges_to_read(dict.fromkeys(places, _OWN_TEST))

    def _lines_of(self, path: str, name: str) -> Iterator[int]:
        """From the new line that names the test, with its decorators, to the next test."""
        text, added = decode(self.after.read(path)).split("\n"), self.tests[path]
        named = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        starts = {n for n in added if holds_tests(path, text[n - 1].encode())}
        if (first := min((n for n in added if named.search(text[n - 1])), default=None)) is None:
            return
        last = first
        while first - 1 in added and text[first - 2].strip() and first - 1 not in starts:
            first -= 1
        following = min((n for n in starts if n > last), default=len(text) + 1)
        yield from (n for n in added if first <= n < following)


def _read(path: str, old: bytes, new: bytes, *, has_room: bool) -> FileChange:
    if has_room:
        return read_change(path, old, new)
    return FileChange(path, (), tuple(sorted(added_lines(old, new))) or (1,))


def _edits_to_tests(path: str, old: bytes, new: bytes) -> Iterator[ToRead]:
    last = max(len(decode(new).splitlines()), 1)
    for _, line, added in (*edits_to_tests(path, old, new), *edits_to_setup(path, old, new)):
        start = min(line, last)
        end = min(start + max(len(added) - 1, 0), last)
        yield ToRead(path=path, start=start, end=end, why="edits an existing test")


def _changed_lines(path: str, old: bytes, new: bytes, why: str) -> list[ToRead]:
    lines = added_lines(old, new) | lines_after_deletions(old, new) or {1}
    return ranges_to_read({(path, line): why for line in lines})
