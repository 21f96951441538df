"""Finding the other names that secret files have had, since a rename does not make one public."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from orchestrator.workspace.entries import object_id
from orchestrator.workspace.git import Git, repository_at
from orchestrator.workspace.history.commits import FileChange, changes_in, sizes_of

_EMPTY = object_id("blob", b"")
_LARGEST_COMPARED = 256 * 1024
_SHORTEST_TELLING_LINE = 6
# Far below git's 50%: a wrong match only withholds one more file's history.
_RENAMES_AND_COPIES = ("-m", "-B", "-C30%", "-l0")
_NOT_WALKED = ("node_modules", ".venv", ".tox", "__pycache__", "target")


def secret_names(
    git: Git, root: Path, commits: Sequence[str], is_secret: Callable[[str], bool]
) -> set[str]:
    """The paths in `commits` that are secret, or that shared their content with one that is."""
    changes, is_secret = changes_in(git, commits, "-c"), cache(is_secret)
    names = {change.path for change in changes if is_secret(change.path)}
    names |= _moved_out_of_git(git, root, changes, is_secret)
    linked = _same_content(changes)
    examined: set[str] = set()
    # Git looks for renames only in the commits that touch a secret, which are few.
    while commits := sorted({c.commit for c in changes if c.path in names} - examined):
        examined.update(commits)
        for change in changes_in(git, commits, *_RENAMES_AND_COPIES):
            if change.source and change.new != _EMPTY:
                linked.append({change.source, change.path})
        while joined := [group for group in linked if group & names and group - names]:
            names = names.union(*joined)
    return names


def _same_content(changes: Iterable[FileChange]) -> list[set[str]]:
    paths = defaultdict(set)
    for change in changes:
        for content in {change.old, change.new} - {None, _EMPTY}:
            paths[content].add(change.path)
    return [group for group in paths.values() if len(group) > 1]


def _moved_out_of_git(
    git: Git, root: Path, changes: Sequence[FileChange], is_secret: Callable[[str], bool]
) -> set[str]:
    """`mv settings.ini .env` is no rename in any commit, if `.env` is ignored or not committed."""
    on_disk = list(_secrets_on_disk(root, is_secret))
    if not on_disk:
        return set()
    exact = {object_id("blob", content) for content in on_disk} - {_EMPTY}
    found = {change.path for change in changes if exact & {change.old, change.new}}

    newest = {change.path: change.new or change.old for change in reversed(changes)}
    gone = {path: name for path, name in newest.items() if name and not _exists(root / path)}
    sizes = sizes_of(git, gone.values())
    small = [path for path, name in gone.items() if 0 < sizes.get(name, 0) <= _LARGEST_COMPARED]
    secret_lines = set().union(*map(_telling_lines, on_disk))
    for path, content in zip(small, git.blobs(gone[path] for path in small), strict=True):
        lines = _telling_lines(content or b"")
        if lines and 2 * len(lines & secret_lines) >= len(lines):
            found.add(path)
    return found


def _secrets_on_disk(root: Path, is_secret: Callable[[str], bool]) -> Iterator[bytes]:
    skipped = (f"--exclude={name}/" for name in _NOT_WALKED)
    for path in repository_at(root).records("ls-files", "-z", "--cached", "--others", *skipped):
        with suppress(OSError):
            file = root / path
            if is_secret(path) and file.is_file() and file.stat().st_size <= _LARGEST_COMPARED:
                yield file.read_bytes()


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file()
    return False


def _telling_lines(content: bytes) -> set[bytes]:
    lines = map(bytes.strip, content.splitlines())
    return {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
