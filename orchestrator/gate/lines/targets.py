"""A statement that is being measured, and what is known of it so far. Pure."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from orchestrator.domain.lines import TIME_RAN_OUT, LineState
from orchestrator.gate.lines.statements import ChangedStatement
from orchestrator.toolchains.coverage.tool import ANY_TEST, Coverage


@dataclass(frozen=True, slots=True)
class Finding:
    """The state of some lines."""

    state: LineState
    why: str = ""
    """Why they need reading."""
    own_tests: frozenset[str] = frozenset()
    """The patch's own tests that hold them, if no other test was seen to."""


NOT_MEASURABLE = Finding(LineState.UNKNOWN, "not measured: no statement that can be undone")
OUT_OF_TIME = Finding(LineState.UNKNOWN, f"not measured: {TIME_RAN_OUT}")
NOT_RUN = Finding(LineState.NOT_RUN, "no test runs it")
ONLY_RUN = Finding(LineState.RUN, "a test runs it, and it cannot be undone alone")


@dataclass(slots=True, eq=False)
class Target:
    """It changes as the runs go on."""

    path: str
    statement: ChangedStatement
    variants: list[bytes]
    """The file with the statement undone, then with it mutated. One that is invalid is dropped."""
    is_counted: bool = False
    """Whether a coverage tool could tell if it ran."""
    is_run: bool = False
    reaching: set[str] = field(default_factory=set)
    """The tests that run it, or may."""
    unaffected: set[str] = field(default_factory=set)
    noticing: set[str] = field(default_factory=set)
    """The tests that failed with it undone."""
    holders: set[str] = field(default_factory=set)
    """Those of them that then passed with it restored."""
    fails_without_assertion: bool = False
    """A test that asserts nothing failed with it undone."""
    has_run: dict[int, bool] = field(default_factory=dict)
    """For each of its lines that a coverage tool counts."""
    is_unclear: bool = False
    has_hung: bool = False

    @property
    def reach(self) -> range:
        return range(self.statement.start, self.statement.end + 1)

    def scopes(self, coverage: Coverage) -> set[str] | None:
        """Those that ran it. None if it was not counted."""
        lines = coverage.get(self.path, {})
        counted = [lines[line] for line in self.reach if line in lines]
        return {scope for scopes in counted for scope in scopes} if counted else None

    def note_lines(self, coverage: Coverage) -> None:
        lines = coverage.get(self.path, {})
        for line in (line for line in self.reach if line in lines):
            self.has_run[line] = self.has_run.get(line, False) or bool(lines[line])

    @property
    def lines_not_run(self) -> set[int]:
        """Those of its branches that no test was seen to take, although the statement ran."""
        return {
            line
            for branch in (self.statement.branches if self.is_run else ())
            if branch.start in self.has_run and not any(map(self.has_run.get, branch))
            for line in branch
        }

    @property
    def untried(self) -> set[str]:
        return self.reaching - self.unaffected - self.holders

    def finding(self, own: Collection[str], cut_short: Finding | None) -> Finding:
        """`cut_short` says why not every test was looked at, if so."""
        if self.holders:
            is_own = all(test in own for test in self.holders)
            return Finding(LineState.HELD, own_tests=frozenset(self.holders if is_own else ()))
        if self.is_run and not self.variants:
            return ONLY_RUN
        state = LineState.RUN if self.is_run else LineState.UNKNOWN
        if self.fails_without_assertion:
            return Finding(state, "the test that notices its undoing asserts nothing")
        if self.has_hung:
            return Finding(state, "with it undone, the tests did not end in time")
        if self.is_unclear:
            return Finding(state, "the tests gave no steady result for it")
        if self.reaching and not self.untried and cut_short is not OUT_OF_TIME:
            return Finding(state, "no test notices if it is undone")
        if self.is_run:
            return Finding(state, f"a test runs it; {TIME_RAN_OUT} before every test was tried")
        return cut_short or (NOT_RUN if self.is_counted else NOT_MEASURABLE)


def target_of(path: str, statement: ChangedStatement) -> Target:
    variants = [each for each in (statement.undone, statement.mutated) if each is not None]
    return Target(path, statement, variants)


def by_scope(tests: Iterable[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for test in tests:
        for scope in _scopes_of(test):
            found.setdefault(scope, set()).add(test)
    return found


def _scopes_of(test: str) -> Iterator[str]:
    yield from (ANY_TEST, test)
    pieces = test.split("::")
    yield from ("::".join(pieces[:length]) for length in range(1, len(pieces)))
