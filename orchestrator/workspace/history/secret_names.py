"""Finding the other names that secret files have had, since a rename does not make one public."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from orchestrator.workspace.history.commits import FileChange, changes_in, sizes_of
from orchestrator.workspace.history.secrets_on_disk import LARGEST_COMPARED
from orchestrator.workspace.storage.entries import object_id
from orchestrator.workspace.storage.git import Git
from orchestrator.workspace.withholding.marks import GRADLE_PROPERTIES, sets_gradle_credential

_EMPTY = object_id("blob", b"")
_SHORTEST_TELLING_LINE = 6
# Far below git's 50%: a wrong match only withholds one more file's history.
_RENAMES_AND_COPIES = ("-m", "-B", "-C30%", "-l0")


def secret_names(
    git: Git,
    root: Path,
    changes: Sequence[FileChange],
    on_disk: Sequence[bytes],
    is_secret: Callable[[str], bool],
) -> set[str]:
    """The paths in `changes` that are secret, or that shared their content with one that is."""
    is_secret = cache(is_secret)
    names = {change.path for change in changes if is_secret(change.path)}
    names |= _moved_out_of_git(git, root, changes, on_disk)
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


def with_old_credentials(git: Git, changes: Iterable[FileChange]) -> set[str]:
    """The files that are secret by their content in some version, whatever they hold now."""
    versions = {
        (change.path, name)
        for change in changes
        if change.path.rpartition("/")[2] == GRADLE_PROPERTIES
        for name in filter(None, (change.old, change.new))
    }
    contents = git.blobs(name for _, name in versions)
    return {
        path
        for (path, _), content in zip(versions, contents, strict=True)
        if content and sets_gradle_credential(content.decode(errors="replace"))
    }


def _same_content(changes: Iterable[FileChange]) -> list[set[str]]:
    paths = defaultdict(set)
    for change in changes:
        for content in {change.old, change.new} - {None, _EMPTY}:
            paths[content].add(change.path)
    return [group for group in paths.values() if len(group) > 1]


def _moved_out_of_git(
    git: Git, root: Path, changes: Sequence[FileChange], on_disk: Sequence[bytes]
) -> set[str]:
    """`mv settings.ini .env` is no rename in any commit, if `.env` is ignored or not committed."""
    if not on_disk:
        return set()
    exact = {object_id("blob", content) for content in on_disk} - {_EMPTY}
    found = {change.path for change in changes if exact & {change.old, change.new}}

    newest = {change.path: change.new or change.old for change in reversed(changes)}
    gone = {path: name for path, name in newest.items() if name and not _exists(root / path)}
    sizes = sizes_of(git, gone.values())
    small = [path for path, name in gone.items() if 0 < sizes.get(name, 0) <= LARGEST_COMPARED]
    contents = zip(small, git.blobs(gone[path] for path in small), strict=True)
    return found | mostly_among(((path, content or b"") for path, content in contents), on_disk)


def mostly_among(files: Iterable[tuple[str, bytes]], secret_contents: Sequence[bytes]) -> set[str]:
    """The paths of the files of whose lines the secret files hold half or more."""
    secret_lines = set().union(*map(_telling_lines, secret_contents))
    return {
        path
        for path, content in files
        if (lines := _telling_lines(content)) and 2 * len(lines & secret_lines) >= len(lines)
    }


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file()
    return False


def _telling_lines(content: bytes) -> set[bytes]:
    lines = map(bytes.strip, content.splitlines())
    return {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
