"""A run's time limit, which stands still while the host is being asked."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Clock:
    """A time limit that can be paused. It starts when it is made."""

    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        self._deadline = anyio.current_time() + limit_s
        self._stopped_at: float | None = None
        self._scope = anyio.CancelScope()

    @property
    def seconds_left(self) -> float:
        now = anyio.current_time() if self._stopped_at is None else self._stopped_at
        return max(self._deadline - now, 0)

    @property
    def fraction_used(self) -> float:
        return 1 - self.seconds_left / self.limit_s

    def enforced(self) -> anyio.CancelScope:
        """A block that is left when the time is up."""
        self._scope = anyio.CancelScope(deadline=self._deadline)
        return self._scope

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._stopped_at = anyio.current_time()
        self._scope.deadline = math.inf
        try:
            yield
        finally:
            self._deadline += anyio.current_time() - self._stopped_at
            self._scope.deadline = self._deadline
            self._stopped_at = None
