"""What the stop hook remembers of an agent's turn, and when it sends the agent back.

A turn lasts from the user's prompt until the hook lets the agent stop. The hook's quick path
imports this, so it needs no library.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from orchestrator.domain.errors import CouncilError
from orchestrator.support.text import clamp, one_line

MOST_ROUNDS = 3
TIME_LIMIT_S = 900
"""What `install` lets the hook take."""
_KEPT_S = 30 * 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """What the hook tells the host."""

    send_back: str | None = None
    """For the agent, which must then go on."""
    notice: str | None = None
    """One line for the user."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnStart:
    """The repository as it was when a turn began."""

    fingerprint: str
    taken_at: float
    commit: str | None
    branch: str | None
    carry: list[str]
    side: Any
    """A `Side`, as plain data."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What the gate made of the files at one moment."""

    fingerprint: str
    trees: str = ""
    """Names the change, whatever the files' stamps are."""
    objection: Literal["failed", "needs-review"] | None = None
    for_agent: str = ""
    for_user: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """The latest turn of one session in one repository."""

    is_open: bool = False
    start: TurnStart | None = None
    last: Outcome | None = None
    rounds: int = 0
    """How often the agent has been sent back."""
    was_asked_to_review: bool = False
    reviewed: str = ""
    """What it was last asked to review, in this turn or an earlier one."""


def answer_stop(turn: Turn, outcome: Outcome) -> tuple[Turn, Answer]:
    """Pure. Whatever the agent does, it is let go after `MOST_ROUNDS`."""
    is_answered = not turn.is_open and turn.last is not None and turn.last.trees == outcome.trees
    turn = replace(turn, last=outcome)
    if is_answered:
        return turn, Answer()
    if turn.rounds < MOST_ROUNDS:
        again = replace(turn, is_open=True, rounds=turn.rounds + 1)
        if outcome.objection == "failed":
            return again, Answer(send_back=outcome.for_agent)
        is_told = turn.was_asked_to_review or turn.reviewed == outcome.for_agent
        if outcome.objection == "needs-review" and not is_told:
            again = replace(again, was_asked_to_review=True, reviewed=outcome.for_agent)
            return again, Answer(send_back=outcome.for_agent)
    return ended(turn), Answer(notice=outcome.for_user)


def ended(turn: Turn) -> Turn:
    return replace(turn, is_open=False, rounds=0, was_asked_to_review=False)


class TurnFile:
    """Where the latest turn of one session in one repository is kept."""

    def __init__(self, data: Path, session: str, root: Path) -> None:
        name = hashlib.sha256(json.dumps([session, str(root)]).encode()).hexdigest()[:32]
        self._path = data / "turns" / f"{name}.json"

    def read(self) -> Turn:
        try:
            saved = json.loads(self._path.read_bytes())
            start, last = saved.pop("start"), saved.pop("last")
            return Turn(start=start and TurnStart(**start), last=last and Outcome(**last), **saved)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return Turn()

    def write(self, turn: Turn) -> None:
        if not self._path.exists():
            self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            self._remove_old_ones()
        draft = self._path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(asdict(turn)))
        draft.replace(self._path)

    def _remove_old_ones(self) -> None:
        for path in self._path.parent.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _KEPT_S:
                    path.unlink()


def no_verdict(error: Exception) -> str:
    """The line for the user, when a hook lets something pass that it could not judge."""
    cause = str(error) if isinstance(error, CouncilError | OSError) else f"It failed: {error!r}"
    return f"Expert Council gave no verdict. {clamp(one_line(cause), 400)}"
