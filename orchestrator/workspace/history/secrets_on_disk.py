"""What the project's secret files hold now. Much of it was once committed somewhere else."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.workspace.storage.git import repository_at
from orchestrator.workspace.withholding.stand_ins import secrets_in_dotenv

LARGEST_COMPARED = 256 * 1024
_SHORTEST_VALUE = 6
# Judging a value takes time that grows with the square of its length.
_LONG_LINE = re.compile(r"^.{2000,}", re.MULTILINE)
_NOT_WALKED = ("node_modules", ".venv", ".tox", "__pycache__", "target")


@dataclass(frozen=True, slots=True)
class SecretsOnDisk:
    """The secret files' contents, and the passwords and keys that they set, longest first."""

    contents: list[bytes] = field(repr=False)
    values: list[str] = field(repr=False)


def secrets_on_disk(root: Path, is_secret: Callable[[str], bool]) -> SecretsOnDisk:
    skipped = (f"--exclude={name}/" for name in _NOT_WALKED)
    contents = []
    for path in repository_at(root).records("ls-files", "-z", "--cached", "--others", *skipped):
        with suppress(OSError):
            file = root / path
            if is_secret(path) and file.is_file() and file.stat().st_size <= LARGEST_COMPARED:
                contents.append(file.read_bytes())
    texts = (each.decode("utf-8-sig", errors="replace") for each in contents if b"\0" not in each)
    values = set().union(*(secrets_in_dotenv(_LONG_LINE.sub("", text)) for text in texts))
    # Hiding a password such as `postgres` would garble ordinary code.
    telling = (value for value in values if len(value) >= _SHORTEST_VALUE and not value.isalpha())
    return SecretsOnDisk(contents, sorted(telling, key=len, reverse=True))
