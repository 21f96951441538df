"""Reading a repository's commits without reading its configuration."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.workspace.storage.git import Git, as_lines, repository_at, split_records

_SUBMODULE = "160000"
_CONFIG = "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {}\n"


@dataclass(frozen=True, slots=True)
class FileChange:
    """What one commit did to one file."""

    commit: str
    path: str
    old: str | None
    """The id of its content before, if it existed. In a merge, that of the first parent."""
    new: str | None
    source: str | None = None
    """The path that it was renamed or copied from."""


@contextmanager
def bare_view(root: Path) -> Iterator[Git]:
    """An empty repository of ours over the user's objects.

    `log`, `blame` and `diff` run programs and open files that a repository's settings and
    attributes name. Here there are none to find.
    """
    user = repository_at(root)
    objects, shallow = (
        root / (user.line("rev-parse", "--git-path", name) or name)
        for name in ("objects", "shallow")
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "refs").mkdir()
        (folder / "HEAD").write_bytes(b"ref: refs/heads/unused\n")
        is_sha256 = user.line("rev-parse", "--show-object-format") == "sha256"
        (folder / "config").write_bytes(_CONFIG.format("sha256" if is_sha256 else "sha1").encode())
        if shallow.is_file():
            shutil.copyfile(shallow, folder / "shallow")
        environment = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_LITERAL_PATHSPECS": "1"}
        yield Git(folder, None, environment, lambda: "go on without that part of the history")


def changes_in(git: Git, commits: Iterable[str], *options: str) -> list[FileChange]:
    """Each item of `commits` is an id, which may be followed by the parent to compare with."""
    command = ("diff-tree", "--stdin", "-r", "--root", "--raw", "-z", *options)
    records = iter(split_records(git.run(*command, feed=[as_lines(commits)])))
    changes, commit = [], ""
    for record in records:
        if not record.startswith(":"):
            commit = record
            continue
        *fields, status = record.lstrip(":").split()
        modes, ids = fields[: len(fields) // 2], fields[len(fields) // 2 :]
        old, new = (None if modes[at] in ("000000", _SUBMODULE) else ids[at] for at in (0, -1))
        source = next(records) if status[0] in "RC" else None
        changes.append(FileChange(commit, next(records), old, new, source))
    return changes


def sizes_of(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """Objects that a partial clone has not fetched are left out."""
    listing = git.run("cat-file", "--batch-check=%(objectname) %(objectsize)", feed=[as_lines(ids)])
    pairs = (line.split() for line in os.fsdecode(listing).splitlines())
    return {name: int(size) for name, size in pairs if size.isdigit()}
