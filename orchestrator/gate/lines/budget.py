"""The time of line evidence, which all its containers share."""

import time
from dataclasses import dataclass, field

_CONTROL_FACTOR = 1.3


@dataclass(slots=True)
class Budget:
    """It begins when it is made."""

    seconds: float
    _started: float = field(default_factory=time.monotonic)
    _reserved: dict[str, float] = field(default_factory=dict)

    @property
    def left_s(self) -> float:
        return self._started + self.seconds - time.monotonic()

    @property
    def free_s(self) -> float:
        """Without what the controls will need, which start in all containers at once."""
        return self.left_s - _CONTROL_FACTOR * max(self._reserved.values(), default=0)

    def reserve(self, container: str, seconds: float) -> None:
        """In place of what that container had reserved."""
        self._reserved[container] = seconds
