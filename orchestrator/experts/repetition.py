"""Noticing that a model goes round in circles."""

from collections.abc import Iterable

MOST_REPEATS = 20


class Repetition:
    """Counts the replies since the last one that made a new call or got a new result.

    That ends a cycle of any length. Replies are counted, not calls, so that a model may read its
    files again after its history was shortened.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._replies = 0

    def is_stuck_after(self, exchanges: Iterable[tuple[str, str]]) -> bool:
        """Takes the identity and the result of each call of one reply."""
        made = set(map(hash, exchanges))
        self._replies = self._replies + 1 if made <= self._seen else 1
        self._seen |= made
        return self._replies >= MOST_REPEATS
