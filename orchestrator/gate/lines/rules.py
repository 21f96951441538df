"""From each line's finding to `lines`, `toRead` and `advice`. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from orchestrator.domain.lines import Advice, LineCounts, LineState, MarkedLines, ToRead
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.gate.lines.targets import Finding

Place = tuple[str, int]
"""A path and a line."""

T = TypeVar("T")
_FROM_WEAKEST = (LineState.NOT_RUN, LineState.UNKNOWN, LineState.RUN, LineState.HELD)
_MOST_RANGES = 400


def weakest(findings: Iterable[tuple[Place, Finding]]) -> dict[Place, Finding]:
    """Where statements share a line."""
    by_strength = sorted(findings, key=lambda pair: -_FROM_WEAKEST.index(pair[1].state))
    return dict(by_strength)


def count(lines: Mapping[Place, Finding]) -> LineCounts:
    states = [finding.state for finding in lines.values()]
    held = states.count(LineState.HELD)
    return LineCounts(changed=len(states), run=held + states.count(LineState.RUN), held=held)


def marks(lines: Mapping[Place, Finding]) -> tuple[MarkedLines, ...]:
    states = {place: finding.state for place, finding in lines.items()}
    return tuple(
        MarkedLines(path=path, start=start, end=end, state=state)
        for path, start, end, state in _ranges(states)
    )


def to_read(lines: Mapping[Place, Finding], others: Iterable[ToRead]) -> tuple[ToRead, ...]:
    """`others` need reading whatever the tests do."""
    unheld = {place: each.why for place, each in lines.items() if each.state is not LineState.HELD}
    listed = dict.fromkeys([*others, *ranges_to_read(unheld)])
    ordered = sorted(listed, key=lambda each: (each.path, each.start, each.end))
    return tuple(ordered if len(ordered) <= _MOST_RANGES else _one_for_each_file(ordered))


def ranges_to_read(reasons: Mapping[Place, str]) -> list[ToRead]:
    return [ToRead(path=path, start=a, end=b, why=why) for path, a, b, why in _ranges(reasons)]


def advise(report: GateReport, held: int, listed: Sequence[ToRead]) -> Advice:
    """`held` counts deletions too."""
    if report.verdict is Verdict.FAILED:
        return Advice.REJECT
    if not held:
        return Advice.READ_ALL
    return Advice.SKIM if report.proves_the_task and not listed else Advice.READ_LISTED


def _ranges(values: Mapping[Place, T]) -> Iterator[tuple[str, int, int, T]]:
    """Lines that follow one another and have one value."""
    numbered = enumerate(sorted(values))
    runs = groupby(numbered, key=lambda each: (each[1][0], each[1][1] - each[0], values[each[1]]))
    for (path, _, value), run in runs:
        lines = [line for _, (_, line) in run]
        yield path, lines[0], lines[-1], value


def _one_for_each_file(listed: Sequence[ToRead]) -> Iterator[ToRead]:
    for path, group in groupby(listed, key=lambda each: each.path):
        first, *rest = group
        end = max(each.end for each in (first, *rest))
        why = f"{len(rest) + 1} places that no test vouches for" if rest else first.why
        yield ToRead(path=path, start=first.start, end=end, why=why)
