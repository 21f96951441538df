"""Which unit of the old file each unit of the new file was."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from orchestrator.gate.lines.syntax.source import WORD, Source
from orchestrator.gate.lines.syntax.units import Unit, body_of, file_unit

_MOST_COMPARISONS = 4_000_000
_MOST_PAIRS_SCORED = 10_000
_LEAST_LIKENESS = 0.55

Gap = tuple[Sequence[Unit], Sequence[Unit]]


class Matching:
    """Pairs the units of two versions. Scopes whose text is the same are not looked into."""

    def __init__(self, before: Source, after: Source) -> None:
        self.before, self.after = before, after
        self.old_units: list[Unit] = []
        self.new_units: list[Unit] = []
        self.twin: dict[Unit, Unit] = {}
        """From old to new, and from new to old."""
        self._reordered: set[Unit] = set()
        old, new = file_unit(before), file_unit(after)
        self._pair(old, new)
        self._match_bodies(old, new)

    def is_moved(self, new: Unit) -> bool:
        """A header that is added or removed around a statement does not move it."""
        old = self.twin[new]
        ours, theirs = (next(a for a in u.ancestors() if a in self.twin) for u in (new, old))
        if new in self._reordered or self.twin[ours] is not theirs:
            return True
        is_direct = ours is new.parent and theirs is old.parent
        return is_direct and ours.texts == theirs.texts and new.slot != old.slot

    def _pair(self, old: Unit, new: Unit) -> None:
        self.twin[old], self.twin[new] = new, old

    def _match_bodies(self, old_scope: Unit | None, new_scope: Unit) -> None:
        old, new = body_of(old_scope) if old_scope else [], body_of(new_scope)
        self.old_units += old
        self.new_units += new
        # First with their parents, or a new `if` could take the old `return` that follows it.
        gaps = [
            gap
            for wide in self._pair_equal((old, new), _key_with_parents)
            for gap in self._pair_equal(wide, lambda unit: unit.key)
        ]
        self._pair_reordered(old, new)
        for gap in gaps:
            self._pair_alike(*([unit for unit in side if unit not in self.twin] for side in gap))
        for scope in (unit for unit in new if unit.is_scope):
            twin = self.twin.get(scope)
            if not twin or self.before.text(twin.node) != self.after.text(scope.node):
                self._match_bodies(twin, scope)

    def _pair_equal(self, gap: Gap, key: Callable[[Unit], Hashable]) -> list[Gap]:
        old, new = gap
        gaps: list[Gap] = []
        for same, a, b, c, d in compare(list(map(key, old)), list(map(key, new))):
            if not same:
                gaps.append((old[a:b], new[c:d]))
                continue
            for pair in zip(old[a:b], new[c:d], strict=True):
                self._pair(*pair)
        return gaps

    def _pair_reordered(self, old: Sequence[Unit], new: Sequence[Unit]) -> None:
        free: dict[Hashable, list[Unit]] = {}
        for unit in old:
            if unit not in self.twin and not unit.is_keyword_only:
                free.setdefault(outline(unit), []).append(unit)
        for unit in new if free else ():
            if unit in self.twin or not (candidates := free.get(outline(unit))):
                continue
            twin = candidates.pop(0)
            ours, theirs = [unit, *unit.descendants()], [twin, *twin.descendants()]
            if not any(each in self.twin for each in (*ours, *theirs)):
                self._reordered.add(unit)
                for pair in zip(theirs, ours, strict=True):
                    self._pair(*pair)

    def _pair_alike(self, old: Sequence[Unit], new: Sequence[Unit]) -> None:
        """The likest first, and never across one another."""
        if len(old) * len(new) > _MOST_PAIRS_SCORED:
            return
        scores = [(_likeness(a, b), i, j) for i, a in enumerate(old) for j, b in enumerate(new)]
        chosen: list[tuple[int, int]] = []
        for score, i, j in sorted(scores, key=lambda each: -each[0]):
            if score >= _LEAST_LIKENESS and all((i - a) * (j - b) > 0 for a, b in chosen):
                chosen.append((i, j))
                self._pair(old[i], new[j])


def outline(unit: Unit) -> Hashable:
    """Equal for two units that say the same, with all that is nested in them."""
    inside = () if unit.is_scope else tuple(map(outline, unit.children))
    return unit.texts if unit.is_keyword_only else unit.key, inside


def compare(
    old: Sequence[Hashable], new: Sequence[Hashable]
) -> Iterator[tuple[bool, int, int, int, int]]:
    """Runs that are the same or differ, with their bounds in `old` and in `new`."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    yield True, 0, head, 0, head
    ours, theirs = old[head:old_end], new[head:new_end]
    counts = Counter(theirs)
    if sum(counts[item] for item in ours) > _MOST_COMPARISONS:
        yield False, head, old_end, head, new_end
    else:
        for kind, a, b, c, d in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
            yield kind == "equal", head + a, head + b, head + c, head + d
    yield True, old_end, len(old), new_end, len(new)


def _common_length(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))


def _key_with_parents(unit: Unit) -> Hashable:
    headers = []
    for each in unit.ancestors():
        if each.is_scope:
            break
        headers.append(each.core.type)
    return unit.key, tuple(headers)


def _likeness(old: Unit, new: Unit) -> float:
    """Undoing a pair of unrelated statements would undo two changes at once."""
    if old.is_keyword_only or new.is_keyword_only or old.is_entry != new.is_entry:
        return 0
    if old.is_scope or new.is_scope:
        words = (WORD.findall(unit.source.text(unit.node)) for unit in (old, new))
        return _overlap(*words) if old.core.type == new.core.type else 0
    if _is_result(old) and _is_result(new):
        return _LEAST_LIKENESS + _overlap(old.texts, new.texts)
    if bool(old.children) != bool(new.children) and old.core.type != new.core.type:
        return 0
    is_same_kind = old.core.type == new.core.type and _lead(old) == _lead(new)
    words = ([text for text in unit.texts if text not in b"( ) . , ; ="] for unit in (old, new))
    return _overlap(*words) + _LEAST_LIKENESS * is_same_kind


def _lead(unit: Unit) -> bytes:
    """What it assigns to or calls, or else its first word."""
    for name in ("left", "name", "pattern", "key", "function"):
        if node := unit.core.child_by_field_name(name):
            return unit.source.text(node)
    return b"".join(unit.texts[:1])


def _is_result(unit: Unit) -> bool:
    return not unit.children and (is_tail(unit) or unit.core.type.startswith("return_"))


def is_tail(unit: Unit) -> bool:
    """Whether it is the expression that gives a Rust block its value."""
    block = unit.node.parent
    is_statement = unit.node.type.endswith(("_statement", "_declaration", "_item"))
    is_in_block = block is not None and block.type == "block"
    return unit.source.language.name == "rust" and is_in_block and not is_statement


def _overlap(old: Sequence[bytes], new: Sequence[bytes]) -> float:
    return 2 * (Counter(old) & Counter(new)).total() / max(len(old) + len(new), 1)
