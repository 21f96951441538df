"""Our own state on disk: JSON records, removal, and failures put in words."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.domain.errors import WorkspaceError
from orchestrator.support.files import write_whole


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise WorkspaceError(
            f"Could not {action} ({error.strerror or error}{where}); "
            "check free space and permissions, then try again."
        ) from error


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    write_whole(path, json.dumps(value).encode(), durable=durable)


def read_json(path: Path) -> Any:
    """None if the file is missing, or was cut short by a power failure."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def remove_folder(path: Path) -> None:
    """Also one that a container made unreadable, or nested deeper than Python recurses."""
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        if not path.is_symlink():
            subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", path], capture_output=True, check=False)
        if os.path.lexists(path):
            raise
