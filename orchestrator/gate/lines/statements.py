"""The statements that a change to one file touches, and the file with each alone undone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.gate.lines.syntax.branches import branches
from orchestrator.gate.lines.syntax.matching import Matching, compare
from orchestrator.gate.lines.syntax.mutations import mutation
from orchestrator.gate.lines.syntax.names import bound_names, first_new_parameter
from orchestrator.gate.lines.syntax.source import Edit, parse
from orchestrator.gate.lines.syntax.undoing import (
    neighbours,
    undo_addition,
    undo_deletion,
    undo_edit,
    undo_move,
)
from orchestrator.gate.lines.syntax.units import Unit
from orchestrator.gate.lines.text_lines import changed_directives, changed_text

_MOST_BYTES_OF_VARIANTS = 16_000_000


@dataclass(frozen=True, slots=True)
class ChangedStatement:
    """A statement that was added, edited, moved or deleted. Lines are those of the patched file."""

    lines: tuple[int, ...]
    """Its changed lines; none for a deletion. Of several on one line, the weakest counts."""
    start: int
    end: int
    """A test reaches the statement if it runs a line from `start` to `end`."""
    undone: bytes | None
    """The file with this statement alone undone. None where that is known not to run."""
    mutated: bytes | None
    """The file with one small mutation of it, for when `undone` does not compile or is None."""
    next_line: int = 0
    """For a deletion, the line that follows it."""
    branches: tuple[range, ...] = ()
    """The lines of its parts that may not run although it does."""


@dataclass(frozen=True, slots=True)
class FileChange:
    """Comments, docstrings, layout, lone brackets and Rust's inline tests are in neither list."""

    path: str
    statements: tuple[ChangedStatement, ...]
    other_lines: tuple[int, ...]
    """Changed lines that cannot be measured, such as declarations and other languages."""


def read_change(path: str, before: bytes, after: bytes) -> FileChange:
    if before == after:
        return FileChange(path, (), ())
    if after and (old := parse(path, before)) and (new := parse(path, after)):
        with suppress(RecursionError):  # generated code can nest without end
            if not old.root.is_error and not new.root.is_error:
                return _Changes(path, Matching(old, new)).read()
    return _read_as_text(path, before, after)


class _Changes:
    def __init__(self, path: str, matching: Matching) -> None:
        self._path = path
        self._matching = matching
        self._after = matching.after
        self._statements: dict[Unit, ChangedStatement] = {}
        self._other: dict[Unit, Sequence[int]] = {}
        self._room = _MOST_BYTES_OF_VARIANTS

    def read(self) -> FileChange:
        matching = self._matching
        added = [unit for unit in matching.new_units if unit not in matching.twin]
        for unit in matching.new_units:
            if old := matching.twin.get(unit):
                self._read_kept(old, unit)
            elif not unit.is_keyword_only:
                self._read_added(unit)
        for unit in reversed(added):
            self._read_header(unit)
        deletions = filter(None, map(self._read_deleted, matching.old_units))
        statements = dict.fromkeys([*self._statements.values(), *deletions])
        other = {line for lines in self._other.values() for line in lines}
        other.update(changed_directives(self._path, matching.before.content, self._after.content))
        return FileChange(
            self._path,
            tuple(sorted(statements, key=lambda each: min(each.lines, default=each.next_line))),
            tuple(sorted(other)),
        )

    def _read_kept(self, old: Unit, new: Unit) -> None:
        is_moved = self._matching.is_moved(new)
        if old.texts == new.texts:
            if is_moved and (new.is_declaration or new.is_import or new.is_keyword_only):
                self._other[new] = list(new.lines())[:1]
            elif is_moved:
                self._add(new, list(new.lines()), undo_move(old, new, self._matching), [])
            return
        lines = list(new.lines()) if is_moved else _differing_lines(old, new)
        if new.is_import:
            self._read_import(new, lines, old)
        elif new.is_declaration:
            self._add(new, lines, *_variants_of_declaration(old, new, lines))
        else:
            self._add(new, lines, undo_edit(old, new), mutation(new, lines))
        if not lines and (statement := self._statements.get(new)):
            self._statements[new] = replace(statement, next_line=_line_after_removal(old, new))

    def _read_added(self, new: Unit) -> None:
        lines = list(new.lines())
        if new.is_import:
            self._read_import(new, lines, None)
        elif new.is_declaration or _declares_a_function(new):
            self._other[new] = lines
        else:
            self._add(new, lines, undo_addition(new, self._matching), mutation(new, lines))

    def _read_import(self, new: Unit, lines: list[int], old: Unit | None) -> None:
        """In Python an import is a statement, and its mutation takes a new name's value away."""
        names, old_names = set(bound_names(new)), set(bound_names(old)) if old else set()
        dropped, added = old_names - names, names - old_names
        if not old or _without(old, dropped) == _without(new, added):
            is_dropped = old and not added and self._are_no_longer_used(old, dropped)
            if is_dropped or (not dropped and self._are_newly_used(new, added)):
                return
        undone, mutated, end = [], [], new.node.end_byte
        if new.source.language.name == "python":
            undone = undo_edit(old, new) if old and names == old_names else []
            if len(added) == 1:
                mutated = [Edit(end, end, b"; %s = None" % added.pop())]
        self._add(new, lines, undone, mutated)

    def _read_header(self, new: Unit) -> None:
        """A new header that has no undoing of its own stands or falls with a statement in it."""
        changed = [u for u in new.descendants() if u in self._statements or u in self._other]
        if new.is_keyword_only:
            only_regroups = new.children and not changed
            if only_regroups or _is_an_empty_default(new):
                self._other[new] = [self._after.line_at(new.node.start_byte)]
            return
        if new not in self._other or new.is_declaration or _declares_a_function(new):
            return
        if new.core.type == "with_statement":  # its body may pass without the lock that it takes
            return
        if any(each in self._matching.twin for each in new.descendants()):
            return
        measured = [self._statements[each] for each in changed if each in self._statements]
        if measured:
            has_cases = new.children[0].node.type.endswith(("_arm", "_case", "case_clause"))
            lines = tuple(self._other.pop(new))
            self._statements[new] = replace(measured[0 if has_cases else -1], lines=lines)

    def _read_deleted(self, old: Unit) -> ChangedStatement | None:
        matching = self._matching
        if old in matching.twin or old.parent not in matching.twin:
            return None
        if old.is_keyword_only and not old.children and not _is_an_empty_default(old):
            return None
        if old.is_import and self._are_no_longer_used(old, set(bound_names(old))):
            return None
        previous, following = neighbours(old, matching)
        parent = matching.twin[old.parent]
        if previous:
            next_line = self._after.lines_of(previous.node)[1] + 1
        else:
            next_line = self._after.lines_of(
                (following or next(iter(parent.children), parent)).node
            )[0]
        near = previous or following or parent
        start, end = self._reach(near) if near.parent else (1, self._after.last_line)
        can_undo = not (old.is_declaration or old.is_import or _is_in_broken_code(old))
        undone = self._variant(undo_deletion(old, matching)) if can_undo else None
        return ChangedStatement((), start, end, undone, None, min(next_line, self._after.last_line))

    def _are_no_longer_used(self, old: Unit, names: set[bytes]) -> bool:
        """Such an import goes with the code that used it, which is judged in its own right."""
        return self._serves_this_file(old, names) and names.isdisjoint(self._after.words)

    def _are_newly_used(self, new: Unit, names: set[bytes]) -> bool:
        """Likewise, since each use of such a name is a changed line."""
        return self._serves_this_file(new, names) and names.isdisjoint(self._matching.before.words)

    def _serves_this_file(self, unit: Unit, names: set[bytes]) -> bool:
        """Whether an import is there for the uses of these names, and not for other files."""
        is_exported = self._path.endswith("__init__.py") or b"pub" in unit.texts[:1]
        if is_exported or not names or {b"_", b"*"} & set(unit.texts):
            return False
        is_conditional = any(u.parent and not (u.is_scope or u.is_import) for u in unit.ancestors())
        return not is_conditional and names <= unit.source.used_names

    def _add(self, unit: Unit, lines: list[int], undoing: list[Edit], mutating: list[Edit]) -> None:
        if _is_in_broken_code(unit):
            undoing, mutating = [], []
        undone, mutated = self._variant(undoing), self._variant(mutating)
        if lines and undone is None and mutated is None:
            self._other[unit] = lines
            return
        next_line = 0 if lines else self._after.line_at(unit.node.start_byte)
        start, end = self._reach(unit)
        self._statements[unit] = ChangedStatement(
            tuple(lines), start, end, undone, mutated, next_line, branches(unit, set(lines))
        )

    def _variant(self, edits: list[Edit]) -> bytes | None:
        if not edits or self._room < 0:
            return None
        self._room -= len(self._after.content)
        return self._after.edited(edits)

    def _reach(self, unit: Unit) -> tuple[int, int]:
        while unit.is_entry and unit.parent:
            unit = unit.parent
        language, node = unit.source.language, unit.node
        is_in_function = any(
            each.core.type.startswith(("function_", "method_")) for each in unit.ancestors()
        )
        if language.is_compiled and not is_in_function:  # no tool counts a constant as run
            return 1, self._after.last_line
        if node.type == "decorator" and node.parent:
            node = node.parent
        return self._after.lines_of(node)


def _without(an_import: Unit, names: set[bytes]) -> list[bytes]:
    """What is left says where the other names come from."""
    return [text for text in an_import.texts if text not in names and text not in b",(){}"]


def _variants_of_declaration(
    old: Unit, new: Unit, lines: list[int]
) -> tuple[list[Edit], list[Edit]]:
    """An undoing and a mutation. A default value or a base class can be put back, but no type."""
    if not new.is_scope or old.key != new.key or new.source.language.is_compiled:
        return [], []
    if parameter := first_new_parameter(old, new):  # without it the body would not run
        return [], [edit for edit in mutation(new, lines) if edit.start > parameter.start_byte]
    return undo_edit(old, new), []


def _declares_a_function(unit: Unit) -> bool:
    """As `const f = () => {` does."""
    value = unit.core.child_by_field_name("value") if not unit.is_entry else None
    is_function = value is not None and value.type in ("arrow_function", "function_expression")
    return is_function and any(not child.is_entry for child in unit.children)


def _is_an_empty_default(unit: Unit) -> bool:
    """In Go's `select` it decides whether the statement waits."""
    return unit.core.type == "default_case" and not unit.children


def _is_in_broken_code(unit: Unit) -> bool:
    for each in (unit, *unit.ancestors()):
        if each.parent and each.node.has_error:
            return True
        if each.is_scope:
            break
    return False


def _differing_lines(old: Unit, new: Unit) -> list[int]:
    lines = new.lines()
    runs = compare(list(old.lines().values()), list(lines.values()))
    return [line for same, _, _, c, d in runs if not same for line in list(lines)[c:d]]


def _line_after_removal(old: Unit, new: Unit) -> int:
    """For a statement that only lost lines."""
    numbers = list(lines := new.lines())
    runs = compare(list(old.lines().values()), list(lines.values()))
    kept = next((c for same, _, _, c, _ in runs if not same), 0)
    return min(numbers[kept - 1] + 1, new.source.last_line) if kept else numbers[0]


def _read_as_text(path: str, before: bytes, after: bytes) -> FileChange:
    lines, after_deletions = changed_text(path, before, after)
    deletions = (ChangedStatement((), line, line, None, None, line) for line in after_deletions)
    return FileChange(path, tuple(deletions), tuple(lines))
