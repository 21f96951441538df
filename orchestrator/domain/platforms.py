"""What runs on native Windows. Snapshots, containers and plans' programs need POSIX."""

import sys

from orchestrator.domain.errors import UsageError

NEEDS_WSL = (
    "On Windows only `consult` and readers of your working files can run; for anything else, "
    "install Expert Council in WSL2."
)


def is_windows() -> bool:
    return sys.platform == "win32"


def require_posix() -> None:
    if is_windows():
        raise UsageError(NEEDS_WSL)
