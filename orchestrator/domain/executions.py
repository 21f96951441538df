"""Who asks for an execution."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, slots=True)
class Caller:
    """What the host tells us besides the arguments."""

    session: str = "default"
    workspace: Path | None = None
