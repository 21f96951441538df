"""Line evidence: which changed lines the tests hold in place, and which still need reading."""

from enum import StrEnum

from orchestrator.domain.wire import Wire

TIME_RAN_OUT = "time ran out"
"""Part of each reason that a larger budget could remove."""


class LineState(StrEnum):
    """What the tests were seen to do with one changed source line."""

    HELD = "held"
    """Undoing its statement alone makes a passing test fail."""
    RUN = "run"
    """A test executes it, and none was seen to notice a change."""
    NOT_RUN = "not-run"
    UNKNOWN = "unknown"
    """It was not measured."""


class Advice(StrEnum):
    """How much of a change to read."""

    SKIM = "skim"
    READ_LISTED = "read-listed"
    READ_ALL = "read-all"
    REJECT = "reject"


class LineCounts(Wire):
    """Changed source lines, without comments and blank lines. Held lines count as run too."""

    changed: int
    run: int
    held: int

    def __str__(self) -> str:
        """In counts that add up, so that no line seems run which was not."""
        counts = {
            "held": self.held,
            "only run": self.run - self.held,
            "not seen to run": self.changed - self.run,
        }
        said = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
        return f"{self.changed} changed: {said}" if said else "none changed"


class LineRange(Wire):
    """Lines of a patched file, from `start` to `end` inclusive."""

    path: str
    start: int
    end: int

    @property
    def place(self) -> str:
        return f"{self.path}:{self.start}" + (f"-{self.end}" if self.end > self.start else "")

    def includes(self, line: int) -> bool:
        return self.start <= line <= self.end


class MarkedLines(LineRange):
    """Changed source lines that follow one another and have one state."""

    state: LineState


class ToRead(LineRange):
    """Lines that no test vouches for. A deletion is given by the line that follows it."""

    why: str

    @property
    def is_for_lack_of_time(self) -> bool:
        return TIME_RAN_OUT in self.why


class WeakTest(Wire):
    """A test that the patch added, and that shows nothing about the change."""

    name: str
    why: str


class LeftoverName(Wire):
    """A use of a name that the patch renamed elsewhere."""

    name: str
    path: str
    line: int
