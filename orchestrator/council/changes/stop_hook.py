"""The two moments of an agent's turn. Each loads the rest of the product only if it must."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.council.changes.turns import (
    Answer,
    Outcome,
    Turn,
    TurnFile,
    TurnStart,
    answer_stop,
    ended,
)
from orchestrator.domain.errors import UsageError
from orchestrator.domain.platforms import require_posix
from orchestrator.workspace.changes.fingerprint import fingerprint
from orchestrator.workspace.changes.history import History
from orchestrator.workspace.location import locate

_REUSED_S = 1_800
"""Well within the time for which the store keeps a tree that nobody claims."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StopHook:
    """Follows one session of an agent in one repository."""

    folder: Path
    root: Path
    config: Path | None
    file: TurnFile

    @classmethod
    def at(cls, folder: Path, session: str, config: Path | None) -> "StopHook | None":
        """None outside a repository: agents are started in any folder, however large."""
        require_posix()
        try:
            project = locate(folder)
        except UsageError:
            return None
        if not project.is_repository:
            return None
        file = TurnFile(Paths.from_environment(os.environ).data, session, project.root)
        return cls(folder=folder, root=project.root, config=config, file=file)

    def on_prompt(self) -> None:
        turn = self.file.read()
        # Hosts also report a message that comes during a turn, and our own sending back.
        if turn.is_open and not (turn.start and self._has_left(turn.start)):
            return
        now, start = fingerprint(self.root), turn.start
        if not (start and start.fingerprint == now and time.time() - start.taken_at < _REUSED_S):
            from orchestrator.council.changes.agent_work import record_start

            self.file.write(Turn(reviewed=turn.reviewed))  # if that fails, HEAD stands in
            start = record_start(self.folder, self.config, now)
        last = Outcome(fingerprint=now)
        self.file.write(Turn(is_open=True, start=start, last=last, reviewed=turn.reviewed))

    def on_stop(self) -> Answer:
        turn, now = self.file.read(), fingerprint(self.root)
        outcome = turn.last
        if outcome is None or outcome.fingerprint != now:
            from orchestrator.council.changes.agent_work import judge_work

            if turn.start and self._has_left(turn.start):
                turn = replace(turn, start=None)
            try:
                outcome = judge_work(self.folder, self.config, turn, now)
            except Exception:
                self.file.write(ended(turn))
                raise
        turn, answer = answer_stop(turn, outcome)
        self.file.write(turn)  # before the answer: a round that is not counted could never end
        return answer

    def _has_left(self, start: TurnStart) -> bool:
        """Whether another branch is checked out, which did not grow from the turn's start."""
        history = History(self.root)
        if start.commit is None or history.branch() == start.branch:
            return False
        return not history.holds("HEAD", start.commit)
